//! Streams in an object store: durability, fencing, tampering and what the store is shown.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{Rng, RngCore, SeedableRng};
use sottovec_disk::{
    BucketFault, Change, DiskError, HistoryError, LogWriter, Shard, ShardId, SimBucket, Store,
    Stream, Streams, VolumeKey,
};

const ID: ShardId = ShardId { index: 1, count: 2 };
const OVER_A_WEEK: Duration = Duration::from_secs(8 * 24 * 60 * 60);
const CATALOGUE: &str = "shards/1/catalogue";

#[derive(Clone)]
struct Cluster {
    bucket: Arc<SimBucket>,
    key: VolumeKey,
}

impl Cluster {
    fn new() -> Self {
        let (bucket, key) = (Arc::default(), VolumeKey::generate());
        let cluster = Self { bucket, key };
        Shard::format(&cluster.store(false), ID.count, &cluster.key).unwrap();
        cluster
    }

    fn store(&self, is_patient: bool) -> Store {
        Store::new(self.bucket.clone(), move |_| is_patient)
    }

    fn try_open(&self) -> Result<Shard, DiskError> {
        Shard::open(&self.store(false), ID, &self.key, || true)
    }

    fn open(&self) -> Shard {
        self.try_open().unwrap()
    }

    /// The shard's objects but its catalogue.
    fn objects(&self) -> BTreeMap<String, Vec<u8>> {
        let mut objects = self.bucket.contents();
        objects.retain(|name, _| !name.ends_with("catalogue"));
        objects
    }

    /// Deleting happens in the background.
    fn wait_for_objects(&self, count: usize) {
        let is_done = |_: &u32| {
            thread::sleep(Duration::from_millis(2));
            self.objects().len() == count
        };
        assert!(
            (0..30_000).any(|attempt| is_done(&attempt)),
            "{:?}",
            self.objects().keys()
        );
    }

    /// Runs `intruder` once, just before the first request of this method whose name has this part.
    fn before(
        &self,
        method: &'static str,
        part: &'static str,
        intruder: impl FnOnce() + Send + 'static,
    ) {
        let intruder = Mutex::new(Some(intruder));
        self.bucket.sabotage(move |found, name| {
            let due = intruder
                .lock()
                .unwrap()
                .take_if(|_| found == method && name.contains(part));
            due.into_iter().for_each(|intruder| intruder());
            None
        });
    }
}

fn write(shard: &Shard, text: &[u8]) -> Result<Stream, DiskError> {
    let mut writer = shard.create(text.len() as u64)?;
    text.chunks(1_000_003)
        .try_for_each(|piece| writer.write(piece))?;
    writer.finish()
}

fn list(shard: &Shard, stream: &Stream, label: &str) -> Result<(), DiskError> {
    let mut change = Change::default();
    change.put(stream, label.into());
    shard.commit(change)
}

fn unlist_all(shard: &Shard) {
    let mut change = Change::default();
    shard
        .list()
        .iter()
        .for_each(|(stream, _)| change.remove(stream));
    shard.commit(change).unwrap();
}

fn start_log(shard: &Shard) -> Result<LogWriter, DiskError> {
    let log = shard.create_log(1 << 20)?;
    list(shard, log.stream(), "log").map(|()| log)
}

fn read(stream: &Stream) -> Result<Vec<u8>, DiskError> {
    let mut text = vec![0; stream.text_bytes() as usize];
    stream.read()?.read_exact(&mut text).map(|()| text)
}

fn records(shard: &Shard) -> Result<Vec<Vec<u8>>, DiskError> {
    let logs = shard
        .list()
        .into_iter()
        .filter(|(_, label)| label == b"log");
    let records: Result<Vec<_>, _> = logs.map(|(log, _)| log.read_log(None)).collect();
    records.map(|records| records.concat())
}

fn random_bytes(bytes: usize) -> Vec<u8> {
    let mut text = vec![0; bytes];
    StdRng::seed_from_u64(bytes as u64).fill_bytes(&mut text);
    text
}

