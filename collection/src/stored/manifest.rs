//! What is secret about a collection, apart from its points. It is a stream of its own, so that it
//! is sealed under the tenant's key, as the catalogue is not.

use std::collections::BTreeMap;

use sottovec_disk::{PAGE_BYTES, Stream, TAG_BYTES};

use super::fields::put_counted;
use super::{Fields, put_text};
use crate::FieldPath;
use crate::error::Cause;
use crate::storage::Storage;

#[derive(Clone)]
pub(crate) struct Manifest {
    pub(crate) name: String,
    pub(crate) notes: String,
    /// The fields that have been indexed, each with the kind that its owner gave it.
    pub(crate) indexes: BTreeMap<FieldPath, String>,
    /// Only an opaque collection has one.
    pub(crate) header: Vec<u8>,
}

impl Manifest {
    /// Above what the limits on its parts come to.
    pub(crate) const MAX_BYTES: usize = 128 << 10;

    pub(crate) fn new(name: &str, notes: &str) -> Self {
        Self {
            name: name.into(),
            notes: notes.into(),
            indexes: BTreeMap::new(),
            header: Vec::new(),
        }
    }

    /// Pads it to fill whole pages, which hides the lengths of its parts.
    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        put_text(&self.name, &mut bytes);
        put_text(&self.notes, &mut bytes);
        bytes.extend((self.indexes.len() as u32).to_le_bytes());
        for (field, kind) in &self.indexes {
            put_text(&field.to_string(), &mut bytes);
            put_text(kind, &mut bytes);
        }
        if !self.header.is_empty() {
            put_counted(&self.header, &mut bytes);
        }
        let sealed_bytes = (bytes.len() + TAG_BYTES).next_multiple_of(PAGE_BYTES);
        bytes.resize(sealed_bytes - TAG_BYTES, 0);
        bytes
    }

    pub(crate) fn decode(bytes: &[u8]) -> Result<Self, Cause> {
        let fields = &mut Fields(bytes);
        let mut manifest = Self::new(fields.text()?, fields.text()?);
        for _ in 0..fields.u32()? {
            (manifest.indexes).insert(fields.path()?, fields.text()?.into());
        }
        // Without a header, the padding reads as an empty one or is too short for a length.
        if fields.0.len() >= size_of::<u32>() {
            manifest.header = fields.counted_bytes()?.into();
        }
        Ok(manifest)
    }

    /// A stream that holds it, and is not listed yet.
    pub(crate) fn store(&self, storage: &Storage) -> Result<Stream, Cause> {
        let bytes = self.encode();
        let mut writer = storage.create_stream(bytes.len() as u64)?;
        writer.write(&bytes)?;
        Ok(writer.finish()?)
    }

    pub(crate) fn read(stream: &Stream) -> Result<Self, Cause> {
        let mut bytes = vec![0; stream.text_bytes().min(Self::MAX_BYTES as u64) as usize];
        stream.read()?.read_exact(&mut bytes)?;
        Self::decode(&bytes)
    }
}
