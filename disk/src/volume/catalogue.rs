//! The list of a volume's streams. It is itself a stream, which a root record points to.

use super::codec::{Fields, Locator};
use crate::extent::Space;
use crate::stream::Stream;
use crate::{DiskError, MAX_LABEL_BYTES, StreamId};

#[derive(Clone, Default)]
pub(super) struct Catalogue {
    next_id: u64,
    pub(super) entries: Vec<Entry>,
}

#[derive(Clone)]
pub(super) struct Entry {
    pub(super) id: StreamId,
    pub(super) label: Vec<u8>,
    pub(super) stream: Stream,
}

impl Catalogue {
    pub(super) fn insert(&mut self, label: Vec<u8>, stream: Stream) -> StreamId {
        let id = StreamId(self.next_id);
        self.next_id += 1;
        self.entries.push(Entry { id, label, stream });
        id
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        let mut out = self.next_id.to_le_bytes().to_vec();
        out.extend((self.entries.len() as u32).to_le_bytes());
        for Entry { id, label, stream } in &self.entries {
            out.extend(id.0.to_le_bytes());
            out.extend((label.len() as u32).to_le_bytes());
            out.extend(label);
            // The padding keeps the lengths of labels from the host.
            out.resize(out.len() + MAX_LABEL_BYTES - label.len(), 0);
            Locator::of(stream).encode(&mut out);
        }
        out
    }

    /// Reads a catalogue, and claims its streams' space. A new volume's has no bytes.
    pub(super) fn decode(bytes: &[u8], space: &Space) -> Result<Self, DiskError> {
        const DAMAGED: DiskError = DiskError::Damaged("the volume's catalogue");
        if bytes.is_empty() {
            return Ok(Self::default());
        }
        let mut fields = Fields(bytes);
        let next_id = fields.u64().ok_or(DAMAGED)?;
        let mut entries = Vec::new();
        for _ in 0..fields.u32().ok_or(DAMAGED)? {
            let (id, label, locator) = decode_entry(&mut fields).ok_or(DAMAGED)?;
            let stream = locator.claim(space)?;
            entries.push(Entry { id, label, stream });
        }
        Ok(Self { next_id, entries })
    }
}

fn decode_entry(fields: &mut Fields<'_>) -> Option<(StreamId, Vec<u8>, Locator)> {
    let (id, label_bytes) = (StreamId(fields.u64()?), fields.u32()? as usize);
    let label = fields
        .array::<MAX_LABEL_BYTES>()?
        .get(..label_bytes)?
        .to_vec();
    Some((id, label, Locator::decode(fields)?))
}
