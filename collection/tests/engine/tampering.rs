//! A host that changes, swaps and replays sectors.

use std::ops::Range;

use sottovec_disk::{Fault, IoKind};

use super::*;

const SECTOR: usize = 512;
const NAMES: [&str; 2] = ["indexed", "logged"];

fn small_settings() -> Settings {
    Settings::new(2, Metric::Euclid)
}

fn small_points(first: u64, count: u64) -> Vec<Point> {
    let point = |id| Point::new(PointId::Integer(id), vec![id as f32, first as f32]);
    (first..first + count).map(point).collect()
}

fn image(disk: &SimDisk) -> Vec<u8> {
    disk.with_contents(|bytes| bytes.to_vec())
}

/// Writes to two collections, and returns what the disk held after each step.
fn history(disk: &SimDisk) -> (Vec<Vec<u8>>, [Contents; 2]) {
    let database = create(&disk.device());
    let [indexed, logged] = NAMES.map(|name| database.create(name, &small_settings()).unwrap());
    let mut images = Vec::new();
    let mut step = |outcome: Result<(), Error>| images.push(outcome.map(|()| image(disk)).unwrap());
    step(indexed.upsert(&small_points(0, 900)));
    step(indexed.compact());
    step(indexed.delete(&ids(0..50)));
    step(logged.upsert(&small_points(0, 300)));
    // This one does not fit in the first segment.
    step(logged.upsert(&small_points(200, 2_500)));
    step(logged.delete(&ids([5, 250])));
    step(indexed.upsert(&small_points(40, 20)));
    (images, [&indexed, &logged].map(|c| contents(c).unwrap()))
}

/// For each collection, whether it is whole. One that is not must say so.
fn survivors(disk: &SimDisk, expected: &[Contents; 2]) -> [bool; 2] {
    // Resident, which is quicker, and reads the same bytes.
    let database = reopen_with(&disk.device(), &Options::default());
    [0, 1].map(
        |i| match database.collection(NAMES[i]).and_then(|c| contents(&c)) {
            Ok(found) => {
                assert!(found == expected[i], "{} is wrong", NAMES[i]);
                true
            }
            Err(error) => {
                assert_refused::<()>(Err(error), ErrorKind::Internal, "damaged");
                // If it was the name that was damaged, another stands in for it.
                let stand_in = format!("damaged:{}", i + 1);
                let is_nameless = database.names().contains(&stand_in);
                let name = if is_nameless { &stand_in } else { NAMES[i] };
                assert!(database.drop_collection(name).unwrap());
                false
            }
        },
    )
}

#[test]
fn a_changed_swapped_or_replayed_sector_gives_an_error_or_the_right_answer() {
    let disk = SimDisk::new(4 << 20, SECTOR, 1);
    let (images, expected) = history(&disk);
    let pristine = image(&disk);
    // Only what a restart reads can matter.
    let device = disk.device();
    let recorder = device.record();
    drop(reopen_with(&device, &Options::default()));
    let reads = recorder
        .take()
        .into_iter()
        .filter(|io| io.kind == IoKind::Read);
    let sectors = reads.flat_map(|io| {
        (io.offset as usize..)
            .step_by(SECTOR)
            .take(io.bytes as usize / SECTOR)
    });
    let sectors: Vec<Range<usize>> = sectors.map(|start| start..start + SECTOR).collect();

    let (mut rng, mut outcomes) = (StdRng::seed_from_u64(1), BTreeMap::new());
    for sector in &sectors {
        let mut versions: Vec<_> = images
            .iter()
            .map(|old| old[sector.clone()].to_vec())
            .collect();
        versions.dedup();
        versions.retain(|old| *old != pristine[sector.clone()]);
        let mut changed = pristine[sector.clone()].to_vec();
        changed[rng.random_range(0..36)] ^= 1;
        for version in versions.iter().chain([&changed]) {
            disk.with_contents(|bytes| {
                bytes.copy_from_slice(&pristine);
                bytes[sector.clone()].copy_from_slice(version);
            });
            *outcomes.entry(survivors(&disk, &expected)).or_insert(0) += 1;
        }

        let other = sectors[rng.random_range(0..sectors.len())].clone();
        disk.with_contents(|bytes| {
            bytes.copy_from_slice(&pristine);
            bytes[sector.clone()].copy_from_slice(&pristine[other.clone()]);
            bytes[other].copy_from_slice(&pristine[sector.clone()]);
        });
        // A swap can hit both roots, or both catalogues.
        if Volume::open(disk.device(), &key()).is_ok() {
            survivors(&disk, &expected);
        }
    }
    let seen: Vec<_> = outcomes.keys().copied().collect();
    assert_eq!(
        seen,
        [[false, true], [true, false], [true, true]],
        "one sector harms one collection"
    );
}

