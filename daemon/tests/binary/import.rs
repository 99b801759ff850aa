//! The import routes, with clients that misbehave or go away.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::Stdio;
use std::thread;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::json;

use crate::collection::Collection;
use crate::http::{Connection, request};
use crate::support::{Daemon, Sandbox, assert_contains, f32_bytes, failed, random_rows};

const IMPORT: &str = "PUT /collections/c/import?points=2&dimension=2";
const PROGRESS: &str = "GET /collections/c/import";

fn two_rows() -> Vec<u8> {
    f32_bytes(&[vec![1.0, 0.0], vec![0.0, 1.0]])
}

/// Starts an import that takes many seconds to build, and returns once the building has begun.
fn start_long_build(daemon: &Daemon) -> Connection {
    let rows = f32_bytes(&random_rows(1, 1000, 32));
    let target = "PUT /collections/c/import?points=200000&dimension=32";
    let mut importer = Connection::admitted(daemon, target, 200 * rows.len());
    (0..200).for_each(|_| importer.send(&rows));
    while request(daemon, PROGRESS, "").result()["stage"] == "receiving" {
        thread::sleep(Duration::from_millis(10));
    }
    importer
}

#[test]
fn a_refusal_reaches_a_client_that_sends_everything_first() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve("");
    let mut rows = vec![0; 16 << 20];
    rows[..4].copy_from_slice(&f32::NAN.to_le_bytes());
    let large = "PUT /collections/c/import?points=16384&dimension=256";
    request(&daemon, large, &rows).assert_refusal(400, "NaN");

    assert_eq!(request(&daemon, IMPORT, two_rows()).result(), true);
    request(&daemon, large, &rows).assert_refusal(409, "already exists");
}

#[test]
fn bad_parameters_are_refused_before_the_body_is_asked_for() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve("");
    for (parameters, status, cause) in [
        ("dimension=2", 400, "`points`"),
        ("points=2&dimension=2&distance=Far", 400, "Cosine"),
        ("points=2&dimension=2&hints=2", 400, "`hints`"),
        ("points=0&dimension=2&wait=true&timeout=9", 422, "`points`"),
        ("points=2&dimension=2&payload_bytes=9999999", 400, "payload"),
        (
            "points=2&dimension=2&sparse_vectors=bm25",
            400,
            "`sparse_vectors`",
        ),
        ("points=2&dimension=0", 422, "dimension"),
        ("points=2&dimension=9223372036854775808", 422, "dimension"),
        ("points=18446744073709551615&dimension=2", 422, "points"),
    ] {
        let target = format!("PUT /collections/c/import?{parameters}");
        let headers = ["transfer-encoding: chunked", "expect: 100-continue"];
        let reply = Connection::start(&daemon, &target, &headers).reply();
        reply.assert_refusal(status, cause);
    }
}

#[test]
fn a_body_of_the_wrong_length_creates_nothing() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve("");
    for (bytes, cause) in [(15, "too short"), (17, "too long")] {
        let body = "0".repeat(bytes);
        request(&daemon, IMPORT, &body).assert_refusal(400, cause);

        let mut chunked = Connection::start(&daemon, IMPORT, &["transfer-encoding: chunked"]);
        chunked.send(format!("{bytes:x}\r\n{body}\r\n0\r\n\r\n"));
        chunked.reply().assert_refusal(400, cause);
    }
    let no_ids = request(&daemon, &format!("{IMPORT}&ids=true"), [0; 50]);
    no_ids.assert_refusal(400, "row 0: there is no valid id");
    let mut cut = Connection::admitted(&daemon, IMPORT, 16);
    cut.send(&two_rows()[..8]);
    cut.stop_sending();
    cut.reply().assert_refusal(400, "broke off");

    assert_eq!(request(&daemon, IMPORT, two_rows()).result(), true);
}

