//! A whole database in one sealed archive, as `docs/format.md` gives it.
//!
//! Snapshots and logs are copied whole, padding included, so a backup's size and its I/O tell no
//! more than the volume does.

use std::io::{Read, Write};
use std::sync::Arc;

use sottovec_disk::{
    ArchiveReader, ArchiveWriter, Change, DiskError, LogWriter, MAX_LABEL_BYTES, PAGE_BYTES,
    Stream, VolumeKey,
};

use crate::budget::{Booking, Cost};
use crate::engine::{Engine, Journal, segment_cost};
use crate::error::Cause;
use crate::registry::{Claim, Registry};
use crate::stored::{Descriptor, Edit, MAX_WRITE_BYTES, Segment, Snapshot, Stored};

const COPY_BYTES: usize = 256 << 10;
/// Above the largest write, and the others that may share its segment.
const SEGMENT_BYTES_MAX: usize = 2 * MAX_WRITE_BYTES;
const MALFORMED: DiskError = DiskError::BadArchive("is malformed");

pub(crate) fn write(registry: &Registry, out: impl Write) -> Result<(), Cause> {
    // One that has been dropped since it was listed is left out.
    let pinned = (registry.all().into_iter()).filter_map(|(_, live)| live.engine.pin().ok());
    let collections: Vec<Stored> = pinned.collect();
    // A database that has been closed lists nothing.
    registry.check_open()?;
    // These streams outlast a merge or a drop, after which no collection books them.
    let pinned_bytes = collections
        .iter()
        .flat_map(Stored::streams)
        .map(Stream::room_bytes);
    let _booking = Booking::of(&registry.storage.budget, Cost::of_disk(pinned_bytes.sum()));

    let mut archive = ArchiveWriter::new(out, &registry.storage.key)?;
    archive.write(&(collections.len() as u32).to_le_bytes())?;
    for stored in &collections {
        let mut label = stored.snapshot.descriptor.encode();
        archive.write(&(label.len() as u32).to_le_bytes())?;
        label.resize(MAX_LABEL_BYTES, 0);
        archive.write(&label)?;
    }
    for stored in collections {
        let number = stored.snapshot.descriptor.number;
        write_collection(registry, &stored, &mut archive).map_err(|cause| match cause {
            Cause::Disk(DiskError::Damaged(_)) => Cause::BackupOfDamaged(number),
            cause => cause,
        })?;
    }
    Ok(archive.finish()?)
}

fn write_collection(
    registry: &Registry,
    stored: &Stored,
    archive: &mut ArchiveWriter<impl Write>,
) -> Result<(), Cause> {
    let mut snapshot = stored.snapshot.stream.read()?;
    copy(registry, &stored.snapshot.descriptor, |piece| {
        snapshot.read_exact(piece)?;
        archive.write(piece)
    })?;
    archive.write(&(stored.segments.len() as u32).to_le_bytes())?;
    for segment in &stored.segments {
        let writes = segment.stream.read_log(segment.records)?.concat();
        archive.write(&(writes.len() as u32).to_le_bytes())?;
        archive.write(&writes)?;
    }
    Ok(())
}

pub(crate) fn restore(
    registry: &Arc<Registry>,
    input: impl Read,
    key: Option<&VolumeKey>,
) -> Result<Vec<String>, Cause> {
    let storage = &registry.storage;
    let mut archive = ArchiveReader::new(input, key.unwrap_or(&storage.key))?;
    // Names and room come first, so that a refusal is quick.
    let mut admitted = Vec::new();
    for _ in 0..read_u32(&mut archive)? {
        let (label_bytes, mut label) = (read_u32(&mut archive)?, [0; MAX_LABEL_BYTES]);
        archive.read_exact(&mut label)?;
        let mut descriptor = Descriptor::decode(label.get(..label_bytes).ok_or(MALFORMED)?)?;
        let claim = Claim::new(registry, &descriptor.name, false).map_err(|cause| match cause {
            Cause::AlreadyExists(name) => Cause::RestoredNameTaken(name),
            cause => cause,
        })?;
        descriptor.number = claim.number;
        let mut booking = Booking::new(&storage.budget);
        booking.resize(Journal::cost_of(&descriptor, storage)?)?;
        admitted.push((descriptor, claim, booking));
    }
    let (mut change, mut restored) = (Change::default(), Vec::new());
    for (descriptor, claim, mut booking) in admitted {
        let stored = read_collection(registry, descriptor, &mut booking, &mut archive)?;
        stored.list(&mut change);
        restored.push((claim, Engine::new(storage, stored, booking, None)?));
    }
    if !archive.is_at_end() {
        return Err(MALFORMED.into());
    }
    storage.streams.commit(change)?;
    let add = |(claim, engine): (Claim, _)| {
        registry.add(&claim.name, engine)?;
        Ok(claim.name.clone())
    };
    restored.into_iter().map(add).collect()
}

fn read_collection(
    registry: &Registry,
    descriptor: Descriptor,
    booking: &mut Booking,
    archive: &mut ArchiveReader<impl Read>,
) -> Result<Stored, Cause> {
    let streams = &registry.storage.streams;
    let mut snapshot = streams.create(descriptor.snapshot_bytes())?;
    copy(registry, &descriptor, |piece| {
        archive.read_exact(piece)?;
        snapshot.write(piece)
    })?;
    let stream = snapshot.finish()?;

    let (mut cost, mut segments) = (
        Journal::cost_of(&descriptor, &registry.storage)?,
        Vec::new(),
    );
    for _ in 0..read_u32(archive)? {
        let bytes = read_u32(archive)?;
        if bytes > SEGMENT_BYTES_MAX {
            return Err(MALFORMED.into());
        }
        let room = LogWriter::record_bytes(bytes) + PAGE_BYTES as u64;
        cost = cost + segment_cost(room) + Cost::of_memory(bytes as u64);
        booking.resize(cost)?;
        let mut writes = vec![0; bytes];
        archive.read_exact(&mut writes)?;
        Edit::decode(&writes, descriptor.layout.dimension()).map_err(|_| MALFORMED)?;
        let mut log = streams.create_log(room)?;
        log.append(&writes)?;
        segments.push(Segment {
            stream: log.stream().clone(),
            records: Some(1),
        });
    }
    let snapshot = Snapshot { descriptor, stream };
    Ok(Stored { snapshot, segments })
}

/// Lends `transfer` a buffer for each piece of a snapshot in turn.
fn copy(
    registry: &Registry,
    descriptor: &Descriptor,
    mut transfer: impl FnMut(&mut [u8]) -> Result<(), DiskError>,
) -> Result<(), Cause> {
    let (bytes, mut buffer) = (descriptor.snapshot_bytes(), vec![0; COPY_BYTES]);
    for start in (0..bytes).step_by(COPY_BYTES) {
        registry.check_open()?;
        transfer(&mut buffer[..(bytes - start).min(COPY_BYTES as u64) as usize])?;
    }
    Ok(())
}

fn read_u32(archive: &mut ArchiveReader<impl Read>) -> Result<usize, DiskError> {
    let mut bytes = [0; 4];
    archive.read_exact(&mut bytes)?;
    Ok(u32::from_le_bytes(bytes) as usize)
}
