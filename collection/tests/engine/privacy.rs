//! The host's view of the whole engine, with no knowledge of its insides.
//!
//! The engine seeds itself from the operating system, so each statistical check is set to raise a
//! false alarm less than once in a million runs.

use sottovec_collection::Profile;
use sottovec_disk::{Contents, DeviceOptions, IoEvent, IoKind};

use super::*;

const SEARCHES: usize = 600;

/// The simulated raw device, or the blank real one that `SOTTOVEC_TEST_DEVICE` names.
fn raw_device() -> Device {
    let Some(path) = std::env::var_os("SOTTOVEC_TEST_DEVICE") else {
        return disk().device();
    };
    let device = Device::open(path.as_ref(), &DeviceOptions::default()).unwrap();
    assert_eq!(Volume::inspect(&device).unwrap(), Contents::Blank);
    device
}

type Histogram = BTreeMap<u64, u32>;

/// What a host can measure of a run of searches.
#[derive(Default)]
pub(super) struct View {
    slot_reads_per_search: Histogram,
    bucket_writes: usize,
    /// For each measure, a histogram over the slot reads.
    measures: BTreeMap<&'static str, Histogram>,
    /// Where each write has started, with its length and how many writes came before.
    buckets: BTreeMap<u64, (u32, usize)>,
}

impl View {
    /// Restarts the engine and watches it answer each of `requests`.
    pub(super) fn of<T>(
        device: &Device,
        requests: impl Iterator<Item = T>,
        ask: impl Fn(&Collection, T),
    ) -> Self {
        let (recorder, mut view) = (device.record(), Self::default());
        let database = reopen(device);
        let collection = database.collection("points").unwrap();
        view.observe(recorder.take());
        view.measures.clear();
        for request in requests.take(SEARCHES) {
            ask(&collection, request);
            let slot_reads = view.observe(recorder.take());
            *view.slot_reads_per_search.entry(slot_reads).or_default() += 1;
        }
        view
    }

    #[track_caller]
    pub(super) fn assert_like(&self, other: &Self) {
        assert_eq!(
            self.slot_reads_per_search.len(),
            1,
            "requests differ in length"
        );
        assert_eq!(self.slot_reads_per_search, other.slot_reads_per_search);
        // Only the rare early reshuffles, which are random, may differ.
        let writes_apart = self.bucket_writes.abs_diff(other.bucket_writes);
        assert!(writes_apart <= 10 + other.bucket_writes / 50);
        assert_eq!(self.measures.len(), 4);
        for (measure, histogram) in &self.measures {
            assert_alike(&other.measures[measure], histogram, measure);
        }
    }

    fn observe(&mut self, trace: Vec<IoEvent>) -> u64 {
        let mut slot_reads = 0;
        for event in trace {
            if event.kind == IoKind::Write {
                self.buckets
                    .insert(event.offset, (event.bytes, self.bucket_writes));
                self.bucket_writes += 1;
            } else if let Some((&start, &(bytes, written))) =
                self.buckets.range(..=event.offset).next_back()
                && event.bytes < bytes
            {
                slot_reads += 1;
                for (measure, value) in [
                    ("size", event.bytes.into()),
                    ("bucket", start),
                    (
                        "place in the bucket",
                        (event.offset - start) * 16 / u64::from(bytes),
                    ),
                    (
                        "writes since it was written",
                        (self.bucket_writes - written).isqrt() as u64,
                    ),
                ] {
                    *self
                        .measures
                        .entry(measure)
                        .or_default()
                        .entry(value)
                        .or_default() += 1;
                }
            }
        }
        slot_reads
    }
}

#[expect(clippy::ptr_arg, reason = "it takes the items of a slice of vectors")]
pub(super) fn search_for(collection: &Collection, vector: &Vec<f32>) {
    collection.search(query(vector)).unwrap();
}

