//! Faults that people have met in other vector databases, with the points in each of their places.

use rand::SeedableRng;
use rand::distr::{Alphabetic, SampleString};
use rand::rngs::StdRng;
use serde_json::{Value, json};

use crate::collection::{Collection, carrying, equal, point};
use crate::support::Sandbox;

const OBLIVIOUS: &str = "--resident-limit 0 --delta-limit 64KiB";

/// Runs `case` on a new collection of size 2: with its points in the delta, in a resident snapshot,
/// wherever frequent merges leave them, and behind ORAM. It calls its second argument to put what
/// it has written in that place.
fn in_every_place(distance: &str, case: impl Fn(&Collection, &dyn Fn())) {
    for (arguments, resident) in [
        ("", None),
        // Padded to the largest payload, even ten points pass the default limit.
        ("--resident-limit 128MiB", Some(true)),
        (OBLIVIOUS, None),
        (OBLIVIOUS, Some(false)),
    ] {
        println!("arguments: {arguments:?}, resident: {resident:?}");
        let sandbox = Sandbox::new();
        let daemon = sandbox.serve(arguments);
        let collection = Collection::create(&daemon, "c", distance, 2);
        case(&collection, &|| {
            if let Some(resident) = resident {
                collection.compact();
                assert_eq!(collection.facts()["resident"], resident);
            }
        });
    }
}

fn near(vector: impl Into<Value>, limit: usize) -> Value {
    json!({"query": vector.into(), "limit": limit})
}

fn near_among(vector: impl Into<Value>, filter: Value) -> Value {
    json!({"query": vector.into(), "filter": filter})
}

fn sorted(ids: Vec<Value>) -> Vec<u64> {
    let mut ids: Vec<_> = ids.iter().map(|id| id.as_u64().unwrap()).collect();
    ids.sort_unstable();
    ids
}

#[test]
fn many_copies_of_one_vector_are_all_found_and_trap_no_search() {
    in_every_place("Euclid", |c, settle| {
        c.upsert((0..300).map(|id| point(id, [5, 5])));
        c.upsert((0..50).map(|i| point(1000 + i, [i, 0])));
        settle();
        let (ids, scores) = c.search(near([5, 5], 300));
        assert_eq!((sorted(ids), scores), ((0..300).collect(), vec![0.0; 300]));
        assert_eq!(c.search(near([5.0, 0.1], 1)).0, [1005]);
    });
}

#[test]
fn a_zero_vector_scores_zero_under_cosine() {
    in_every_place("Cosine", |c, settle| {
        c.upsert([point(1, [0, 0]), point(2, [3, 4]), point(3, [-1, 0])]);
        settle();
        let (ids, scores) = c.search(near([1, 0], 10));
        assert_eq!(ids, [2, 1, 3]);
        assert_eq!(scores, [0.6, 0.0, -1.0]);
        assert_eq!(c.retrieve(json!([1]))[0]["vector"], json!([0.0, 0.0]));
        assert_eq!(c.search(near([0, 0], 10)).1, [0.0; 3]);
    });
}

#[test]
fn a_search_reaches_past_deleted_neighbours() {
    in_every_place("Euclid", |c, settle| {
        c.upsert((0..500).map(|i| point(i, [i, 0])));
        settle();
        c.delete(json!({"points": Vec::from_iter(0..400)}));
        // First with the dead points still in the snapshot, and then without them.
        for _ in 0..2 {
            let (ids, scores) = c.search(near([0, 0], 5));
            assert_eq!(ids, [400, 401, 402, 403, 404]);
            assert_eq!(scores, [400.0, 401.0, 402.0, 403.0, 404.0]);
            settle();
        }
        c.delete(json!({"filter": {}}));
        for _ in 0..2 {
            assert_eq!((c.count(), c.search(near([0, 0], 5)).0.len()), (0, 0));
            settle();
        }
        c.upsert([point(7, [7, 0])]);
        settle();
        assert_eq!(c.search(near([0, 0], 5)).0, [7]);
    });
}

#[test]
fn a_filter_finds_matches_that_are_few_and_far_away() {
    in_every_place("Euclid", |c, settle| {
        let rare = [1500, 1700, 1999];
        let owner = |i| if rare.contains(&i) { "rare" } else { "common" };
        c.store((0..2000).map(|i| carrying(i, [i, 0], json!({"owner": owner(i)}))));
        settle();
        let check = || {
            assert_eq!(c.search(near_among([0, 0], equal("owner", "rare"))).0, rare);
            assert!(
                c.search(near_among([0, 0], equal("owner", "nobody")))
                    .0
                    .is_empty()
            );
        };
        check();
        c.send(
            "PUT",
            "/index",
            json!({"field_name": "owner", "field_schema": "keyword"}),
        )
        .result();
        check();
    });
}

