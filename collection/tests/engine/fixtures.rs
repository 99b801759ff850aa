//! A volume and a backup that an earlier release wrote. Never change these files: users have ones
//! like them.

use sottovec_collection::{ApiKey, Quota};

use super::*;

/// The vector that a fixture has for a number.
fn vector(number: u64) -> Vec<f32> {
    let component = |factor| (number * factor % 1_009) as f32 - 504.5;
    [1, 37, 211, 523].map(component).into()
}

fn assert_payloads_are_whole(collection: &Collection) {
    for (n, point) in (100..).zip(whole_contents(collection)) {
        // Its log has each kind of patch.
        let payload = match n {
            100 => json!({"n": n, "set": 1}),
            101 => json!({"n": n, "at": {"set": 1}}),
            102 => json!({}),
            _ => json!({"n": n}),
        };
        assert_eq!(point.payload, document(payload));
        assert_eq!(point.sparse_vectors.as_json().contains("bm25"), n == 500);
    }
    let index = collection.info().unwrap().indexes.remove(0);
    assert_eq!((&*index.field.to_string(), &*index.kind), ("n", "integer"));
    assert_eq!(collection.notes(), "noted");
}

fn assert_tenant_is_whole(database: &Database) {
    let key = ApiKey::parse(include_str!("../fixtures/format-1.api-key")).unwrap();
    let tenant = database.tenant(&key).unwrap();
    assert_eq!(tenant.quota(), Quota::new(1 << 30, 7));
    assert_eq!(database.tenants()[0].name, "ann");
    let collection = tenant.namespace().unwrap().collection("own").unwrap();
    assert_eq!(collection.metric(), Metric::Manhattan);
    assert_eq!(
        whole_contents(&collection),
        numbered(0, &[0, 1, 2].map(vector))
    );
}

fn assert_format_1_is_whole(database: &Database) {
    database.wait_until_ready();
    assert_payloads_are_whole(&database.collection("café").unwrap());
    assert_tenant_is_whole(database);
    assert_eq!(database.names(), ["café", "empty", "plain"]);
    let integers =
        |numbers: std::ops::Range<u64>| numbers.map(|n| (PointId::Integer(n), vector(n)));
    // The log of "café" deleted 0 to 99, and added the UUIDs. That of "plain" cleared it first.
    let uuids = (900..1_000).map(|n| (PointId::Uuid(u128::from(n) << 100), vector(n)));
    for (name, metric, effort, points) in [
        (
            "café",
            Metric::Cosine,
            Some(50),
            integers(100..900).chain(uuids).collect(),
        ),
        ("empty", Metric::Dot, None, Contents::new()),
        ("plain", Metric::Euclid, None, integers(7..9).collect()),
    ] {
        let (collection, mut points) = (database.collection(name).unwrap(), points);
        points
            .values_mut()
            .for_each(|vector| metric.prepare(vector));
        assert_eq!(
            (collection.metric(), collection.info().unwrap().effort),
            (metric, effort)
        );
        assert!(contents(&collection).unwrap() == points);
        // Each search visits a small part of the points, so the hints and the graph must be right.
        for (id, vector) in points {
            assert_eq!(collection.search(Query::new(vector, 1)).unwrap()[0].id, id);
        }
    }
}

#[test]
fn a_volume_of_format_1_opens_whole_and_merges() {
    let (disk, stored) = (disk(), include_bytes!("../fixtures/format-1.volume"));
    disk.with_contents(|bytes| bytes[..stored.len()].copy_from_slice(stored));
    let database = reopen(&disk.device());
    assert_format_1_is_whole(&database);
    (database.names().iter())
        .for_each(|name| database.collection(name).unwrap().compact().unwrap());
    assert_format_1_is_whole(&database);
}

#[test]
fn a_backup_of_format_1_restores_whole() {
    let database = create(&disk().device());
    let backup = include_bytes!("../fixtures/format-1.backup");
    database.restore(&backup[..], None).unwrap();
    assert_format_1_is_whole(&database);
}

fn assert_opaque_collections_are_whole(database: &Database) {
    let key = ApiKey::parse(include_str!("../fixtures/format-1-opaque.api-key")).unwrap();
    let tenants = database.tenant(&key).unwrap().namespace().unwrap();
    assert_eq!(opaque::records(database, "ciphertext"), opaque::filling());
    assert_eq!(opaque::records(&tenants, "own"), opaque::filling());
}

#[test]
fn opaque_collections_of_format_1_open_and_restore_whole() {
    let stored = include_bytes!("../fixtures/format-1-opaque.volume");
    let (disk, database) = (disk(), create(&disk().device()));
    disk.with_contents(|bytes| bytes[..stored.len()].copy_from_slice(stored));
    assert_opaque_collections_are_whole(&reopen(&disk.device()));

    let backup = include_bytes!("../fixtures/format-1-opaque.backup");
    database.restore(&backup[..], None).unwrap();
    assert_opaque_collections_are_whole(&database);
}