#[test]
fn a_row_with_bad_texts_creates_nothing() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve("");
    let import = |lengths: [u32; 2], texts: &str| {
        let lengths = lengths.map(u32::to_le_bytes).concat();
        let row = [&[0; 4], &lengths[..], format!("{texts:\0<8}").as_bytes()].concat();
        request(
            &daemon,
            "PUT /collections/c/import?points=1&dimension=1&payload_bytes=8",
            row,
        )
    };
    import([8, 1], "").assert_refusal(400, "row 0: its payload and sparse vectors");
    import([u32::MAX, 1], "").assert_refusal(400, "`payload_bytes`");
    import([3, 0], "[1]").assert_refusal(400, "row 0");
    import([0, 7], r#"{"a":1}"#).assert_refusal(400, "`a` is not among");
    assert_eq!(import([7, 0], r#"{"a":1}"#).result(), true);
}

#[test]
fn an_import_checks_and_sorts_sparse_vectors_as_an_upsert_does() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve("");
    let import = |indices: [u32; 2]| {
        let text = json!({"s": {"indices": indices, "values": [1, 2]}}).to_string();
        let lengths = [0, text.len() as u32].map(u32::to_le_bytes).concat();
        let row = [
            &1f32.to_le_bytes(),
            &lengths[..],
            format!("{text:\0<256}").as_bytes(),
        ]
        .concat();
        let target = "PUT /collections/c/import?points=1&dimension=1&payload_bytes=256";
        request(
            &daemon,
            &format!("{target}&sparse_vectors=%7B%22s%22:%7B%7D%7D"),
            row,
        )
    };
    import([4, 4]).assert_refusal(400, "row 0: a sparse vector needs");
    assert_eq!(import([4, 3]).result(), true);
    let found = Collection::named(&daemon, "c").send(
        "POST",
        "/points/scroll",
        json!({"with_vector": true}),
    );
    let sorted = json!({"indices": [3, 4], "values": [2.0, 1.0]});
    assert_eq!(found.result()["points"][0]["vector"]["s"], sorted);
}

/// The head of the request that imports two rows, one with a text of that length.
fn announced(sandbox: &Sandbox, text_bytes: usize) -> String {
    sandbox.write_fbin("v.fbin", &random_rows(3, 2, 4));
    let payloads = format!("{}\n{{}}", json!({"text": "x".repeat(text_bytes)}));
    sandbox.write("p.jsonl", payloads);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let mut import = sandbox.command(&format!("import c v.fbin --payloads p.jsonl --url {url}"));
    let mut import = import.stderr(Stdio::null()).spawn().unwrap();
    let lines = BufReader::new(listener.accept().unwrap().0).lines();
    let head = lines
        .map(Result::unwrap)
        .take_while(|line| !line.is_empty());
    let head = Vec::from_iter(head.filter(|line| !line.starts_with("host")));
    import.wait().unwrap();
    head.join("\n")
}

#[test]
fn the_client_rounds_a_payload_class_as_the_daemon_does() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve("");
    let c = Collection::create(&daemon, "c", "Dot", 1);
    for bytes in [11, 256, 257, 448, 449, 1025, 5000, 70_000] {
        let text_bytes = bytes - r#"{"text":""}"#.len();
        let point = json!({"id": 1, "vector": [1], "payload": {"text": "x".repeat(text_bytes)}});
        c.send("PUT", "/points?wait=true", json!({"points": [point]}))
            .result();
        let number_after = |text: String, key: &str| {
            let digits = text.split_once(key).unwrap().1.chars();
            String::from_iter(digits.take_while(char::is_ascii_digit))
        };
        let info = request(&daemon, "GET /collections/c", "")
            .result()
            .to_string();
        assert_eq!(
            number_after(announced(&sandbox, text_bytes), "payload_bytes="),
            number_after(info, r#""payload_class":"#),
        );
    }
}

#[test]
fn an_imports_traffic_tells_only_the_payload_class() {
    let sandbox = Sandbox::new();
    let announced = |text_bytes| announced(&sandbox, text_bytes);
    assert_eq!(announced(0), announced(200));
    assert_eq!(announced(1100), announced(1200));
    assert_contains(
        &announced(1100),
        &format!("content-length: {}", 2 * (16 + 8 + 1280)),
    );
}

#[test]
fn one_import_runs_at_a_time_and_reports_its_progress() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve("");
    let mut first = Connection::admitted(&daemon, IMPORT, 16);
    let progress = request(&daemon, PROGRESS, "");
    assert_eq!(progress.result()["stage"], "receiving");
    assert_eq!(progress.result()["fraction"], 0.0);

    let second = request(&daemon, &IMPORT.replace("/c/", "/d/"), two_rows());
    second.assert_refusal(429, "import");
    assert_contains(&second.head, "retry-after: 1");

    first.send(two_rows());
    assert_eq!(first.reply().result(), true);
    request(&daemon, PROGRESS, "").assert_refusal(404, "no import");
}

#[test]
fn a_client_that_goes_away_cancels_its_import() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve("");
    drop(start_long_build(&daemon));
    // The name stays taken until the builder has noticed. Had it finished, the reply would be 409.
    let reply = loop {
        let reply = request(&daemon, IMPORT, two_rows());
        if reply.status != 429 {
            break reply;
        }
        thread::sleep(Duration::from_millis(10));
    };
    assert_eq!(reply.result(), true);
}

#[test]
fn a_signal_cancels_an_import() {
    let sandbox = Sandbox::new();
    let mut daemon = sandbox.serve("");
    let mut importer = start_long_build(&daemon);
    daemon.signal(Signal::TERM);
    importer.reply().assert_refusal(503, "cancelled");
    daemon.wait();

    sandbox.write_fbin("query.fbin", &random_rows(2, 1, 32));
    failed(sandbox.serve("").run("search c query.fbin"), 1, "\"c\"");
}
