//! Faults that people have met in other vector databases, as far as they need no filter.

use serde_json::{Value, json};

use super::{BACKENDS, assert_close, create, proxy};
use crate::collection::{Collection, carrying, point};
use crate::support::Sandbox;

/// `sap` finds only what its noise leaves near, so it is not held to an exact order.
const EXACT: [&str; 4] = ["plaintext", "sealed", "emvp", "bntm"];

/// Runs `case` on a new collection of size 2 under each backend.
fn under(backends: &[&str], distance: &str, case: impl Fn(&Collection)) {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve("");
    let proxy = proxy(&sandbox, &daemon.address, "");
    for backend in backends {
        println!("backend: {backend}");
        case(&create(&proxy, backend, distance));
    }
}

fn nearest(c: &Collection, vector: impl Into<Value>, limit: usize) -> Value {
    json!(c.search(json!({"query": vector.into(), "limit": limit})))
}

#[test]
fn many_copies_of_one_vector_are_all_found_and_trap_no_search() {
    under(&EXACT, "Euclid", |c| {
        c.upsert((0..300).map(|id| point(id, [5, 5])));
        c.upsert((0..50).map(|i| point(1000 + i, [i, 0])));
        assert_close(
            &nearest(c, [5, 5], 300),
            &json!([Vec::from_iter(0..300), vec![0.0; 300]]),
        );
        assert_eq!(nearest(c, [5.0, 0.1], 1)[0], json!([1005]));
    });
}

#[test]
fn a_zero_vector_scores_zero_under_cosine_or_is_refused_by_name() {
    under(&EXACT, "Cosine", |c| {
        c.upsert([point(1, [0, 0]), point(2, [3, 4]), point(3, [-1, 0])]);
        assert_close(
            &nearest(c, [1, 0], 10),
            &json!([[2, 1, 3], [0.6, 0.0, -1.0]]),
        );
        assert_eq!(c.retrieve(json!([1]))[0]["vector"], json!([0.0, 0.0]));
        assert_eq!(nearest(c, [0, 0], 10)[1], json!([0.0, 0.0, 0.0]));
    });
    under(&["sap"], "Cosine", |c| {
        c.try_upsert([point(1, [0, 0])])
            .assert_refusal(400, "`sap`")
    });
}

#[test]
fn a_search_reaches_past_deleted_neighbours() {
    under(&EXACT, "Euclid", |c| {
        c.upsert((0..500).map(|i| point(i, [i, 0])));
        c.delete(json!({"points": Vec::from_iter(0..400)}));
        let expected = json!([
            [400, 401, 402, 403, 404],
            [400.0, 401.0, 402.0, 403.0, 404.0]
        ]);
        assert_close(&nearest(c, [0, 0], 5), &expected);
        c.delete(json!({"filter": {}}));
        assert_eq!((c.count(), nearest(c, [0, 0], 5)), (0, json!([[], []])));
        c.upsert([point(7, [7, 0])]);
        assert_eq!(nearest(c, [0, 0], 5)[0], json!([7]));
    });
}

#[test]
fn pages_of_equal_scores_fit_together() {
    under(&EXACT, "Dot", |c| {
        c.upsert((0..30).map(|id| point(id, [1 + id % 3, 0])));
        let page = |offset| (c.search(json!({"query": [1, 0], "limit": 4, "offset": offset}))).0;
        let joined = Vec::from_iter((0..30).step_by(4).flat_map(page));
        assert_eq!(
            (joined.len(), json!(joined)),
            (30, nearest(c, [1, 0], 30)[0].take())
        );
        assert!(page(30).is_empty());
    });
}

