//! Those of tenants, and backups.

use sottovec_collection::{ApiKey, Quota};

use super::*;

fn add(database: &Database, name: &str, space_bytes: u64) -> ApiKey {
    (database.add_tenant(name, &Quota::new(space_bytes, 9))).unwrap()
}

fn enter(database: &Database, key: &ApiKey) -> Namespace {
    database.tenant(key).unwrap().namespace().unwrap()
}

#[test]
fn a_tenants_streams_are_its_own_and_under_its_key() {
    let device = disk().device();
    let database = create(&device);
    let [ann, bob] = ["ann", "bob"].map(|name| enter(&database, &add(&database, name, 1 << 20)));
    fill(&ann, NAME);
    for other in [&bob, &database] {
        assert_refused(other.find(NAME), ErrorKind::NotFound, "does not exist");
    }
    drop((ann, bob, database));

    let streams = sottovec_disk::Streams::list(&Volume::open(device, &key()).unwrap());
    let used = streams.iter().filter(|(stream, _)| stream.room_bytes() > 0);
    let opened = used.map(|(stream, _)| match stream.text_bytes() {
        0 => stream.read_log(None).is_ok(),
        _ => stream.read().unwrap().read_exact(&mut [0]).is_ok(),
    });
    assert_eq!(Vec::from_iter(opened), [false; 3]);
}

#[test]
fn a_rotation_keeps_records_and_heads_and_a_removal_keeps_nothing() {
    let device = disk().device();
    let database = create(&device);
    let keys = [
        add(&database, "ann", 1 << 20),
        ApiKey::generate(),
        ApiKey::generate(),
    ];
    fill(&enter(&database, &keys[0]), NAME);
    let stale = load(&enter(&database, &keys[0]), NAME).unwrap();
    let head = handle(&enter(&database, &keys[0]), NAME).head().unwrap();
    (database.tenant(&keys[0]).unwrap().rotate(&keys[1])).unwrap();
    assert!(stale.write(b"late").is_err());
    write(&enter(&database, &keys[1]), NAME, POP).unwrap();
    write(&enter(&database, &keys[1]), NAME, &[3; 3]).unwrap();
    drop((stale, database));

    // This time it is locked, and its last segment has not been counted.
    let database = reopen(&device);
    (database.tenant(&keys[1]).unwrap().rotate(&keys[2])).unwrap();
    let own = enter(&database, &keys[2]);
    assert_eq!(records(&own, NAME), filling());
    handle(&own, NAME).check_head(&head).unwrap();
    assert!(database.remove_tenant("ann").unwrap());
    drop((own, database));
    assert!(sottovec_disk::Streams::list(&Volume::open(device, &key()).unwrap()).is_empty());
}

#[test]
fn a_tenant_whose_space_is_full_gets_the_room_of_undone_records() {
    let (database, record) = (create(&disk().device()), vec![1; 300_000]);
    let own = enter(&database, &add(&database, "ann", 1 << 20));
    own.create_opaque(NAME, HEADER).unwrap();
    (0..3).for_each(|_| drop(write(&own, NAME, &record).unwrap()));
    assert_refused(
        write(&own, NAME, &record),
        ErrorKind::NoRoom,
        "tenant's space",
    );
    for record in [POP, &record].repeat(3) {
        write(&own, NAME, record).unwrap();
    }
    assert!((900_000..1 << 20).contains(&database.tenants()[0].used_bytes));
    own.drop_collection(NAME).unwrap();
    assert_eq!(database.tenants()[0].used_bytes, 0);
}

#[test]
fn a_tenant_gets_half_of_the_memory() {
    let mut options = options();
    options.memory_bytes = Some(HEAVY_BYTES * 3 / 2);
    let database = create_with(&disk().device(), &options);
    let own = enter(&database, &add(&database, "ann", 1 << 20));
    own.create_opaque(NAME, HEADER).unwrap();
    assert_refused(
        write(&own, NAME, HEAVY),
        ErrorKind::NoRoom,
        "tenant's memory",
    );
}

#[test]
fn a_backup_restores_the_owners_and_a_tenants_under_another_key() {
    let (database, mut backup) = (create(&disk().device()), Vec::new());
    let ann = add(&database, "ann", 1 << 20);
    fill(&database, NAME);
    fill(&enter(&database, &ann), NAME);
    database.backup(&mut backup).unwrap();

    let (device, other_key) = (disk().device(), VolumeKey::generate());
    let restored = Database::open(Volume::format(device.clone(), &other_key).unwrap()).unwrap();
    restored.create("first", &settings()).unwrap();
    assert_eq!(restored.restore(&backup[..], Some(&key())).unwrap(), [NAME]);
    write(&restored, NAME, POP).unwrap();
    drop(restored);
    let restored = Database::open(Volume::open(device, &other_key).unwrap()).unwrap();
    assert_eq!(records(&restored, NAME), filling()[..5]);
    assert_eq!(records(&enter(&restored, &ann), NAME), filling());
}

#[test]
fn a_tenant_that_has_filled_its_space_can_still_delete() {
    let database = create(&disk().device());
    let own = enter(&database, &add(&database, "ann", 1 << 20));
    own.create_opaque(NAME, HEADER).unwrap();
    for bytes in [50_000, 2_000] {
        let record = [NEW, &vec![1; bytes]].concat();
        let refused = (0..).find_map(|_| write(&own, NAME, &record).err());
        assert_eq!(refused.unwrap().kind(), ErrorKind::NoRoom);
    }
    while !write(&own, NAME, POP).unwrap().is_empty() {}
}

#[test]
fn an_unfinished_write_does_not_keep_the_next_from_its_room() {
    let (database, record) = (create(&disk().device()), vec![1; 600_000]);
    let own = enter(&database, &add(&database, "ann", 1 << 20));
    own.create_opaque(NAME, HEADER).unwrap();
    for record in [&record, POP, UNFINISHED, &record] {
        write(&own, NAME, record).unwrap();
    }
    assert_eq!(records(&own, NAME), [record]);
}
