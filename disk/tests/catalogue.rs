//! A catalogue of many pages, against a plain list.

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use sottovec_disk::{
    Change, Device, DiskError, Fault, IoKind, MAX_LABEL_BYTES, Scratch, SimDisk, Stream, Streams,
    Volume, VolumeKey,
};

/// As `docs/format.md` has it.
const PAGE_ENTRIES: usize = 127;

/// Each stream's label and text.
type Model = Vec<(Vec<u8>, Vec<u8>)>;

fn key() -> VolumeKey {
    VolumeKey::from_bytes([7; 32])
}

fn create(volume: &Volume, text: &[u8]) -> Result<Stream, DiskError> {
    let mut writer = volume.create(text.len() as u64)?;
    writer.write(text)?;
    writer.finish()
}

fn contents(volume: &Volume) -> Model {
    let read = |(stream, label): (Stream, Vec<u8>)| {
        let mut text = vec![0; stream.text_bytes() as usize];
        stream.read().unwrap().read_exact(&mut text).unwrap();
        (label, text)
    };
    volume.list().into_iter().map(read).collect()
}

/// A volume that lists this many empty streams.
fn filled(device: &Device, entries: usize, label: &[u8]) -> Volume {
    let volume = Volume::format(device.clone(), &key()).unwrap();
    let mut change = Change::default();
    (0..entries).for_each(|_| change.put(&create(&volume, &[]).unwrap(), label.into()));
    volume.commit(change).unwrap();
    volume
}

fn remove(volume: &Volume, chosen: impl Fn(usize) -> bool) {
    let mut change = Change::default();
    let listed = volume.list().into_iter().enumerate();
    (listed.filter(|(at, _)| chosen(*at))).for_each(|(_, (stream, _))| change.remove(&stream));
    volume.commit(change).unwrap();
}

/// Draws a change, and makes it to the model too.
fn random_change(volume: &Volume, model: &mut Model, rng: &mut StdRng) -> Change {
    let mut streams: Vec<_> = volume.list().into_iter().map(|entry| entry.0).collect();
    let mut change = Change::default();
    let growth = if model.len() < 900 { 0.6 } else { 0.1 };
    for _ in 0..rng.random_range(0..5) {
        let count = [1, 3, 200][rng.random_range(0..3)];
        let (grows, kind) = (rng.random_bool(growth), rng.random_range(0..5));
        let start = rng.random_range(0..=model.len());
        for _ in 0..count {
            let label = vec![rng.random(); rng.random_range(0..=MAX_LABEL_BYTES)];
            if grows || model.is_empty() {
                let text = rng.random::<[u8; 8]>().repeat(rng.random_bool(0.2).into());
                streams.push(create(volume, &text).unwrap());
                change.put(&streams[model.len()], label.clone());
                model.push((label, text));
                continue;
            }
            let at = match kind {
                0 => start.min(model.len() - 1),
                _ => rng.random_range(0..model.len()),
            };
            if kind < 3 {
                let (stream, entry) = (streams.remove(at), model.remove(at));
                change.remove(&stream);
                if kind == 2 {
                    change.put(&stream, entry.0.clone());
                    streams.push(stream);
                    model.push(entry);
                }
            } else {
                if kind == 3 {
                    model[at].0 = label;
                }
                change.put(&streams[at], model[at].0.clone());
            }
        }
    }
    change
}

#[test]
fn the_catalogue_is_a_list_whose_commits_survive_power_cuts_and_damage() {
    let (mut kept, mut lost, mut longest) = (0, 0, 0);
    for seed in 0..8 {
        let mut rng = StdRng::seed_from_u64(seed);
        let disk = SimDisk::new(20 << 20, [512, 4096][seed as usize % 2], seed);
        let (mut volume, mut model) = (filled(&disk.device(), 0, &[]), Model::new());
        for step in 0..100 {
            let mut next = model.clone();
            let change = random_change(&volume, &mut next, &mut rng);
            let fault = [Fault::PowerCut, Fault::Fail(IoKind::Write)][rng.random_range(0..2)];
            if rng.random_bool(0.4) {
                disk.inject(fault, rng.random_range(0..14));
            }
            let acknowledged = volume.commit(change).is_ok();
            if acknowledged {
                model = next.clone();
            }
            disk.resume();
            assert!(contents(&volume) == model, "seed {seed}, step {step}");
            // A write that fails before the roots leaves the volume usable.
            if !acknowledged && fault != Fault::PowerCut && volume.sync().is_ok() {
                continue;
            }
            if !acknowledged || rng.random_bool(0.2) {
                drop(volume);
                disk.reboot();
                if acknowledged && rng.random() {
                    damage_one_copy(&disk, &mut rng);
                }
                // The repair that opening makes is cut as well.
                disk.inject(Fault::PowerCut, rng.random_range(0..60));
                let _ = Volume::open(disk.device(), &key());
                disk.reboot();
                volume = Volume::open(disk.device(), &key()).unwrap();
                let found = contents(&volume);
                assert!(found == model || found == next, "seed {seed}, step {step}");
                kept += usize::from(found != model);
                lost += usize::from(found != next);
                model = found;
            }
            longest = longest.max(model.len());
        }
        assert_eq!(disk.races(), 0);
    }
    assert!(kept > 0 && lost > 0 && longest > 6 * PAGE_ENTRIES);
}