#[test]
fn streams_of_any_length_read_back_whole_and_in_part() {
    let object = 32 * ((256 << 10) - 16);
    for bytes in [0, 1, object - 1, object, object + 1, 5 * object + 77] {
        let (cluster, text) = (Cluster::new(), random_bytes(bytes));
        let shard = cluster.open();
        list(&shard, &write(&shard, &text).unwrap(), "stream").unwrap();
        let (stream, label) = cluster.open().list().remove(0);
        assert!(label == b"stream" && read(&stream).unwrap() == text);

        let (range, mut part) = (
            bytes / 2..bytes - bytes / 5,
            vec![0; bytes - bytes / 5 - bytes / 2],
        );
        let mut reader = stream
            .read_range(range.start as u64..range.end as u64)
            .unwrap();
        reader.read_exact(&mut part).unwrap();
        assert!(part == text[range]);
        assert_eq!(cluster.objects().len(), bytes.div_ceil(object));
    }
}

#[test]
fn an_earlier_holder_can_neither_append_nor_commit() {
    for tries_to_append in [true, false] {
        let cluster = Cluster::new();
        let old = cluster.open();
        let mut log = start_log(&old).unwrap();
        log.append(b"acknowledged").unwrap();

        let new = cluster.open();
        let refusal = match tries_to_append {
            true => log.append(b"too late"),
            false => old.commit(Change::default()),
        };
        assert!(matches!(refusal, Err(DiskError::Fenced)) && old.has_failed());
        assert_eq!(records(&new).unwrap(), [b"acknowledged"]);
        assert_eq!(records(&cluster.open()).unwrap(), [b"acknowledged"]);
    }
}

#[test]
fn a_frozen_holder_is_still_fenced_once_its_log_has_been_merged_away() {
    let cluster = Cluster::new();
    let old = cluster.open();
    let mut log = start_log(&old).unwrap();
    log.append(b"acknowledged").unwrap();

    let leftover = "shards/1/0-00000000000000000000000000000000.0";
    cluster.bucket.tamper(leftover, Some(b"unused"));
    cluster.bucket.pass(OVER_A_WEEK);
    unlist_all(&cluster.open());
    // This opening sweeps the leftover, and not the stop.
    cluster.open();
    cluster.wait_for_objects(1);
    assert!(matches!(log.append(b"lost"), Err(DiskError::Fenced)));

    cluster.bucket.pass(OVER_A_WEEK);
    cluster.open();
    cluster.open();
    cluster.wait_for_objects(0);
}

#[test]
fn what_the_earlier_holder_acknowledges_during_a_takeover_is_kept() {
    for (method, part) in [("list", ""), ("put", "catalogue"), ("put", ".1")] {
        let cluster = Cluster::new();
        let old = cluster.open();
        let mut log = start_log(&old).unwrap();
        log.append(b"a").unwrap();
        let acknowledged = Arc::new(Mutex::new(vec![b"a", b"b"]));
        let noted = Arc::clone(&acknowledged);
        cluster.before(method, part, move || {
            log.append(b"b").unwrap();
            if start_log(&old)
                .and_then(|mut next| next.append(b"c"))
                .is_ok()
            {
                noted.lock().unwrap().push(b"c");
            }
        });
        let found = records(&cluster.open()).unwrap();
        assert_eq!(found, *acknowledged.lock().unwrap(), "{method} {part}");
    }
}

#[test]
fn an_opening_that_stalls_past_its_lease_leaves_the_shard_to_its_successor() {
    for (method, part) in [
        ("get", ""),
        ("list", ""),
        ("put", "catalogue"),
        ("put", ".0"),
    ] {
        let (cluster, successor) = (Cluster::new(), Arc::new(Mutex::new(None)));
        let _log = start_log(&cluster.open()).unwrap();
        let (later, noted) = (cluster.clone(), Arc::clone(&successor));
        cluster.before(method, part, move || {
            *noted.lock().unwrap() = Some(start_log(&later.open()).unwrap());
        });
        let is_entitled = || successor.lock().unwrap().is_none();
        let stalled = Shard::open(&cluster.store(false), ID, &cluster.key, is_entitled);
        let refusal = stalled.and_then(|shard| shard.commit(Change::default()));
        assert!(matches!(refusal, Err(DiskError::Fenced)), "{method} {part}");
        successor
            .lock()
            .unwrap()
            .as_mut()
            .unwrap()
            .append(b"later")
            .unwrap();
        assert_eq!(records(&cluster.open()).unwrap(), [b"later"]);
    }
}

