//! Opaque collections, with a replica that is a stack of the records.

mod durability;
mod room;
mod tenants;

use std::sync::Barrier;
use std::thread;

use sottovec_collection::{
    AnyCollection, Checked, Loaded, MAX_HEADER_BYTES, MAX_RECORD_BYTES, Namespace,
    OpaqueCollection, Replica,
};

use super::*;

const NAME: &str = "ciphertext";
const HEADER: &[u8] = b"a header that ends in zeros\0\0";

/// Takes the last record off the stack.
const POP: &[u8] = b"pop";
/// Changes nothing, and is not stored.
const PING: &[u8] = b"ping";
/// A record that starts like this only adds.
const NEW: &[u8] = b"new";
/// Is refused.
const BAD: &[u8] = b"bad";
/// While this is on top, there is no snapshot.
const UNFINISHED: &[u8] = b"unfinished";
/// While this is on top, the snapshot is shorter than announced.
const MISCOUNTED: &[u8] = b"miscounted";
/// A snapshot that comes to this meets [`PAUSED`] twice.
const PAUSE: &[u8] = b"pause";
static PAUSED: Barrier = Barrier::new(2);
/// Claims much memory, which makes the collection a large one.
const HEAVY: &[u8] = b"heavy";
const HEAVY_BYTES: u64 = 200 << 20;

struct Stack(Vec<Vec<u8>>);

#[derive(Debug)]
enum Refusal {
    ByStack,
    ByCollection(Error),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::ByCollection(error)
    }
}

impl Stack {
    fn ends_with(&self, record: &[u8]) -> bool {
        self.0.last().is_some_and(|last| last == record)
    }

    fn weight(record: &[u8]) -> u64 {
        match record {
            HEAVY => HEAVY_BYTES,
            _ => record.len() as u64,
        }
    }
}

impl Replica for Stack {
    type Change = Vec<u8>;
    type Error = Refusal;

    fn new(header: &[u8]) -> Result<Self, Refusal> {
        (header == HEADER)
            .then_some(Self(Vec::new()))
            .ok_or(Refusal::ByStack)
    }

    fn check(&self, record: &[u8]) -> Result<Checked<Vec<u8>>, Refusal> {
        let mut checked = Checked::new(record.to_vec(), Self::weight(record));
        checked.must_be_stored = record != PING;
        checked.only_adds = record.starts_with(NEW);
        (record != BAD).then_some(checked).ok_or(Refusal::ByStack)
    }

    fn apply(&mut self, record: Vec<u8>) -> Vec<u8> {
        match &record[..] {
            POP => return self.0.pop().unwrap_or_default(),
            PING => {}
            _ => self.0.push(record),
        }
        Vec::new()
    }

    fn memory_bytes(&self) -> u64 {
        self.0.iter().map(|record| Self::weight(record)).sum()
    }

    fn snapshot(&self) -> Option<impl Iterator<Item = Vec<u8>>> {
        let records = self.0.iter().cloned().inspect(|record| {
            if record == PAUSE {
                PAUSED.wait();
                PAUSED.wait();
            }
        });
        (!self.ends_with(UNFINISHED)).then_some(records)
    }

    fn drop_unfinished(&mut self) {
        self.0.pop_if(|last| last == UNFINISHED);
    }

    fn snapshot_size(&self) -> (u64, u64) {
        let records = self.0.len() + usize::from(self.ends_with(MISCOUNTED));
        (records as u64, self.0.iter().map(|r| r.len() as u64).sum())
    }
}

fn handle(namespace: &Namespace, name: &str) -> OpaqueCollection {
    match namespace.find(name).unwrap() {
        AnyCollection::Opaque(collection) => collection,
        _ => panic!("{name} is not opaque"),
    }
}

fn load(namespace: &Namespace, name: &str) -> Result<Loaded<Stack>, Error> {
    handle(namespace, name).load()
}

pub(super) fn records(namespace: &Namespace, name: &str) -> Vec<Vec<u8>> {
    load(namespace, name).unwrap().read().0.clone()
}

fn write(namespace: &Namespace, name: &str, record: &[u8]) -> Result<Vec<u8>, Error> {
    (load(namespace, name)?.write(record)).map_err(|refusal| match refusal {
        Refusal::ByCollection(error) => error,
        Refusal::ByStack => panic!("the stack refused a record"),
    })
}

/// What [`fill`] leaves. The fixtures hold these records, and [`HEADER`].
pub(super) fn filling() -> Vec<Vec<u8>> {
    [0, 1, 5_000, 0, 70, 3]
        .map(|bytes| vec![bytes as u8; bytes])
        .into()
}

/// Makes a collection with records in its snapshot and in its log.
fn fill(namespace: &Namespace, name: &str) {
    namespace.create_opaque(name, HEADER).unwrap();
    for (index, record) in filling().iter().enumerate() {
        if index == 3 {
            load(namespace, name).unwrap().compact().unwrap();
        }
        for record in [record, &b"undone"[..], POP] {
            write(namespace, name, record).unwrap();
        }
    }
}