#[test]
fn pages_of_equal_scores_fit_together() {
    in_every_place("Dot", |c, settle| {
        c.upsert((0..30).map(|id| point(id, [1 + id % 3, 0])));
        settle();
        let all = c.search(near([1, 0], 30)).0;
        let page = |offset| (c.search(json!({"query": [1, 0], "limit": 4, "offset": offset}))).0;
        assert_eq!(Vec::from_iter((0..30).step_by(4).flat_map(page)), all);
        assert!(page(30).is_empty());
        let above = json!({"query": [1, 0], "limit": 30, "score_threshold": 2});
        assert_eq!(c.search(above).0, all[..10]);
        assert_eq!(sorted(all), Vec::from_iter(0..30));
    });
}

#[test]
fn numbers_that_float32_cannot_hold_spoil_their_whole_batch() {
    in_every_place("Cosine", |c, settle| {
        c.upsert([point(1, [1, 0])]);
        settle();
        for (bad, cause) in [
            ("[1e39, 0]", "float32"),
            ("[null, 1]", "null"),
            ("[NaN, 1]", "NaN"),
            ("[1]", "dimension"),
            ("[]", "dimension"),
        ] {
            let batch = r#"{"points": [{"id": 2, "vector": [0, 1]}, {"id": 3, "vector": BAD}]}"#;
            (c.send("PUT", "/points", batch.replace("BAD", bad))).assert_refusal(400, cause);
            let query = format!(r#"{{"query": {bad}}}"#);
            (c.send("POST", "/points/query", query)).assert_refusal(400, cause);
            assert_eq!(c.count(), 1);
        }
        assert_eq!(c.search(near([1, 0], 10)), (vec![json!(1)], vec![1.0]));
    });
}

#[test]
fn ids_from_64_bit_hashes_keep_every_digit() {
    in_every_place("Euclid", |c, settle| {
        let ids = [0, 1 << 53, (1 << 53) + 1, 1 << 63, u64::MAX];
        c.upsert((0..5).map(|x| point(ids[x], [x, 0])));
        settle();
        assert_eq!(c.search(near([0, 0], 10)).0, ids);
        let record = |x: usize| json!({"id": ids[x], "vector": [x as f64, 0.0]});
        assert_eq!(c.retrieve(json!(ids)), json!([0, 1, 2, 3, 4].map(record)));
        let mut offset = Value::Null;
        for id in ids {
            let page;
            (page, offset) = c.scroll(json!({"limit": 1, "offset": offset}));
            assert_eq!(page, [id]);
        }
        assert_eq!(offset, Value::Null);

        c.delete(json!({"points": [ids[2]]}));
        settle();
        assert_eq!(c.retrieve(json!(ids)), json!([0, 1, 3, 4].map(record)));
        for bad in ["-1", "18446744073709551616", r#""12""#] {
            let batch = format!(r#"{{"points": [{{"id": {bad}, "vector": [0, 1]}}]}}"#);
            c.send("PUT", "/points", batch)
                .assert_refusal(400, "point id");
        }
    });
}

#[test]
fn asking_for_more_than_there_is_gives_what_there_is() {
    in_every_place("Euclid", |c, settle| {
        assert!(c.search(near([0, 0], 10)).0.is_empty());
        c.upsert((0..3).map(|id| point(id, [id, 0])));
        settle();
        for limit in [4, 500] {
            assert_eq!(c.search(near([0, 0], limit)).0, [0, 1, 2]);
        }
        for limit in [3, 10_000] {
            let (ids, next) = c.scroll(json!({"limit": limit}));
            assert_eq!((json!(ids), next), (json!([0, 1, 2]), Value::Null));
        }
        (c.send("POST", "/points/query", near([0, 0], 0))).assert_refusal(422, "`limit`");
        (c.send("POST", "/points/scroll", r#"{"limit": 0}"#)).assert_refusal(422, "`limit`");
    });
}

#[test]
fn odd_characters_come_back_unchanged_and_match_only_themselves() {
    in_every_place("Euclid", |c, settle| {
        let escaped = [
            "of\\u0000ce",
            "of",
            "caf\\u00e9",
            "cafe\\u0301",
            "\\ud83d\\ude42 \\u4f60\\u597d",
            "",
        ];
        let upsert = |id: usize, text: &str| {
            let point =
                format!(r#"{{"id": {id}, "vector": [0, 0], "payload": {{"t": "{text}"}}}}"#);
            c.send("PUT", "/points", format!(r#"{{"points": [{point}]}}"#))
        };
        for (id, text) in (1..).zip(escaped) {
            upsert(id, text).result();
        }
        settle();
        upsert(7, "\\ud800").assert_refusal(400, "payload");
        assert_eq!(c.count(), 6);
        for (id, text) in (1..).zip(["of\0ce", "of", "caf\u{e9}", "cafe\u{301}", "🙂 你好", ""])
        {
            let page = c.post("/scroll", json!({"filter": equal("t", text)}));
            assert_eq!(page["points"], json!([{"id": id, "payload": {"t": text}}]));
        }
    });
}

#[test]
fn a_hex_digest_and_its_uuid_are_one_point() {
    in_every_place("Euclid", |c, settle| {
        let digest = "0F1E2D3C4B5A69788796A5B4C3D2E1F0";
        let uuid = "0f1e2d3c-4b5a-6978-8796-a5b4c3d2e1f0";
        for spelling in [digest, &format!("urn:uuid:{uuid}"), &format!("{{{uuid}}}")] {
            c.store([carrying(digest, [1, 0], json!({"v": 1}))]);
            settle();
            c.store([carrying(uuid, [2, 0], json!({"v": 2}))]);
            settle();
            assert_eq!(c.search(near([0, 0], 10)), (vec![json!(uuid)], vec![2.0]));
            let found = c.retrieve(json!([spelling, uuid]));
            assert_eq!(found, json!([{"id": uuid, "vector": [2.0, 0.0]}]));
            let page = c.post(
                "/scroll",
                json!({"filter": {"must": {"has_id": [spelling]}}}),
            );
            assert_eq!(page["points"], json!([{"id": uuid, "payload": {"v": 2}}]));
            c.delete(json!({"points": [spelling]}));
            assert_eq!(c.count(), 0);
        }
    });
}

#[test]
fn a_user_with_many_memories_is_forgotten_and_no_other() {
    in_every_place("Euclid", |c, settle| {
        let user = |id| if id % 221 == 7 { "u11" } else { "u1" };
        c.store((0..1105).map(|id| carrying(id, [id, 0], json!({"user_id": user(id)}))));
        settle();
        let others = || {
            c.post(
                "/scroll",
                json!({"filter": equal("user_id", "u11"), "with_vector": true}),
            )
        };
        let (filter, before) = (equal("user_id", "u1"), others());
        assert_eq!(before["points"].as_array().unwrap().len(), 5);

        let (first, next) = c.scroll(json!({"filter": filter, "limit": 1000}));
        assert_eq!((first.len(), next.is_u64()), (1000, true));
        c.delete(json!({"points": first}));
        let (rest, next) = c.scroll(json!({"filter": filter, "limit": 1000, "offset": next}));
        assert_eq!((rest.len(), next), (100, Value::Null));
        c.delete(json!({"filter": filter}));
        for _ in 0..2 {
            assert_eq!(c.post("/count", json!({"filter": filter}))["count"], 0);
            assert!(c.scroll(json!({"filter": filter})).0.is_empty());
            assert!(c.search(near_among([0, 0], filter.clone())).0.is_empty());
            assert_eq!((c.count(), &others()), (5, &before));
            settle();
        }
    });
}

#[test]
fn a_very_large_payload_is_stored_whole_or_refused_with_its_batch() {
    in_every_place("Euclid", |c, settle| {
        let page = |letters| json!({"page": Alphabetic.sample_string(&mut StdRng::seed_from_u64(1), letters)});
        let batch = |first: u64, large: &Value| {
            let payload = |i| {
                if i == 9 {
                    large.clone()
                } else {
                    json!({"i": i})
                }
            };
            Vec::from_iter((0..10).map(|i| carrying(first + i, [i, 0], payload(i))))
        };
        let large = page(50_000);
        c.store(batch(0, &large));
        settle();
        let too_large = json!({"points": batch(10, &page(400_000))});
        c.send("PUT", "/points", too_large)
            .assert_refusal(400, "262144");
        assert_eq!(c.count(), 10);
        let nearest = json!({"query": [9, 0], "with_payload": true});
        assert!(c.post("", json!({"ids": [9]}))[0]["payload"] == large);
        assert!(c.post("/scroll", json!({}))["points"][9]["payload"] == large);
        assert!(c.post("/query", nearest)["points"][0]["payload"] == large);
    });
}

#[test]
fn an_absurd_vector_size_is_refused_and_leaves_the_name_free() {
    for arguments in ["", OBLIVIOUS] {
        let sandbox = Sandbox::new();
        let daemon = sandbox.serve(arguments);
        let c = Collection::named(&daemon, "c");
        for size in [0, 4_000_000_000, 1_u64 << 63] {
            let settings = json!({"vectors": {"size": size, "distance": "Cosine"}});
            c.send("PUT", "", settings).assert_refusal(422, "4096");
            assert_eq!(c.send("GET", "/exists", "").result()["exists"], false);
        }
        for size in [1, 3072] {
            let c = Collection::create(&daemon, "c", "Cosine", size);
            c.upsert([point(9, vec![1; size])]);
            assert_eq!(c.search(near(vec![1; size], 2)).0, [9]);
            c.compact();
            assert_eq!(c.search(near(vec![1; size], 2)).0, [9]);
            assert_eq!(c.send("DELETE", "", "").result(), true);
        }
    }
}
