//! Faults that people have met in other vector databases, with the points in each of their places.

use serde_json::{Value, json};

use crate::collection::{Collection, point};
use crate::support::Sandbox;

/// Runs `case` on a new collection of size 2: with its points in the delta, in a resident snapshot,
/// and behind ORAM. It calls its second argument to put what it has written in that place.
fn in_every_place(distance: &str, case: impl Fn(&Collection, &dyn Fn())) {
    for (arguments, resident) in [
        ("", None),
        ("", Some(true)),
        ("--resident-limit 0", Some(false)),
    ] {
        println!("resident: {resident:?}");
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
        (c.send("POST", "/points/query", near([0, 0], 0))).assert_refusal(422, "`limit`");
    });
}

#[test]
fn a_hex_digest_and_its_uuid_are_one_point() {
    in_every_place("Euclid", |c, settle| {
        let digest = "0F1E2D3C4B5A69788796A5B4C3D2E1F0";
        let uuid = "0f1e2d3c-4b5a-6978-8796-a5b4c3d2e1f0";
        for spelling in [digest, &format!("urn:uuid:{uuid}"), &format!("{{{uuid}}}")] {
            c.upsert([point(digest, [1, 0])]);
            settle();
            c.upsert([point(uuid, [2, 0])]);
            settle();
            assert_eq!(c.search(near([0, 0], 10)), (vec![json!(uuid)], vec![2.0]));
            let found = c.retrieve(json!([spelling, uuid]));
            assert_eq!(found, json!([{"id": uuid, "vector": [2.0, 0.0]}]));
            c.delete(json!({"points": [spelling]}));
            assert_eq!(c.count(), 0);
        }
    });
}

#[test]
fn an_absurd_vector_size_is_refused_and_leaves_the_name_free() {
    for arguments in ["", "--resident-limit 0"] {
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
