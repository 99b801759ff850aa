//! Volumes and streams on the simulated disk: power cuts, failures and a host that tampers.

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use sottovec_disk::{
    Change, Contents, DiskError, Fault, IoKind, IoQueue, MAX_LABEL_BYTES, Scratch, SimDisk, Stream,
    Streams, Volume, VolumeKey,
};

type Stored = Vec<(Vec<u8>, Vec<u8>)>;

fn key() -> VolumeKey {
    VolumeKey::from_bytes([7; 32])
}

fn text(bytes: usize) -> Vec<u8> {
    let mut text = vec![0; bytes];
    StdRng::seed_from_u64(bytes as u64).fill(&mut text[..]);
    text
}

fn put(volume: &Volume, label: &[u8], text: &[u8]) -> Result<(), DiskError> {
    let mut writer = volume.create(text.len() as u64)?;
    text.chunks(10_007)
        .try_for_each(|piece| writer.write(piece))?;
    let mut change = Change::default();
    change.put(&writer.finish()?, label.into());
    volume.commit(change)
}

/// Opens the volume and reads all of it. A stream's label is its length in decimal.
fn reopen(disk: &SimDisk) -> Result<Stored, DiskError> {
    let volume = Volume::open(disk.device(), &key())?;
    let read = |(stream, label): (Stream, Vec<u8>)| {
        let mut text = vec![0; str::from_utf8(&label).unwrap().parse().unwrap()];
        let mut reader = stream.read()?;
        text.chunks_mut(4_099)
            .try_for_each(|piece| reader.read_exact(piece))?;
        assert!(
            reader.read_exact(&mut [0]).is_err(),
            "the stream has no more"
        );
        Ok((label, text))
    };
    volume.list().into_iter().map(read).collect()
}

fn streams(lengths: &[usize]) -> Stored {
    lengths
        .iter()
        .map(|&bytes| (bytes.to_string().into(), text(bytes)))
        .collect()
}

fn volume_with(disk: &SimDisk, stored: &Stored) -> Volume {
    let volume = Volume::format(disk.device(), &key()).unwrap();
    stored
        .iter()
        .for_each(|(label, text)| put(&volume, label, text).unwrap());
    volume
}

#[test]
fn streams_of_every_length_come_back_and_are_not_on_the_disk_in_the_clear() {
    let chunk = (256 << 10) - 16;
    let stored = streams(&[
        0,
        1,
        4_080,
        4_081,
        chunk - 1,
        chunk,
        chunk + 1,
        6 * chunk + 77,
    ]);
    for sector_bytes in [512, 4096] {
        let disk = SimDisk::new(4 << 20, sector_bytes, 1);
        volume_with(&disk, &stored);
        assert!(reopen(&disk).unwrap() == stored);
        assert_eq!(disk.races(), 0);
        let (label, text) = stored.last().unwrap();
        for needle in [&label[..], &text[..7], &text[text.len() - 7..]] {
            assert!(!disk.with_contents(|bytes| bytes.windows(7).any(|window| window == needle)));
        }
    }
}

#[test]
fn the_host_sees_lengths_but_not_labels_or_repeats() {
    let run = |label: &[u8]| {
        let disk = SimDisk::new(1 << 20, 512, 1);
        let device = disk.device();
        let recorder = device.record();
        let volume = Volume::format(device, &key()).unwrap();
        (0..5).for_each(|_| put(&volume, label, &[0; 9_000]).unwrap());
        let mut sectors: Vec<Vec<u8>> = disk.with_contents(|bytes| {
            bytes
                .chunks(512)
                .filter(|sector| *sector != [0; 512])
                .map(Vec::from)
                .collect()
        });
        sectors.sort();
        assert!(
            sectors.windows(2).all(|pair| pair[0] != pair[1]),
            "a key was used twice"
        );
        recorder.take()
    };
    assert_eq!(run(b"a"), run(&[b'b'; MAX_LABEL_BYTES]));
}

