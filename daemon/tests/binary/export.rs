//! `export`, `import` of what it writes, and `tune`.

use std::os::unix::fs::FileExt;

use serde_json::{Value, json};

use crate::collection::{Collection, numbered, point};
use crate::http::Connection;
use crate::support::{Sandbox, assert_contains, failed, json_lines, random_rows, succeeded};

fn sorted_lines(sandbox: &Sandbox, file: &str) -> Vec<String> {
    let text = String::from_utf8(sandbox.read(file)).unwrap();
    let mut lines: Vec<_> = text.lines().map(String::from).collect();
    lines.sort();
    lines
}

#[test]
fn an_export_imports_to_the_same_points() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve("--resident-limit 0");
    let c = Collection::create(&daemon, "c", "Dot", 3);
    succeeded(daemon.run("export c empty.jsonl"));
    failed(daemon.run("import d empty.jsonl"), 1, "empty collection");

    let uuid = "0f1e2d3c-4b5a-6978-8796-a5b4c3d2e1f0";
    c.upsert(numbered(0, &random_rows(1, 300, 3)));
    c.compact();
    c.delete(json!({"points": [5, 6]}));
    c.upsert([point(uuid, [0.1, -0.0, 1e-45]), point(7, [1, 2, 3])]);
    c.upsert([point(u64::MAX, [f32::MAX, 0.0, 0.0])]);
    assert_contains(&succeeded(daemon.run("export c c.jsonl")), "300 points");
    let exported = sorted_lines(&sandbox, "c.jsonl");
    assert_eq!(exported.len(), 300);
    let line = format!(r#"{{"id":"{uuid}","vector":[0.1,-0.0,1e-45]}}"#);
    assert_eq!(exported[0], line);

    succeeded(daemon.run("import d c.jsonl --distance dot"));
    succeeded(daemon.run("export d d.jsonl"));
    assert_eq!(sorted_lines(&sandbox, "d.jsonl"), exported);
    let ids = json!([5, 7, 8, uuid, u64::MAX]);
    let copy = Collection::named(&daemon, "d");
    assert_eq!(copy.retrieve(ids.clone()), c.retrieve(ids));

    sandbox.write("query.jsonl", r#"{"vector": [1, 0, 0]}"#);
    let found = succeeded(daemon.run("search d query.jsonl --limit 1 --json"));
    assert_eq!(json_lines(&found)[0]["ids"], json!([u64::MAX]));
}

#[test]
fn payloads_names_and_sparse_values_survive_an_export_and_an_import() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve("--resident-limit 0");
    for (name, dense) in [("unnamed", ""), ("named", "a&b \"é\"")] {
        let c = Collection::named(&daemon, name);
        let vectors = json!({dense: {"size": 2, "distance": "Dot"}});
        let settings = json!({"vectors": vectors, "sparse_vectors": {"bm25": {"modifier": "idf"}}});
        c.send("PUT", "", settings).result();
        let upsert = |point: Value| {
            c.send("PUT", "/points", json!({"points": [point]}))
                .result()
                .clone()
        };
        let sparse = json!({"indices": [3, u32::MAX], "values": [0.1, 2]});
        let numbers = json!([u64::MAX, i64::MIN, 0.1 + 0.2, 5e-324, 1.0]);
        let payload = json!({"id": "a", "vector": numbers, "payload": {"text": "é\n\u{2028}"}});
        upsert(json!({"id": 1, "vector": {dense: [1, 2]}}));
        upsert(json!({"id": 2, "vector": {dense: [3, 4], "bm25": sparse}, "payload": payload}));
        c.compact();
        upsert(json!({"id": 3, "vector": {dense: [5, 6]}, "payload": {"long": "x".repeat(5000)}}));

        let copy = format!("{name}-copy");
        succeeded(daemon.run(&format!("export {name} c.jsonl")));
        succeeded(daemon.run(&format!("import {copy} c.jsonl --distance dot")));
        let everything = json!({"with_vector": true, "with_payload": true});
        let scroll = |c: &Collection| {
            c.send("POST", "/points/scroll", &everything)
                .result()
                .clone()
        };
        let points = scroll(&Collection::named(&daemon, &copy));
        assert_eq!(points, scroll(&c));
        assert_eq!(points["points"][1]["payload"], payload);

        let found = succeeded(daemon.run(&format!("search {copy} c.jsonl --json")));
        assert_eq!(json_lines(&found)[0]["ids"], json!([3, 2, 1]));
        succeeded(daemon.run(&format!("tune {copy} c.jsonl --recall 1")));
    }
}

