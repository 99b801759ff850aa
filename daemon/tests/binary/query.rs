//! The routes that Qdrant's clients use.

use serde_json::{Value, json};

use crate::http::request;
use crate::support::{Daemon, Sandbox};

const QUERY: &str = "POST /collections/c/points/query";

fn points(daemon: &Daemon, query: Value) -> Vec<Value> {
    let reply = request(daemon, QUERY, query.to_string());
    reply.result()["points"].as_array().unwrap().clone()
}

fn ids(daemon: &Daemon, query: Value) -> Vec<u64> {
    let points = points(daemon, query);
    let id = |point: &Value| point["id"].as_u64().unwrap();
    points.iter().map(id).collect()
}

#[test]
fn replies_have_qdrants_shape() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve("");
    assert_eq!(request(&daemon, "GET /", "").json["version"], "1.21.0");
    assert_eq!(request(&daemon, "GET /readyz", "").result(), true);

    let line: Vec<_> = (0..50).map(|x| vec![x as f32, 0.0]).collect();
    daemon.import("c --distance euclid", &line);
    assert_eq!(
        points(&daemon, json!({"query": [7, 3], "limit": 1})),
        [json!({"id": 7, "version": 0, "score": 3.0})]
    );
    let everything = json!({"query": {"nearest": [7, 0]}, "limit": 1, "with_vector": true, "with_payload": true});
    assert_eq!(
        points(&daemon, everything),
        [json!({"id": 7, "version": 0, "score": 0.0, "payload": {}, "vector": [7.0, 0.0]})]
    );
    let below = json!({"query": [0, 0], "offset": 1, "score_threshold": 3});
    assert_eq!(ids(&daemon, below), [1, 2]);
    let more_than_there_are = json!({"query": [0, 0], "limit": 10_000});
    assert_eq!(ids(&daemon, more_than_there_are), Vec::from_iter(0..50));
}

#[test]
fn large_requests_and_replies_are_served() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve("");
    daemon.import("c --distance dot", &vec![vec![0.5; 1024]; 20]);

    let query = json!({"query": vec![1; 1024], "limit": 20, "with_vector": true}).to_string();
    let padding = " ".repeat((32 << 20) - query.len());
    let reply = request(&daemon, QUERY, format!("{query}{padding}"));
    assert_eq!(reply.result()["points"][19]["vector"][1023], 0.5);
    request(&daemon, QUERY, format!("{query}{padding} ")).assert_refusal(400, "32 MiB");
}

#[test]
fn every_refusal_comes_in_qdrants_envelope() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve("");
    daemon.import("c", &[vec![1.0, 0.0]]);
    let large = " ".repeat(8 << 20);
    for (target, body, status, cause) in [
        (QUERY, "", 400, "JSON object"),
        (QUERY, r#"{"query": [1, 0]"#, 400, "EOF"),
        (QUERY, r#"{"query": [1]}"#, 400, "dimension"),
        (QUERY, r#"{"query": []}"#, 400, "dimension"),
        (QUERY, r#"{"query": [1, null]}"#, 400, "NaN"),
        (QUERY, r#"{"query": [1, 0], "limit": 0}"#, 422, "`limit`"),
        (QUERY, r#"{"filter": {"must": [{}]}}"#, 400, "`filter`"),
        ("POST /collections/d/points/query", &large, 404, "\"d\""),
        ("POST /collections/%ff/points/query", "{}", 422, "UTF-8"),
        ("GET /collections/c/points/query", "", 404, "no route GET"),
        ("PUT /collections/c/shards", &large, 404, "no route PUT"),
    ] {
        request(&daemon, target, body).assert_refusal(status, cause);
    }
    assert_eq!(ids(&daemon, json!({"query": [1, 0]})), [0]);
}
