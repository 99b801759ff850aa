//! The fields that root records and the catalogue share. Integers are little-endian.

use crate::allocator::Run;
use crate::extent::Space;
use crate::key::Salt;
use crate::stream::Place;
use crate::{DiskError, MAX_LABEL_BYTES, PAGE_BYTES, Stream, VolumeKey};

pub(super) const DAMAGED: DiskError = DiskError::Damaged("the volume's catalogue");

/// Takes fields from the front of a record; `None` if it is too short.
pub(crate) struct Fields<'a>(pub(crate) &'a [u8]);

impl Fields<'_> {
    pub(crate) fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (field, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*field)
    }

    pub(crate) fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_le_bytes)
    }

    pub(crate) fn u64(&mut self) -> Option<u64> {
        self.array().map(u64::from_le_bytes)
    }
}

/// The padding keeps the lengths of labels from the host.
pub(crate) fn encode_label(label: &[u8], out: &mut Vec<u8>) {
    out.extend((label.len() as u32).to_le_bytes());
    out.extend(label);
    out.resize(out.len() + MAX_LABEL_BYTES - label.len(), 0);
}

pub(crate) fn decode_label(fields: &mut Fields<'_>) -> Option<Vec<u8>> {
    let bytes = fields.u32()? as usize;
    Some(fields.array::<MAX_LABEL_BYTES>()?.get(..bytes)?.to_vec())
}

/// A stream as the disk describes it, before its space is claimed.
#[derive(Clone)]
pub(super) struct Locator {
    salt: Salt,
    text_bytes: u64,
    runs: Vec<Run>,
}

impl Locator {
    pub(super) fn of(stream: &Stream) -> Self {
        Self {
            salt: stream.salt,
            text_bytes: stream.text_bytes,
            runs: stream.extent().runs().to_vec(),
        }
    }

    /// A stream of no bytes, which takes no room.
    pub(super) fn empty() -> Self {
        Self {
            salt: Salt::random(),
            text_bytes: 0,
            runs: Vec::new(),
        }
    }

    pub(super) fn encoded_bytes(runs: u64) -> u64 {
        44 + 16 * runs
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        out.extend(self.salt.0);
        out.extend(self.text_bytes.to_le_bytes());
        out.extend((self.runs.len() as u32).to_le_bytes());
        for run in &self.runs {
            out.extend(run.start.to_le_bytes());
            out.extend(run.end.to_le_bytes());
        }
    }

    pub(super) fn decode(fields: &mut Fields<'_>) -> Option<Self> {
        let (salt, text_bytes) = (Salt(fields.array()?), fields.u64()?);
        let (mut runs, mut room) = (Vec::new(), 0_u64);
        for _ in 0..fields.u32()? {
            let run = fields.u64()?..fields.u64()?;
            if run.is_empty() || !(run.start | run.end).is_multiple_of(PAGE_BYTES as u64) {
                return None;
            }
            room = room.checked_add(run.end - run.start)?;
            runs.push(run);
        }
        let fits = text_bytes <= room.min(u64::MAX / 2) && Stream::sealed_bytes(text_bytes) <= room;
        fits.then_some(Self {
            salt,
            text_bytes,
            runs,
        })
    }

    pub(super) fn claim(self, space: &Space, key: &VolumeKey) -> Result<Stream, DiskError> {
        let needed = self.runs.iter().map(|run| run.end).max().unwrap_or(0);
        let capacity = space.device.medium.capacity();
        if needed > capacity {
            return Err(DiskError::TooSmall { needed, capacity });
        }
        let extent = space.claim(self.runs);
        Ok(Stream {
            key: key.clone(),
            salt: self.salt,
            text_bytes: self.text_bytes,
            place: Place::Extent(extent.ok_or(DAMAGED)?),
        })
    }
}
