//! Logs on the simulated disk, and archives.

use sottovec_disk::{
    ArchiveReader, ArchiveWriter, Change, DiskError, Fault, IoKind, LogWriter, SimDisk, Streams,
    Volume, VolumeKey,
};

const LOG_BYTES: usize = 400 << 10;

fn key() -> VolumeKey {
    VolumeKey::from_bytes([7; 32])
}

fn records(lengths: &[usize]) -> Vec<Vec<u8>> {
    let record = |&bytes| (0..bytes).map(|i| (i * 7 + bytes) as u8).collect();
    lengths.iter().map(record).collect()
}

fn new_log(disk: &SimDisk) -> LogWriter {
    let volume = Volume::format(disk.device(), &key()).unwrap();
    let (log, mut change) = (
        volume.create_log(LOG_BYTES as u64).unwrap(),
        Change::default(),
    );
    change.put(log.stream(), Vec::new());
    volume.commit(change).unwrap();
    log
}

fn read(disk: &SimDisk, known: Option<u32>) -> Result<Vec<Vec<u8>>, DiskError> {
    Volume::open(disk.device(), &key())?.list()[0]
        .0
        .read_log(known)
}

#[test]
fn a_power_cut_loses_at_most_the_record_that_was_not_acknowledged() {
    let records = records(&[0, 4_072, 4_073, 300_000, 9]);
    let mut kept_unacknowledged = 0;
    for seed in 0..30 {
        for ios in 0..18 {
            let disk = SimDisk::new(1 << 20, [512, 4096][seed as usize % 2], seed * 100 + ios);
            let mut log = new_log(&disk);
            disk.inject(Fault::PowerCut, ios);
            let acknowledged = records.iter().take_while(|r| log.append(r).is_ok()).count();
            disk.reboot();
            let found = read(&disk, None).unwrap();
            assert!((acknowledged..=acknowledged + 1).contains(&found.len()));
            assert!(records.starts_with(&found));
            kept_unacknowledged += found.len() - acknowledged;
            let pinned = read(&disk, Some(acknowledged as u32)).unwrap();
            assert!(pinned == records[..acknowledged]);
        }
    }
    assert!(kept_unacknowledged > 0);
}

#[test]
fn no_damaged_swapped_or_replayed_sector_shortens_a_log() {
    let (disk, records) = (SimDisk::new(1 << 19, 512, 1), records(&[10, 5_000, 10]));
    let (mut log, mut past) = (new_log(&disk), Vec::new());
    for record in &records {
        past.push(disk.with_contents(|bytes| bytes.to_vec()));
        log.append(record).unwrap();
    }
    let (pristine, mark) = (disk.with_contents(|bytes| bytes.to_vec()), 8192);
    let mut refused = 0;
    for at in (mark..mark + (24 << 10)).step_by(512) {
        let sector = at..at + 512;
        for attack in 0..past.len() + 2 {
            disk.with_contents(|bytes| {
                bytes.copy_from_slice(&pristine);
                if let Some(old) = past.get(attack) {
                    bytes[sector.clone()].copy_from_slice(&old[sector.clone()]);
                } else if attack == past.len() {
                    bytes[at + 20] ^= 1;
                } else {
                    bytes[sector.clone()].copy_from_slice(&pristine[mark..][..512]);
                    bytes[mark..][..512].copy_from_slice(&pristine[sector.clone()]);
                }
            });
            match read(&disk, None) {
                Ok(found) => assert!(found == records, "{at}, {attack}"),
                Err(error) => refused += usize::from(matches!(error, DiskError::Damaged(_))),
            }
        }
    }
    assert!(refused > 100);
}

#[test]
fn nothing_follows_a_failed_append() {
    for kind in [IoKind::Write, IoKind::Sync] {
        let disk = SimDisk::new(1 << 20, 512, 1);
        let mut log = new_log(&disk);
        disk.inject(Fault::Fail(kind), 0);
        assert!(matches!(log.append(b"a"), Err(DiskError::Io { .. })));
        assert!(matches!(log.append(b"b"), Err(DiskError::ReadOnly)));
    }
}

fn archive(text: &[u8]) -> Vec<u8> {
    let mut sealed = Vec::new();
    let mut writer = ArchiveWriter::new(&mut sealed, &key()).unwrap();
    (text.chunks(100_003)).for_each(|piece| writer.write(piece).unwrap());
    writer.finish().unwrap();
    sealed
}

fn unseal(sealed: &[u8], key: &VolumeKey) -> Result<Vec<u8>, DiskError> {
    let (mut reader, mut text) = (ArchiveReader::new(sealed, key)?, Vec::new());
    while !reader.is_at_end() {
        let mut piece = [0; 64];
        reader.read_exact(&mut piece)?;
        text.extend(piece);
    }
    Ok(text)
}

#[test]
fn an_archive_opens_only_whole_and_with_its_key() {
    let chunk = 256 << 10;
    for text in records(&[0, 64, chunk, 2 * chunk + 64]) {
        let sealed = archive(&text);
        assert!(unseal(&sealed, &key()).unwrap() == text);
        let other_key = unseal(&sealed, &VolumeKey::generate());
        assert!(matches!(other_key, Err(DiskError::ArchiveKey)));

        let boundaries = (76..sealed.len()).step_by(chunk + 16);
        for at in boundaries.chain([0, 9, 50, sealed.len() - 1]) {
            assert!(unseal(&sealed[..at], &key()).is_err(), "cut at {at}");
            let mut changed = sealed.clone();
            changed[at] ^= 1;
            assert!(unseal(&changed, &key()).is_err(), "changed at {at}");
        }
        assert!(unseal(&[&sealed[..], &[0]].concat(), &key()).is_err());
    }
}
