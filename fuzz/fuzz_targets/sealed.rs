//! Raw bytes, as the host can write them, over a volume with a log and over an archive. What is
//! read must be what was written.

#![no_main]

use std::sync::LazyLock;

use sottovec_disk::{ArchiveReader, ArchiveWriter, Change, PAGE_BYTES, SimDisk, Streams, Volume};
use sottovec_fuzz::key;

const VOLUME_BYTES: usize = 32 * PAGE_BYTES;
const RECORDS: [&[u8]; 3] = [b"first", &[7; PAGE_BYTES], b""];

static VOLUME: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let disk = SimDisk::new(VOLUME_BYTES, 512, 0);
    let volume = Volume::format(disk.device(), &key()).unwrap();
    let mut log = volume.create_log(6 * PAGE_BYTES as u64).unwrap();
    RECORDS
        .iter()
        .for_each(|record| log.append(record).unwrap());
    let mut change = Change::default();
    change.put(log.stream(), b"log".into());
    volume.commit(change).unwrap();
    disk.with_contents(|bytes| bytes.to_vec())
});

static ARCHIVE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut sealed = Vec::new();
    let mut archive = ArchiveWriter::new(&mut sealed, &key()).unwrap();
    archive.write(RECORDS[1]).unwrap();
    archive.finish().unwrap();
    sealed
});

/// A page, an offset in it, and the bytes to put there. Headers lie near the starts of pages.
type Edit<'a> = (u8, u8, &'a [u8]);

libfuzzer_sys::fuzz_target!(|input: (u16, Vec<Edit<'_>>)| {
    let (cut_bytes, edits) = input;
    read_volume(&edited(&VOLUME, &edits));
    let archive = edited(&ARCHIVE, &edits);
    read_archive(&archive[..archive.len().saturating_sub(cut_bytes.into())]);
});

fn edited(original: &[u8], edits: &[Edit<'_>]) -> Vec<u8> {
    let mut bytes = original.to_vec();
    for &(page, offset, new) in edits {
        let start = (usize::from(page) * PAGE_BYTES) % VOLUME_BYTES + usize::from(offset);
        (bytes.iter_mut().skip(start).zip(new)).for_each(|(old, new)| *old = *new);
    }
    bytes
}

fn read_volume(image: &[u8]) -> Option<()> {
    let disk = SimDisk::new(VOLUME_BYTES, 512, 0);
    disk.with_contents(|bytes| bytes.copy_from_slice(image));
    Volume::inspect(&disk.device()).unwrap();
    let [(log, label)] = &Volume::open(disk.device(), &key()).ok()?.list()[..] else {
        panic!("the list has changed");
    };
    assert_eq!(label, b"log");
    for known in [Some(RECORDS.len() as u32), None] {
        assert_eq!(log.read_log(known).ok()?, RECORDS);
    }
    Some(())
}

fn read_archive(sealed: &[u8]) -> Option<()> {
    let mut archive = ArchiveReader::new(sealed, &key()).ok()?;
    let mut text = [0; PAGE_BYTES];
    archive.read_exact(&mut text).ok()?;
    assert!(text == RECORDS[1] && archive.is_at_end());
    Some(())
}
