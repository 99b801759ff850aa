//! Tenants: their keys, their isolation and their space.

use sottovec_collection::{ApiKey, Namespace, Quota};
use sottovec_disk::{DiskError, Fault, Streams};

use super::*;

fn add(database: &Database, name: &str) -> ApiKey {
    database.add_tenant(name, &Quota::new(1 << 30, 10)).unwrap()
}

fn enter(database: &Database, key: &ApiKey) -> Namespace {
    database.tenant(key).unwrap().namespace().unwrap()
}

/// A collection with a snapshot and a log.
fn fill(namespace: &Namespace, seed: u64) -> Vec<Point> {
    let stored = with_payloads(&points(30, seed), |n| json!({"n": n, "seed": seed}));
    let collection = namespace.create("notes", &settings()).unwrap();
    collection.upsert(&stored[..20]).unwrap();
    collection.compact().unwrap();
    collection.upsert(&stored[20..]).unwrap();
    stored
}

fn notes(namespace: &Namespace) -> Vec<Point> {
    whole_contents(&namespace.collection("notes").unwrap())
}

#[track_caller]
fn assert_unknown(database: &Database, key: &ApiKey) {
    assert_refused(database.tenant(key), ErrorKind::UnknownKey, "no tenant");
}

#[test]
fn a_key_opens_its_own_tenants_collections_and_no_others() {
    let device = disk().device();
    let database = create(&device);
    let keys = ["ann", "bob"].map(|name| add(&database, name));
    let stored = [0, 1].map(|n| fill(&enter(&database, &keys[n]), n as u64));
    assert_refused(
        database.add_tenant("ann", &Quota::new(1, 1)),
        ErrorKind::AlreadyExists,
        "already exists",
    );
    drop(database);

    let database = reopen(&device);
    assert!(database.names().is_empty());
    assert!(database.tenant(&keys[0]).unwrap().try_namespace().is_none());
    for (key, stored) in keys.iter().zip(&stored) {
        assert_eq!(notes(&enter(&database, key)), *stored);
    }
    let [ann, bob] = keys.each_ref().map(ApiKey::expose);
    let anns_id_with_bobs_secret = ApiKey::parse(&format!("{}{}", &ann[..19], &bob[19..]));
    assert_unknown(&database, &anns_id_with_bobs_secret.unwrap());
}

/// The number of streams that have content and that the volume key opens.
fn readable_by_the_admin(device: &Device) -> usize {
    let streams = Volume::open(device.clone(), &key()).unwrap().list();
    let opens = |(stream, _): &&(sottovec_disk::Stream, _)| {
        let read = match stream.text_bytes() {
            0 => stream.read_log(None).map(drop),
            _ => stream.read().and_then(|mut text| text.read_exact(&mut [0])),
        };
        !matches!(read, Err(DiskError::Damaged(_)))
    };
    let is_named = |(_, label): &(_, Vec<u8>)| label.windows(5).any(|text| text == b"notes");
    assert!(!streams.iter().any(is_named));
    streams.iter().filter(opens).count()
}

#[test]
fn the_volume_key_alone_opens_nothing_of_a_tenant() {
    let device = disk().device();
    let database = create(&device);
    fill(&enter(&database, &add(&database, "ann")), 1);
    drop(database);
    assert_eq!(readable_by_the_admin(&device), 0);
    fill(&reopen(&device), 1);
    assert_eq!(readable_by_the_admin(&device), 3);
}

#[test]
fn a_rotation_happens_whole_or_not_at_all() {
    for ios in (0..).step_by(2) {
        let disk = SimDisk::new(8 << 20, 512, ios);
        let database = create_with(&disk.device(), &Options::default());
        let (old, new) = (add(&database, "ann"), ApiKey::generate());
        let stored = fill(&enter(&database, &old), 1);
        let collection = enter(&database, &old).collection("notes").unwrap();
        disk.inject(Fault::PowerCut, ios);
        let is_acknowledged = database.tenant(&old).unwrap().rotate(&new).is_ok();
        assert_refused(collection.clear(), ErrorKind::Cancelled, "closed");
        drop(database);
        disk.reboot();

        let database = reopen_with(&disk.device(), &Options::default());
        let has_rotated = is_acknowledged || database.tenant(&new).is_ok();
        let (valid, void) = if has_rotated { (new, old) } else { (old, new) };
        assert_unknown(&database, &void);
        assert_eq!(notes(&enter(&database, &valid)), stored);
        if is_acknowledged {
            return assert!(ios > 10);
        }
    }
}

