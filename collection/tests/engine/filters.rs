//! The filter language, by columns and by scans.

use super::*;

fn payloads() -> Vec<Value> {
    vec![
        json!({"v": 1, "tags": ["red", "blue"], "when": "2024-05-01T12:00:00+02:00"}),
        json!({"v": 1.0, "tags": "red", "when": "2024-05-01", "t": "The quick, brown fox"}),
        json!({"v": "1", "tags": [], "when": "soon", "t": ["quick", "fox"]}),
        json!({"v": true, "tags": null, "a.b": 1}),
        json!({"v": 9_007_199_254_740_993_u64, "tags": [null], "a": {"b": 1}}),
        json!({"v": [-3, 7], "tags": [["red"]], "a": [{"b": 1, "c": 2}, {"b": 2, "c": 1}]}),
        json!({}),
    ]
}

/// Conditions, each with the payloads that it matches.
fn cases() -> Vec<(Value, &'static [u64])> {
    let matching = |key, test| json!({"key": key, "match": test});
    let range = |key, bounds| json!({"key": key, "range": bounds});
    let count = |key, bounds| json!({"key": key, "values_count": bounds});
    let is = |key, value: i32| matching(key, json!({"value": value}));
    let nested = |c| json!({"nested": {"key": "a", "filter": {"must": [is("b", 1), is("c", c)]}}});
    let three = [
        is("v", 1),
        is("v", 7),
        matching("tags", json!({"value": "red"})),
    ];
    vec![
        (is("v", 1), &[0]),
        (matching("v", json!({"value": true})), &[3]),
        (matching("v", json!({"any": [7, -3, 1]})), &[0, 5]),
        (matching("v", json!({"any": []})), &[]),
        (matching("tags", json!({"except": ["red"]})), &[0, 5]),
        (matching("when", json!({"except": ["2024-05-01"]})), &[0, 2]),
        (matching("t", json!({"text": "FOX quick"})), &[1]),
        (matching("t", json!({"text": "?"})), &[]),
        (range("v", json!({"gte": 1.0, "lte": 1.0})), &[0, 1]),
        (range("v", json!({"gt": -3, "lt": 7})), &[0, 1]),
        (range("v", json!({"gt": 9_007_199_254_740_992.0})), &[4]),
        (range("v", json!({"gt": null})), &[0, 1, 4, 5]),
        (
            range(
                "when",
                json!({"gt": "2024-05-01", "lte": "2024-05-01 10:00"}),
            ),
            &[0],
        ),
        (count("tags", json!({"lt": 1})), &[2, 3, 6]),
        (count("tags", json!({"gte": 1, "lte": 1})), &[1, 4, 5]),
        (count("a[].b", json!({"gte": 2})), &[]),
        (json!({"is_empty": {"key": "tags"}}), &[2, 3, 6]),
        (json!({"is_null": {"key": "tags"}}), &[3, 4]),
        (
            json!({"has_id": [6, 99, "urn:uuid:00000000-0000-0000-0000-000000000001"]}),
            &[6],
        ),
        (is("a.b", 1), &[4]),
        (is("\"a.b\"", 1), &[3]),
        (is("a[].b", 2), &[5]),
        (is("a[0].b", 2), &[]),
        (nested(2), &[5]),
        (nested(1), &[]),
        (json!({"should": [], "must": is("v", 1)}), &[0]),
        (json!({"should": three}), &[0, 1, 5]),
        (json!({"must_not": three}), &[2, 3, 4, 6]),
        (
            json!({"min_should": {"conditions": three, "min_count": 2}}),
            &[0],
        ),
    ]
}

#[test]
fn each_condition_matches_the_same_by_columns_and_by_a_scan() {
    let payloads = payloads();
    let stored = with_payloads(&points(payloads.len(), 1), |n| payloads[n].clone());
    let needs_scan = json!({"key": "none", "match": {"text": "word"}});
    in_every_layer(&stored, |collection| {
        for (condition, expected) in cases() {
            for more in [Value::Null, needs_scan.clone()] {
                let filter = filter(json!({"must": condition, "must_not": more}));
                let mut search = query(&stored[0].vector);
                search.filter = Some(filter.clone());
                let mut found =
                    Vec::from_iter(collection.search(search).unwrap().iter().map(|hit| hit.id));
                found.sort();
                assert_eq!(found, ids(expected.iter().copied()), "{condition}");
                assert_eq!(collection.count(filter).unwrap(), expected.len());
            }
        }
    });
}

