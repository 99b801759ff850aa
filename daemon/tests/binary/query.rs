//! The routes that Qdrant's clients use.

use serde_json::{Value, json};

use crate::collection::{Collection, carrying, equal};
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
    daemon.wait_until_ready();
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
        ("POST /collections/d/points/query", &large, 404, "\"d\""),
        ("POST /collections/%ff/points/query", "{}", 422, "UTF-8"),
        ("GET /collections/c/points/query", "", 404, "no route GET"),
        ("PUT /collections/c/shard", &large, 404, "no route PUT"),
        ("PUT /collections/c/shards", &large, 400, "shard"),
        ("PATCH /collections/c", "{}", 400, "updating a collection"),
        ("POST /collections/aliases", "{}", 400, "alias"),
        (
            "DELETE /collections/c/index/a",
            "",
            400,
            "deleting an index",
        ),
        ("POST /collections/c/points/batch", "{}", 400, "`batch`"),
        (
            "POST /collections/c/points/recommend",
            "{}",
            400,
            "`recommend`",
        ),
        (
            "POST /collections/c/points/vectors/delete",
            "{}",
            400,
            "deleting vectors",
        ),
        ("GET /collections/c/points/1", "", 404, "no point"),
        ("GET /collections/c/points/a.pdf", "", 400, "point id"),
        (QUERY, r#"{"query": 1}"#, 404, "point"),
    ] {
        request(&daemon, target, body).assert_refusal(status, cause);
    }
    assert_eq!(ids(&daemon, json!({"query": [1, 0]})), [0]);
}

#[test]
fn each_route_that_searches_gives_the_same_hits() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve("--resident-limit 0");
    let c = Collection::create(&daemon, "c", "Manhattan", 2);
    c.store((0..40).map(|x| carrying(x, [x, 1], json!({"odd": x % 2 == 1, "x": x}))));
    c.compact();

    let hit =
        |x: u64, score: f64| json!({"id": x, "version": 0, "score": score, "payload": {"x": x}});
    let hits = json!([hit(3, 4.0), hit(5, 6.0)]);
    let with = |field: &str, target: Value| json!({field: target, "filter": equal("odd", true), "limit": 2, "offset": 1, "with_payload": ["x"]});
    let (query, search) = (with("query", json!([0, 0])), with("vector", json!([0, 0])));
    let named = with("vector", json!({"name": "", "vector": [0, 0]}));
    assert_eq!(c.post("/query", query.clone()), json!({"points": hits}));
    assert_eq!(c.post("/search", search.clone()), hits);
    assert_eq!(
        c.post("/search/batch", json!({"searches": [search, named]})),
        json!([hits, hits])
    );
    let near_a_point = c.post("/query", with("query", json!(1)));
    assert_eq!(near_a_point["points"], json!([hit(5, 4.0), hit(7, 6.0)]));

    // More than run at once, by number and by size.
    let searches = (0..80).map(|x| json!({"query": [x % 40, 0], "limit": 1 + x / 77 * 9999}));
    let replies = c.post(
        "/query/batch",
        json!({"searches": Vec::from_iter(searches)}),
    );
    assert!((0..80).all(|x| replies[x]["points"][0]["id"] == x % 40));
    assert_eq!(c.post("/query/batch", json!({"searches": []})), json!([]));
}

#[test]
fn a_search_that_cannot_be_honoured_is_refused_by_name() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve("");
    let c = Collection::with_bm25(&daemon);
    let with = |field: &str, value: &str| {
        let mut query = json!({"query": [1, 2]});
        query[field] = serde_json::from_str(value).unwrap();
        query
    };
    for (field, value) in [
        ("query", r#"{"nearest": [1, 2], "mmr": null}"#),
        ("filter", r#"{"must": [], "should": null}"#),
        (
            "params",
            r#"{"hnsw_ef": 9, "exact": false, "quantization": {}}"#,
        ),
        ("prefetch", "[]"),
        ("score_threshold", "-1e300"),
        ("shard_key", "null"),
        ("using", r#""""#),
    ] {
        c.post("/query", with(field, value));
    }
    for (field, value, status, cause) in [
        ("filter", r#"{"musts": []}"#, 400, "`musts`"),
        ("filter", "[]", 400, "filter"),
        ("filters", "{}", 400, "`filters`"),
        ("vector", "[1, 2]", 400, "`vector`"),
        ("prefetch", r#"{"query": [1, 2]}"#, 400, "`prefetch`"),
        (
            "lookup_from",
            r#"{"collection": "c"}"#,
            400,
            "`lookup_from`",
        ),
        ("shard_key", "0", 400, "`shard_key`"),
        ("using", r#""bm25""#, 400, "sparse search"),
        ("using", r#""text""#, 400, "`text`"),
        ("with_vector", r#"["text"]"#, 400, "`text`"),
        ("with_payload", "1", 400, "`with_payload`"),
        (
            "with_payload",
            r#"{"include": [], "exclude": []}"#,
            400,
            "`with_payload`",
        ),
        ("with_payload", r#"["a["]"#, 400, "a["),
        ("params", r#"{"effort": -1}"#, 400, "`params`"),
        ("score_threshold", r#""1""#, 400, "`score_threshold`"),
        ("limit", "-1", 400, "`limit`"),
        ("limit", "1.5", 400, "`limit`"),
        ("limit", "10001", 422, "10000"),
        ("offset", "18446744073709551615", 422, "`offset`"),
        ("query", "null", 400, "without `query`"),
        ("query", "[[1], [2]]", 400, "multivector"),
        ("query", r#""a question""#, 400, "point id"),
        ("query", "{}", 400, "`nearest`"),
        ("query", r#"{"fusion": "rrf"}"#, 400, "`fusion`"),
        (
            "query",
            r#"{"nearest": {"text": "a", "model": "b"}}"#,
            400,
            "is not supported",
        ),
        (
            "query",
            r#"{"indices": [1], "values": [1]}"#,
            400,
            "sparse search",
        ),
        (
            "query",
            r#"{"nearest": [1, 2], "mmr": {"diversity": 2}}"#,
            422,
            "diversity",
        ),
        (
            "query",
            r#"{"nearest": [1, 2], "mmr": {"candidates_limit": 10001}}"#,
            422,
            "MMR",
        ),
        (
            "query",
            r#"{"nearest": [1, 2], "mmr": {"lambda": 1}}"#,
            400,
            "`lambda`",
        ),
    ] {
        let query = with(field, value);
        c.send("POST", "/points/query", &query)
            .assert_refusal(status, cause);
        let batch = json!({"searches": [{"query": [1, 2]}, query]});
        c.send("POST", "/points/query/batch", batch)
            .assert_refusal(status, cause);
    }
    let batch = json!({"searches": vec![with("limit", "10000"); 11]});
    c.send("POST", "/points/query/batch", batch)
        .assert_refusal(422, "100000");
}