#[test]
fn no_acknowledged_record_is_lost_to_faults_and_takeovers() {
    for seed in 0..12 {
        let (cluster, mut rng) = (Cluster::new(), StdRng::seed_from_u64(seed));
        let faults = Mutex::new(StdRng::seed_from_u64(seed));
        cluster.bucket.sabotage(
            move |_, _| match faults.lock().unwrap().random_range(0..40) {
                0 => Some(BucketFault::LostRequest),
                1 => Some(BucketFault::LostReply),
                _ => None,
            },
        );
        let (mut holders, mut acknowledged) =
            (Vec::<(Shard, Option<LogWriter>)>::new(), Vec::new());
        for step in 0..150_u32 {
            if holders.is_empty() || rng.random_bool(0.1) {
                let opened = Shard::open(&cluster.store(rng.random()), ID, &cluster.key, || true);
                holders.extend(opened.ok().map(|shard| (shard, None)));
                continue;
            }
            // Mostly the latest, and sometimes one that does not know that it has been replaced.
            let latest = holders.len() - 1;
            let (shard, log) = &mut holders[latest.saturating_sub(rng.random_range(0..8) / 5)];
            if log.is_none() || rng.random_bool(0.1) {
                *log = start_log(shard).ok();
            }
            if log
                .as_mut()
                .is_some_and(|log| log.append(&step.to_be_bytes()).is_ok())
            {
                acknowledged.push(step.to_be_bytes().to_vec());
            }
        }
        cluster.bucket.sabotage(|_, _| None);
        let mut found = records(&cluster.open()).unwrap();
        found.retain(|record| acknowledged.contains(record));
        assert!(found == acknowledged && found.len() > 20, "seed {seed}");
    }
}

#[test]
fn a_write_whose_reply_is_lost_is_not_taken_for_anothers() {
    let (cluster, is_lost) = (Cluster::new(), AtomicBool::new(false));
    cluster.bucket.sabotage(move |method, _| {
        (method == "put" && !is_lost.fetch_xor(true, Ordering::SeqCst))
            .then_some(BucketFault::LostReply)
    });
    let shard = Shard::open(&cluster.store(true), ID, &cluster.key, || true).unwrap();
    start_log(&shard).unwrap().append(b"once").unwrap();
    assert!(!shard.has_failed());
    assert_eq!(records(&shard).unwrap(), [b"once"]);
}

#[test]
fn a_missing_changed_or_swapped_object_is_reported() {
    let cluster = Cluster::new();
    let shard = cluster.open();
    list(
        &shard,
        &write(&shard, &random_bytes(9 << 20)).unwrap(),
        "stream",
    )
    .unwrap();
    let mut log = start_log(&shard).unwrap();
    [b"a", b"b"]
        .iter()
        .for_each(|record| log.append(*record).unwrap());
    let objects = cluster.objects();
    assert_eq!(objects.len(), 4);
    let shard = cluster.open();
    let read_all = || read(&shard.list()[0].0).and_then(|_| records(&shard));

    for (name, bytes) in &objects {
        cluster.bucket.tamper(name, None);
        assert!(matches!(read_all(), Err(DiskError::ObjectMissing(missing)) if missing == *name));
        let mut flipped = bytes.clone();
        flipped[100] ^= 1;
        let others = objects
            .values()
            .filter(|other| *other != bytes)
            .map(|other| &other[..]);
        for wrong in others.chain([&flipped[..], &bytes[..bytes.len() - 1], &[]]) {
            cluster.bucket.tamper(name, Some(wrong));
            assert!(matches!(read_all(), Err(DiskError::Damaged(_))), "{name}");
        }
        cluster.bucket.tamper(name, Some(bytes));
    }
    assert!(read_all().is_ok());
}

#[test]
fn an_old_catalogue_is_reported_and_nothing_is_swept_for_it() {
    let cluster = Cluster::new();
    let (shard, mut catalogues) = (cluster.open(), Vec::new());
    for _ in 0..3 {
        catalogues.push(cluster.bucket.contents()[CATALOGUE].clone());
        list(&shard, &write(&shard, b"data").unwrap(), "stream").unwrap();
    }
    let (head, objects) = (shard.head(), cluster.objects());
    cluster.bucket.tamper(CATALOGUE, Some(&catalogues[1]));
    let refusal = cluster.try_open().err();
    assert!(matches!(
        refusal,
        Some(DiskError::OldCatalogue { found: 1, seen: 2 })
    ));

    // No object betrays the one before the last, so it takes a head.
    cluster.bucket.tamper(CATALOGUE, Some(&catalogues[2]));
    let older = cluster.open();
    assert!(matches!(
        older.check_head(&head),
        Err(HistoryError::Behind { .. })
    ));
    drop(write(
        &older,
        b"deleted after anything that the opening would sweep",
    ));
    cluster.wait_for_objects(3);
    assert_eq!(cluster.objects(), objects);
}

