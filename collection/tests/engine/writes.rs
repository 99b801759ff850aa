//! Writes and merges on real threads.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use sottovec_collection::{MAX_LIMIT, Profile};

use super::*;

#[test]
fn a_model_that_was_trained_on_a_few_points_serves_those_that_follow() {
    let database = create(&disk().device());
    let collection = database.create("points", &settings()).unwrap();
    // To the host these could be 1,000 points, so the next 400 do not call for training.
    let few = numbered(0, &points(5, 1));
    (0..200).for_each(|_| collection.upsert(&few).unwrap());
    collection.compact().unwrap();
    collection.upsert(&numbered(5, &points(400, 2))).unwrap();
    collection.compact().unwrap();
    let recall = recall(&collection, &contents(&collection).unwrap());
    assert!(recall >= 0.97, "{recall}");
}

#[test]
fn searches_stay_right_while_writers_grow_a_collection_through_many_merges() {
    let (device, mut options) = (SimDisk::new(64 << 20, 512, 1).device(), options());
    (options.resident_limit_bytes, options.delta_limit_bytes) = (300 << 10, Some(128 << 10));
    let database = create_with(&device, &options);
    let collection = database.create("points", &settings()).unwrap();
    let (all, is_done) = (numbered(0, &points(12_000, 1)), AtomicBool::new(false));
    collection.upsert(&all[..10]).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                let found = collection.retrieve(ids([7])).unwrap();
                assert_eq!(found, all[7..8]);
                assert_eq!(collection.search(query(&all[7].vector)).unwrap().len(), 10);
            }
        });
        let writers = all.chunks(3_000).map(|share| {
            scope.spawn(|| {
                for batch in share.chunks(50) {
                    collection.upsert(batch).unwrap();
                    assert_eq!(collection.retrieve(vec![batch[0].id]).unwrap(), batch[..1]);
                }
            })
        });
        let outcomes: Vec<_> = Vec::from_iter(writers)
            .into_iter()
            .map(|w| w.join())
            .collect();
        is_done.store(true, Ordering::Relaxed);
        assert!(outcomes.iter().all(Result::is_ok));
    });

    let expected: Contents = all.into_iter().map(|p| (p.id, p.vector)).collect();
    let info = collection.info().unwrap();
    // Writes wait for merges, so the snapshot lacks two logs at most.
    assert!(info.points == 12_000 && info.capacity > 9_000 && !info.is_resident);
    assert!(recall(&collection, &expected) >= 0.95);
    drop(database);
    let database = reopen_with(&device, &options);
    assert!(contents(&database.collection("points").unwrap()).unwrap() == expected);
}

#[test]
fn a_large_delta_is_searched_by_its_hints_also_after_a_restart() {
    for profile in [Profile::Default, Profile::Paper] {
        let (device, mut settings) = (SimDisk::new(256 << 20, 512, 1).device(), settings());
        settings.profile = profile;
        let database = create(&device);
        let collection = import(&database, "points", &settings, &points(3_000, 1)).unwrap();
        // Closing at once cancels the merge that this starts.
        let mut options = options();
        options.memory_bytes = Some(1 << 30);
        collection
            .upsert(&numbered(1_000, &points(50_001, 2)))
            .unwrap();
        let expected = contents(&collection).unwrap();
        assert!(recall(&collection, &expected) >= 0.95);
        drop(database);
        let database = reopen_with(&device, &options);
        assert!(recall(&database.collection("points").unwrap(), &expected) >= 0.95);
    }
}

#[test]
fn points_unlike_those_that_the_model_knows_are_found_after_a_clear_or_a_turnover() {
    let shrink = |vector: &Vec<f32>| vector.iter().map(|x| 9.0 + x / 1_000.0).collect();
    let unlike: Vec<Vec<f32>> = points(50_000, 2).iter().map(shrink).collect();
    let database = create(&SimDisk::new(256 << 20, 512, 1).device());
    let finds_itself = |collection: &Collection, row: usize| {
        collection.search(query(&unlike[row])).unwrap()[0].id == PointId::Integer(row as u64)
    };

    let cleared = import(&database, "cleared", &settings(), &points(3_000, 1)).unwrap();
    cleared.clear().unwrap();
    cleared.upsert(&numbered(0, &unlike)).unwrap();
    assert!((0..20).all(|row| finds_itself(&cleared, row)));

    let replaced = import(&database, "replaced", &settings(), &points(3_000, 1)).unwrap();
    replaced.upsert(&numbered(0, &unlike[..3_000])).unwrap();
    replaced.compact().unwrap();
    assert!((0..20).all(|row| finds_itself(&replaced, row)));
}

