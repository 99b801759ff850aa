//! What a request may say, where it may come from, and what a batch costs.

use serde_json::json;

use crate::collection::Collection;
use crate::http::{request_as, request_with};
use crate::support::{ADMIN_KEY, Sandbox};
use crate::tenants::{SETTINGS, add};

const BATCH: &str = "POST /collections/c/points/query/batch";

#[test]
fn a_web_page_is_refused_unless_a_key_is_asked() {
    let sandbox = Sandbox::new();
    let (create, origin) = ("PUT /collections/c", "origin: null");
    let daemon = sandbox.serve("");
    for target in [create, "GET /", "POST /nowhere"] {
        request_with(&daemon, target, &[origin], SETTINGS).assert_refusal(403, "`Origin`");
    }
    daemon.stop();

    let daemon = sandbox.serve_with_keys("");
    let key = format!("api-key: {ADMIN_KEY}");
    request_with(&daemon, create, &[origin, &key], SETTINGS).result();
}

#[test]
fn each_search_of_a_batch_counts_against_the_rate() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with_keys("");
    let key = add(&daemon, "ann --rate 2");
    request_as(&daemon, &key, "PUT /collections/c", SETTINGS).result();
    let batch = json!({"searches": vec![json!({"query": [1]}); 1000]});
    request_as(&daemon, &key, BATCH, batch.to_string()).result();
    let list = || request_as(&daemon, &key, "GET /collections", "");
    list().assert_refusal(429, "rate of 2");

    let raise = r#"{"requests_per_second": 1000}"#;
    request_as(&daemon, ADMIN_KEY, "PUT /tenants/ann/quota", raise).result();
    list().result();
}

#[test]
fn a_batch_keeps_no_more_hits_than_its_callers_share() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with_keys("");
    let key = add(&daemon, "ann");
    let send = |target, body: String| request_as(&daemon, &key, target, body);
    send("PUT /collections/c", SETTINGS.into()).result();
    let point = json!({"id": 1, "vector": [1], "payload": {"a": "x".repeat(200_000)}});
    send(
        "PUT /collections/c/points",
        json!({"points": [point]}).to_string(),
    )
    .result();
    let batch = |searches| {
        let search = json!({"query": [1], "limit": 1, "with_payload": true});
        send(
            BATCH,
            json!({"searches": vec![search; searches]}).to_string(),
        )
    };
    // More often than the share would allow if any of it were kept.
    for _ in 0..3 {
        batch(340).assert_refusal(400, "more than 64 MiB");
    }
    assert_eq!(batch(5).result().as_array().unwrap().len(), 5);
}

#[test]
fn settings_are_refused_by_name_only_if_they_would_matter() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve("");
    let create = |settings| Collection::named(&daemon, "c").send("PUT", "", settings);
    let settings = |datatype, is_strict| {
        json!({
            "vectors": {"size": 2, "distance": "Dot"},
            "sparse_vectors": {"bm25": {"index": {"datatype": datatype}}},
            "strict_mode_config": {"enabled": is_strict, "max_query_limit": 1},
        })
    };
    create(settings("uint8", false)).assert_refusal(400, "`index.datatype`");
    create(settings("float32", true)).assert_refusal(400, "`strict_mode_config`");
    for vectors in [json!({}), json!(null)] {
        let sparse_only = json!({"vectors": vectors, "sparse_vectors": {"bm25": {}}});
        create(sparse_only).assert_refusal(400, "only sparse");
    }
    create(settings("float32", false)).result();
}

#[test]
fn null_is_absent_and_other_kinds_of_vector_are_refused_by_name() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve("");
    let c = Collection::with_bm25(&daemon);
    c.store([json!({"id": 1, "vector": {"": [1, 1], "bm25": null}, "payload": {"a": 1, "b": 2}})]);
    for selection in [
        json!({"include": ["a"], "exclude": null}),
        json!({"include": null, "exclude": ["b"]}),
    ] {
        let found = c.post("", json!({"ids": [1], "with_payload": selection}));
        assert_eq!(found[0]["payload"], json!({"a": 1}));
    }

    for (vector, cause) in [
        (
            json!({"": {"text": "a", "model": "b"}}),
            "a text or an image",
        ),
        (
            json!({"": [1, 1], "bm25": {"image": "a"}}),
            "a text or an image",
        ),
        (json!([[1, 1], [2, 2]]), "multivector"),
        (json!({"": [[1, 1]]}), "multivector"),
    ] {
        c.try_upsert([(json!(2), vector)])
            .assert_refusal(400, cause);
    }
    c.send("POST", "/points/query", json!({"query": [[1, 1]]}))
        .assert_refusal(400, "multivector");
    let too_many = json!({"points": Vec::from_iter(0..=10_000)});
    c.send("POST", "/points/payload/clear", too_many)
        .assert_refusal(422, "an update cannot name");
}
