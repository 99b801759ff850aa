//! Writing a stream.

use super::chunks::{self, CHUNK_TEXT_BYTES, Chunks};
use crate::{DiskError, Stream};

/// A stream being written. Dropping it frees its room.
pub struct StreamWriter {
    stream: Stream,
    chunks: Box<dyn Chunks>,
    written_bytes: u64,
    /// Set while a call is under way, so that a stream with a failed write can never finish.
    failed: bool,
}

impl StreamWriter {
    pub(crate) fn new(stream: Stream) -> Result<Self, DiskError> {
        Ok(Self {
            chunks: chunks::holding(&stream, 0..stream.text_bytes)?,
            stream,
            written_bytes: 0,
            failed: false,
        })
    }

    /// Appends `text`. Passing the declared length is a bug, and panics.
    pub fn write(&mut self, mut text: &[u8]) -> Result<(), DiskError> {
        self.check_not_failed()?;
        assert!(self.written_bytes + text.len() as u64 <= self.stream.text_bytes);
        self.failed = true;
        while !text.is_empty() {
            let index = self.written_bytes / CHUNK_TEXT_BYTES as u64;
            let start = (self.written_bytes % CHUNK_TEXT_BYTES as u64) as usize;
            if start == 0 {
                self.chunks.wait(index)?;
            }
            let (now, later) = text.split_at(text.len().min(CHUNK_TEXT_BYTES - start));
            let end = start + now.len();
            let piece = self.chunks.text(index);
            piece[start..end].copy_from_slice(now);
            self.written_bytes += now.len() as u64;
            if end == CHUNK_TEXT_BYTES || self.written_bytes == self.stream.text_bytes {
                piece[end..].fill(0);
                self.chunks.store(index)?;
            }
            text = later;
        }
        self.failed = false;
        Ok(())
    }

    /// Waits for the writes, which must have reached the declared length. A commit syncs them.
    pub fn finish(mut self) -> Result<Stream, DiskError> {
        self.check_not_failed()?;
        assert_eq!(self.written_bytes, self.stream.text_bytes);
        self.chunks.wait_for_all()?;
        Ok(self.stream)
    }

    fn check_not_failed(&self) -> Result<(), DiskError> {
        if self.failed {
            return Err(DiskError::io("write")(std::io::Error::other(
                "an earlier write failed",
            )));
        }
        Ok(())
    }
}