#[test]
fn a_restart_with_another_limit_moves_a_collection_into_memory_or_behind_oram() {
    let (device, vectors) = (disk().device(), points(2_000, 1));
    let database = create_with(&device, &Options::default());
    import(&database, "points", &settings(), &vectors).unwrap();
    drop(database);
    for (options, is_resident) in [
        (Options::default(), true),
        (options(), false),
        (Options::default(), true),
    ] {
        let database = reopen_with(&device, &options);
        let collection = database.collection("points").unwrap();
        collection.compact().unwrap();
        let recorder = device.record();
        assert_finds_itself(&database, "points", &vectors);
        assert_eq!(collection.info().unwrap().is_resident, is_resident);
        assert_eq!(recorder.take().is_empty(), is_resident);
    }
}

#[test]
fn an_effort_that_was_set_outlives_merges_and_restarts() {
    let (device, vectors) = (disk().device(), points(2_000, 1));
    let database = create(&device);
    let collection = import(&database, "points", &settings(), &vectors).unwrap();
    let reads = |collection: &Collection, effort| {
        let (recorder, mut query) = (device.record(), query(&vectors[0]));
        query.effort = effort;
        collection.search(query).unwrap();
        recorder.take().iter().filter(|io| io.bytes <= 1024).count()
    };
    let default = reads(&collection, None);
    collection.set_effort(Some(200)).unwrap();
    collection.delete(&ids([1])).unwrap();
    collection.compact().unwrap();
    drop(database);

    let database = reopen(&device);
    let collection = database.collection("points").unwrap();
    assert_eq!(reads(&collection, None), reads(&collection, Some(200)));
    collection.set_effort(None).unwrap();
    assert_eq!(reads(&collection, None), default);
}

#[test]
fn a_bad_write_is_refused_whole_before_any_io() {
    let device = disk().device();
    let database = create(&device);
    let collection = database.create("points", &settings()).unwrap();
    let recorder = device.record();
    for (vector, cause) in [
        (vec![1.0], "point 1 has 1"),
        (vec![f32::NAN; DIMENSION], "point 1 holds NaN"),
    ] {
        let batch = numbered(0, &[vec![0.0; DIMENSION], vector]);
        assert_refused(collection.upsert(&batch), ErrorKind::Invalid, cause);
    }
    assert_refused(collection.upsert(&[]), ErrorKind::Invalid, "0 points");
    assert_refused(collection.delete(&[]), ErrorKind::Invalid, "0 points");
    assert_refused(
        collection.set_effort(Some(0)),
        ErrorKind::OutOfRange,
        "effort",
    );
    let too_many = collection.retrieve(ids(0..=MAX_LIMIT as u64));
    assert_refused(too_many, ErrorKind::OutOfRange, "10001");
    assert_refused(
        database.create("points", &settings()),
        ErrorKind::AlreadyExists,
        "already exists",
    );
    assert_eq!(
        (collection.info().unwrap().points, recorder.take()),
        (0, vec![])
    );
}

#[test]
fn a_dropped_collection_is_gone_for_good_even_amid_a_merge() {
    let (device, mut options) = (disk().device(), options());
    options.delta_limit_bytes = Some(1);
    let database = create_with(&device, &options);
    let old = database.create("points", &settings()).unwrap();
    old.upsert(&numbered(0, &points(5_000, 1))).unwrap();
    assert!(database.drop_collection("points").unwrap());
    assert!(!database.drop_collection("points").unwrap() && database.names().is_empty());

    let new = database.create("points", &settings()).unwrap();
    assert_refused(old.delete(&ids([1])), ErrorKind::NotFound, "dropped");
    new.upsert(&numbered(9, &points(1, 1))).unwrap();
    drop(database);
    assert_refused(new.info(), ErrorKind::Cancelled, "closed");
    let database = reopen(&device);
    assert_eq!(
        database
            .collection("points")
            .unwrap()
            .info()
            .unwrap()
            .points,
        1
    );
}