#[test]
fn an_exports_traffic_tells_only_the_payload_class() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve("");
    let traffic = |name: &str, payloads: &str, parameters: &str| {
        sandbox.write("p.jsonl", payloads);
        daemon.import(&format!("{name} --payloads p.jsonl"), &random_rows(2, 2, 4));
        let target = format!("GET /collections/{name}/export{parameters}");
        Connection::start(&daemon, &target, &[])
            .chunk_sizes()
            .iter()
            .sum::<usize>()
    };
    let (short, long) = (
        "{\"a\": 1}\n{}",
        format!("{}\n", json!({"a": "x".repeat(240)})),
    );
    assert_eq!(traffic("short", short, ""), 1024 * (17 + 16 + 8 + 256));
    assert_eq!(
        traffic("long", &long.repeat(2), ""),
        1024 * (17 + 16 + 8 + 256)
    );
    assert_eq!(
        traffic("bare", short, "?with_payload=false"),
        1024 * (17 + 16)
    );
}

#[test]
fn an_exports_traffic_does_not_tell_the_number_of_points() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve("");
    let traffic = |points: usize| {
        daemon.import(&points.to_string(), &random_rows(2, points, 100));
        let target = format!("GET /collections/{points}/export");
        Connection::start(&daemon, &target, &[]).chunk_sizes()
    };
    let few = traffic(3);
    assert_eq!(few, [256 << 10, 1024 * 417 - (256 << 10)]);
    assert_eq!(traffic(900), few);
}

#[test]
fn a_transfer_that_fails_midway_is_an_error_and_replaces_no_file() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve("");
    daemon.import("c", &random_rows(3, 3000, 512));
    // This is in the snapshot, behind what the first chunks hold.
    let mut options = std::fs::File::options();
    let volume = options.write(true).open(sandbox.path("home/volume"));
    volume.unwrap().write_all_at(&[7; 4096], 5 << 20).unwrap();

    sandbox.write("tmp/kept.jsonl", "earlier");
    failed(daemon.run("backup tmp/backup"), 1, "broke off");
    failed(daemon.run("export c tmp/kept.jsonl"), 1, "broke off");
    failed(daemon.run("export absent tmp/kept.jsonl"), 1, "\"absent\"");
    failed(daemon.run("export c missing/c.jsonl"), 1, "cannot write");
    failed(daemon.run("backup tmp"), 1, "regular file");
    assert_eq!(sandbox.read("tmp/kept.jsonl"), b"earlier");
    assert_eq!(sandbox.path("tmp").read_dir().unwrap().count(), 1);
    assert_contains(&daemon.stop(), "an export failed");
}

#[test]
fn tune_sets_the_least_effort_that_reaches_the_recall() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve("--resident-limit 0");
    let c = Collection::named(&daemon, "c");
    // With larger hints, the least effort of all would do.
    let settings = json!({"vectors": {"size": 24, "distance": "Cosine"}, "hint_bytes": 4});
    c.send("PUT", "", settings).result();
    sandbox.write_fbin("q.fbin", &random_rows(4, 10, 24));
    sandbox.write_fbin("narrow.fbin", &random_rows(4, 1, 23));
    c.upsert(numbered(0, &random_rows(5, 1500, 24)));
    failed(
        daemon.run("tune c narrow.fbin --recall 0.9"),
        1,
        "dimension",
    );
    assert_eq!(c.facts()["effort"], Value::Null);

    let report = succeeded(daemon.run("tune c q.fbin --recall 0.9"));
    let effort = c.facts()["effort"].as_u64().unwrap();
    assert_contains(&report, &format!("to {effort}, "));
    assert_contains(&report, "the default gave");

    let hits = |arguments: &str| {
        let found = succeeded(daemon.run(&format!("search c q.fbin --json {arguments}")));
        let ids = |line: &Value| line["ids"].as_array().unwrap()[..10].to_vec();
        Vec::from_iter(json_lines(&found)[..10].iter().map(ids))
    };
    let nearest = hits("--limit 1500");
    let right = |arguments: &str| {
        let pairs = hits(arguments).into_iter().zip(&nearest);
        let right = pairs.map(|(ids, best)| ids.iter().filter(|id| best.contains(id)).count());
        right.sum::<usize>()
    };
    assert!(right("") >= 90);
    assert!(right(&format!("--effort {}", effort - 1)) < 90);
}

#[test]
fn tune_leaves_a_resident_collection_alone() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve("");
    daemon.import("c", &random_rows(6, 20, 4));
    let report = succeeded(daemon.run("tune c imported.fbin --recall 1"));
    assert_contains(&report, "searched exactly");
    let facts = Collection::named(&daemon, "c").facts();
    assert_eq!(facts["effort"], Value::Null);
}
