//! Databases whose streams are in an object store, several to a machine.

use std::sync::Arc;

use sottovec_collection::{ApiKey, Machine, Padding, Patch, Quota};
use sottovec_disk::{Shard, ShardId, SimBucket, Store};

use super::*;

const SHARDS: u32 = 2;

fn store(bucket: &Arc<SimBucket>) -> Store {
    Store::new(bucket.clone(), |_| false)
}

fn new_bucket() -> Arc<SimBucket> {
    let bucket = Arc::default();
    Shard::format(&store(&bucket), SHARDS, &key()).unwrap();
    bucket
}

fn machine(options: &Options) -> Machine {
    Machine::new(Volume::format(disk().device(), &key()).unwrap(), options)
}

fn open(machine: &Machine, bucket: &Arc<SimBucket>, index: u32) -> Database {
    let shard = Shard::open(
        &store(bucket),
        ShardId {
            index,
            count: SHARDS,
        },
        &key(),
        || true,
    );
    machine.open(&Arc::new(shard.unwrap())).unwrap()
}

#[test]
fn another_machine_carries_on_with_every_write_and_the_first_takes_no_more() {
    let (bucket, vectors) = (new_bucket(), points(300, 1));
    let old = open(&machine(&options()), &bucket, 1);
    let api_key = old.add_tenant("ann", &Quota::new(1 << 30, 10)).unwrap();
    let namespace = |database: &Database| database.tenant(&api_key).unwrap().namespace().unwrap();
    let stale = namespace(&old).create("points", &settings()).unwrap();
    stale.upsert(&numbered(0, &vectors[..200])).unwrap();
    stale.compact().unwrap();
    stale.upsert(&numbered(200, &vectors[200..])).unwrap();
    let heads = (old.head(), stale.head().unwrap());

    let new = open(&machine(&options()), &bucket, 1);
    assert_refused(stale.delete(&ids([7])), ErrorKind::Internal, "another node");
    let collection = namespace(&new).collection("points").unwrap();
    assert_eq!(whole_contents(&collection), numbered(0, &vectors));
    new.check_head(&heads.0).unwrap();
    collection.check_head(&heads.1).unwrap();
    assert_eq!(row(&collection.search(query(&vectors[7])).unwrap()[0]), 7);
}

#[test]
fn shards_park_each_others_collections_though_their_numbers_are_alike() {
    let (bucket, vectors, mut options) = (new_bucket(), points(600, 1), Options::default());
    options.memory_bytes = Some(6 << 20);
    let machine = machine(&options);
    let shards = [0, 1].map(|index| open(&machine, &bucket, index));
    for name in (0..40).map(|number| number.to_string()) {
        for database in &shards {
            let collection = database.create(&name, &settings()).unwrap();
            collection.upsert(&numbered(0, &vectors)).unwrap();
            assert_finds_itself(database, &name, &vectors);
        }
    }
    bucket.take_transfers();
    for database in &shards {
        assert_finds_itself(database, "0", &vectors);
        assert!(!bucket.take_transfers().is_empty(), "it was never parked");
    }
}

#[test]
fn the_store_cannot_tell_how_much_of_a_shards_part_is_padding() {
    let seen = |real: usize, text: &str| {
        let (bucket, vectors) = (new_bucket(), points(real, 1));
        let database = open(&machine(&options()), &bucket, 0);
        let mut import = database.import("points", &settings(), 60).unwrap();
        numbered(0, &vectors)
            .iter()
            .for_each(|point| import.push_point(point).unwrap());
        (real..60).for_each(|_| import.push_padding().unwrap());
        let collection = import.finish().unwrap().padded(Padding {
            points: 60,
            payload_bytes: 700,
        });
        collection
            .upsert(&with_payloads(&vectors, |_| json!({"text": text})))
            .unwrap();
        let patch = Patch::Set(document(json!({"a": 1})));
        collection.patch(&ids(0..real as u64), &patch).unwrap();
        collection.compact().unwrap();
        assert_eq!(collection.info().unwrap().points, real);
        // Some are made side by side.
        let mut transfers = bucket.take_transfers();
        transfers.sort_unstable();
        transfers
    };
    let full = seen(60, &"x".repeat(600));
    assert_eq!([seen(0, ""), seen(9, "x")], [full.clone(), full]);
}

/// The file has each object's name, a line break, a `u32` length, and its bytes.
#[test]
fn a_shard_of_format_1_opens_whole() {
    let (bucket, mut stored) = (
        Arc::<SimBucket>::default(),
        &include_bytes!("../fixtures/format-1.shard")[..],
    );
    while let Some(end) = stored.iter().position(|&byte| byte == b'\n') {
        let (length, rest) = stored[end + 1..].split_first_chunk().unwrap();
        let (bytes, rest) = rest.split_at(u32::from_le_bytes(*length) as usize);
        bucket.tamper(str::from_utf8(&stored[..end]).unwrap(), Some(bytes));
        stored = rest;
    }
    assert_eq!(Shard::count(&store(&bucket), &key()).unwrap(), Some(SHARDS));
    let database = open(&machine(&Options::default()), &bucket, 1);
    let api_key = ApiKey::parse(&format!("sv_{}", "5".repeat(80))).unwrap();
    let collection = database
        .tenant(&api_key)
        .unwrap()
        .namespace()
        .unwrap()
        .collection("points");
    let point = |n| Point::new(PointId::Integer(n), vec![n as f32]);
    assert_eq!(
        whole_contents(&collection.unwrap()),
        Vec::from_iter((1..=4).map(point))
    );
}
