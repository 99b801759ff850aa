//! Sealed sequential streams on an extent.
//!
//! A stream has a key of its own, and is cut into chunks whose nonce is their index, so a chunk
//! opens in one place only. The last is padded to a page. The I/O follows from the length alone,
//! or from the range that is read.

mod chunks;
mod copy;
mod reader;
mod writer;

use std::ops::Range;

use self::chunks::CHUNK_TEXT_BYTES;
pub use self::reader::StreamReader;
pub use self::writer::StreamWriter;
use crate::key::{Purpose, Salt};
use crate::{Cipher, DiskError, Extent, PAGE_BYTES, TAG_BYTES, VolumeKey};

/// A stream or a log on a volume. It keeps its room while it is listed, or a clone of this exists.
#[derive(Clone)]
pub struct Stream {
    pub(crate) key: VolumeKey,
    /// Also what tells it from every other that is listed.
    pub(crate) salt: Salt,
    /// For a log, 0.
    pub(crate) text_bytes: u64,
    pub(crate) extent: Extent,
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
            extent,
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
        self.extent.bytes()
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
