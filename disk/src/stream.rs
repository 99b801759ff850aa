//! Sealed sequential streams on an extent.
//!
//! A stream has a key of its own, and is cut into chunks whose nonce is their index, so a chunk
//! opens in one place only. The last is padded to a page. The I/O follows from the length alone.

use crate::key::{Purpose, Salt};
use crate::{Cipher, DiskError, Extent, IoQueue, Nonce, PAGE_BYTES, TAG_BYTES, VolumeKey};

const CHUNK_BYTES: usize = 256 << 10;
const CHUNK_TEXT_BYTES: usize = CHUNK_BYTES - TAG_BYTES;
/// Chunks in flight, so that the disk works while the CPU seals.
const DEPTH: u64 = 4;

/// A stream or a log on a volume. It keeps its room while it is listed, or a clone of this exists.
#[derive(Clone)]
pub struct Stream {
    pub(crate) key: VolumeKey,
    /// Also what tells it from every other.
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

    /// The room that it takes.
    pub fn room_bytes(&self) -> u64 {
        self.extent.bytes()
    }

    /// Starts to read a stream from its first byte.
    pub fn read(&self) -> Result<StreamReader, DiskError> {
        let mut reader = StreamReader {
            chunks: Chunks::new(self)?,
            next_chunk: 0,
            text: Vec::new(),
            position: 0,
            unread_bytes: self.text_bytes,
        };
        (0..DEPTH).try_for_each(|index| reader.prefetch(index))?;
        Ok(reader)
    }

    pub(crate) fn cipher(&self, purpose: Purpose) -> Cipher {
        self.key.cipher(purpose, &self.salt)
    }
}

/// What reading and writing share.
struct Chunks {
    cipher: Cipher,
    queue: IoQueue,
    sealed_bytes: u64,
}

/// Where one chunk lies, and the buffer that it passes through.
struct Chunk {
    buffer: usize,
    offset: u64,
    bytes: usize,
}

impl Chunks {
    fn new(stream: &Stream) -> Result<Self, DiskError> {
        let sealed_bytes = Stream::sealed_bytes(stream.text_bytes);
        let buffer_bytes = sealed_bytes.min(CHUNK_BYTES as u64) as usize;
        Ok(Self {
            cipher: stream.cipher(Purpose::Stream),
            queue: IoQueue::new(&stream.extent, [buffer_bytes; DEPTH as usize])?,
            sealed_bytes,
        })
    }

    fn get(&self, index: u64) -> Option<Chunk> {
        let offset = index * CHUNK_BYTES as u64;
        (offset < self.sealed_bytes).then(|| Chunk {
            buffer: (index % DEPTH) as usize,
            offset,
            bytes: (self.sealed_bytes - offset).min(CHUNK_BYTES as u64) as usize,
        })
    }

    fn wait(&mut self, chunk: &Chunk) -> Result<(), DiskError> {
        self.queue.wait(chunk.buffer..chunk.buffer + 1)
    }
}

/// A stream being written. Dropping it frees its room.
pub struct StreamWriter {
    stream: Stream,
    chunks: Chunks,
    written_bytes: u64,
    /// Set while a call is under way, so that a stream with a failed write can never finish.
    failed: bool,
}

impl StreamWriter {
    pub(crate) fn new(stream: Stream) -> Result<Self, DiskError> {
        Ok(Self {
            chunks: Chunks::new(&stream)?,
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
            let chunk = self.chunks.get(index).expect("within the declared length");
            if start == 0 {
                self.chunks.wait(&chunk)?;
            }
            let (now, later) = text.split_at(text.len().min(CHUNK_TEXT_BYTES - start));
            let end = start + now.len();
            let buffer = &mut self.chunks.queue.buffer(chunk.buffer)[..chunk.bytes];
            buffer[start..end].copy_from_slice(now);
            self.written_bytes += now.len() as u64;
            if end == CHUNK_TEXT_BYTES || self.written_bytes == self.stream.text_bytes {
                buffer[end..].fill(0);
                self.chunks.cipher.seal(Nonce::counter(index), buffer);
                self.chunks
                    .queue
                    .write(chunk.buffer, chunk.offset, chunk.bytes);
                self.chunks.queue.submit()?;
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
        self.chunks.queue.wait(0..DEPTH as usize)?;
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

/// A stream being read. It yields only bytes that have been verified.
pub struct StreamReader {
    chunks: Chunks,
    next_chunk: u64,
    /// The verified text of the current chunk, from `position` on.
    text: Vec<u8>,
    position: usize,
    unread_bytes: u64,
}

impl StreamReader {
    fn prefetch(&mut self, index: u64) -> Result<(), DiskError> {
        if let Some(chunk) = self.chunks.get(index) {
            self.chunks
                .queue
                .read(chunk.buffer, chunk.offset, chunk.bytes);
        }
        self.chunks.queue.submit()
    }

    fn open_next_chunk(&mut self) -> Result<(), DiskError> {
        let index = self.next_chunk;
        let chunk = self.chunks.get(index).expect("unread bytes lie in a chunk");
        self.chunks.wait(&chunk)?;
        let sealed = &self.chunks.queue.buffer(chunk.buffer)[..chunk.bytes];
        self.text.resize(chunk.bytes - TAG_BYTES, 0);
        let opened = self
            .chunks
            .cipher
            .open(Nonce::counter(index), sealed, &mut self.text);
        opened.map_err(|_| DiskError::Damaged("stored data"))?;
        (self.next_chunk, self.position) = (index + 1, 0);
        self.prefetch(index + DEPTH)
    }

    /// Fills `bytes` with what comes next.
    pub fn read_exact(&mut self, mut bytes: &mut [u8]) -> Result<(), DiskError> {
        // Restored only on success, so that nothing can be read past a failure.
        let unread_bytes = std::mem::take(&mut self.unread_bytes)
            .checked_sub(bytes.len() as u64)
            .ok_or(DiskError::Damaged("stored data"))?;
        while !bytes.is_empty() {
            if self.position == self.text.len() {
                self.open_next_chunk()?;
            }
            let ready = &self.text[self.position..];
            let (now, later) = bytes.split_at_mut(bytes.len().min(ready.len()));
            now.copy_from_slice(&ready[..now.len()]);
            self.position += now.len();
            bytes = later;
        }
        self.unread_bytes = unread_bytes;
        Ok(())
    }
}