#[test]
fn numbers_that_float32_cannot_hold_spoil_their_whole_batch() {
    under(&BACKENDS, "Cosine", |c| {
        c.upsert([point(1, [1, 0])]);
        for bad in ["[1e39, 0]", "[null, 1]", "[NaN, 1]", "[1]", "[]"] {
            let batch = r#"{"points": [{"id": 2, "vector": [0, 1]}, {"id": 3, "vector": BAD}]}"#;
            assert_eq!(
                c.send("PUT", "/points", batch.replace("BAD", bad)).status,
                400
            );
            assert_eq!(
                c.send("POST", "/points/query", format!(r#"{{"query": {bad}}}"#))
                    .status,
                400
            );
        }
        assert_close(&nearest(c, [1, 0], 10), &json!([[1], [1.0]]));
    });
}

#[test]
fn ids_keep_every_digit_and_all_spellings_of_a_uuid_are_one() {
    under(&BACKENDS, "Euclid", |c| {
        let (digest, uuid) = (
            "0F1E2D3C4B5A69788796A5B4C3D2E1F0",
            "0f1e2d3c-4b5a-6978-8796-a5b4c3d2e1f0",
        );
        let ids = json!([
            0,
            1_u64 << 53,
            (1_u64 << 53) + 1,
            1_u64 << 63,
            u64::MAX,
            uuid
        ]);
        c.upsert([point(digest, [9, 9])]);
        c.upsert((0..6).map(|x| point(ids[x].clone(), [x, 0])));
        assert_eq!(nearest(c, [0, 0], 10)[0], ids);
        for x in 0..6 {
            let page = c.scroll(json!({"limit": 1, "offset": ids[x]}));
            assert_eq!(page, (vec![ids[x].clone()], ids[x + 1].clone()));
        }
        c.delete(json!({"points": [ids[2], format!("urn:uuid:{uuid}")]}));
        assert_eq!(
            json!(c.scroll(json!({})).0),
            json!([ids[0], ids[1], ids[3], ids[4]])
        );
    });
}

#[test]
fn asking_for_more_than_there_is_gives_what_there_is() {
    under(&BACKENDS, "Euclid", |c| {
        assert_eq!(nearest(c, [0, 0], 10), json!([[], []]));
        c.upsert((0..3).map(|id| point(id, [id, 0])));
        for limit in [3, 4, 10_000] {
            assert_eq!(nearest(c, [0, 0], limit)[0], json!([0, 1, 2]));
            assert_eq!(
                json!(c.scroll(json!({"limit": limit}))),
                json!([[0, 1, 2], null])
            );
        }
        (c.send("POST", "/points/scroll", r#"{"limit": 0}"#)).assert_refusal(422, "`limit`");
    });
}

#[test]
fn odd_and_large_payloads_come_back_whole_or_are_refused_with_their_batch() {
    under(&BACKENDS, "Euclid", |c| {
        let payload =
            |letters| json!({"t": ["of\0ce", "cafe\u{301}", "🙂 你好\n", "", "x".repeat(letters)]});
        c.store([carrying(1, [1, 0], payload(50_000))]);
        let hits = c.post("/query", json!({"query": [1, 0], "with_payload": true}));
        assert!(hits["points"][0]["payload"] == payload(50_000));

        let points = [
            carrying(2, [1, 0], payload(1)),
            carrying(3, [1, 0], payload(400_000)),
        ];
        c.send("PUT", "/points", json!({"points": points}))
            .assert_refusal(400, "262144");
        let lone_surrogate =
            r#"{"points": [{"id": 2, "vector": [0, 0], "payload": {"t": "\ud800"}}]}"#;
        c.send("PUT", "/points", lone_surrogate)
            .assert_refusal(400, "payload");
        assert_eq!(c.count(), 1);
    });
}

#[test]
fn an_absurd_vector_size_is_refused_and_leaves_the_name_free() {
    under(&["emvp"], "Cosine", |c| {
        c.send("DELETE", "", "").result();
        let create = |size: u64| {
            c.send(
                "PUT",
                "",
                json!({"vectors": {"size": size, "distance": "Cosine"}, "backend": "emvp"}),
            )
        };
        for size in [0, 4_000_000_000, 1 << 63] {
            create(size).assert_refusal(422, "4096");
        }
        for size in [1, 3072] {
            create(size as u64).result();
            c.upsert([point(9, vec![1; size])]);
            assert_eq!(nearest(c, vec![1; size], 2)[0], json!([9]));
            c.send("DELETE", "", "").result();
        }
    });
}