#[test]
fn a_catalogue_from_before_a_merge_never_sweeps_its_result() {
    let cluster = Cluster::new();
    let shard = cluster.open();
    let old = write(&shard, b"old").unwrap();
    list(&shard, &old, "snapshot").unwrap();
    let (before, mut change) = (
        cluster.bucket.contents()[CATALOGUE].clone(),
        Change::default(),
    );
    change.put(&write(&shard, b"merged").unwrap(), "snapshot".into());
    change.remove(&old);
    shard.commit(change).unwrap();
    drop(old);
    cluster.wait_for_objects(1);
    let merged = cluster.objects();

    cluster.bucket.pass(OVER_A_WEEK);
    cluster.bucket.tamper(CATALOGUE, Some(&before));
    drop(write(
        &cluster.open(),
        b"deleted after anything that the opening would sweep",
    ));
    cluster.wait_for_objects(1);
    assert_eq!(cluster.objects(), merged);
}

#[test]
fn no_other_catalogue_passes_for_a_shards_own() {
    let (cluster, stranger) = (Cluster::new(), Cluster::new());
    let own = cluster.bucket.contents();
    let refusal = |bytes: Option<&[u8]>| {
        cluster.bucket.tamper(CATALOGUE, bytes);
        let before = cluster.bucket.contents();
        let refusal = cluster.try_open().err().unwrap();
        assert_eq!(cluster.bucket.contents(), before);
        refusal
    };
    assert!(matches!(refusal(None), DiskError::ObjectMissing(_)));
    assert!(matches!(
        refusal(Some(&own["shards/0/catalogue"])),
        DiskError::Damaged(_)
    ));
    assert!(matches!(
        refusal(Some(&stranger.bucket.contents()[CATALOGUE])),
        DiskError::WrongKey
    ));
    for at in 0..own[CATALOGUE].len() {
        let mut flipped = own[CATALOGUE].clone();
        flipped[at] ^= 1;
        refusal(Some(&flipped));
        refusal(Some(&flipped[..at]));
    }
}

#[test]
fn formatting_overwrites_nothing() {
    let cluster = Cluster::new();
    let format = |count| Shard::format(&cluster.store(false), count, &cluster.key);
    cluster.bucket.tamper("shards/0/catalogue", None);
    assert!(matches!(format(3), Err(DiskError::StoreInUse)));
    // A first attempt that was cut short is finished.
    format(2).unwrap();
    assert_eq!(
        Shard::count(&cluster.store(false), &cluster.key).unwrap(),
        Some(2)
    );

    cluster.open().commit(Change::default()).unwrap();
    cluster.bucket.tamper("shards/0/catalogue", None);
    assert!(matches!(format(2), Err(DiskError::StoreInUse)));
}

#[test]
fn a_store_that_ignores_a_condition_is_refused() {
    let cluster = Cluster::new();
    let before = cluster.bucket.contents();
    cluster.store(false).check().unwrap();
    // From the first write on, and from the first that names a version.
    for honoured in [0, 2] {
        let writes = Mutex::new(0..);
        cluster.bucket.sabotage(move |method, _| {
            let is_due = method == "put" && writes.lock().unwrap().next() >= Some(honoured);
            is_due.then_some(BucketFault::IgnoredCondition)
        });
        assert!(matches!(
            cluster.store(false).check(),
            Err(DiskError::UnfitStore(_))
        ));
    }
    assert_eq!(cluster.bucket.contents(), before);
}

#[test]
fn the_store_sees_only_padded_lengths() {
    let seen = |text: &[u8], label: &str| {
        let cluster = Cluster::new();
        let shard = cluster.open();
        list(&shard, &write(&shard, text).unwrap(), label).unwrap();
        start_log(&shard).unwrap().append(text).unwrap();
        let shard = cluster.open();
        read(&shard.list()[0].0)
            .and_then(|_| records(&shard))
            .unwrap();
        let shows = |bytes: &Vec<u8>| bytes.windows(6).any(|found| found == b"secret");
        assert!(!cluster.bucket.contents().values().any(shows));
        cluster.bucket.take_transfers()
    };
    assert_eq!(
        seen(b"x", ""),
        seen(&b"secret".repeat(600), &"secret".repeat(40))
    );
}
