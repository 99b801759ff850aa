//! The one object that lists a shard's streams. Whoever wrote its present version has the shard.

use super::folder::Folder;
use super::objects::Progress;
use super::{Condition, ShardId, Store};
use crate::key::{Purpose, Salt};
use crate::volume::{Epochs, Fields, decode_label, encode_label};
use crate::{DiskError, Nonce, TAG_BYTES, VolumeKey};

const MAGIC: [u8; 8] = *b"SOTTOCAT";
const FORMAT_VERSION: u32 = 1;
const DAMAGED: DiskError = DiskError::Damaged("a shard's catalogue");

/// Every commit writes all of it, which would take seconds well before this.
pub(super) const ENTRIES_MAX: usize = 200_000;
const BYTES_MAX: usize = 64 << 20;

pub(super) struct Catalogue {
    pub(super) id: ShardId,
    pub(super) epochs: Epochs,
    /// Oldest first.
    pub(super) entries: Vec<Entry>,
}

pub(super) struct Entry {
    pub(super) salt: Salt,
    pub(super) born: u64,
    pub(super) text_bytes: u64,
    pub(super) room_bytes: u64,
    pub(super) progress: Progress,
    pub(super) label: Vec<u8>,
}

impl Catalogue {
    pub(super) fn name(shard: u32) -> String {
        format!("{}/catalogue", Folder::name_of(shard))
    }

    /// Returns it with its version.
    pub(super) fn read(
        store: &Store,
        shard: u32,
        key: &VolumeKey,
    ) -> Result<Option<(Self, String)>, DiskError> {
        let Some(found) = store.get(&Self::name(shard), BYTES_MAX)? else {
            return Ok(None);
        };
        let catalogue = Self::open(found.bytes, key)?;
        // The store could show one shard's in the place of another's.
        let is_own = catalogue.id.index == shard;
        is_own
            .then_some(Some((catalogue, found.version)))
            .ok_or(DAMAGED)
    }

    /// Returns the new version, which is never an earlier one, or `None` if `condition` fails.
    pub(super) fn write(
        &self,
        store: &Store,
        key: &VolumeKey,
        condition: Condition<'_>,
    ) -> Result<Option<String>, DiskError> {
        store.put(&Self::name(self.id.index), &self.seal(key), condition)
    }

    fn seal(&self, key: &VolumeKey) -> Vec<u8> {
        let salt = Salt::random();
        let check = key.derive(Purpose::KeyCheck, &salt);
        let mut out = [&MAGIC[..], &FORMAT_VERSION.to_le_bytes(), &salt.0, &*check].concat();
        let text_start = out.len();
        out.extend(
            [self.id.index, self.id.count]
                .map(u32::to_le_bytes)
                .as_flattened(),
        );
        self.epochs.encode(&mut out);
        self.entries.iter().for_each(|entry| entry.encode(&mut out));
        out.extend([0; TAG_BYTES]);
        (key.cipher(Purpose::Catalogue, &salt)).seal(Nonce::counter(0), &mut out[text_start..]);
        out
    }

    fn open(mut bytes: Vec<u8>, key: &VolumeKey) -> Result<Self, DiskError> {
        let mut header = Fields(&bytes);
        let found = (header.array().filter(|magic| *magic == MAGIC)).and_then(|_| header.u32());
        match found.ok_or(DAMAGED)? {
            FORMAT_VERSION => {}
            0 => return Err(DAMAGED),
            found => {
                let newest = FORMAT_VERSION;
                return Err(DiskError::FormatTooNew { found, newest });
            }
        }
        let salt = Salt(header.array().ok_or(DAMAGED)?);
        if header.array().ok_or(DAMAGED)? != *key.derive(Purpose::KeyCheck, &salt) {
            return Err(DiskError::WrongKey);
        }
        let text_start = bytes.len() - header.0.len();
        let (sealed, cipher) = (
            &mut bytes[text_start..],
            key.cipher(Purpose::Catalogue, &salt),
        );
        (cipher.open_in_place(Nonce::counter(0), sealed)).map_err(|_| DAMAGED)?;
        Self::decode(&mut Fields(&sealed[..sealed.len() - TAG_BYTES])).ok_or(DAMAGED)
    }

    fn decode(fields: &mut Fields<'_>) -> Option<Self> {
        let (index, count) = (fields.u32()?, fields.u32()?);
        let (epochs, mut entries) = (Epochs::decode(fields)?, Vec::new());
        while !fields.0.is_empty() {
            entries.push(Entry::decode(fields)?);
        }
        Some(Self {
            id: ShardId { index, count },
            epochs,
            entries,
        })
    }
}

impl Entry {
    fn encode(&self, out: &mut Vec<u8>) {
        encode_label(&self.label, out);
        out.extend(self.salt.0);
        let lengths = [self.born, self.text_bytes, self.room_bytes];
        out.extend(lengths.map(u64::to_le_bytes).as_flattened());
        out.extend(self.progress.count.to_le_bytes());
        out.push(self.progress.is_open.into());
    }

    fn decode(fields: &mut Fields<'_>) -> Option<Self> {
        Some(Self {
            label: decode_label(fields)?,
            salt: Salt(fields.array()?),
            born: fields.u64()?,
            text_bytes: fields.u64()?,
            room_bytes: fields.u64()?,
            progress: Progress {
                count: fields.u32()?,
                is_open: fields.array()? != [0],
            },
        })
    }
}
