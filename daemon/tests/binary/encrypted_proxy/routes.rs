//! Under every backend, the proxy answers as the daemon does for an oblivious collection.

use serde_json::{Value, json};

use super::{BACKENDS, assert_close, create, proxy};
use crate::collection::{Collection, carrying, numbered};
use crate::http::Reply;
use crate::support::{Sandbox, random_rows};

const UUID: &str = "0f1e2d3c-4b5a-6978-8796-a5b4c3d2e1f0";

type Step = (u16, &'static str, Value);

#[rustfmt::skip]
fn writes() -> Vec<Step> {
    let sparse = |index: u32| json!({"indices": [index, 1], "values": [0.5, 2.0]});
    let point = |id: Value, dense: [f32; 3], payload| carrying(id, json!({"text": dense}), payload);
    let points = [
        point(json!(1), [1.0, 0.1, 0.0], json!({"a": {"b": 1, "c": [2, 3.0]}, "d": "x\ny"})),
        point(json!(2), [0.9, 0.3, 0.1], json!({"n": u64::MAX})),
        point(json!(UUID), [-0.5, 1.0, 0.3], json!({})),
        carrying(3, json!({"text": [0.2, -0.4, 2.0], "bm25": sparse(7)}), json!({"d": null})),
    ];
    let batch = json!({"ids": [4, 5, 6], "vectors": {"text": [[3, 1, 2], [-1, -2, 0], [0, 5, 1]]}});
    vec![
        (200, "PUT /index", json!({"field_name": "d", "field_schema": "keyword"})),
        (200, "PUT /points", json!({"points": points})),
        (200, "PUT /points?wait=true", json!({"batch": batch})),
        (200, "POST /points/payload", json!({"points": [1, 4], "payload": {"e": 5, "d": null}})),
        (200, "POST /points/payload", json!({"points": [1], "payload": {"f": 6}, "key": "a"})),
        (404, "POST /points/payload", json!({"points": [99, 5], "payload": {"g": 7}})),
        (200, "PUT /points/payload", json!({"points": [3], "payload": {"h": 8}})),
        (200, "POST /points/payload/delete", json!({"points": [1], "keys": ["a.b"]})),
        (200, "POST /points/payload/clear", json!({"points": [4]})),
        (200, "PUT /points/vectors", json!({"points": [{"id": 5, "vector": {"text": [2, -2, 1]}}]})),
        (200, "PUT /points/vectors", json!({"points": [{"id": 2, "vector": {"bm25": sparse(9)}}]})),
        (200, "POST /points/delete", json!({"points": [6, 98]})),
        (400, "PUT /points/vectors", json!({"points": [{"id": 5, "vector": {"text": [2]}}]})),
        (400, "PUT /points", json!({"points": [{"id": 7, "vector": [1, 2, 3]}]})),
        (400, "PUT /index", json!({"field_name": "d", "field_schema": "geo"})),
        (200, "PUT /effort", json!({"effort": 64})),
    ]
}

#[rustfmt::skip]
fn reads() -> Vec<Step> {
    let near = [1.0, 0.2, 0.4];
    let query = |query: Value, more: Value| {
        let mut body = json!({"query": query, "using": "text"});
        body.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        body
    };
    let with = |more| query(json!(near), more);
    let mmr = |diversity: f32| json!({"nearest": near, "mmr": {"diversity": diversity, "candidates_limit": 5}});
    let search = json!({"vector": {"name": "text", "vector": near}, "limit": 2, "with_payload": true});
    let searches = Vec::from_iter((1..20).map(|limit| with(json!({"limit": limit}))));
    vec![
        (200, "POST /points/query", with(json!({}))),
        (200, "POST /points/query", with(json!({"with_payload": true, "with_vector": true}))),
        (200, "POST /points/query", with(json!({"with_payload": ["a.c"], "with_vector": ["bm25"]}))),
        (200, "POST /points/query", with(json!({"with_payload": {"exclude": ["a"]}, "filter": {}}))),
        (200, "POST /points/query", with(json!({"limit": 2, "offset": 1, "filter": {"must": []}}))),
        (200, "POST /points/query", with(json!({"score_threshold": 0.8, "params": {"exact": true}}))),
        (200, "POST /points/query", query(json!(2), json!({"limit": 2, "offset": 1}))),
        (200, "POST /points/query", query(json!(2), json!({"limit": 10_000}))),
        (200, "POST /points/query", query(mmr(0.8), json!({"limit": 3, "with_payload": true}))),
        (200, "POST /points/query", query(mmr(0.8), json!({"limit": 2, "offset": 1}))),
        (200, "POST /points/query/batch", json!({"searches": searches})),
        (200, "POST /points/search", search.clone()),
        (200, "POST /points/search/batch", json!({"searches": [search]})),
        (200, "POST /points", json!({"ids": [UUID, 3, 99, 1, 3], "with_vector": true})),
        (200, "GET /points/3", Value::Null),
        (200, "POST /points/scroll", json!({"with_vector": true})),
        (200, "POST /points/scroll", json!({"limit": 3, "offset": 3, "with_payload": false})),
        (200, "POST /points/count", json!({"exact": true})),
        (200, "GET /exists", Value::Null),
        (404, "GET /points/6", Value::Null),
        (400, "GET /points/six", Value::Null),
        (404, "POST /points/query", query(json!(6), json!({}))),
        (422, "POST /points/query", query(mmr(2.0), json!({}))),
        (422, "POST /points/query", with(json!({"params": {"effort": 0}}))),
        (400, "POST /points/query", query(json!([1]), json!({}))),
        (400, "POST /points/query", with(json!({"using": "bm25"}))),
        (400, "POST /points/recommend", json!({})),
    ]
}

fn script() -> Vec<Step> {
    let compact = vec![(200, "POST /compact", Value::Null)];
    let clear = vec![
        (200, "POST /points/delete", json!({"filter": {}})),
        (200, "POST /points/scroll", json!({})),
        (200, "DELETE ", Value::Null),
        (200, "DELETE ", Value::Null),
        (404, "POST /points/count", json!({})),
    ];
    [writes(), reads(), compact, reads(), clear].concat()
}

/// All of a reply but its time and its write's number.
fn summary(mut reply: Reply) -> Value {
    reply.json["time"].take();
    if let Some(number) = reply.json.pointer_mut("/result/operation_id") {
        assert!(number.take().is_u64());
    }
    reply.json
}

fn answers_as_the_daemon_does(distance: &str) {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve("");
    let proxy = proxy(&sandbox, &daemon.address, "");
    let run = |server, backend: &str| {
        let c = Collection::named(server, "c");
        let settings = json!({
            "vectors": {"text": {"size": 3, "distance": distance}},
            "sparse_vectors": {"bm25": {"modifier": "idf"}},
            "backend": backend,
        });
        c.send("PUT", "", &settings).result();
        c.send("PUT", "", &settings)
            .assert_refusal(409, "already exists");
        let mut description = c.send("GET", "", "").result().clone();
        description["config"]["sottovec"].take();
        let step = |(status, target, body): Step| {
            let (method, route) = target.split_once(' ').unwrap();
            let reply = c.send(method, route, &body);
            assert_eq!(
                reply.status, status,
                "{backend} {target} {body}: {}",
                reply.json
            );
            json!([target, body, summary(reply)])
        };
        Vec::from_iter(
            [description]
                .into_iter()
                .chain(script().into_iter().map(step)),
        )
    };
    let expected = run(&daemon, "oblivious");
    for backend in BACKENDS {
        println!("backend: {backend}");
        for (found, expected) in run(&proxy, backend).iter().zip(&expected) {
            assert_close(found, expected);
        }
    }
}

#[test]
fn every_route_answers_as_the_daemon_does_under_cosine() {
    answers_as_the_daemon_does("Cosine");
}

#[test]
fn every_route_answers_as_the_daemon_does_under_dot() {
    answers_as_the_daemon_does("Dot");
}

#[test]
fn every_route_answers_as_the_daemon_does_under_euclid() {
    answers_as_the_daemon_does("Euclid");
}

#[test]
fn effort_is_the_clusters_probed_and_exact_probes_them_all() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve("");
    let proxy = proxy(&sandbox, &daemon.address, "--backend sealed");
    let c = Collection::create(&proxy, "c", "Euclid", 16);
    c.upsert(numbered(0, &random_rows(1, 1500, 16)));
    c.compact();
    assert!(c.facts()["clusters"].as_u64().unwrap() > 10);
    let hits = |params: Value| {
        let queries = random_rows(2, 5, 16).into_iter();
        Vec::from_iter(queries.map(|query| c.search(json!({"query": query, "params": params})).0))
    };
    let (all, one) = (hits(json!({})), hits(json!({"effort": 1})));
    assert_ne!(all, one);

    c.send("PUT", "/effort", json!({"effort": 1})).result();
    assert_eq!(c.facts()["effort"], 1);
    assert_eq!(hits(json!({})), one);
    assert_eq!(hits(json!({"exact": true})), all);
}

#[test]
fn a_body_overrides_the_flag_and_a_description_names_the_backend() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve("");
    let proxy = proxy(&sandbox, &daemon.address, "--backend emvp --insecure");
    assert_eq!(
        Collection::create(&proxy, "c", "Dot", 2).facts()["backend"],
        "emvp"
    );
    assert_eq!(create(&proxy, "sealed", "Dot").facts()["backend"], "sealed");
    for (name, more, fact, expected) in [
        (
            "noisy",
            r#""backend": "sap", "beta": 0.25"#,
            "beta",
            json!(0.25),
        ),
        ("paper", r#""profile": "paper""#, "profile", json!("paper")),
        ("unchecked", r#""verify": false"#, "insecure", json!(true)),
    ] {
        let c = Collection::named(&proxy, name);
        let settings = format!(r#"{{"vectors": {{"size": 2, "distance": "Dot"}}, {more}}}"#);
        c.send("PUT", "", settings).result();
        assert_eq!(c.facts()[fact], expected);
    }
}
