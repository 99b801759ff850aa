//! Where a stream's chunks lie, and how they pass through I/O buffers.

use std::ops::Range;

use super::Place;
use crate::bucket::ObjectChunks;
use crate::key::Purpose;
use crate::{Cipher, DiskError, Extent, IoQueue, Nonce, Stream, TAG_BYTES};

pub(crate) const CHUNK_BYTES: usize = 256 << 10;
pub(super) const CHUNK_TEXT_BYTES: usize = CHUNK_BYTES - TAG_BYTES;
/// Chunks in flight, so that the disk works while the CPU seals.
pub(super) const DEPTH: u64 = 4;

/// The chunks that hold a part of a stream's text. A reader fetches and opens each in turn, and a
/// writer waits for and stores each in turn.
pub(crate) trait Chunks: Send {
    /// The text of a chunk that has been opened, or is yet to be sealed.
    fn text(&mut self, index: u64) -> &mut [u8];
    /// Starts to read a chunk, if it is one of these.
    fn fetch(&mut self, index: u64) -> Result<(), DiskError>;
    /// Waits for a chunk that was fetched, and verifies it.
    fn open(&mut self, index: u64) -> Result<(), DiskError>;
    /// Waits for the buffer that a chunk uses.
    fn wait(&mut self, index: u64) -> Result<(), DiskError>;
    /// Seals a chunk and starts to write it.
    fn store(&mut self, index: u64) -> Result<(), DiskError>;
    /// Waits for all that was stored.
    fn wait_for_all(&mut self) -> Result<(), DiskError>;
}

pub(super) fn holding(stream: &Stream, text: Range<u64>) -> Result<Box<dyn Chunks>, DiskError> {
    let (cipher, piece) = (stream.cipher(Purpose::Stream), CHUNK_TEXT_BYTES as u64);
    let indexes = text.start / piece..text.end.div_ceil(piece);
    Ok(match &stream.place {
        Place::Extent(extent) => {
            let end = Stream::sealed_bytes(stream.text_bytes).min(offset(indexes.end));
            Box::new(ExtentChunks::new(extent, cipher, indexes, end)?)
        }
        Place::Objects(objects) => Box::new(ObjectChunks::new(objects, cipher, indexes)),
    })
}

/// Up to [`DEPTH`] of them share one buffer and one transfer, since setting up a ring would cost
/// more than it could overlap. More take turns in `DEPTH` buffers.
struct ExtentChunks {
    cipher: Cipher,
    queue: IoQueue,
    indexes: Range<u64>,
    /// Where the last ends in the extent.
    end: u64,
    is_one_transfer: bool,
}

impl ExtentChunks {
    fn new(
        extent: &Extent,
        cipher: Cipher,
        indexes: Range<u64>,
        end: u64,
    ) -> Result<Self, DiskError> {
        let is_one_transfer = indexes.end - indexes.start <= DEPTH;
        let queue = match is_one_transfer {
            true => IoQueue::new(extent, [(end - offset(indexes.start)) as usize]),
            false => IoQueue::new(extent, [CHUNK_BYTES; DEPTH as usize]),
        };
        Ok(Self {
            cipher,
            queue: queue?,
            indexes,
            end,
            is_one_transfer,
        })
    }

    /// A chunk's buffer, and its part of that.
    fn place(&self, index: u64) -> (usize, Range<usize>) {
        let bytes = (self.end - offset(index)).min(CHUNK_BYTES as u64) as usize;
        let (buffer, start) = match self.is_one_transfer {
            true => (0, offset(index - self.indexes.start) as usize),
            false => ((index % DEPTH) as usize, 0),
        };
        (buffer, start..start + bytes)
    }

    /// Its buffer, offset and length.
    fn transfer_ending_with(&self, index: u64) -> Option<(usize, u64, usize)> {
        let (buffer, place) = self.place(index);
        (!self.is_one_transfer || index + 1 == self.indexes.end)
            .then(|| (buffer, offset(index) - place.start as u64, place.end))
    }
}

impl Chunks for ExtentChunks {
    fn text(&mut self, index: u64) -> &mut [u8] {
        let (buffer, place) = self.place(index);
        &mut self.queue.buffer(buffer)[place.start..place.end - TAG_BYTES]
    }

    fn fetch(&mut self, index: u64) -> Result<(), DiskError> {
        if !self.indexes.contains(&index) {
            return Ok(());
        }
        if let Some((buffer, offset, bytes)) = self.transfer_ending_with(index) {
            self.queue.read(buffer, offset, bytes);
        }
        self.queue.submit()
    }

    fn open(&mut self, index: u64) -> Result<(), DiskError> {
        self.wait(index)?;
        let (buffer, place) = self.place(index);
        let sealed = &mut self.queue.buffer(buffer)[place];
        let opened = self.cipher.open_in_place(Nonce::counter(index), sealed);
        opened.map_err(|_| DiskError::Damaged("stored data"))
    }

    fn store(&mut self, index: u64) -> Result<(), DiskError> {
        let (buffer, place) = self.place(index);
        let message = &mut self.queue.buffer(buffer)[place];
        self.cipher.seal(Nonce::counter(index), message);
        if let Some((buffer, offset, bytes)) = self.transfer_ending_with(index) {
            self.queue.write(buffer, offset, bytes);
        }
        self.queue.submit()
    }

    fn wait(&mut self, index: u64) -> Result<(), DiskError> {
        let (buffer, _) = self.place(index);
        self.queue.wait(buffer..buffer + 1)
    }

    fn wait_for_all(&mut self) -> Result<(), DiskError> {
        let buffers = if self.is_one_transfer { 1 } else { DEPTH };
        self.queue.wait(0..buffers as usize)
    }
}

fn offset(index: u64) -> u64 {
    index * CHUNK_BYTES as u64
}
