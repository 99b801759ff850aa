//! The routes for collections and points, and what they refuse.

use serde_json::{Value, json};
use sottovec_client::api::{CollectionOptions, Distance, Point, PointId};

use crate::collection::{Collection, numbered, point};
use crate::http::request;
use crate::support::{Sandbox, block_on, random_rows};

#[test]
fn a_collection_is_created_listed_described_and_dropped() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve("");
    let c = Collection::named(&daemon, "caf%C3%A9");
    let settings = json!({
        "vectors": {"": {"size": 8, "distance": "Dot", "on_disk": true, "datatype": "float32"}},
        "sparse_vectors": {}, "hnsw_config": {"m": 4}, "shard_number": 2, "metadata": null,
        "profile": "paper", "hint_bytes": 2,
    });
    assert_eq!(c.send("PUT", "?timeout=5", &settings).result(), true);
    c.send("PUT", "", settings)
        .assert_refusal(409, "already exists");
    Collection::create(&daemon, "a", "Cosine", 1);
    c.upsert([point(1, vec![1; 8])]);
    assert_eq!(c.send("PUT", "/effort", r#"{"effort": 70}"#).result(), true);
    daemon.stop();

    let daemon = sandbox.serve("");
    daemon.wait_until_ready();
    let c = Collection::named(&daemon, "caf%C3%A9");
    let names = request(&daemon, "GET /collections", "").result()["collections"].clone();
    assert_eq!(names, json!([{"name": "a"}, {"name": "café"}]));
    let description = c.send("GET", "", "").result().clone();
    assert_eq!(description["points_count"], 1);
    let vectors = &description["config"]["params"]["vectors"];
    assert_eq!(*vectors, json!({"size": 8, "distance": "Dot"}));
    let facts = json!({
        "capacity": 1024, "resident": true, "effort": 70, "profile": "paper", "hint_bytes": 2,
    });
    assert_eq!(c.facts(), facts);
    c.send("PUT", "/effort", r#"{"effort": null}"#).result();
    assert_eq!(c.facts()["effort"], Value::Null);

    for existed in [true, false] {
        assert_eq!(c.send("GET", "/exists", "").result()["exists"], existed);
        assert_eq!(c.send("DELETE", "", "").result(), existed);
    }
    for (method, route) in [
        ("GET", ""),
        ("GET", "/export"),
        ("PUT", "/points"),
        ("PUT", "/effort"),
        ("POST", "/points"),
        ("POST", "/points/count"),
        ("POST", "/points/delete"),
        ("POST", "/compact"),
    ] {
        c.send(method, route, "")
            .assert_refusal(404, "does not exist");
    }
}

#[test]
fn the_rust_client_speaks_these_routes() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve("");
    let (client, mut options) = (daemon.client(), CollectionOptions::new(Distance::Dot));
    options.hint_bytes = Some(1);
    let points = [PointId::Integer(1), PointId::Uuid(1)].map(|id| Point::new(id, vec![0.1, 2.0]));
    let ids = points.each_ref().map(|point| point.id);
    let outcome = block_on(async {
        client.create_collection("a b", 2, &options).await?;
        assert_eq!(client.collections().await?, ["a b"]);
        client.upsert("a b", &points).await?;
        client.delete("a b", &ids[..1]).await?;
        assert_eq!(client.retrieve("a b", &ids).await?, points[1..]);
        let info = client.collection_info("a b").await?;
        assert_eq!((info.points, info.dimension, info.options), (1, 2, options));
        client.clear("a b").await?;
        assert_eq!(client.count("a b").await?, 0);
        assert!(client.collection_exists("a b").await? && client.drop_collection("a b").await?);
        client.collection_exists("a b").await
    });
    assert!(!outcome.unwrap());
}

#[test]
fn settings_that_cannot_be_honoured_are_refused_by_name() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve("");
    let c = Collection::named(&daemon, "c");
    let usual = json!({"vectors": {"size": 2, "distance": "Dot"}});
    for (field, value, status, cause) in [
        ("vectors", Value::Null, 400, "`vectors`"),
        ("vectors", json!({}), 400, "`size`"),
        ("vectors", json!({"size": 2}), 400, "`distance`"),
        ("vectors", json!({"text": usual["vectors"]}), 400, "`text`"),
        ("vectors/size", json!(-1), 400, "`size`"),
        ("vectors/distance", json!("Manhattan"), 400, "Manhattan"),
        ("vectors/datatype", json!("uint8"), 400, "`datatype`"),
        ("vectors/multivector_config", json!({}), 400, "multivector"),
        ("vectors/sise", json!(2), 400, "`sise`"),
        ("sparse_vectors", json!({"bm25": {}}), 400, "sparse_vectors"),
        ("sharding_method", json!("custom"), 400, "sharding_method"),
        ("profile", json!("fast"), 400, "`profile`"),
        ("hint_bytes", json!(9999), 422, "hint"),
        ("hints", json!(1), 400, "`hints`"),
    ] {
        let mut settings = usual.clone();
        *field.split('/').fold(&mut settings, |at, key| &mut at[key]) = value;
        c.send("PUT", "", settings).assert_refusal(status, cause);
    }
    request(&daemon, "PUT /collections/a%2Fb", usual.to_string()).assert_refusal(422, "name");
    let listed = request(&daemon, "GET /collections", "");
    assert_eq!(listed.result()["collections"], json!([]));
}