#[test]
fn a_commit_is_all_or_nothing_wherever_it_is_cut() {
    let (before, after) = (streams(&[5_000]), streams(&[5_000, 600_000]));
    let (mut kept, mut lost) = (0, 0);
    for seed in 0..20 {
        for ios in 0..14 {
            let disk = SimDisk::new(2 << 20, [512, 4096][seed as usize % 2], seed * 100 + ios);
            let volume = volume_with(&disk, &before);
            disk.inject(Fault::PowerCut, ios);
            let acknowledged = put(&volume, &after[1].0, &after[1].1).is_ok();
            drop(volume);
            // The repair that opening makes is cut as well.
            disk.reboot();
            disk.inject(Fault::PowerCut, seed);
            let _ = Volume::open(disk.device(), &key());
            disk.reboot();
            let found = reopen(&disk).unwrap();
            assert!(found == after || (found == before && !acknowledged));
            *if found == after { &mut kept } else { &mut lost } += 1;
        }
    }
    assert!(kept > 0 && lost > 0);
}

#[test]
fn a_repair_does_not_rest_on_a_root_that_was_never_synced() {
    let (before, after) = (streams(&[5_000]), streams(&[5_000, 6_000]));
    for seed in 0..20 {
        for ios in 0..14 {
            let disk = SimDisk::new(1 << 20, 512, seed);
            let volume = volume_with(&disk, &before);
            disk.inject(Fault::Fail(IoKind::Sync), 1);
            put(&volume, &after[1].0, &after[1].1).unwrap_err();
            drop(volume);
            disk.inject(Fault::PowerCut, ios);
            let _ = Volume::open(disk.device(), &key());
            disk.reboot();
            let found = reopen(&disk).unwrap();
            assert!(found == before || found == after);
        }
    }
}

#[test]
fn a_format_that_is_cut_leaves_a_blank_disk_or_an_empty_volume() {
    for seed in 0..20 {
        for ios in 0..8 {
            let disk = SimDisk::new(1 << 20, 512, seed);
            disk.inject(Fault::PowerCut, ios);
            let acknowledged = Volume::format(disk.device(), &key()).is_ok();
            disk.reboot();
            if acknowledged || Volume::inspect(&disk.device()).unwrap() != Contents::Blank {
                assert!(reopen(&disk).unwrap().is_empty());
            }
        }
    }
}

#[test]
fn a_device_has_one_open_volume_until_all_its_space_is_given_back() {
    let device = SimDisk::new(1 << 20, 512, 1).device();
    let extent = Volume::format(device.clone(), &key())
        .and_then(|volume| volume.allocate(1))
        .unwrap();
    for second in [Volume::open, Volume::format] {
        let refusal = second(device.clone(), &key()).err();
        assert!(matches!(refusal, Some(DiskError::AlreadyOpen)));
    }
    drop(extent);
    Volume::open(device, &key()).unwrap();
}

#[test]
fn a_failed_sync_stops_commits_until_reopening() {
    let disk = SimDisk::new(1 << 20, 512, 1);
    let volume = volume_with(&disk, &streams(&[100]));
    disk.inject(Fault::Fail(IoKind::Sync), 0);
    assert!(matches!(
        put(&volume, b"200", &text(200)),
        Err(DiskError::Io { .. })
    ));
    assert!(matches!(
        put(&volume, b"300", &text(300)),
        Err(DiskError::ReadOnly)
    ));
    drop(volume);
    put(
        &Volume::open(disk.device(), &key()).unwrap(),
        b"300",
        &text(300),
    )
    .unwrap();
    assert!(reopen(&disk).unwrap() == streams(&[100, 300]));
}

#[test]
fn a_changed_or_moved_page_gives_an_error_or_the_right_answer() {
    let stored = streams(&[9_000, 9_001, 600_000]);
    let disk = SimDisk::new(700 << 10, 512, 1);
    volume_with(&disk, &stored);
    let pristine = disk.with_contents(|bytes| bytes.to_vec());
    let mut refused = 0;
    for page in (0..pristine.len()).step_by(4096) {
        for moved in [false, true] {
            disk.with_contents(|bytes| {
                bytes.copy_from_slice(&pristine);
                let source = (page + (256 << 10)) % bytes.len();
                match moved {
                    true => bytes.copy_within(source..source + 4096, page),
                    false => bytes[page + 100] ^= 1,
                }
            });
            match reopen(&disk) {
                Ok(found) => assert!(found == stored),
                Err(error) => {
                    assert!(
                        matches!(error, DiskError::Damaged("stored data")),
                        "{error}"
                    );
                    refused += 1;
                }
            }
        }
    }
    // Only the streams' own pages matter: the roots and the catalogue have twins.
    assert_eq!(refused, 2 * (3 + 3 + 147));
}

