//! A volume or a memory budget that is full, or too small for a whole import.

use sottovec_disk::{Fault, IoKind};

use super::*;

#[test]
fn a_volume_filled_to_the_brim_can_still_load_its_largest_collection() {
    let (disk, large, small) = (
        SimDisk::new(14 << 20, 512, 1),
        points(12_000, 1),
        points(10, 2),
    );
    let database = create(&disk.device());
    let collection = import(&database, "large", &settings(), &large).unwrap();
    let refusal = (0..).find_map(|n| import(&database, &n.to_string(), &settings(), &small).err());
    assert_eq!(refusal.unwrap().kind(), ErrorKind::NoRoom);

    disk.inject(Fault::Fail(IoKind::Read), 0);
    collection.search(query(&large[7])).unwrap_err();
    database.wait_until_ready();
    assert_finds_itself(&database, "large", &large);
    assert_finds_itself(&database, "0", &small);
}

#[test]
fn an_import_cannot_take_the_room_of_collections_that_are_not_loaded() {
    let (disk, points) = (SimDisk::new(12 << 20, 512, 1), points(2_000, 1));
    let database = create(&disk.device());
    let fits = |n: &usize| import(&database, &n.to_string(), &settings(), &points).is_ok();
    let count = (0..).take_while(fits).count() as u64;
    assert!(count > 3);
    drop(database);

    // Their manifests are read, and then every load fails for the time being.
    let volume = Volume::open(disk.device(), &key()).unwrap();
    disk.inject(Fault::PowerCut, count);
    let database = Database::open_with(volume, &options()).unwrap();
    database.wait_until_ready();
    disk.reboot();
    let refusal = database.import("more", &settings(), points.len()).err();
    assert_eq!(refusal.unwrap().kind(), ErrorKind::NoRoom);
}

fn with_memory(mebibytes: u64) -> Options {
    let mut options = options();
    options.memory_bytes = Some(mebibytes << 20);
    options
}

#[test]
fn a_full_volume_or_budget_refuses_writes_but_not_searches_or_a_drop() {
    let vectors = points(60_000, 1);
    for (disk_bytes, options, cause) in [
        (16 << 20, options(), "volume is full"),
        (128 << 20, with_memory(20), "--memory"),
    ] {
        let device = SimDisk::new(disk_bytes, 512, 1).device();
        let database = create_with(&device, &options);
        let collection = database.create("points", &settings()).unwrap();
        let (all, mut stored) = (numbered(0, &vectors), 0);
        let refusal = all
            .chunks(1_000)
            .try_for_each(|batch| collection.upsert(batch).inspect(|()| stored += batch.len()));
        assert_refused(refusal, ErrorKind::NoRoom, cause);
        assert!(stored >= 5_000, "{stored}");

        drop(database);
        let database = reopen_with(&device, &options);
        let collection = database.collection("points").unwrap();
        assert_eq!(collection.info().unwrap().points, stored);
        assert_finds_itself(&database, "points", &vectors);
        // It never grows into a class that is too large to merge.
        collection.compact().unwrap();
        collection.delete(&ids([0])).unwrap();
        collection.compact().unwrap();
        assert!(database.drop_collection("points").unwrap());
        let again = database.create("points", &settings()).unwrap();
        again.upsert(&all[..stored / 2]).unwrap();
    }
}

#[test]
fn an_acknowledged_write_keeps_the_room_for_its_merge_across_a_restart() {
    let (device, vectors) = (SimDisk::new(12 << 20, 512, 1).device(), points(2_000, 1));
    let database = create(&device);
    let collection = import(&database, "points", &settings(), &vectors).unwrap();
    collection.delete(&ids([1])).unwrap();
    drop(database);

    let database = reopen(&device);
    let fits = |n: &usize| import(&database, &n.to_string(), &settings(), &vectors[..9]).is_ok();
    assert!((0..).take_while(fits).count() > 1);
    database.collection("points").unwrap().compact().unwrap();
}

#[test]
fn a_write_that_is_admitted_during_a_slow_export_can_be_merged() {
    let mut merges = 0;
    for mebibytes in 6..14 {
        let database = create(&SimDisk::new(mebibytes << 20, 512, 1).device());
        let collection = import(&database, "points", &settings(), &points(6_000, 1)).unwrap();
        let meddle = |_: Option<&Point>| {
            for id in ids(0..2) {
                if collection.delete(&[id]).is_ok() {
                    collection.compact().unwrap();
                    merges += 1;
                }
            }
            ControlFlow::Break(())
        };
        assert_refused(
            collection.export().unwrap().visit_all(meddle),
            ErrorKind::Cancelled,
            "cancelled",
        );
    }
    assert!((1..16).contains(&merges), "{merges}");
}

#[test]
fn an_import_in_several_runs_finds_as_much_and_lets_the_last_of_an_id_count() {
    let mut settings = settings();
    settings.dimension = 8 * DIMENSION;
    let widen = |vector: &Vec<f32>| vector.repeat(8);
    let vectors: Vec<_> = points(20_000, 1).iter().map(widen).collect();
    let device = SimDisk::new(128 << 20, 512, 1).device();
    let (database, recorder) = (create_with(&device, &with_memory(48)), device.record());
    let mut import = database.import("points", &settings, vectors.len()).unwrap();
    let mut expected = Contents::new();
    for (row, vector) in vectors.iter().enumerate() {
        let id = PointId::Uuid(row as u128 % 19_000);
        import.push_point(&Point::new(id, vector.clone())).unwrap();
        expected.insert(id, vector.clone());
    }
    assert!(!recorder.take().is_empty(), "it took only one run");
    let collection = import.finish().unwrap();
    assert!(contents(&collection).unwrap() == expected);
    assert_eq!(collection.info().unwrap().points, 19_000);
    for (id, vector) in expected.iter().step_by(97) {
        assert_eq!(collection.search(query(vector)).unwrap()[0].id, *id);
    }
}
