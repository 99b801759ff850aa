//! Streams under other keys than the volume's, parts of streams, and copies made without a key.

use std::io::Read;

use sottovec_disk::{
    ArchiveReader, ArchiveWriter, Change, Device, DeviceOptions, DiskError, SimDisk, Stream,
    Streams, Volume, VolumeKey, WrappedKey,
};

const CHUNK: u64 = 256 << 10;
const PIECE: u64 = CHUNK - 16;

fn key(byte: u8) -> VolumeKey {
    VolumeKey::from_bytes([byte; 32])
}

fn volume() -> Volume {
    Volume::format(SimDisk::new(4 << 20, 512, 1).device(), &key(0)).unwrap()
}

fn text(bytes: u64) -> Vec<u8> {
    (0..bytes).map(|at| (at % 251) as u8).collect()
}

fn stream(volume: &Volume, bytes: u64) -> Stream {
    let mut writer = volume.create_under(&key(1), bytes).unwrap();
    writer.write(&text(bytes)).unwrap();
    writer.finish().unwrap()
}

fn read(stream: &Stream) -> Result<Vec<u8>, DiskError> {
    let mut text = vec![0; stream.text_bytes() as usize];
    stream.read()?.read_exact(&mut text).map(|()| text)
}

fn commit(volume: &Volume, removed: &[&Stream], put: &[&Stream]) -> Result<(), DiskError> {
    let mut change = Change::default();
    removed.iter().for_each(|stream| change.remove(stream));
    put.iter().for_each(|stream| change.put(stream, Vec::new()));
    volume.commit(change)
}

fn adopt(
    volume: &Volume,
    write: impl FnOnce(&mut ArchiveWriter<&mut Vec<u8>>) -> Result<(), DiskError>,
) -> Result<Stream, DiskError> {
    let mut sealed = Vec::new();
    let mut archive = ArchiveWriter::new(&mut sealed, &key(9))?;
    write(&mut archive)?;
    archive.finish()?;
    let input: &mut dyn Read = &mut &sealed[..];
    let mut archive = ArchiveReader::new(input, &key(9))?;
    (volume.adopt(&mut archive)).inspect(|_| assert!(archive.is_at_end()))
}

#[test]
fn a_tenants_streams_open_with_its_key_alone() {
    let volume = volume();
    let mut log = volume.create_log_under(&key(1), 20_000).unwrap();
    log.append(b"a").unwrap();
    commit(&volume, &[], &[&stream(&volume, 9_000), log.stream()]).unwrap();
    let [stream, log] = [0, 1].map(|index| volume.list().remove(index).0);
    assert!(read(&stream).is_err() && log.read_log(None).is_err());
    assert!(read(&stream.under(&key(1))).unwrap() == text(9_000));
    assert_eq!(log.under(&key(1)).read_log(None).unwrap(), [b"a"]);
}

#[test]
fn a_range_reads_only_the_chunks_that_hold_it() {
    let (device, bytes) = (SimDisk::new(4 << 20, 512, 1).device(), 7 * PIECE + 77);
    let stream = stream(&Volume::format(device.clone(), &key(0)).unwrap(), bytes);
    let (recorder, text) = (device.record(), text(bytes));
    let edges = [0, 1, PIECE - 1, PIECE, 5 * PIECE, 5 * PIECE + 1, bytes];
    for (start, end) in edges.iter().flat_map(|&a| edges.map(|b| (a, b))) {
        let Ok(mut reader) = stream.read_range(start..end) else {
            assert!(start > end);
            continue;
        };
        let mut found = vec![0; (end - start) as usize];
        (found.chunks_mut(100_003)).for_each(|piece| reader.read_exact(piece).unwrap());
        assert!(found == text[start as usize..end as usize]);
        assert!(reader.read_exact(&mut [0]).is_err());
        let moved: u64 = recorder.take().iter().map(|io| u64::from(io.bytes)).sum();
        let held = stream.room_bytes().min(end.div_ceil(PIECE) * CHUNK) - start / PIECE * CHUNK;
        assert_eq!(moved, if start == end { 0 } else { held });
    }
    assert!(stream.read_range(0..bytes + 1).is_err());
    assert!(stream.read_range(u64::MAX..u64::MAX).is_err());
}

#[test]
fn a_stream_is_copied_without_its_key_and_never_replaces_its_original() {
    for bytes in [0, 9_000, 1_500_000] {
        let volume = volume();
        commit(&volume, &[], &[&stream(&volume, bytes)]).unwrap();
        let original = volume.list().remove(0).0;
        let copy = adopt(&volume, |archive| original.copy_sealed_to(archive)).unwrap();
        commit(&volume, &[&copy], &[]).unwrap();
        let refusal = commit(&volume, &[], &[&stream(&volume, 1), &copy]);
        assert!(matches!(refusal, Err(DiskError::AlreadyListed)));
        assert_eq!(volume.list().len(), 1);
        commit(&volume, &[&original], &[&copy]).unwrap();
        let listed = volume.list().remove(0).0.under(&key(1));
        assert!(read(&listed).unwrap() == text(bytes));
    }
}

#[test]
fn a_log_is_copied_while_it_grows_and_from_a_file_that_ends_early() {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let path = folder.path().join("volume");
    let device = Device::open(&path, &DeviceOptions::default()).unwrap();
    let source = Volume::format(device, &key(2)).unwrap();
    let mut log = source.create_log_under(&key(1), 1 << 20).unwrap();
    let file = std::fs::File::options().write(true).open(&path).unwrap();
    file.set_len(20 << 10).unwrap();
    let stream = log.stream().clone();
    let records = || {
        let copy = adopt(&volume(), |archive| stream.copy_sealed_to(archive)).unwrap();
        let records = copy.under(&key(1)).read_log(None).unwrap();
        assert!((0..).zip(&records).all(|(index, text)| *text == [index]));
        records.len()
    };
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| (0..80).for_each(|index| log.append(&[index]).unwrap()));
        while !writer.is_finished() {
            records();
        }
    });
    assert_eq!(records(), 80);
}

#[test]
fn impossible_lengths_are_not_adopted() {
    let (volume, most) = (volume(), u64::MAX);
    for (text_bytes, room_bytes) in [
        (0, 1),
        (0, 8_192),
        (0, most),
        (0, most - 4_095),
        (1, 0),
        (1, 8_192),
        (4_081, 4_096),
        (most, 4_096),
    ] {
        let lengths = [text_bytes, room_bytes].map(u64::to_le_bytes);
        let bytes = [&[0; 32], lengths.as_flattened(), &[0; 4_096]].concat();
        assert!(adopt(&volume, |archive| archive.write(&bytes)).is_err());
    }
}

#[test]
fn a_wrapped_key_opens_only_whole_and_with_its_secret() {
    let bytes = key(1).wrap(&[2; 32]).to_bytes();
    assert_ne!(bytes[32..], key(1).wrap(&[2; 32]).to_bytes()[32..]);
    let wrapped = WrappedKey::from_bytes(&bytes);
    assert_eq!(wrapped.unwrap(&[2; 32]).unwrap().as_bytes(), &[1; 32]);
    assert!(wrapped.unwrap(&[3; 32]).is_none());
    for at in 0..WrappedKey::BYTES {
        let mut changed = bytes;
        changed[at] ^= 1;
        assert!(WrappedKey::from_bytes(&changed).unwrap(&[2; 32]).is_none());
    }
}
