//! Quotas, and one tenant's load beside another's.

use serde_json::json;

use crate::http::{Connection, request_as};
use crate::limits::{at_once, upsert_of};
use crate::support::{ADMIN_KEY, Daemon, Sandbox, assert_contains, random_rows, succeeded};
use crate::tenants::{SETTINGS, add};

const UPSERT: &str = "PUT /collections/c/points";

fn add_with_collection(daemon: &Daemon, arguments: &str) -> String {
    let key = add(daemon, arguments);
    request_as(daemon, &key, "PUT /collections/c", SETTINGS).result();
    key
}

#[test]
fn a_tenant_over_its_rate_gets_429_and_its_neighbour_does_not() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with_keys("");
    let (slow, other) = (add(&daemon, "slow --rate 1"), add(&daemon, "other"));
    let list = |key| request_as(&daemon, key, "GET /collections", "");
    let replies: Vec<_> = (0..50).map(|_| (list(&slow), list(&other))).collect();
    assert!(replies.iter().all(|(_, other)| other.status == 200));
    assert!(replies[..2].iter().all(|(slow, _)| slow.status == 200));
    let (refused, _) = (replies.iter().find(|(slow, _)| slow.status != 200)).unwrap();
    refused.assert_refusal(429, "rate of 1 a second");
    assert_contains(&refused.head, "retry-after: 1");
    // The commands wait their turn.
    succeeded(daemon.run_as(&slow, "tenant rotate"));
}

#[test]
fn a_tenant_over_its_space_gets_507_and_its_neighbour_does_not() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with_keys("");
    let small = add_with_collection(&daemon, "small --space 32MiB");
    let other = add_with_collection(&daemon, "other");
    let upsert = |key: &str, batch: usize| {
        let point = |id| json!({"id": id, "vector": [1], "payload": {"text": "x".repeat(8000)}});
        let points: Vec<_> = (batch * 100..(batch + 1) * 100).map(point).collect();
        request_as(&daemon, key, UPSERT, json!({"points": points}).to_string())
    };
    let mut replies = (0..500).map(|batch| (batch, upsert(&small, batch)));
    let (batches, refusal) = replies.find(|(_, reply)| reply.status != 200).unwrap();
    refusal.assert_refusal(507, "space is full");
    assert!(batches > 0);
    for batch in 0..=batches {
        upsert(&other, batch).result();
    }
    let count = request_as(&daemon, &small, "POST /collections/c/points/count", "{}");
    assert_eq!(count.result()["count"], batches * 100);

    let raise = json!({"space_bytes": 1 << 30}).to_string();
    let set = "PUT /tenants/small/quota";
    request_as(&daemon, &small, set, &raise).assert_refusal(403, "admin");
    request_as(&daemon, ADMIN_KEY, set, &raise).result();
    upsert(&small, batches).result();

    request_as(&daemon, ADMIN_KEY, set, r#"{"space_bytes": 1}"#).result();
    request_as(&daemon, &small, "DELETE /collections/c", "").result();
    request_as(&daemon, ADMIN_KEY, set, &raise).result();
    request_as(&daemon, &small, "PUT /collections/c", SETTINGS).result();
    upsert(&small, 0).result();
}

#[test]
fn a_tenant_that_holds_all_it_can_leaves_its_neighbour_all_it_needs() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with_descriptors(256, 256);
    let greedy = add_with_collection(&daemon, "greedy");
    let quiet = add_with_collection(&daemon, "quiet");

    // Of the 128 connections, it may keep 32 busy. Each promises a large body and begins it.
    let key = format!("api-key: {greedy}");
    let (mut held, mut refused) = (Vec::new(), 0);
    for bytes in [32 << 20, 4 << 20].repeat(100) {
        let length = format!("content-length: {bytes}");
        let headers = [&key, &length, "expect: 100-continue"];
        let mut connection = Connection::start(&daemon, UPSERT, &headers);
        match connection.reply().status {
            100 => held.push(connection),
            status => refused += usize::from(status == 429),
        }
    }
    assert_eq!((held.len(), refused), (32, 168));
    for connection in &mut held {
        connection.send([b' '; 80 << 10]);
    }

    request_as(&daemon, &quiet, UPSERT, upsert_of(5 << 20, 0)).result();
    let usual = |id| request_as(&daemon, &quiet, UPSERT, upsert_of(2_500_000, id));
    assert!(at_once(8, usual).iter().all(|reply| reply.status == 200));
    // The neighbour did not have to outwait it: it still holds everything.
    request_as(&daemon, &greedy, "GET /collections", "").assert_refusal(429, "in flight");
}

#[test]
fn replies_that_are_not_read_fill_only_their_tenants_share() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with_keys("");
    let (deaf, quiet) = (add(&daemon, "deaf"), add(&daemon, "quiet"));
    sandbox.write_fbin("rows.fbin", &random_rows(1, 2000, 512));
    for key in [&deaf, &quiet] {
        succeeded(daemon.run_as(key, "import c rows.fbin"));
    }

    // Each reply has 11 MB, which is more than the sockets hold.
    let scroll = r#"{"limit": 2000, "with_vector": true}"#;
    let target = "POST /collections/c/points/scroll";
    let (key, length) = (
        format!("api-key: {deaf}"),
        format!("content-length: {}", scroll.len()),
    );
    let ask = |_| {
        let mut connection = Connection::start(&daemon, target, &[&key, &length]);
        connection.send(scroll);
        connection
    };
    let mut unread: Vec<_> = (0..100).map(ask).collect();
    let statuses: Vec<_> = unread.iter_mut().map(Connection::status).collect();
    let count = |status| statuses.iter().filter(|&&found| found == status).count();
    assert_eq!((count(200), count(429)), (5, 95));

    request_as(&daemon, &quiet, target, scroll).result();
    let peak = daemon.peak_memory_mib();
    assert!(peak < 350, "{peak} MiB");
}

#[test]
fn tenants_that_do_not_fit_in_memory_together_are_served_in_turn() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with_keys("--memory 32MiB");
    // Each has 2 MiB of vectors.
    let rows = |tenant| random_rows(tenant, 1000, 512);
    let load = |tenant| {
        let reply = request_as(&daemon, ADMIN_KEY, &format!("PUT /tenants/t{tenant}"), "");
        let key = reply.result()["api_key"].as_str().unwrap().to_owned();
        sandbox.write_fbin("rows.fbin", &rows(tenant));
        succeeded(daemon.run_as(&key, "import c rows.fbin"));
        key
    };
    let keys: Vec<_> = (0..24).map(load).collect();
    for (tenant, key) in (0..).zip(&keys) {
        let query = json!({"query": rows(tenant)[tenant as usize], "limit": 1}).to_string();
        let reply = request_as(&daemon, key, "POST /collections/c/points/query", query);
        assert_eq!(reply.result()["points"][0]["id"], tenant);
    }
}
