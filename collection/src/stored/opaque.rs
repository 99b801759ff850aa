//! An opaque collection's public facts, and how its records lie in its streams.

use std::iter;

use sottovec_disk::Stream;

use super::Fields;
use super::fields::put_counted;
use crate::MAX_RECORD_BYTES;
use crate::error::Cause;

/// Each record follows its length, also in a log, since a copy joins a segment's records.
const LENGTH_BYTES: u64 = size_of::<u32>() as u64;

/// Beyond any machine, and small enough for sums that cannot overflow.
const SIZE_MAX: u64 = 1 << 50;

#[derive(Clone, Copy)]
pub(crate) struct OpaqueDescriptor {
    pub(crate) number: u32,
    pub(crate) tenant: u32,
    pub(crate) snapshot_bytes: u64,
    /// The most that its replica has taken since the snapshot, and so takes while it is loaded.
    pub(crate) memory_bytes: u64,
}

impl OpaqueDescriptor {
    /// Of a collection that holds nothing yet.
    pub(crate) fn new(number: u32, tenant: u32) -> Self {
        Self {
            number,
            tenant,
            snapshot_bytes: 0,
            memory_bytes: 0,
        }
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        out.extend(self.number.to_le_bytes());
        out.extend(self.tenant.to_le_bytes());
        out.extend(self.snapshot_bytes.to_le_bytes());
        out.extend(self.memory_bytes.to_le_bytes());
    }

    pub(super) fn decode(fields: &mut Fields<'_>) -> Result<Self, Cause> {
        let descriptor = Self {
            number: fields.u32()?,
            tenant: fields.u32()?,
            snapshot_bytes: u64::from_le_bytes(fields.array()?),
            memory_bytes: u64::from_le_bytes(fields.array()?),
        };
        let is_sound = descriptor.snapshot_bytes.max(descriptor.memory_bytes) <= SIZE_MAX;
        is_sound.then_some(descriptor).ok_or(Cause::UnknownFormat)
    }
}

/// What so many records take in a stream, if they have so many bytes together.
pub(crate) fn framed_bytes(records: u64, bytes: u64) -> u64 {
    records * LENGTH_BYTES + bytes
}

pub(crate) fn frame(record: &[u8]) -> Result<Vec<u8>, Cause> {
    if record.len() > MAX_RECORD_BYTES {
        return Err(Cause::RecordSize);
    }
    let mut framed = Vec::new();
    put_counted(record, &mut framed);
    Ok(framed)
}

/// The records in a text from a log.
pub(crate) fn unframe(text: &[u8]) -> Result<Vec<&[u8]>, Cause> {
    let mut fields = Fields(text);
    iter::from_fn(|| (!fields.0.is_empty()).then(|| fields.counted_bytes())).collect()
}

/// Reads a snapshot, and holds one record at a time.
pub(crate) fn visit_framed(
    snapshot: &Stream,
    mut visit: impl FnMut(&[u8]) -> Result<(), Cause>,
) -> Result<(), Cause> {
    let (mut reader, mut read_bytes, mut record) = (snapshot.read()?, 0, Vec::new());
    while read_bytes < snapshot.text_bytes() {
        let mut length = [0; LENGTH_BYTES as usize];
        reader.read_exact(&mut length)?;
        let length = u32::from_le_bytes(length) as usize;
        if length > MAX_RECORD_BYTES {
            return Err(Cause::UnknownFormat);
        }
        record.resize(length, 0);
        reader.read_exact(&mut record)?;
        visit(&record)?;
        read_bytes += framed_bytes(1, length as u64);
    }
    Ok(())
}
