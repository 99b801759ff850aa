//! Clients that send too much, too slowly or too many at once.

use std::thread;
use std::time::Duration;

use serde_json::json;

use crate::http::{Connection, Reply, request, request_as, request_with};
use crate::support::{ADMIN_KEY, Daemon, Sandbox, assert_contains};

const CREATE: &str = r#"{"vectors": {"size": 1, "distance": "Dot"}}"#;
const UPSERT: &str = "PUT /collections/c/points";

/// A valid upsert of this length.
pub(crate) fn upsert_of(bytes: usize, id: usize) -> String {
    let json = json!({"points": [{"id": id, "vector": [1]}]}).to_string();
    " ".repeat(bytes.saturating_sub(json.len())) + &json
}

fn serve_one_collection(sandbox: &Sandbox) -> Daemon<'_> {
    let daemon = sandbox.serve("");
    request(&daemon, "PUT /collections/c", CREATE).result();
    daemon
}

pub(crate) fn at_once(clients: usize, client: impl Fn(usize) -> Reply + Sync) -> Vec<Reply> {
    let client = &client;
    thread::scope(|scope| {
        let start = |index| scope.spawn(move || client(index));
        let running: Vec<_> = (0..clients).map(start).collect();
        running.into_iter().map(|one| one.join().unwrap()).collect()
    })
}

#[test]
fn a_body_or_a_head_over_the_limit_is_refused() {
    let sandbox = Sandbox::new();
    let daemon = serve_one_collection(&sandbox);
    let mut promised = Connection::start(&daemon, UPSERT, &["content-length: 33554433"]);
    promised.reply().assert_refusal(400, "limit of 32 MiB");

    for (mebibytes, status) in [(5, 200), (33, 400)] {
        let mut chunked = Connection::start(&daemon, UPSERT, &["transfer-encoding: chunked"]);
        let body = upsert_of(mebibytes << 20, 0);
        chunked.send(format!("{:x}\r\n{body}\r\n0\r\n\r\n", body.len()));
        assert_eq!(chunked.reply().status, status);
    }

    let header = format!("cookie: {}", "x".repeat(17 << 10));
    assert_eq!(request_with(&daemon, "GET /", &[&header], "").status, 431);
}

#[test]
fn a_trickle_is_cut_off_as_silence_is() {
    let sandbox = Sandbox::new();
    let daemon = serve_one_collection(&sandbox);
    let mut mute = Connection::open(&daemon);
    let mut slow_head = Connection::open(&daemon);
    slow_head.send("GET / HTTP/1.1\r\ncookie: ");
    let mut stalled_body = Connection::admitted(&daemon, UPSERT, 1000);
    let mut slow_body = Connection::admitted(&daemon, UPSERT, 1000);

    thread::scope(|scope| {
        scope.spawn(|| slow_head.trickle());
        slow_body.trickle();
    });
    assert!(mute.is_closed() && slow_head.is_closed());
    stalled_body.reply().assert_refusal(408, "stalled");
    slow_body.reply().assert_refusal(408, "16 KiB a second");
}

#[test]
fn a_flood_of_huge_bodies_gets_429_in_little_memory_and_usual_writes_go_on() {
    let sandbox = Sandbox::new();
    let daemon = serve_one_collection(&sandbox);
    let huge = upsert_of(32 << 20, 0);
    let start = || {
        let mut connection = Connection::start(&daemon, UPSERT, &["content-length: 33554432"]);
        // A mebibyte short, so that whichever gets room keeps it.
        connection.send(&huge[..31 << 20]);
        connection.reply()
    };
    let replies = thread::scope(|scope| {
        let flood = scope.spawn(|| at_once(64, |_| start()));
        while !flood.is_finished() {
            request(&daemon, UPSERT, upsert_of(1 << 20, 1)).result();
            thread::sleep(Duration::from_millis(200));
        }
        flood.join().unwrap()
    });
    let (throttled, others): (Vec<_>, _) = replies.iter().partition(|reply| reply.status == 429);
    assert!(throttled.len() > 32 && others.iter().all(|reply| reply.status == 408));
    assert_contains(&throttled[0].head, "retry-after: 1");
    let peak = daemon.peak_memory_mib();
    assert!(peak < 128, "{peak} MiB");
    request(&daemon, UPSERT, &huge).result();
}

#[test]
fn dozens_of_usual_clients_never_meet_429() {
    let sandbox = Sandbox::new();
    let daemon = serve_one_collection(&sandbox);
    for reply in at_once(64, |id| request(&daemon, UPSERT, upsert_of(2_500_000, id))) {
        reply.result();
    }
    let count = request(&daemon, "POST /collections/c/points/count", "{}");
    assert_eq!(count.result()["count"], 64);
}

#[test]
fn idle_connections_and_strangers_give_way_to_users() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with_descriptors(64, 128);
    let key = format!("api-key: {ADMIN_KEY}");
    let length = format!("content-length: {}", CREATE.len());
    let headers = [&key, &length, "expect: 100-continue"];
    let mut user = Connection::start(&daemon, "PUT /collections/c", &headers);
    assert_eq!(user.reply().status, 100);

    // These would otherwise keep their places for a minute.
    let stranger = |_| Connection::start(&daemon, "GET /collections", &[]);
    let mut strangers: Vec<_> = (0..200).map(stranger).collect();
    request_as(&daemon, ADMIN_KEY, "GET /collections", "").result();
    // Had the others waited for that, this would have been cut off as too slow.
    user.send(CREATE);
    user.reply().result();

    assert_eq!(strangers[0].reply().status, 401);
    assert!(strangers[0].is_closed());
    let log = daemon.stop();
    assert_contains(&log, "at most 64 connections");
    assert!(!log.contains("cannot accept"), "{log}");
}
