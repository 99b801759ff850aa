//! Reading a stream.

use std::ops::Range;

use super::chunks::{self, CHUNK_TEXT_BYTES, Chunks, DEPTH};
use crate::{DiskError, Stream};

/// A stream being read. It yields only bytes that have been verified.
pub struct StreamReader {
    /// `None` for an empty range, and after a failure, so that nothing can be read past one.
    chunks: Option<Box<dyn Chunks>>,
    /// The chunk whose text is in its buffer.
    opened: Option<u64>,
    unread: Range<u64>,
}

impl StreamReader {
    pub(super) fn new(stream: &Stream, range: Range<u64>) -> Result<Self, DiskError> {
        let start = || {
            let mut chunks = chunks::holding(stream, range.clone())?;
            let first = range.start / CHUNK_TEXT_BYTES as u64;
            (first..first + DEPTH).try_for_each(|index| chunks.fetch(index))?;
            Ok(chunks)
        };
        Ok(Self {
            chunks: (!range.is_empty()).then(start).transpose()?,
            opened: None,
            unread: range,
        })
    }

    /// Fills `bytes` with what comes next.
    pub fn read_exact(&mut self, bytes: &mut [u8]) -> Result<(), DiskError> {
        self.fill(bytes).inspect_err(|_| self.chunks = None)
    }

    fn fill(&mut self, mut bytes: &mut [u8]) -> Result<(), DiskError> {
        while !bytes.is_empty() {
            let has_enough = bytes.len() as u64 <= self.unread.end - self.unread.start;
            let chunks = self.chunks.as_mut().filter(|_| has_enough);
            let chunks = chunks.ok_or(DiskError::Damaged("stored data"))?;
            let index = self.unread.start / CHUNK_TEXT_BYTES as u64;
            if self.opened != Some(index) {
                if let Some(spent) = self.opened.replace(index) {
                    chunks.fetch(spent + DEPTH)?;
                }
                chunks.open(index)?;
            }
            let start = (self.unread.start % CHUNK_TEXT_BYTES as u64) as usize;
            let ready = &chunks.text(index)[start..];
            let (now, later) = bytes.split_at_mut(bytes.len().min(ready.len()));
            now.copy_from_slice(&ready[..now.len()]);
            self.unread.start += now.len() as u64;
            bytes = later;
        }
        Ok(())
    }
}
