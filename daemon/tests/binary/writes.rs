//! The routes for collections and points, and what they refuse.

use serde_json::{Value, json};
use sottovec_client::api::{CollectionOptions, Distance, Point, PointId, Query, Scroll};

use crate::collection::{Collection, carrying, equal, numbered, point};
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
        "profile": "paper", "hint_bytes": 2, "payload_bytes": 1000,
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
        "capacity": 1024, "payload_class": 1024, "resident": true, "effort": 70,
        "profile": "paper", "hint_bytes": 2,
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
    let mut points =
        [PointId::Integer(1), PointId::Uuid(1)].map(|id| Point::new(id, vec![0.1, 2.0]));
    points[1].payload.insert("city".into(), "Oslo".into());
    let filter = equal("city", "Oslo");
    let ids = points.each_ref().map(|point| point.id);
    let outcome = block_on(async {
        client.create_collection("a b", 2, &options).await?;
        assert_eq!(client.collections().await?, ["a b"]);
        client.upsert("a b", &points).await?;
        let mut query = Query::new(vec![1.0, 0.0], 2);
        (query.filter, query.with_payload, query.exact) = (Some(filter.clone()), true, true);
        let payloads = client
            .query("a b", &query)
            .await?
            .into_iter()
            .map(|hit| hit.payload);
        assert!(payloads.eq([Some(points[1].payload.clone())]));
        assert_eq!(
            client.scroll("a b", &Scroll::new(1)).await?.next,
            Some(ids[1])
        );
        assert_eq!(client.count_matching("a b", &filter).await?, 1);
        client.delete("a b", &ids[..1]).await?;
        assert_eq!(client.retrieve("a b", &ids).await?, points[1..]);
        let info = client.collection_info("a b").await?;
        assert_eq!((info.points, info.dimension, info.options), (1, 2, options));
        client.delete_matching("a b", &filter).await?;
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
        (
            "vectors",
            json!({"a": usual["vectors"], "b": usual["vectors"]}),
            400,
            "several",
        ),
        ("vectors/size", json!(-1), 400, "`size`"),
        ("vectors/distance", json!("Hamming"), 400, "`distance`"),
        ("vectors/datatype", json!("uint8"), 400, "`datatype`"),
        ("vectors/multivector_config", json!({}), 400, "multivector"),
        ("vectors/sise", json!(2), 400, "`sise`"),
        ("sparse_vectors", json!({"": {}}), 422, "name"),
        ("sparse_vectors/bm25/modifier", json!("tf"), 400, "`tf`"),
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
fn a_payload_comes_back_as_it_went_in() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve("");
    let c = Collection::create(&daemon, "c", "Dot", 1);
    let payload = json!({
        "integers": [0, i64::MIN, u64::MAX], "floats": [3.0, -0.0, 5e-324, f64::MAX, 0.1 + 0.2],
        "": {"a.b": [[], {}, null, true, "\"\\\n"]},
    });
    c.store([carrying(1, [1], payload.clone())]);
    let point = json!({"id": 1, "payload": payload, "vector": [1.0]});
    assert_eq!(*c.send("GET", "/points/1", "").result(), point);
}

#[test]
fn sparse_vectors_are_checked_sorted_and_kept_beside_a_named_vector() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve("");
    let c = Collection::named(&daemon, "c");
    let settings = json!({
        "vectors": {"text": {"size": 1, "distance": "Dot"}},
        "sparse_vectors": {"bm25": {"modifier": "idf", "index": {"on_disk": true}}},
    });
    c.send("PUT", "", &settings).result();
    assert_eq!(c.send("GET", "", "").result()["config"]["params"], settings);

    let sparse = |indices, values| json!({"indices": indices, "values": values});
    let vectors = json!({"text": [[1]], "bm25": [sparse(json!([9, 2]), json!([0.1, 2]))]});
    c.send(
        "PUT",
        "/points",
        json!({"batch": {"ids": [1], "vectors": vectors}}),
    )
    .result();
    for (vector, cause) in [
        (json!([1]), "`text`"),
        (json!({"bm25": sparse(json!([]), json!([]))}), "`text`"),
        (json!({"text": [1], "bm25": [1]}), "sparse vector"),
        (
            json!({"text": [1], "bm25": sparse(json!([1]), json!([]))}),
            "as many",
        ),
        (
            json!({"text": [1], "bm25": sparse(json!([1, 1]), json!([1, 2]))}),
            "twice",
        ),
        (
            json!({"text": [1], "bm25": sparse(json!([-1]), json!([1]))}),
            "-1",
        ),
    ] {
        let points = json!({"points": [{"id": 1, "vector": vector}]});
        c.send("PUT", "/points", points).assert_refusal(400, cause);
    }
    let kept = json!({"text": [1.0], "bm25": sparse(json!([2, 9]), json!([2.0, 0.1]))});
    assert_eq!(c.retrieve(json!([1])), json!([{"id": 1, "vector": kept}]));
    (c.send("POST", "/points/query", r#"{"query": [1]}"#)).assert_refusal(400, "`text`");

    let (client, mut query) = (daemon.client(), Query::new(vec![2.0], 1));
    query.using = block_on(client.collection_info("c")).unwrap().vector_name;
    query.with_vector = true;
    assert_eq!(
        block_on(client.query("c", &query)).unwrap()[0].vector,
        Some(vec![1.0])
    );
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
        ("payload", json!([]), "payload"),
        ("vector", json!({"text": "a", "model": "b"}), "a text"),
        (
            "payload",
            json!({"!": 0, "$serde_json::private::RawValue": "1"}),
            "reserved",
        ),
        ("vector", json!([[1], [2]]), "vector"),
        ("vector", json!({"": [1], "bm25": {}}), "`bm25`"),
        ("vector", json!({}), "unnamed vector"),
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
        (json!({"points": []}), "`points` is empty"),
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
            json!({"batch": {"ids": [2], "vectors": [[2]], "payloads": []}}),
            "equally",
        ),
    ] {
        c.send("PUT", "/points", body).assert_refusal(400, cause);
    }
    for (route, body, cause) in [
        ("/delete", json!({"points": []}), "empty"),
        ("/delete", json!({"filter": null}), "either"),
        ("/delete", json!({"filter": {}, "points": [1]}), "either"),
        ("/delete", json!({"filter": {"musts": []}}), "`musts`"),
        ("/delete", json!({"filter": {}, "keys": ["a"]}), "`keys`"),
        (
            "/count",
            json!({"filter": {"must": {"has_vector": ""}}}),
            "`has_vector`",
        ),
        ("/scroll", json!({"offset": "a.pdf"}), "point id"),
        ("/scroll", json!({"order_by": "a"}), "`order_by`"),
        ("/payload", json!({"points": [1]}), "`payload`"),
        ("/payload", json!({"payload": {"a": 1}}), "either"),
        (
            "/payload",
            json!({"payload": {"a": 1}, "points": []}),
            "`points`",
        ),
        (
            "/payload",
            json!({"payload": {}, "points": [1], "key": "a b"}),
            "a b",
        ),
        ("/payload/delete", json!({"points": [1]}), "`keys`"),
        (
            "/payload/clear",
            json!({"points": [1], "key": "a"}),
            "`key`",
        ),
        ("", json!({}), "`ids`"),
        ("", json!({"ids": [1], "shard_key": 1}), "`shard_key`"),
    ] {
        (c.send("POST", &format!("/points{route}"), body)).assert_refusal(400, cause);
    }
    (c.send("POST", "/points", json!({"ids": vec![1; 10_001]}))).assert_refusal(400, "10000");
    for (schema, cause) in [
        (json!("geo"), "`geo`"),
        (
            json!({"type": "text", "tokenizer": "prefix"}),
            "`tokenizer`",
        ),
        (json!("string"), "keyword"),
        (Value::Null, "`field_schema`"),
    ] {
        let index = json!({"field_name": "a", "field_schema": schema});
        c.send("PUT", "/index", index).assert_refusal(400, cause);
    }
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