/// Changes a root, an index or a page: what opening reads.
fn damage_one_copy(disk: &SimDisk, rng: &mut StdRng) {
    let device = disk.device();
    let recorder = device.record();
    Volume::open(device, &key()).unwrap();
    let mut reads = recorder.take();
    assert!(reads.iter().all(|io| io.kind != IoKind::Write));
    reads.retain(|io| io.kind == IoKind::Read);
    let offset = reads[rng.random_range(0..reads.len())].offset;
    disk.with_contents(|bytes| bytes[offset as usize + 100] ^= 1);
}

#[test]
fn a_commit_writes_only_the_pages_that_changed_whatever_their_labels() {
    let run = |old: &[u8], new: &[u8]| {
        let device = SimDisk::new(16 << 20, 512, 1).device();
        let (volume, mut change) = (filled(&device, 10 * PAGE_ENTRIES, old), Change::default());
        for (at, (stream, label)) in volume.list().into_iter().enumerate() {
            change.put(&stream, if at == 500 { new.into() } else { label });
        }
        let recorder = device.record();
        volume.commit(change).unwrap();
        recorder.take()
    };
    let trace = run(b"a", b"");
    assert_eq!(trace, run(&[1; MAX_LABEL_BYTES], &[2; MAX_LABEL_BYTES]));
    // For each root a page, an index and itself.
    let writes = trace.iter().filter(|io| io.kind == IoKind::Write);
    assert_eq!(writes.count(), 6);
}

#[test]
fn sparse_pages_are_joined_and_their_room_comes_back() {
    let device = SimDisk::new(16 << 20, 512, 1).device();
    let volume = filled(&device, 16 * PAGE_ENTRIES, &[]);
    remove(&volume, |at| at % 16 != 0);
    drop(volume);
    let recorder = device.record();
    let volume = Volume::open(device, &key()).unwrap();
    let bytes: u64 = recorder.take().iter().map(|io| u64::from(io.bytes)).sum();
    let page_bytes = Stream::sealed_bytes((PAGE_ENTRIES * (MAX_LABEL_BYTES + 48)) as u64);
    assert_eq!(bytes, 2 * (4096 + 4096 + page_bytes));
    remove(&volume, |_| true);
    volume.allocate(volume.capacity_bytes()).unwrap();
}

#[test]
fn a_full_volume_can_lose_streams_from_every_page_again_and_again() {
    let disk = SimDisk::new(8 << 20, 512, 1);
    let mut volume = filled(&disk.device(), 8 * PAGE_ENTRIES, &[]);
    for _ in 0..12 {
        let mut all: Vec<_> = std::iter::from_fn(|| volume.allocate(1).ok()).collect();
        // Streams that need no room themselves must not use up what a removal needs.
        let refusal = (0..).find_map(|_| {
            let mut change = Change::default();
            (0..10).for_each(|_| change.put(&create(&volume, &[]).unwrap(), Vec::new()));
            volume.commit(change).err()
        });
        assert!(matches!(refusal, Some(DiskError::Full { .. })));
        for _ in 0..3 {
            remove(&volume, |at| at % 16 == 0);
            all.extend(std::iter::from_fn(|| volume.allocate(1).ok()));
        }
        let entries = volume.list().len();
        drop(volume);
        volume = Volume::open(disk.device(), &key()).unwrap();
        assert_eq!(volume.list().len(), entries);
    }
}