#[test]
fn a_torn_write_that_a_restart_dropped_cannot_be_completed_later() {
    let disk = disk();
    let database = create(&disk.device());
    let collection = database.create("points", &small_settings()).unwrap();
    collection.upsert(&small_points(0, 100)).unwrap();
    let before = image(&disk);
    disk.inject(Fault::Fail(IoKind::Sync), 0);
    collection.clear().unwrap_err();
    drop(database);
    let torn = (before.iter().zip(image(&disk))).position(|(old, new)| *old != new);

    for _ in ["torn", "completed"] {
        disk.with_contents(|bytes| bytes[torn.unwrap() + 100] ^= 1);
        let database = reopen(&disk.device());
        assert_eq!(
            database
                .collection("points")
                .unwrap()
                .info()
                .unwrap()
                .points,
            100
        );
    }
}

#[test]
fn damage_to_the_orams_alone_heals_and_loses_no_write() {
    let (disk, points) = (disk(), points(2_000, 1));
    let device = disk.device();
    let database = create(&device);
    let collection = import(&database, "points", &settings(), &points).unwrap();
    collection.delete(&ids([8])).unwrap();
    // Searches write nothing but buckets.
    let recorder = device.record();
    (0..300).for_each(|_| assert_finds_itself(&database, "points", &points));
    let buckets = recorder
        .take()
        .into_iter()
        .filter(|io| io.kind == IoKind::Write);
    disk.with_contents(|bytes| {
        buckets.for_each(|io| bytes[io.offset as usize..][..io.bytes as usize].fill(0));
    });

    assert_refused(
        collection.search(query(&points[7])),
        ErrorKind::Internal,
        "loaded anew",
    );
    collection.delete(&ids([9])).unwrap();
    database.wait_until_ready();
    assert_finds_itself(&database, "points", &points);
    assert_eq!(
        collection.retrieve(ids(7..10)).unwrap(),
        numbered(7, &points[7..8])
    );
}

#[test]
fn a_snapshot_that_is_damaged_under_a_running_collection_fails_its_merge_and_no_answer() {
    let (disk, points) = (disk(), points(2_000, 1));
    let device = disk.device();
    let database = create(&device);
    let collection = import(&database, "points", &settings(), &points).unwrap();
    let recorder = device.record();
    contents(&collection).unwrap();
    let in_snapshot = recorder.take()[0].offset as usize;
    disk.with_contents(|bytes| bytes[in_snapshot] ^= 1);

    collection.delete(&ids([8])).unwrap();
    assert_refused(collection.compact(), ErrorKind::Internal, "damaged");
    assert_refused(
        database.backup(Vec::new()),
        ErrorKind::Internal,
        "number 1 is damaged",
    );
    collection.delete(&ids([9])).unwrap();
    assert_eq!(
        collection.retrieve(ids(7..10)).unwrap(),
        numbered(7, &points[7..8])
    );

    disk.with_contents(|bytes| bytes[in_snapshot] ^= 1);
    collection.compact().unwrap();
    assert_eq!(contents(&collection).unwrap().len(), 1_998);
}