#[test]
fn a_rotation_makes_a_new_data_key() {
    let device = disk().device();
    let data_key = |key: &ApiKey| {
        let streams = Volume::open(device.clone(), &super::key()).unwrap().list();
        let (_, label) = streams.iter().find(|(_, label)| label[0] == 4).unwrap();
        let wrapped = sottovec_disk::WrappedKey::from_bytes(label.last_chunk().unwrap());
        let secret = hex::decode(&key.expose()[19..])
            .unwrap()
            .try_into()
            .unwrap();
        *wrapped.unwrap(&secret).unwrap().as_bytes()
    };
    let (old, new) = (add(&create(&device), "ann"), ApiKey::generate());
    let before = data_key(&old);
    reopen(&device).tenant(&old).unwrap().rotate(&new).unwrap();
    assert_ne!(before, data_key(&new));
}

#[test]
fn a_removed_tenant_leaves_nothing_even_with_transfers_under_way() {
    let device = disk().device();
    let database = create(&device);
    let api_key = add(&database, "ann");
    let namespace = enter(&database, &api_key);
    fill(&namespace, 1);
    let import = namespace.import("more", &settings(), 0).unwrap();
    let export = namespace.collection("notes").unwrap().export().unwrap();
    assert!(database.remove_tenant("ann").unwrap());
    assert!(!database.remove_tenant("ann").unwrap());
    assert_refused(import.finish(), ErrorKind::Cancelled, "");
    let exported = export.visit_all(|_| panic!("it goes on"));
    assert_refused(exported, ErrorKind::Cancelled, "closed");
    assert_refused(
        namespace.collection("notes"),
        ErrorKind::Cancelled,
        "closed",
    );
    assert_unknown(&database, &api_key);
    drop((database, namespace));
    assert!(Volume::open(device, &key()).unwrap().list().is_empty());
}

#[test]
fn a_full_quota_stops_its_own_tenants_writes_only() {
    let database = create_with(&disk().device(), &Options::default());
    let small = database
        .add_tenant("small", &Quota::new(4 << 20, 1))
        .unwrap();
    let collection = (enter(&database, &small).create("notes", &settings())).unwrap();
    let vectors = points(500, 1);
    let mut writes = (0..).map(|n| collection.upsert(&numbered(500 * n, &vectors)));
    assert_refused(
        writes.find(Result::is_err).unwrap(),
        ErrorKind::NoRoom,
        "tenant's space",
    );
    assert!((1 << 20..=4 << 20).contains(&database.tenants()[0].used_bytes));
    collection.delete(&ids([0])).unwrap();
    fill(&enter(&database, &add(&database, "other")), 1);
    (database.tenant(&small).unwrap().rotate(&ApiKey::generate())).unwrap();
}

#[test]
fn neither_a_greedy_tenant_nor_a_restart_takes_the_memory_that_another_needs() {
    let (device, mut options) = (SimDisk::new(128 << 20, 512, 1).device(), Options::default());
    options.memory_bytes = Some(16 << 20);
    let vectors = points(1_000, 1);
    let grow = |namespace: &Namespace| {
        let collection = namespace.create("large", &settings()).unwrap();
        let mut writes = (0..).map(|n| collection.upsert(&numbered(1_000 * n, &vectors)));
        writes.find(Result::is_err).unwrap()
    };
    let database = create_with(&device, &options);
    let keys = ["greedy", "modest"].map(|name| add(&database, name));
    assert_refused(
        grow(&enter(&database, &keys[0])),
        ErrorKind::NoRoom,
        "tenant's memory",
    );
    fill(&enter(&database, &keys[1]), 1);
    drop(database);

    let database = reopen_with(&device, &options);
    let small = |n: &usize| database.create(&n.to_string(), &settings()).is_ok();
    assert!((0..).take_while(small).count() > 100);
    let large = enter(&database, &keys[0]).collection("large").unwrap();
    assert!(large.info().unwrap().points > 5_000);
}

#[test]
fn a_backup_carries_locked_and_open_tenants_to_another_volume() {
    let device = disk().device();
    let database = create(&device);
    let keys = ["locked", "open"].map(|name| add(&database, name));
    let locked = fill(&enter(&database, &keys[0]), 1);
    drop(database);
    let (database, mut backup) = (reopen(&device), Vec::new());
    let open = fill(&enter(&database, &keys[1]), 2);
    database.backup(&mut backup).unwrap();

    let (device, other_key) = (disk().device(), VolumeKey::generate());
    let database = Database::open(Volume::format(device.clone(), &other_key).unwrap()).unwrap();
    let first = add(&database, "first");
    let earlier = fill(&enter(&database, &first), 3);
    database.restore(&backup[..], Some(&key())).unwrap();
    let again = database.restore(&backup[..], Some(&key()));
    assert_refused(again, ErrorKind::AlreadyExists, "locked");
    drop(database);
    let database = Database::open(Volume::open(device, &other_key).unwrap()).unwrap();
    for (key, stored) in [(&keys[0], locked), (&keys[1], open), (&first, earlier)] {
        assert_eq!(notes(&enter(&database, key)), stored);
    }
}
