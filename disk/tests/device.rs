//! Real files, through io_uring and through the fallback.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use sottovec_disk::{
    Change, Contents, Device, DeviceOptions, DiskError, IoPath, IoQueue, Scratch, Streams, Volume,
    VolumeKey,
};

fn folder() -> tempfile::TempDir {
    tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

fn open(path: &Path) -> Result<Device, DiskError> {
    Device::open(path, &DeviceOptions::default())
}

#[test]
fn both_io_paths_act_as_an_array_of_sectors() {
    const BUFFERS: usize = 16;
    const REGION: usize = 64 << 10;
    for blocking_io in [false, true] {
        let folder = folder();
        let mut options = DeviceOptions::default();
        options.blocking_io = blocking_io;
        let device = Device::open(&folder.path().join("volume"), &options).unwrap();
        assert!(!blocking_io || device.io_path() != IoPath::Uring);
        let sector = device.sector_bytes();
        let volume = Volume::format(device, &VolumeKey::generate()).unwrap();
        let extent = volume.allocate((BUFFERS * REGION) as u64).unwrap();
        let mut queue = IoQueue::new(&extent, [REGION; BUFFERS]).unwrap();
        let (mut model, mut rng) = (vec![0; BUFFERS * REGION], StdRng::seed_from_u64(1));

        for round in 0..40 {
            let mut reads = Vec::new();
            // Each buffer works in a region of its own, so that their order cannot matter.
            for buffer in 0..BUFFERS {
                let sectors = if round == 0 {
                    REGION / sector
                } else {
                    rng.random_range(1..=REGION / sector)
                };
                let start =
                    buffer * REGION + rng.random_range(0..=REGION / sector - sectors) * sector;
                let place = start..start + sectors * sector;
                if round == 0 || rng.random() {
                    rng.fill(&mut model[place.clone()]);
                    queue.buffer(buffer)[..place.len()].copy_from_slice(&model[place.clone()]);
                    queue.write(buffer, start as u64, place.len());
                } else {
                    queue.read(buffer, start as u64, place.len());
                    reads.push((buffer, place));
                }
            }
            queue.wait(0..BUFFERS).unwrap();
            for (buffer, place) in reads {
                assert!(queue.buffer(buffer)[..place.len()] == model[place]);
            }
        }
    }
}

#[test]
fn a_file_is_locked_while_anything_uses_it() {
    let folder = folder();
    let path = folder.path().join("volume");
    let volume = Volume::format(open(&path).unwrap(), &VolumeKey::generate()).unwrap();
    let extent = volume.allocate(4096).unwrap();
    drop(volume);
    assert!(matches!(open(&path), Err(DiskError::InUse { .. })));
    drop(extent);
    assert!(open(&path).is_ok());
    assert!(matches!(
        open(folder.path()),
        Err(DiskError::NotStorage { .. })
    ));
    assert!(matches!(
        open(&path.join("below")),
        Err(DiskError::Open { .. })
    ));
}

#[test]
fn files_of_any_length_are_inspected() {
    let folder = folder();
    let path = folder.path().join("file");
    for (bytes, expected) in [
        (vec![], Contents::Blank),
        (vec![0; 5_001], Contents::Blank),
        (b"notes".to_vec(), Contents::Foreign),
        ([vec![0; 3_000_000], vec![1]].concat(), Contents::Foreign),
    ] {
        std::fs::write(&path, &bytes).unwrap();
        assert_eq!(Volume::inspect(&open(&path).unwrap()).unwrap(), expected);
        assert!(std::fs::read(&path).unwrap() == bytes);
    }
}

#[test]
fn a_file_keeps_within_its_limit_and_gives_scratch_back() {
    let folder = folder();
    let path = folder.path().join("volume");
    let mut options = DeviceOptions::default();
    options.max_file_bytes = Some(8 << 20);
    let volume = Volume::format(
        Device::open(&path, &options).unwrap(),
        &VolumeKey::generate(),
    )
    .unwrap();
    let extent = volume.allocate(6 << 20).unwrap();
    assert!(matches!(
        volume.allocate(2 << 20),
        Err(DiskError::Full { .. })
    ));
    drop(extent);
    let metadata = path.metadata().unwrap();
    assert!(metadata.len() <= 8 << 20 && metadata.blocks() * 512 < 1 << 20);
}

#[test]
fn a_cut_off_file_gives_an_error() {
    let folder = folder();
    let (path, key) = (folder.path().join("volume"), VolumeKey::generate());
    let volume = Volume::format(open(&path).unwrap(), &key).unwrap();
    let mut writer = volume.create(500_000).unwrap();
    writer.write(&vec![1; 500_000]).unwrap();
    let mut change = Change::default();
    change.put(&writer.finish().unwrap(), Vec::new());
    volume.commit(change).unwrap();
    drop(volume);

    std::fs::File::options()
        .write(true)
        .open(&path)
        .unwrap()
        .set_len(300_000)
        .unwrap();
    let error = Volume::open(open(&path).unwrap(), &key).err().unwrap();
    assert!(error.to_string().contains("cut off"), "{error}");
}
