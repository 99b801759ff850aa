//! Archives: a sealed stream that stands alone, in a file or on the network.
//!
//! Its length is not known in advance, so each chunk's nonce says whether it is the last. That is
//! how a cut is noticed.

use std::io::{self, Read, Write};

use crate::key::{Purpose, Salt};
use crate::{Cipher, DiskError, Nonce, TAG_BYTES, VolumeKey};

const MAGIC: [u8; 8] = *b"SOTTOBAK";
const FORMAT_VERSION: u32 = 1;
/// Every chunk but the last holds this much.
const CHUNK_TEXT_BYTES: usize = 256 << 10;

/// Whether `input` starts as an archive does.
pub fn is_archive(mut input: impl Read) -> Result<bool, DiskError> {
    Ok(read_up_to(&mut input, MAGIC.len())? == MAGIC)
}

fn nonce(index: u64, text_bytes: usize) -> Nonce {
    let is_last = text_bytes < CHUNK_TEXT_BYTES;
    Nonce([index as u32, (index >> 32) as u32, is_last.into()])
}

/// Seals what it is given into `out`.
pub struct ArchiveWriter<W> {
    out: W,
    cipher: Cipher,
    chunks: u64,
    text: Vec<u8>,
}

impl<W: Write> ArchiveWriter<W> {
    /// Starts an archive that opens with `key`.
    pub fn new(mut out: W, key: &VolumeKey) -> Result<Self, DiskError> {
        let salt = Salt::random();
        let check = key.derive(Purpose::KeyCheck, &salt);
        let header = [&MAGIC[..], &FORMAT_VERSION.to_le_bytes(), &salt.0, &*check];
        out.write_all(&header.concat())
            .map_err(DiskError::Archive)?;
        Ok(Self {
            out,
            cipher: key.cipher(Purpose::Archive, &salt),
            chunks: 0,
            text: Vec::new(),
        })
    }

    /// Appends `text`.
    pub fn write(&mut self, mut text: &[u8]) -> Result<(), DiskError> {
        while let Some((now, later)) = text.split_at_checked(CHUNK_TEXT_BYTES - self.text.len()) {
            self.text.extend(now);
            self.write_chunk()?;
            text = later;
        }
        self.text.extend(text);
        Ok(())
    }

    /// Writes the last chunk, without which the archive does not open.
    pub fn finish(mut self) -> Result<(), DiskError> {
        self.write_chunk()?;
        self.out.flush().map_err(DiskError::Archive)
    }

    fn write_chunk(&mut self) -> Result<(), DiskError> {
        let mut chunk = std::mem::take(&mut self.text);
        let nonce = nonce(self.chunks, chunk.len());
        self.chunks += 1;
        chunk.extend([0; TAG_BYTES]);
        self.cipher.seal(nonce, &mut chunk);
        self.out.write_all(&chunk).map_err(DiskError::Archive)
    }
}

/// Opens an archive. It yields only bytes that have been verified.
pub struct ArchiveReader<R> {
    input: R,
    cipher: Cipher,
    chunks: u64,
    text: Vec<u8>,
    position: usize,
}

impl<R: Read> ArchiveReader<R> {
    /// Checks the header and the key.
    pub fn new(mut input: R, key: &VolumeKey) -> Result<Self, DiskError> {
        if !is_archive(&mut input)? {
            return Err(DiskError::BadArchive("is not one that sottovec made"));
        }
        if read_array(&mut input)? != FORMAT_VERSION.to_le_bytes() {
            return Err(DiskError::BadArchive("is from a later release, or damaged"));
        }
        let salt = Salt(read_array(&mut input)?);
        if read_array(&mut input)? != *key.derive(Purpose::KeyCheck, &salt) {
            return Err(DiskError::ArchiveKey);
        }
        let mut reader = Self {
            input,
            cipher: key.cipher(Purpose::Archive, &salt),
            chunks: 0,
            text: Vec::new(),
            position: 0,
        };
        reader.read_chunk()?;
        Ok(reader)
    }

    /// Fills `bytes` with what comes next.
    pub fn read_exact(&mut self, mut bytes: &mut [u8]) -> Result<(), DiskError> {
        while !bytes.is_empty() {
            if self.is_at_end() {
                return Err(DAMAGED);
            }
            let ready = &self.text[self.position..];
            let (now, later) = bytes.split_at_mut(bytes.len().min(ready.len()));
            now.copy_from_slice(&ready[..now.len()]);
            self.position += now.len();
            bytes = later;
            if self.position == CHUNK_TEXT_BYTES {
                self.read_chunk()?;
            }
        }
        Ok(())
    }

    /// Whether all that was written has been read.
    pub fn is_at_end(&self) -> bool {
        self.position == self.text.len() && self.position < CHUNK_TEXT_BYTES
    }

    fn read_chunk(&mut self) -> Result<(), DiskError> {
        let sealed = read_up_to(&mut self.input, CHUNK_TEXT_BYTES + TAG_BYTES)?;
        let mut text = vec![0; sealed.len().checked_sub(TAG_BYTES).ok_or(DAMAGED)?];
        let nonce = nonce(self.chunks, text.len());
        (self.cipher.open(nonce, &sealed, &mut text)).map_err(|_| DAMAGED)?;
        (self.chunks, self.text, self.position) = (self.chunks + 1, text, 0);
        Ok(())
    }
}

const DAMAGED: DiskError = DiskError::BadArchive("is cut off or damaged");

fn read_up_to(input: &mut impl Read, bytes: usize) -> Result<Vec<u8>, DiskError> {
    let mut found = Vec::with_capacity(bytes);
    let read = io::Read::take(input, bytes as u64).read_to_end(&mut found);
    read.map(|_| found).map_err(DiskError::Archive)
}

fn read_array<const N: usize>(input: &mut impl Read) -> Result<[u8; N], DiskError> {
    read_up_to(input, N)?.try_into().map_err(|_| DAMAGED)
}
