//! The disk and the memory that they take.

use super::*;

const MIB: usize = 1 << 20;

fn with_memory(bytes: u64) -> Options {
    let mut options = options();
    options.memory_bytes = Some(bytes);
    options
}

/// Waits for work in the background. The limit only keeps a failure from being a hang.
fn eventually<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    let found = (0..60_000).find_map(|_| {
        thread::sleep(std::time::Duration::from_millis(1));
        attempt()
    });
    found.expect("it never happened")
}

fn stored_bytes(namespace: &Namespace) -> usize {
    handle(namespace, NAME).stored_bytes().unwrap() as usize
}

#[test]
fn records_that_are_undone_are_replaced_in_the_background() {
    let device = disk().device();
    let database = create(&device);
    fill(&database, NAME);
    let record = vec![1; 9 * MIB];
    write(&database, NAME, &record).unwrap();
    write(&database, NAME, POP).unwrap();
    eventually(|| (stored_bytes(&database) < MIB).then_some(()));
    drop(database);
    assert_eq!(records(&reopen(&device), NAME), filling());
}

#[test]
fn records_that_all_count_are_stored_once_and_tightly() {
    let database = create(&SimDisk::new(64 * MIB, 4096, 1).device());
    database.create_opaque(NAME, HEADER).unwrap();
    let (record, before) = (vec![1; 5 * MIB], database.head().generation);
    for record in [&record[..], b"small"].repeat(6) {
        write(&database, NAME, record).unwrap();
    }
    assert!(stored_bytes(&database) < 31 * MIB);
    assert_eq!(database.head().generation - before, 12);
}

#[test]
fn a_full_volume_refuses_a_record_and_allows_a_drop() {
    let database = create(&SimDisk::new(2 * MIB, 512, 1).device());
    database.create_opaque(NAME, HEADER).unwrap();
    for bytes in [100_000, 1] {
        let refused = (0..).find_map(|_| write(&database, NAME, &vec![1; bytes]).err());
        assert_eq!(refused.unwrap().kind(), ErrorKind::NoRoom);
    }
    assert!(database.drop_collection(NAME).unwrap());
    fill(&database, NAME);
}

#[test]
fn a_write_that_memory_cannot_hold_is_not_stored() {
    let device = disk().device();
    let database = create_with(&device, &with_memory(HEAVY_BYTES));
    fill(&database, NAME);
    assert_refused(write(&database, NAME, HEAVY), ErrorKind::NoRoom, "--memory");
    drop(database);
    assert_eq!(records(&reopen(&device), NAME), filling());
}

#[test]
fn idle_ones_make_way_for_each_other() {
    let (names, record) = (["first", "second"], vec![1; 3 * MIB]);
    let database = create_with(&disk().device(), &with_memory(5 << 20));
    for name in names {
        database.create_opaque(name, HEADER).unwrap();
        write(&database, name, &record).unwrap();
    }
    for name in names.repeat(2) {
        assert!(records(&database, name) == [&record[..]]);
        write(&database, name, b"small").unwrap();
        write(&database, name, POP).unwrap();
    }
    let _in_use = load(&database, "first").unwrap();
    assert_refused(load(&database, "second"), ErrorKind::Busy, "in use");
}

#[test]
fn a_large_one_keeps_its_memory_and_loads_in_the_background() {
    let (device, options) = (disk().device(), with_memory(HEAVY_BYTES * 3 / 2));
    let database = create_with(&device, &options);
    database.create_opaque("other", HEADER).unwrap();
    database.create_opaque(NAME, HEADER).unwrap();
    write(&database, NAME, HEAVY).unwrap();
    load(&database, NAME).unwrap().compact().unwrap();
    drop(database);

    let database = reopen_with(&device, &options);
    assert_refused(
        write(&database, "other", HEAVY),
        ErrorKind::NoRoom,
        "memory",
    );
    database.preload::<Stack>();
    database.wait_until_ready();
    let recorder = device.record();
    assert_eq!(records(&database, NAME), [HEAVY]);
    assert!(recorder.take().is_empty());
}

#[test]
fn memory_that_was_freed_stays_booked_until_the_snapshot_that_follows() {
    let database = create_with(&disk().device(), &with_memory(HEAVY_BYTES * 3 / 2));
    database.create_opaque("other", HEADER).unwrap();
    database.create_opaque(NAME, HEADER).unwrap();
    for record in [UNFINISHED, HEAVY, POP] {
        write(&database, NAME, record).unwrap();
    }
    assert_refused(
        write(&database, "other", HEAVY),
        ErrorKind::NoRoom,
        "memory",
    );
    write(&database, NAME, POP).unwrap();
    eventually(|| write(&database, "other", HEAVY).ok());
}

#[test]
fn a_large_one_that_fails_to_load_says_why() {
    let device = disk().device();
    let database = create(&device);
    database.create_opaque(NAME, HEADER).unwrap();
    write(&database, NAME, HEAVY).unwrap();
    load(&database, NAME).unwrap().compact().unwrap();
    drop(database);

    let database = reopen_with(&device, &with_memory(HEAVY_BYTES / 2));
    assert!(load(&database, NAME).is_err());
    let failure = eventually(|| {
        let error = load(&database, NAME).err();
        error.filter(|error| error.kind() != ErrorKind::Loading)
    });
    assert_refused::<()>(Err(failure), ErrorKind::NoRoom, "--memory");
}

#[test]
fn a_backup_restores_a_collection_that_takes_most_of_the_memory() {
    let (options, record) = (with_memory(26 << 20), vec![1; MIB / 2]);
    let (database, mut backup) = (create_with(&disk().device(), &options), Vec::new());
    database.create_opaque(NAME, HEADER).unwrap();
    (0..32).for_each(|_| drop(write(&database, NAME, &record).unwrap()));
    database.backup(&mut backup).unwrap();

    let restored = create_with(&disk().device(), &options);
    restored.restore(&backup[..], None).unwrap();
    assert_eq!(records(&restored, NAME).len(), 32);
}