/// A chi-square test of two samples of one size, against Laurent and Massart's bound at exp(-18).
#[track_caller]
fn assert_alike(a: &Histogram, b: &Histogram, what: &str) {
    let mut pairs: BTreeMap<u64, (f64, f64)> = BTreeMap::new();
    a.iter()
        .for_each(|(&value, &count)| pairs.entry(value).or_default().0 = count.into());
    b.iter()
        .for_each(|(&value, &count)| pairs.entry(value).or_default().1 = count.into());
    let chi_square: f64 = pairs.values().map(|(a, b)| (a - b).powi(2) / (a + b)).sum();
    let freedom = pairs.len() as f64;
    let limit = freedom + 2.0 * (18.0 * freedom).sqrt() + 36.0;
    assert!(
        chi_square < limit,
        "{what} differs: {chi_square:.0} > {limit:.0}\n{a:?}\n{b:?}"
    );
}

#[test]
fn one_query_ten_queries_and_all_different_queries_look_the_same() {
    let (device, queries) = (raw_device(), points(SEARCHES, 2));
    let points = points(16_000, 1);
    import(&create(&device), "points", &settings(), &points).unwrap();

    let different = View::of(&device, queries.iter(), search_for);
    assert!(different.measures["bucket"].len() > 20);
    for distinct in [1, 10] {
        View::of(&device, queries[..distinct].iter().cycle(), search_for).assert_like(&different);
    }
}

#[test]
fn the_host_learns_the_capacity_class_and_nothing_else_of_the_data() {
    for profile in [Profile::Default, Profile::Paper] {
        let run = |name: &str, points: &[Vec<f32>]| {
            let (device, mut settings) = (disk().device(), settings());
            settings.profile = profile;
            let recorder = device.record();
            import(&create(&device), name, &settings, points).unwrap();
            let database = reopen(&device);
            let import_and_load = recorder.take();
            database
                .collection(name)
                .unwrap()
                .search(query(&[1.0; DIMENSION]))
                .unwrap();
            let slot_reads = recorder
                .take()
                .iter()
                .filter(|event| event.bytes <= 1024)
                .count();
            (import_and_load, slot_reads)
        };
        let full = run("a", &points(1_024, 1));
        assert!(full == run(&"b".repeat(255), &points(3, 2)), "{profile:?}");
        assert!(
            full == run("c", &vec![vec![0.0; DIMENSION]; 700]),
            "{profile:?}"
        );
        assert!(full != run("a", &points(1_025, 1)), "{profile:?}");
    }
}

#[test]
fn no_plaintext_reaches_the_disk() {
    const MARK: [f32; 2] = [1.234_567, -7.654_321];
    let (disk, mut points) = (disk(), points(3_000, 1));
    points
        .iter_mut()
        .for_each(|point| point[..2].copy_from_slice(&MARK));
    let database = create(&disk.device());
    let collection = import(&database, "a secret name", &settings(), &points).unwrap();
    collection.upsert(&numbered(5_000, &points[..500])).unwrap();
    let mut backup = Vec::new();
    database.backup(&mut backup).unwrap();
    disk.with_contents(|bytes| bytes[24 << 20..][..backup.len()].copy_from_slice(&backup));
    points[..100]
        .iter()
        .for_each(|point| drop(collection.search(query(point)).unwrap()));

    disk.with_contents(|bytes| {
        for needle in [&MARK.map(f32::to_le_bytes).concat()[..], b"a secret"] {
            assert!(!bytes.windows(8).any(|window| window == needle));
        }
        // Graphs, hints and ids have no mark, but would skew the bytes. Zeros are padding.
        let mut counts = [0; 256];
        bytes
            .iter()
            .for_each(|&byte| counts[usize::from(byte)] += 1);
        let even = counts[1..].iter().sum::<u32>() / 255;
        assert!(even > 5_000);
        let found = (1..).zip(counts[1..].iter().copied()).collect();
        assert_alike(
            &found,
            &(1..256).map(|byte| (byte, even)).collect(),
            "the disk and noise",
        );
    });
}