#[test]
fn it_shares_the_names_and_numbers_of_the_other_kind() {
    let device = disk().device();
    let database = create(&device);
    let points = database.create("points", &settings()).unwrap();
    let opaque = database.create_opaque(NAME, HEADER).unwrap();
    assert_eq!((points.number(), opaque.number()), (1, 2));
    drop(database);

    let database = reopen(&device);
    assert_eq!(database.names(), [NAME, "points"]);
    assert_eq!(handle(&database, NAME).header(), HEADER);
    let taken = ErrorKind::AlreadyExists;
    assert_refused(database.create(NAME, &settings()), taken, "exists");
    assert_refused(database.create_opaque("points", HEADER), taken, "exists");
    assert_refused(
        database.collection(NAME),
        ErrorKind::Invalid,
        "sottovec proxy",
    );
    assert_eq!(database.create_opaque("third", b"").unwrap().number(), 3);
}

#[test]
fn a_drop_ends_every_handle() {
    let device = disk().device();
    let database = create(&device);
    fill(&database, NAME);
    let (collection, loaded) = (handle(&database, NAME), load(&database, NAME).unwrap());
    assert!(database.drop_collection(NAME).unwrap());
    assert_refused(collection.load::<Stack>(), ErrorKind::NotFound, "dropped");
    assert_refused(loaded.compact(), ErrorKind::NotFound, "dropped");
    assert!(loaded.write(b"late").is_err());
    drop((loaded, database));
    assert!(reopen(&device).names().is_empty());
}

#[test]
fn headers_and_records_go_up_to_their_limits() {
    let device = SimDisk::new(80 << 20, 4096, 1).device();
    let database = create(&device);
    let too_long = database.create_opaque("long", &[1; MAX_HEADER_BYTES + 1]);
    assert_refused(too_long, ErrorKind::Invalid, "header");
    (database.create_opaque("long", &[1; MAX_HEADER_BYTES])).unwrap();
    database.create_opaque(NAME, HEADER).unwrap();
    let record = vec![7; MAX_RECORD_BYTES + 1];
    assert_refused(write(&database, NAME, &record), ErrorKind::Invalid, "split");
    write(&database, NAME, &record[1..]).unwrap();
    load(&database, NAME).unwrap().compact().unwrap();
    drop(database);

    let database = reopen(&device);
    assert!(records(&database, NAME) == [&record[1..]]);
    assert_eq!(handle(&database, "long").header(), [1; MAX_HEADER_BYTES]);
    assert_refused(load(&database, "long"), ErrorKind::Internal, "upgrade");
}

#[test]
fn what_is_refused_or_need_not_be_stored_leaves_the_disk_alone() {
    let device = disk().device();
    let database = create(&device);
    fill(&database, NAME);
    let (loaded, recorder) = (load(&database, NAME).unwrap(), device.record());
    assert!(matches!(loaded.write(BAD), Err(Refusal::ByStack)));
    loaded.write(PING).unwrap();
    assert!(recorder.take().is_empty());
    assert_eq!(loaded.write(POP).unwrap(), filling().pop().unwrap());
}

#[test]
fn small_records_share_commits() {
    let database = create(&disk().device());
    database.create_opaque(NAME, HEADER).unwrap();
    let before = database.head().generation;
    (0..400).for_each(|_| drop(write(&database, NAME, b"small").unwrap()));
    assert_eq!(database.head().generation - before, 5);
}

#[test]
fn reads_go_on_during_a_snapshot_and_a_write_follows_it() {
    let device = disk().device();
    let database = create(&device);
    database.create_opaque(NAME, HEADER).unwrap();
    write(&database, NAME, PAUSE).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| load(&database, NAME).unwrap().compact().unwrap());
        PAUSED.wait();
        scope.spawn(|| write(&database, NAME, b"later").unwrap());
        (0..1_000).for_each(|_| assert_eq!(records(&database, NAME), [PAUSE]));
        PAUSED.wait();
    });
    drop(database);
    assert_eq!(records(&reopen(&device), NAME), [PAUSE, b"later"]);
}

#[test]
fn a_snapshot_that_cannot_be_made_changes_nothing() {
    let device = disk().device();
    let database = create(&device);
    fill(&database, NAME);
    for (record, kind, cause) in [
        (UNFINISHED, ErrorKind::Busy, "several parts"),
        (MISCOUNTED, ErrorKind::Internal, "size"),
    ] {
        write(&database, NAME, record).unwrap();
        assert_refused(load(&database, NAME).unwrap().compact(), kind, cause);
        write(&database, NAME, POP).unwrap();
    }
    drop(database);
    assert_eq!(records(&reopen(&device), NAME), filling());
}
