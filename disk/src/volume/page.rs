//! A page of the catalogue: neighbouring entries, which are stored as one stream.

use std::sync::Arc;

use super::codec::{DAMAGED, Fields, Locator, decode_label, encode_label};
use crate::extent::Space;
use crate::{DiskError, MAX_LABEL_BYTES, Stream, VolumeKey};

/// With labels of 256 bytes these fill 40 KiB, and the index of 40,000 entries is no larger.
pub(super) const MAX_ENTRIES: usize = 127;

#[derive(Clone)]
pub(super) struct Entry {
    /// Rises through the catalogue. It is not stored.
    pub(super) serial: u64,
    pub(super) stream: Stream,
    pub(super) label: Vec<u8>,
}

/// Cheap to clone, so that a commit can draft the next catalogue beside the current one.
#[derive(Clone, Default)]
pub(super) struct Page {
    /// No entry here has a lower serial, and every entry of an earlier page does.
    pub(super) first_serial: u64,
    pub(super) entries: Arc<Vec<Entry>>,
    /// Where it is stored, once for each root. `None` until it is written.
    pub(super) copies: Option<Arc<[Stream; 2]>>,
}

impl Page {
    /// The length of its encoding.
    pub(super) fn text_bytes(&self) -> u64 {
        if let Some(copies) = &self.copies {
            return copies[0].text_bytes;
        }
        let entry_bytes = |entry: &Entry| {
            let runs = entry.stream.extent().runs().len() as u64;
            (size_of::<u32>() + MAX_LABEL_BYTES) as u64 + Locator::encoded_bytes(runs)
        };
        self.entries.iter().map(entry_bytes).sum()
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(self.text_bytes() as usize);
        for Entry { stream, label, .. } in self.entries.iter() {
            encode_label(label, &mut out);
            Locator::of(stream).encode(&mut out);
        }
        out
    }

    /// Reads a page, and claims its streams' space.
    pub(super) fn decode(
        text: &[u8],
        first_serial: u64,
        space: &Space,
        key: &VolumeKey,
    ) -> Result<Self, DiskError> {
        let (mut fields, mut entries) = (Fields(text), Vec::new());
        while !fields.0.is_empty() {
            let label = decode_label(&mut fields).ok_or(DAMAGED)?;
            let locator = Locator::decode(&mut fields).ok_or(DAMAGED)?;
            entries.push(Entry {
                serial: first_serial + entries.len() as u64,
                stream: locator.claim(space, key)?,
                label,
            });
        }
        Ok(Self {
            first_serial,
            entries: Arc::new(entries),
            copies: None,
        })
    }
}