#[test]
fn opening_heals_a_damaged_root() {
    let stored = streams(&[100]);
    let disk = SimDisk::new(1 << 20, 512, 1);
    volume_with(&disk, &stored);
    for root in [0, 4096, 0] {
        disk.with_contents(|bytes| bytes[root..root + 4096].fill(0));
        assert_eq!(Volume::inspect(&disk.device()).unwrap(), Contents::Volume);
        assert!(reopen(&disk).unwrap() == stored);
    }
}

#[test]
fn a_refused_opening_writes_nothing() {
    let disk = SimDisk::new(1 << 20, 512, 1);
    volume_with(&disk, &streams(&[100]));
    let refusal = |key: VolumeKey| {
        let device = disk.device();
        let recorder = device.record();
        let error = Volume::open(device, &key).err().unwrap();
        assert!(
            recorder
                .take()
                .iter()
                .all(|event| event.kind == IoKind::Read)
        );
        error
    };
    assert!(matches!(
        refusal(VolumeKey::generate()),
        DiskError::WrongKey
    ));
    disk.with_contents(|bytes| (bytes[8], bytes[4096 + 8]) = (2, 2));
    assert!(matches!(
        refusal(key()),
        DiskError::FormatTooNew {
            found: 2,
            newest: 1
        }
    ));
    disk.with_contents(|bytes| bytes.fill(1));
    assert!(matches!(refusal(key()), DiskError::NotAVolume));
}

#[test]
fn inspection_finds_one_foreign_byte() {
    let size = (5 << 20) + 512;
    let disk = SimDisk::new(size, 512, 1);
    let contents = || Volume::inspect(&disk.device()).unwrap();
    assert_eq!(contents(), Contents::Blank);
    for place in [0, 510, 3_000_000, size - 1] {
        disk.with_contents(|bytes| bytes[place] = 1);
        assert_eq!(contents(), Contents::Foreign);
        disk.with_contents(|bytes| bytes[place] = 0);
    }
    volume_with(&disk, &streams(&[]));
    assert_eq!(contents(), Contents::Volume);
    disk.with_contents(|bytes| bytes[..512].fill(0x55));
    assert_eq!(contents(), Contents::Overwritten);
}

#[test]
fn scattered_space_is_usable_and_dropped_space_comes_back() {
    let disk = SimDisk::new(1 << 20, 512, 1);
    let volume = volume_with(&disk, &streams(&[]));
    let all: Vec<_> = std::iter::from_fn(|| volume.allocate(20 << 10).ok()).collect();
    assert!(matches!(
        put(&volume, b"400000", &text(400_000)),
        Err(DiskError::Full { .. })
    ));

    let held: Vec<_> = all.into_iter().step_by(2).collect();
    put(&volume, b"400000", &text(400_000)).unwrap();
    for extent in &held {
        let mut queue = IoQueue::new(extent, [20 << 10]).unwrap();
        queue.write(0, 0, 20 << 10);
        queue.wait(0..1).unwrap();
    }
    assert!(reopen(&disk).unwrap() == streams(&[400_000]));
}

#[test]
fn a_stream_can_be_removed_from_a_full_volume_and_is_freed_after_its_last_reader() {
    let disk = SimDisk::new(1 << 20, 512, 1);
    let volume = volume_with(&disk, &streams(&[100, 400_000, 300]));
    let _all: Vec<_> = std::iter::from_fn(|| volume.allocate(1).ok()).collect();
    let (stream, mut change) = (volume.list().remove(1).0, Change::default());
    change.remove(&stream);
    volume.commit(change).unwrap();

    assert!(volume.allocate(400_000).is_err());
    let mut found = vec![0; 400_000];
    stream.read().unwrap().read_exact(&mut found).unwrap();
    assert!(found == text(400_000));
    drop(stream);
    volume.allocate(400_000).unwrap();
    assert!(reopen(&disk).unwrap() == streams(&[100, 300]));
}
