//! Payloads: what comes back, what changes them, and their limits.

use sottovec_collection::{MAX_PAYLOAD_BYTES, Mmr, Patch, Scroll, Selector, VectorUpdate};

use super::*;

fn paths(paths: &[&str]) -> Vec<FieldPath> {
    paths.iter().map(|path| path.parse().unwrap()).collect()
}

fn payload_of(collection: &Collection, id: u64) -> Value {
    let found = collection.retrieve(ids([id])).unwrap();
    Value::Object(found[0].payload.to_map())
}

#[test]
fn a_payload_comes_back_equal_by_every_read_from_every_layer() {
    let text = r#"{"$serde_json::private::RawValue":"1","big":18446744073709551615,"f":3.0,"low":-9223372036854775808,"n":null,"s":"a\u0000🙂","tiny":2.2250738585072011e-308}"#;
    let mut point = numbered(7, &points(1, 1)).remove(0);
    point.payload = Document::from_json(text).unwrap();
    point.sparse_vectors = document(json!({"bm25": {"indices": [4], "values": [0.5]}}));
    let expected = text.replace("2.2250738585072011e", "2.225073858507201e");
    assert_eq!(point.payload.as_json(), expected);

    in_every_layer(&[point.clone()], |collection| {
        assert_eq!(collection.retrieve(ids([7])).unwrap(), [point.clone()]);
        for limit in [1, 1_000] {
            let page = collection.scroll(Scroll::new(limit)).unwrap();
            assert_eq!(page.points[0].payload, point.payload);
        }
        let mut search = query(&point.vector);
        assert!(
            collection.search(search.clone()).unwrap()[0]
                .payload
                .is_empty()
        );
        search.with_payloads = true;
        let hit = collection.search(search).unwrap().remove(0);
        assert_eq!(
            (&hit.payload, &hit.sparse_vectors),
            (&point.payload, &point.sparse_vectors)
        );
        assert_eq!(whole_contents(collection), [point.clone()]);
    });
}

#[test]
fn a_patch_does_the_same_by_id_and_by_filter() {
    let before = json!({"a": {"b": 1, "c": 2}, "list": [{"x": 1}, 5], "n": 1});
    let set_at = |path: &str| Patch::SetAt(path.parse().unwrap(), document(json!({"y": 2})));
    let remove = |listed| Patch::Remove(paths(listed));
    let cases = [
        (
            Patch::Set(document(json!({"a": 3, "n": null}))),
            json!({"a": 3, "n": null}),
        ),
        (set_at("a"), json!({"a": {"b": 1, "c": 2, "y": 2}})),
        (set_at("n.m"), json!({"n": {"m": {"y": 2}}})),
        (
            set_at("list[]"),
            json!({"list": [{"x": 1, "y": 2}, {"y": 2}]}),
        ),
        (set_at("list[9]"), json!({})),
        (
            remove(&["a.b", "list[].x", "n.m"]),
            json!({"a": {"c": 2}, "list": [{}, 5]}),
        ),
        (remove(&["list[0]", "n"]), json!({"n": null})),
        (remove(&["list[]"]), json!({"list": []})),
        (
            Patch::Replace(Document::default()),
            json!({"a": null, "list": null, "n": null}),
        ),
    ];
    let stored = with_payloads(&points(2 * cases.len(), 1), |_| before.clone());
    let device = disk().device();
    let database = create(&device);
    let collection = database.create("points", &settings()).unwrap();
    collection.upsert(&stored).unwrap();
    collection.compact().unwrap();
    for (id, (patch, _)) in (0..).step_by(2).zip(&cases) {
        collection.patch(&ids([id]), patch).unwrap();
        let by_id = filter(json!({"must": {"has_id": [id + 1]}}));
        collection.patch_matching(&by_id, patch).unwrap();
    }
    let check = |collection: &Collection| {
        for (id, (_, changes)) in (0..).step_by(2).zip(&cases) {
            let mut after = before.as_object().unwrap().clone();
            after.extend(changes.as_object().unwrap().clone());
            after.retain(|_, value| !value.is_null());
            assert_eq!(payload_of(collection, id), Value::Object(after.clone()));
            assert_eq!(payload_of(collection, id + 1), Value::Object(after));
        }
    };
    check(&collection);
    drop(database);
    let database = reopen(&device);
    let collection = database.collection("points").unwrap();
    check(&collection);
    collection.compact().unwrap();
    check(&collection);
}

#[test]
fn a_selector_keeps_or_drops_what_its_paths_name() {
    let payload = document(json!({"a": {"b": 1, "c": 2}, "l": [{"x": 1, "y": 2}], "a.b": 3}));
    let named = paths(&["a.b", "l[].x", "missing"]);
    let included = json!({"a": {"b": 1}, "l": [{"x": 1}]});
    let excluded = json!({"a": {"c": 2}, "l": [{"y": 2}], "a.b": 3});
    assert_eq!(
        Selector::include(&named).apply(&payload),
        document(included)
    );
    assert_eq!(
        Selector::exclude(&named).apply(&payload),
        document(excluded)
    );
}

