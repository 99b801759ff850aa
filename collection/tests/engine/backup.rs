//! Backups, and what restoring refuses.

use sottovec_disk::Fault;

use super::*;

/// Has each form of snapshot, and logs of several segments.
fn populated(device: &Device) -> Database {
    let mut options = options();
    options.resident_limit_bytes = 200 << 10;
    let database = create_with(device, &options);
    let large = import(&database, "large", &settings(), &points(3_000, 1)).unwrap();
    let small = import(&database, "small", &settings(), &points(30, 2)).unwrap();
    database.create("empty", &settings()).unwrap();
    for batch in numbered(2_500, &points(2_000, 3)).chunks(400) {
        large.upsert(batch).unwrap();
    }
    large.set_effort(Some(77)).unwrap();
    small.delete(&ids(5..9)).unwrap();
    database
}

fn everything(database: &Database) -> Vec<(String, Contents, Option<usize>)> {
    database.wait_until_ready();
    let describe = |name: String| {
        let collection = database.collection(&name).unwrap();
        (
            name,
            contents(&collection).unwrap(),
            collection.info().unwrap().effort,
        )
    };
    database.names().into_iter().map(describe).collect()
}

fn backup_of(database: &Database) -> Vec<u8> {
    let mut backup = Vec::new();
    database.backup(&mut backup).unwrap();
    backup
}

#[test]
fn a_backup_restores_under_another_key_and_takes_more_writes() {
    let original = populated(&disk().device());
    let (backup, device, other_key) =
        (backup_of(&original), disk().device(), VolumeKey::generate());
    let database = Database::open(Volume::format(device.clone(), &other_key).unwrap()).unwrap();
    assert_refused(
        database.restore(&backup[..], None),
        ErrorKind::Invalid,
        "key does not open",
    );
    let names = database.restore(&backup[..], Some(&key())).unwrap();
    assert_eq!(names, ["empty", "large", "small"]);
    assert!(everything(&database) == everything(&original));

    for database in [&database, &original] {
        let large = database.collection("large").unwrap();
        large.delete(&ids(2_000..3_000)).unwrap();
        large.compact().unwrap();
    }
    drop(database);
    let database = Database::open(Volume::open(device, &other_key).unwrap()).unwrap();
    assert!(everything(&database) == everything(&original));
}

#[test]
fn a_backup_is_of_its_first_moment_though_writes_and_merges_go_on() {
    struct Meddling(Collection, Vec<u8>);
    impl std::io::Write for Meddling {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            self.0.delete(&ids([self.1.len() as u64 % 4_000])).unwrap();
            self.0.compact().unwrap();
            self.1.write(bytes)
        }

        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }

    let original = populated(&disk().device());
    let before = everything(&original);
    let mut out = Meddling(original.collection("large").unwrap(), Vec::new());
    original.backup(&mut out).unwrap();
    assert!(everything(&original) != before);
    let database = create(&disk().device());
    database.restore(&out.1[..], None).unwrap();
    assert!(everything(&database) == before);
}

#[test]
fn a_restore_adds_every_collection_or_none() {
    let original = populated(&disk().device());
    let backup = backup_of(&original);
    let database = create(&disk().device());
    let cut_off = database.restore(&backup[..backup.len() - 1], None);
    assert_refused(cut_off, ErrorKind::Invalid, "cut off");
    assert_refused(
        database.restore(&b"a text"[..], None),
        ErrorKind::Invalid,
        "not one that",
    );
    database.create("small", &settings()).unwrap();
    assert_refused(
        database.restore(&backup[..], None),
        ErrorKind::AlreadyExists,
        "small",
    );
    assert_eq!(database.names(), ["small"]);

    let cramped = create(&SimDisk::new(1 << 20, 512, 1).device());
    assert_refused(
        cramped.restore(&backup[..], None),
        ErrorKind::NoRoom,
        "volume is full",
    );

    for ios in 0.. {
        let disk = SimDisk::new(8 << 20, 512, ios);
        let database = create(&disk.device());
        disk.inject(Fault::PowerCut, ios);
        let is_acknowledged = database.restore(&backup[..], None).is_ok();
        drop(database);
        disk.reboot();
        let found = everything(&reopen_with(&disk.device(), &Options::default()));
        assert!(found == everything(&original) || (found.is_empty() && !is_acknowledged));
        if is_acknowledged {
            break;
        }
    }
}
