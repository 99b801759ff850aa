//! Sealed sequential streams, on an extent or in objects.
//!
//! A stream has a key of its own, and is cut into chunks whose nonce is their index, so a chunk
//! opens in one place only. The last is padded to a page. The I/O follows from the length alone,
//! or from the range that is read.

mod chunks;
mod copy;
mod reader;
mod writer;

use std::ops::Range;
use std::sync::Arc;

use self::chunks::CHUNK_TEXT_BYTES;
pub(crate) use self::chunks::{CHUNK_BYTES, Chunks};
pub use self::reader::StreamReader;
pub use self::writer::StreamWriter;
use crate::bucket::Objects;
use crate::key::{Purpose, Salt};
use crate::{Cipher, DiskError, Extent, PAGE_BYTES, TAG_BYTES, VolumeKey};

/// A stream or a log. It keeps its room while it is listed, or a clone of this exists.
#[derive(Clone)]
pub struct Stream {
    pub(crate) key: VolumeKey,
    /// Also what tells it from every other that is listed.
    pub(crate) salt: Salt,
    /// For a log, 0.
    pub(crate) text_bytes: u64,
    pub(crate) place: Place,
}

#[derive(Clone)]
pub(crate) enum Place {
    Extent(Extent),
    Objects(Arc<Objects>),
}

impl Stream {
    /// The room that a stream of this length takes.
    pub fn sealed_bytes(text_bytes: u64) -> u64 {
        let tags = text_bytes.div_ceil(CHUNK_TEXT_BYTES as u64) * TAG_BYTES as u64;
        (text_bytes + tags).next_multiple_of(PAGE_BYTES as u64)
    }

    pub(crate) fn new(extent: Extent, text_bytes: u64, key: &VolumeKey) -> Self {
        Self {
            key: key.clone(),
            salt: Salt::random(),
            text_bytes,
            place: Place::Extent(extent),
        }
    }

    /// For a stream that is known to be on a volume.
    pub(crate) fn extent(&self) -> &Extent {
        match &self.place {
            Place::Extent(extent) => extent,
            Place::Objects(_) => panic!("a volume lists only the streams that it made"),
        }
    }

    /// The same stream, to be read with `key`. Under a wrong key it reads as damaged.
    #[must_use]
    pub fn under(mut self, key: &VolumeKey) -> Self {
        self.key = key.clone();
        self
    }

    /// The length of its text; 0 for a log.
    pub fn text_bytes(&self) -> u64 {
        self.text_bytes
    }

    /// The room that it takes.
    pub fn room_bytes(&self) -> u64 {
        match &self.place {
            Place::Extent(extent) => extent.bytes(),
            Place::Objects(objects) => objects.room_bytes,
        }
    }

    /// Starts to read a stream from its first byte.
    pub fn read(&self) -> Result<StreamReader, DiskError> {
        self.read_range(0..self.text_bytes)
    }

    /// Starts to read a part of the text. The host sees which chunks hold it.
    pub fn read_range(&self, range: Range<u64>) -> Result<StreamReader, DiskError> {
        if range.start > range.end || range.end > self.text_bytes {
            return Err(DiskError::Damaged("the length of stored data"));
        }
        StreamReader::new(self, range)
    }

    pub(crate) fn cipher(&self, purpose: Purpose) -> Cipher {
        self.key.cipher(purpose, &self.salt)
    }
}