#[test]
fn a_malformed_filter_is_refused_with_its_cause() {
    let must = |condition| json!({"must": [condition]});
    let deep = (0..40).fold(json!({}), |inner, _| must(inner));
    for (filter, cause) in [
        (json!([]), "must be an object"),
        (json!({"mustnot": []}), "no `mustnot`"),
        (
            must(json!({"key": "a", "geo_radius": {}})),
            "`geo_radius` is not supported",
        ),
        (
            must(json!({"key": "a", "match": {"prefix": "x"}})),
            "`prefix` is not supported",
        ),
        (
            must(json!({"key": "a", "is_empty": true})),
            "beside `key` is not supported",
        ),
        (must(json!({"key": "a"})), "just one of"),
        (must(json!({"match": {"value": 1}})), "needs a `key`"),
        (
            must(json!({"key": "a", "match": {"value": 1.5}})),
            "use `range`",
        ),
        (
            must(json!({"key": "a", "match": {"any": [1, "1"]}})),
            "list of strings",
        ),
        (
            must(json!({"key": "a", "range": {"gt": "soon"}})),
            "`gt` of `range`",
        ),
        (
            must(json!({"key": "a b", "match": {"value": 1}})),
            "double quotes",
        ),
        (
            must(json!({"key": "a[-1]", "match": {"value": 1}})),
            "brackets",
        ),
        (must(json!({"has_id": ["7"]})), "`has_id` takes"),
        (
            json!({"min_should": {"conditions": [], "min_count": 0}}),
            "1 or more",
        ),
        (json!({"must": vec![json!({}); 5_000]}), "4096 conditions"),
        (
            json!({"must": vec![json!({"key": "a", "match": {"text": "x"}}); 129]}),
            "128 `text`",
        ),
        (deep, "32 deep"),
    ] {
        assert_refused(Filter::from_json(&filter), ErrorKind::Invalid, cause);
    }
}

fn equals(key: &str, value: usize) -> Filter {
    filter(json!({"must": {"key": key, "match": {"value": value}}}))
}

#[test]
fn a_field_is_scanned_once_and_an_indexed_one_not_even_after_a_restart() {
    let device = disk().device();
    let database = create(&device);
    let collection = database.create("points", &settings()).unwrap();
    let stored = with_payloads(&points(100, 1), |n| json!({"a": n % 2, "b": n % 5}));
    collection.upsert(&stored).unwrap();
    collection.compact().unwrap();
    (collection.index_field(&"a".parse().unwrap(), "integer")).unwrap();
    drop(database);

    let (database, recorder) = (reopen(&device), device.record());
    let collection = database.collection("points").unwrap();
    let reads_the_disk = |field, matches| {
        recorder.take();
        assert_eq!(collection.count(equals(field, 1)).unwrap(), matches);
        !recorder.take().is_empty()
    };
    assert!(!reads_the_disk("a", 50));
    assert!(reads_the_disk("b", 20));
    collection.delete(&ids([1])).unwrap();
    collection.compact().unwrap();
    assert!(!reads_the_disk("b", 19));

    // Other fields push out the oldest column, but not an index.
    (0..100).for_each(|n| assert_eq!(collection.count(equals(&format!("f{n}"), 1)).unwrap(), 0));
    assert!(reads_the_disk("b", 19) && !reads_the_disk("a", 49));
    let index = collection.info().unwrap().indexes.remove(0);
    assert_eq!(
        (&*index.field.to_string(), &*index.kind, index.points),
        ("a", "integer", 99)
    );
}

fn with_memory(mebibytes: u64) -> Database {
    let mut options = Options::default();
    options.memory_bytes = Some(mebibytes << 20);
    create_with(&SimDisk::new(256 << 20, 512, 1).device(), &options)
}

#[test]
fn a_field_whose_arrays_outgrow_the_pool_is_filtered_without_a_column() {
    let database = with_memory(96);
    let collection = database.create("points", &settings()).unwrap();
    assert_eq!(collection.count(equals("list", 0)).unwrap(), 0);
    let stored = with_payloads(
        &points(150, 1),
        |n| json!({"list": Vec::from_iter(n..n + 1_000)}),
    );
    collection.upsert(&stored).unwrap();
    assert_eq!(collection.count(equals("list", 1_140)).unwrap(), 9);
}

#[test]
fn columns_make_way_for_writes() {
    let stored_until_full = |fields: usize| {
        let database = with_memory(8);
        let collection = database.create("points", &settings()).unwrap();
        let vectors = points(1_000, 1);
        let fits = |batch: &u64| {
            (0..fields).for_each(|n| {
                assert_eq!(collection.count(equals(&format!("f{n}"), 0)).unwrap(), 0)
            });
            let fits = collection
                .upsert(&numbered(batch * 1_000, &vectors))
                .is_ok();
            fits && collection.compact().is_ok()
        };
        (0..).take_while(fits).count()
    };
    assert_eq!(stored_until_full(20), stored_until_full(0));
}
