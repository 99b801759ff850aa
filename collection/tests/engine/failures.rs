//! A disk that fails, loses power or fills up, and a host that tampers.

use std::sync::{Arc, Barrier, mpsc};

use sottovec_collection::ErrorKind;
use sottovec_disk::{Fault, IoEvent, IoKind};

use super::*;

/// The first rounds of a search. They come before any eviction.
fn first_reads(trace: Vec<IoEvent>) -> Vec<IoEvent> {
    trace
        .into_iter()
        .filter(|event| event.bytes <= 1024)
        .take(8)
        .collect()
}

#[test]
fn a_failed_read_fails_the_search_and_a_retry_reads_other_slots() {
    let (disk, points) = (disk(), points(2_000, 1));
    let device = disk.device();
    let database = create(&device);
    let collection = import(&database, "points", &settings(), &points).unwrap();
    let recorder = device.record();
    let mut attempts: Vec<Vec<IoEvent>> = Vec::new();
    for reads_before_failure in [3, 9, 20] {
        disk.inject(Fault::Fail(IoKind::Read), reads_before_failure);
        let error = collection.search(query(&points[7])).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Internal, "{error}");
        database.wait_until_ready();

        let trace = recorder.take();
        let written: u32 = trace
            .iter()
            .filter(|e| e.kind == IoKind::Write)
            .map(|e| e.bytes)
            .sum();
        assert!(
            written as usize > 2 * 2_000 * DIMENSION * 4,
            "the ORAMs were not loaded anew"
        );
        let reads = first_reads(trace);
        for earlier in &attempts {
            assert!(reads.iter().zip(earlier).filter(|(a, b)| a == b).count() < 4);
        }
        attempts.push(reads);
    }
    assert_finds_itself(&database, "points", &points);
}

/// Asks for so much that a search is under way for many rounds.
fn long_query(vector: &[f32]) -> Query {
    let mut query = query(vector);
    query.effort = Some(2_000);
    query
}

fn slot_reads(trace: Vec<IoEvent>) -> usize {
    trace.iter().filter(|event| event.bytes <= 1024).count()
}

#[test]
fn a_search_runs_to_its_end_when_its_caller_is_gone() {
    let (device, points) = (disk().device(), points(2_000, 1));
    let database = create(&device);
    let collection = import(&database, "points", &settings(), &points).unwrap();
    let recorder = device.record();
    collection.search(long_query(&points[7])).unwrap();
    let whole = slot_reads(recorder.take());
    assert!(whole > 2_000);

    let ticket = collection.search_then(long_query(&points[7]), drop);
    let begun = std::iter::repeat_with(|| slot_reads(recorder.take())).find(|&reads| reads > 0);
    ticket.withdraw();
    drop((collection, database));
    assert_eq!(begun.unwrap() + slot_reads(recorder.take()), whole);
}

#[test]
fn a_search_that_is_withdrawn_while_it_waits_never_starts() {
    let (device, points) = (disk().device(), points(2_000, 1));
    let database = create(&device);
    let collection = import(&database, "points", &settings(), &points).unwrap();
    // The collection's thread waits here twice, in the first search's callback.
    let meeting = Arc::new(Barrier::new(2));
    let held = Arc::clone(&meeting);
    collection.search_then(query(&points[7]), move |_| {
        held.wait();
        held.wait();
    });
    meeting.wait();

    let (recorder, (done, outcome)) = (device.record(), mpsc::channel());
    let ticket = collection.search_then(query(&points[7]), move |hits| done.send(hits).unwrap());
    ticket.withdraw();
    meeting.wait();
    let error = outcome.recv().unwrap().unwrap_err();
    assert_eq!(
        (error.kind(), recorder.take()),
        (ErrorKind::Cancelled, vec![])
    );
}

#[test]
fn a_damaged_snapshot_fails_its_own_collection_only() {
    let (disk, points) = (disk(), points(100, 1));
    let device = disk.device();
    let database = create(&device);
    let recorder = device.record();
    import(&database, "first", &settings(), &points).unwrap();
    // The snapshot is reserved before anything else.
    let writes = recorder
        .take()
        .into_iter()
        .filter(|event| event.bytes > 8192);
    let snapshot = writes.map(|event| event.offset).min().unwrap() as usize;
    import(&database, "second", &settings(), &points).unwrap();
    drop(database);

    disk.with_contents(|bytes| bytes[snapshot + 5_000] ^= 1);
    let database = reopen(&device);
    assert!(database.is_ready());
    let error = database
        .collection("first")
        .unwrap()
        .search(query(&points[0]))
        .unwrap_err();
    assert!(
        error.kind() == ErrorKind::Internal && error.to_string().contains("damaged"),
        "{error}"
    );
    assert_finds_itself(&database, "second", &points);
}

#[test]
fn an_import_is_whole_or_absent_wherever_power_is_cut() {
    let points = points(20, 1);
    let (mut whole, mut absent) = (0, 0);
    for ios in 0.. {
        let disk = SimDisk::new(8 << 20, 512, ios);
        let database = create(&disk.device());
        import(&database, "old", &settings(), &points).unwrap();
        disk.inject(Fault::PowerCut, ios);
        let acknowledged = import(&database, "new", &settings(), &points).is_ok();
        drop(database);
        disk.reboot();

        let database = reopen(&disk.device());
        assert_finds_itself(&database, "old", &points);
        if database.collection("new").is_ok() {
            assert_finds_itself(&database, "new", &points);
            whole += 1;
        } else {
            assert!(!acknowledged);
            absent += 1;
        }
        if acknowledged {
            break;
        }
    }
    assert!(whole > 1 && absent > 5, "{whole} whole, {absent} absent");
}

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
    assert!((0..).take_while(fits).count() > 3);
    drop(database);

    // Every load fails, for the time being.
    let volume = Volume::open(disk.device(), &key()).unwrap();
    disk.inject(Fault::PowerCut, 0);
    let database = Database::open(volume).unwrap();
    database.wait_until_ready();
    disk.reboot();
    let refusal = database.import("more", &settings(), points.len()).err();
    assert_eq!(refusal.unwrap().kind(), ErrorKind::NoRoom);
}

#[test]
fn a_callback_that_panics_harms_no_other_search() {
    let (database, points) = (create(&disk().device()), points(100, 1));
    let collection = import(&database, "points", &settings(), &points).unwrap();
    collection.search_then(query(&points[0]), |_| panic!("the caller's bug"));
    // The first of these may share its batches.
    (0..2).for_each(|_| assert_finds_itself(&database, "points", &points));
}
