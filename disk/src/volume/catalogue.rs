//! The list of a volume's streams. It is itself a stream, which a root record points to.

use super::codec::{Fields, Locator};
use crate::extent::Space;
use crate::{Change, DiskError, MAX_LABEL_BYTES, Stream, VolumeKey};

/// Streams and their labels, oldest first.
#[derive(Clone, Default)]
pub(super) struct Catalogue(pub(super) Vec<(Stream, Vec<u8>)>);

impl Catalogue {
    pub(super) fn streams(&self) -> impl Iterator<Item = &Stream> {
        self.0.iter().map(|(stream, _)| stream)
    }

    pub(super) fn changed(mut self, change: Change, key: &VolumeKey) -> Result<Self, DiskError> {
        for (stream, label) in change.0 {
            let place = self.streams().position(|other| other.salt == stream.salt);
            let is_copy = place.is_some_and(|place| !self.0[place].0.extent.is(&stream.extent));
            match (place, label) {
                (_, Some(_)) if is_copy => return Err(DiskError::AlreadyListed),
                (_, None) if is_copy => {}
                (Some(place), Some(label)) => self.0[place].1 = label,
                (Some(place), None) => drop(self.0.remove(place)),
                (None, Some(label)) => self.0.push((stream.under(key), label)),
                (None, None) => {}
            }
        }
        Ok(self)
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        for (stream, label) in &self.0 {
            out.extend((label.len() as u32).to_le_bytes());
            out.extend(label);
            // The padding keeps the lengths of labels from the host.
            out.resize(out.len() + MAX_LABEL_BYTES - label.len(), 0);
            Locator::of(stream).encode(&mut out);
        }
        out
    }

    /// Reads a catalogue, and claims its streams' space.
    pub(super) fn decode(bytes: &[u8], space: &Space, key: &VolumeKey) -> Result<Self, DiskError> {
        let (mut fields, mut entries) = (Fields(bytes), Vec::new());
        while !fields.0.is_empty() {
            let entry = decode_entry(&mut fields);
            let (label, locator) = entry.ok_or(DiskError::Damaged("the volume's catalogue"))?;
            entries.push((locator.claim(space, key)?, label));
        }
        Ok(Self(entries))
    }
}

fn decode_entry(fields: &mut Fields<'_>) -> Option<(Vec<u8>, Locator)> {
    let label_bytes = fields.u32()? as usize;
    let padded = fields.array::<MAX_LABEL_BYTES>()?;
    Some((
        padded.get(..label_bytes)?.to_vec(),
        Locator::decode(fields)?,
    ))
}