#[test]
fn an_update_of_vectors_keeps_the_payload_and_names_a_missing_point() {
    let (vectors, database) = (points(3, 1), create(&disk().device()));
    let collection = database.create("points", &settings()).unwrap();
    let mut stored = with_payloads(&vectors[..2], |n| json!({"n": n}));
    stored[0].sparse_vectors = document(json!({"one": 1, "two": 2}));
    collection.upsert(&stored).unwrap();
    collection.compact().unwrap();

    let mut update = VectorUpdate::new(stored[0].id, Some(vectors[2].clone()));
    update.sparse_vectors = document(json!({"two": 3}));
    let missing = VectorUpdate::new(PointId::Integer(9), None);
    let refusal = collection.update_vectors(&[missing, update]);
    assert!(refusal.as_ref().is_err_and(Error::depends_on_data));
    assert_refused(refusal, ErrorKind::NotFound, "the id 9");
    stored[0].vector.clone_from(&vectors[2]);
    stored[0].sparse_vectors = document(json!({"one": 1, "two": 3}));
    assert_eq!(whole_contents(&collection), stored);
}

#[test]
fn a_payload_past_a_limit_is_refused_whole_however_it_would_come_about() {
    let database = create_with(&SimDisk::new(1 << 30, 512, 1).device(), &Options::default());
    let collection = database.create("points", &settings()).unwrap();
    let text = |bytes: usize| json!({"t": "x".repeat(bytes - r#"{"t":""}"#.len())});
    let sized = |bytes| with_payloads(&points(2, 1), |n| text(if n == 0 { 20 } else { bytes }));
    let too_large = |outcome| assert_refused::<()>(outcome, ErrorKind::Invalid, "262144 bytes");
    too_large(collection.upsert(&sized(MAX_PAYLOAD_BYTES + 1)));
    assert_eq!(collection.info().unwrap().payload_class, 0);

    let stored = sized(MAX_PAYLOAD_BYTES);
    collection.upsert(&stored).unwrap();
    let more = Patch::Set(document(json!({"u": 1})));
    too_large(collection.patch(&ids(0..2), &more));
    too_large(collection.patch_matching(&Filter::default(), &more));
    assert_eq!(whole_contents(&collection), stored);
    let small = database.create("small", &settings()).unwrap();
    small.upsert(&stored[..1]).unwrap();
    let large = Patch::Set(stored[1].payload.clone());
    assert_refused(
        small.patch(&ids([0; 600]), &large),
        ErrorKind::Invalid,
        "from 1 to 511",
    );
    let many = numbered(0, &points(600, 1));
    assert_refused(
        collection.upsert(&many),
        ErrorKind::Invalid,
        "from 1 to 511",
    );

    let nested = |depth| format!(r#"{{"a":{}{}}}"#, "[".repeat(depth), "]".repeat(depth));
    assert!(Document::from_json(&nested(63)).is_ok());
    assert_refused(
        Document::from_json(&nested(64)),
        ErrorKind::Invalid,
        "64 deep",
    );
}

#[test]
fn equal_scores_keep_their_order_across_a_merge() {
    let database = create_with(&disk().device(), &Options::default());
    let collection = database.create("points", &settings()).unwrap();
    let twins = numbered(0, &vec![vec![1.0; DIMENSION]; 3]);
    let best = || {
        Vec::from_iter(
            collection
                .search(Query::new(vec![0.0; DIMENSION], 2))
                .unwrap()
                .iter()
                .map(row),
        )
    };
    for written in [&twins[..], &twins[..1]] {
        collection.upsert(written).unwrap();
        assert_eq!(best(), [0, 1]);
        collection.compact().unwrap();
        assert_eq!(best(), [0, 1]);
    }
}

#[test]
fn a_reply_past_the_limit_is_refused() {
    let database = create_with(&SimDisk::new(1 << 30, 512, 1).device(), &Options::default());
    let collection = database.create("points", &settings()).unwrap();
    collection.upsert(&numbered(0, &points(600, 1))).unwrap();
    let large = Patch::Replace(document(json!({"t": "x".repeat(250_000)})));
    (collection.patch_matching(&Filter::default(), &large)).unwrap();
    assert_refused(
        collection.scroll(Scroll::new(600)),
        ErrorKind::Invalid,
        "128 MiB",
    );
    assert_eq!(
        collection.scroll(Scroll::new(500)).unwrap().points.len(),
        500
    );
}

#[test]
fn a_search_takes_a_point_a_threshold_an_offset_or_mmr() {
    let at = |id, x: f32, y: f32| {
        let mut vector = vec![0.0; DIMENSION];
        (vector[0], vector[1]) = (x, y);
        Point::new(PointId::Integer(id), vector)
    };
    let stored = [
        at(0, 1.0, 0.0),
        at(1, 1.1, 0.0),
        at(2, 0.0, 1.5),
        at(3, 9.0, 9.0),
    ];
    in_every_layer(&stored, |collection| {
        let rows = |query| Vec::from_iter(collection.search(query).unwrap().iter().map(row));
        assert_eq!(rows(Query::like(stored[1].id, 2)), [0, 2]);
        let unknown = collection.search(Query::like(PointId::Integer(4), 2));
        assert_refused(unknown, ErrorKind::NotFound, "the id 4");

        let mut search = Query::new(vec![0.0; DIMENSION], 2);
        search.mmr = Some(Mmr::new(0.5, 3));
        assert_eq!(rows(search.clone()), [0, 2]);
        search.offset = 1;
        assert_eq!(rows(search.clone()), [2, 1]);
        search.mmr = None;
        assert_eq!(rows(search.clone()), [1, 2]);
        search.score_threshold = Some(1.5);
        assert_eq!(rows(search), [1]);
    });
}