#[test]
fn points_are_written_and_read_in_each_of_qdrants_forms() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve("");
    let c = Collection::create(&daemon, "c", "Dot", 1);
    let bodies = [
        json!({"points": [
            {"id": 1, "vector": [9]},
            {"id": 1, "vector": {"": [1]}, "payload": {}},
        ]}),
        json!({"batch": {"ids": [2, 3], "vectors": [[2], [3]], "payloads": [null, {}]}}),
        json!({"batch": {"ids": [4], "vectors": {"": [[4]]}}, "update_mode": "upsert"}),
    ];
    for (operation_id, body) in bodies.into_iter().enumerate() {
        let reply = c.send("PUT", "/points?wait=false&ordering=weak", body);
        let update = json!({"operation_id": operation_id, "status": "completed"});
        assert_eq!(*reply.result(), update);
    }
    c.delete(json!({"points": [2, 99]}));
    let record = |id| json!({"id": id, "vector": [id as f64]});
    let found = c.retrieve(json!([4, 2, 1, 4, 3]));
    assert_eq!(found, json!([4, 1, 3].map(record)));
    assert_eq!(c.retrieve(json!([])), json!([]));
    let by_default = c.send("POST", "/points", r#"{"ids": [1]}"#);
    assert_eq!(*by_default.result(), json!([{"id": 1, "payload": {}}]));
    for body in ["", r#"{"filter": {"should": []}, "exact": false}"#] {
        assert_eq!(c.send("POST", "/points/count", body).result()["count"], 3);
    }
}

#[test]
fn a_refused_request_names_its_cause_and_changes_nothing() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve("");
    let c = Collection::create(&daemon, "c", "Dot", 1);
    c.upsert([point(1, [1])]);
    let volume = sandbox.read("home/volume");

    let good = json!({"id": 2, "vector": [2]});
    for (field, value, cause) in [
        ("payload", json!({"page": 1}), "`payload`"),
        ("payload", json!([]), "`payload`"),
        ("vector", json!({"": [1], "bm25": {}}), "`bm25`"),
        ("vector", json!({}), "a vector"),
        ("vector", json!("text"), "a vector"),
        ("id", json!("report.pdf"), "point id"),
        ("id", json!(1.5), "point id"),
        ("paylod", json!({}), "`paylod`"),
    ] {
        let mut points = json!([good, good]);
        points[1][field] = value;
        (c.send("PUT", "/points", json!({"points": points}))).assert_refusal(400, cause);
    }
    for (body, cause) in [
        (json!([]), "JSON object"),
        (json!({}), "`points` or `batch`"),
        (json!({"points": []}), "0 points"),
        (json!({"points": [good], "update_filter": {}}), "filter"),
        (
            json!({"points": [good], "update_mode": "insert_only"}),
            "mode",
        ),
        (
            json!({"batch": {"ids": [2, 3], "vectors": [[2]]}}),
            "equally",
        ),
        (
            json!({"batch": {"ids": [2], "vectors": [[2]], "payloads": [{"a": 1}]}}),
            "`payload`",
        ),
    ] {
        c.send("PUT", "/points", body).assert_refusal(400, cause);
    }
    let filtered = json!({"filter": {"must": [{"has_id": [1]}]}});
    for (route, body, cause) in [
        ("/delete", json!({"points": []}), "0 points"),
        ("/delete", json!({"filter": null}), "either"),
        ("/delete", json!({"filter": {}, "points": [1]}), "either"),
        ("/delete", json!({"filter": {"musts": []}}), "`filter`"),
        ("/delete", filtered.clone(), "`filter`"),
        ("/count", filtered, "`filter`"),
        ("/scroll", json!({}), "`scroll`"),
        ("/payload", json!({}), "`payload`"),
        ("", json!({}), "`ids`"),
        ("", json!({"ids": [1], "shard_key": 1}), "`shard_key`"),
    ] {
        (c.send("POST", &format!("/points{route}"), body)).assert_refusal(400, cause);
    }
    (c.send("POST", "/points", json!({"ids": vec![1; 10_001]}))).assert_refusal(422, "10000");
    (c.send("PUT", "/effort", r#"{"effort": 0}"#)).assert_refusal(422, "effort");
    assert_eq!(c.count(), 1);
    assert!(sandbox.read("home/volume") == volume);
}

#[test]
fn a_full_volume_or_budget_refuses_writes_but_not_searches_or_drops() {
    for (limit, cause) in [
        ("--volume-size 24MiB", "volume is full"),
        ("--memory 32MiB", "memory"),
    ] {
        let sandbox = Sandbox::new();
        let daemon = sandbox.serve(limit);
        let c = Collection::create(&daemon, "c", "Euclid", 512);
        c.upsert([point(0, vec![9; 512])]);
        let (rows, mut stored) = (random_rows(1, 250, 512), 1);
        let refusal = loop {
            let reply = c.try_upsert(numbered(stored, &rows));
            if reply.status != 200 || stored > 20_000 {
                break reply;
            }
            stored += rows.len();
        };
        refusal.assert_refusal(507, cause);
        assert_eq!(c.count(), stored);
        assert_eq!(c.search(json!({"query": vec![9; 512], "limit": 1})).0, [0]);

        assert_eq!(c.send("DELETE", "", "").result(), true);
        Collection::create(&daemon, "c", "Euclid", 512).upsert(numbered(0, &rows));
    }
}
