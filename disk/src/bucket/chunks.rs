//! How a stream's chunks pass to and from its objects.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use super::Objects;
use super::objects::OBJECT_BYTES;
use crate::stream::{CHUNK_BYTES, Chunks};
use crate::{Cipher, DiskError, Nonce, TAG_BYTES};

const CHUNKS_EACH: u64 = OBJECT_BYTES / CHUNK_BYTES as u64;
/// One connection to a store moves far less than the network can.
const TRANSFERS_AT_ONCE: usize = 4;

/// Objects are read and written whole and in order, so the traffic follows from the stream's length
/// and the range that is read.
pub(crate) struct ObjectChunks {
    cipher: Cipher,
    objects: Arc<Objects>,
    /// The object whose chunks are being opened or sealed.
    buffer: Vec<u8>,
    buffered: Option<u32>,
    /// The objects that a reader will want, and has not asked for yet.
    unasked: Range<u32>,
    /// Oldest first. A write ends with no bytes.
    transfers: VecDeque<JoinHandle<Result<Vec<u8>, DiskError>>>,
}

impl ObjectChunks {
    pub(crate) fn new(objects: &Arc<Objects>, cipher: Cipher, chunks: Range<u64>) -> Self {
        Self {
            cipher,
            objects: Arc::clone(objects),
            buffer: Vec::new(),
            buffered: None,
            unasked: object_of(chunks.start)..chunks.end.div_ceil(CHUNKS_EACH) as u32,
            transfers: VecDeque::new(),
        }
    }

    fn object_bytes(&self, number: u32) -> u64 {
        OBJECT_BYTES.min(self.objects.room_bytes - u64::from(number) * OBJECT_BYTES)
    }

    /// A chunk's part of the buffer.
    fn place(&self, index: u64) -> Range<usize> {
        let start = (index % CHUNKS_EACH) as usize * CHUNK_BYTES;
        start..self.buffer.len().min(start + CHUNK_BYTES)
    }

    fn start(
        &mut self,
        transfer: impl FnOnce(&Objects) -> Result<Vec<u8>, DiskError> + Send + 'static,
    ) -> Result<(), DiskError> {
        let objects = Arc::clone(&self.objects);
        let thread = thread::Builder::new().name("transfer".into());
        let started = thread.spawn(move || transfer(&objects));
        (self.transfers).push_back(started.map_err(DiskError::io("start a thread for"))?);
        Ok(())
    }

    fn finish_oldest(&mut self) -> Result<Vec<u8>, DiskError> {
        let oldest = self.transfers.pop_front().expect("one has been started");
        oldest.join().expect("a transfer does not panic")
    }
}

fn object_of(chunk: u64) -> u32 {
    (chunk / CHUNKS_EACH) as u32
}

impl Chunks for ObjectChunks {
    fn text(&mut self, index: u64) -> &mut [u8] {
        let place = self.place(index);
        &mut self.buffer[place.start..place.end - TAG_BYTES]
    }

    fn fetch(&mut self, _: u64) -> Result<(), DiskError> {
        while self.transfers.len() < TRANSFERS_AT_ONCE
            && let Some(number) = self.unasked.next()
        {
            let bytes = self.object_bytes(number);
            self.start(move |objects| objects.read(number, bytes))?;
        }
        Ok(())
    }

    fn open(&mut self, index: u64) -> Result<(), DiskError> {
        let (number, damaged) = (object_of(index), DiskError::Damaged("stored data"));
        if self.buffered.replace(number) != Some(number) {
            self.buffer = self.finish_oldest()?;
        }
        if self.buffer.len() as u64 != self.object_bytes(number) {
            return Err(damaged);
        }
        let place = self.place(index);
        let opened = (self.cipher).open_in_place(Nonce::counter(index), &mut self.buffer[place]);
        opened.map_err(|_| damaged)
    }

    fn wait(&mut self, index: u64) -> Result<(), DiskError> {
        let number = object_of(index);
        if self.buffered.replace(number) != Some(number) {
            if self.transfers.len() == TRANSFERS_AT_ONCE {
                self.finish_oldest()?;
            }
            self.buffer = vec![0; self.object_bytes(number) as usize];
        }
        Ok(())
    }

    fn store(&mut self, index: u64) -> Result<(), DiskError> {
        let place = self.place(index);
        let is_last = place.end == self.buffer.len();
        (self.cipher).seal(Nonce::counter(index), &mut self.buffer[place]);
        if !is_last {
            return Ok(());
        }
        let bytes = std::mem::take(&mut self.buffer);
        self.start(move |objects| objects.write(object_of(index), &bytes).map(|()| Vec::new()))
    }

    fn wait_for_all(&mut self) -> Result<(), DiskError> {
        (0..self.transfers.len()).try_for_each(|_| self.finish_oldest().map(drop))
    }
}
