//! Logs: sealed records that are appended one at a time, each durable before the next.
//!
//! A last record that a power cut tore looks just like one that the host damaged, and only the
//! first may be dropped. So a log's first page holds a *mark*, the number of records that are known
//! to be durable, which is rewritten after each sync. A bad record below the mark is damage.
//!
//! In an object store each record is an object, which cannot be torn, and there is no mark.

use crate::bucket::Appending;
use crate::key::Purpose;
use crate::stream::Place;
use crate::{Cipher, DiskError, IoQueue, Nonce, PAGE_BYTES, Stream, TAG_BYTES};

const TRANSFER_BYTES: usize = 256 << 10;
/// A record starts with its number of pages, in the clear, and then its length, sealed.
const FIELD_BYTES: usize = size_of::<u32>();
const MARK_BYTES: usize = FIELD_BYTES + 16 + TAG_BYTES;
const DAMAGED: DiskError = DiskError::Damaged("a log");

fn record_nonce(index: u32, pages: u32) -> Nonce {
    Nonce([index, pages, 0])
}

fn mark_nonce(records: u32) -> Nonce {
    Nonce([records, 0, 1])
}

/// The only way to add to a log. A log is never reopened for writing, so no nonce can recur.
///
/// It holds no buffer, ring or file descriptor between appends, so thousands can be kept.
pub struct LogWriter {
    stream: Stream,
    cipher: Cipher,
    records: u32,
    end: u64,
    /// Set while an append is under way, so that nothing can follow a failed one.
    failed: bool,
    /// `None` on a volume.
    objects: Option<Appending>,
}

impl LogWriter {
    /// The room that a record of this length takes.
    pub fn record_bytes(text_bytes: usize) -> u64 {
        (2 * FIELD_BYTES + text_bytes + TAG_BYTES).next_multiple_of(PAGE_BYTES) as u64
    }

    pub(crate) fn on_extent(stream: Stream) -> Result<Self, DiskError> {
        let writer = Self::new(stream, None);
        writer.write_mark().map(|()| writer)
    }

    pub(crate) fn of_objects(stream: Stream, objects: Appending) -> Self {
        Self::new(stream, Some(objects))
    }

    fn new(stream: Stream, objects: Option<Appending>) -> Self {
        Self {
            cipher: stream.cipher(Purpose::Log),
            stream,
            records: 0,
            end: PAGE_BYTES as u64,
            failed: false,
            objects,
        }
    }

    /// The log, to list or to read.
    pub fn stream(&self) -> &Stream {
        &self.stream
    }

    /// The room that is left for records.
    pub fn free_bytes(&self) -> u64 {
        self.stream.room_bytes() - self.end
    }

    /// Adds a record, and returns once it is durable. After an error the record may exist or not,
    /// and the log takes no more.
    ///
    /// # Panics
    /// If the record does not fit.
    pub fn append(&mut self, text: &[u8]) -> Result<(), DiskError> {
        let bytes = Self::record_bytes(text.len());
        assert!(bytes <= self.free_bytes(), "the record does not fit");
        let length = u32::try_from(text.len()).expect("a record is below 4 GiB");
        if std::mem::replace(&mut self.failed, true) {
            return Err(DiskError::ReadOnly);
        }
        let pages = (bytes / PAGE_BYTES as u64) as u32;
        let mut record = Vec::with_capacity(bytes as usize);
        record.extend([pages, length].map(u32::to_le_bytes).as_flattened());
        record.extend(text);
        record.resize(bytes as usize, 0);
        let nonce = record_nonce(self.records, pages);
        self.cipher.seal(nonce, &mut record[FIELD_BYTES..]);

        let offset = self.end;
        (self.records, self.end) = (self.records + 1, offset + bytes);
        match &self.objects {
            Some(objects) => objects.append(&record)?,
            None => self.write_record(offset, &record)?,
        }
        self.failed = false;
        Ok(())
    }

    fn write_record(&self, offset: u64, record: &[u8]) -> Result<(), DiskError> {
        let space = self.stream.extent().space();
        space.check_writable()?;
        self.write(offset, record)?;
        space.sync()?;
        // The next sync will cover the mark. If it is lost before then, it only lags.
        self.write_mark()
    }

    fn write_mark(&self) -> Result<(), DiskError> {
        let mut page = [0; PAGE_BYTES];
        page[..FIELD_BYTES].copy_from_slice(&self.records.to_le_bytes());
        let sealed = &mut page[FIELD_BYTES..MARK_BYTES];
        self.cipher.seal(mark_nonce(self.records), sealed);
        let _mark = self.stream.extent().lock_mark();
        self.write(0, &page)
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> Result<(), DiskError> {
        let mut queue = IoQueue::new(self.stream.extent(), [bytes.len().min(TRANSFER_BYTES)])?;
        let offsets = (offset..).step_by(TRANSFER_BYTES);
        for (offset, piece) in offsets.zip(bytes.chunks(TRANSFER_BYTES)) {
            queue.buffer(0)[..piece.len()].copy_from_slice(piece);
            queue.write(0, offset, piece.len());
            queue.wait(0..1)?;
        }
        Ok(())
    }
}

impl Stream {
    /// Reads a log whole, and returns its records. If their number is `known`, exactly those.
    ///
    /// Otherwise the caller should record the number before it relies on them. Until then the host
    /// could complete a torn record, or damage one that the mark has not caught up with.
    pub fn read_log(&self, known: Option<u32>) -> Result<Vec<Vec<u8>>, DiskError> {
        let cipher = self.cipher(Purpose::Log);
        if let Place::Objects(objects) = &self.place {
            let open = |index, sealed: &[u8]| open_record(&cipher, index, sealed).ok_or(DAMAGED);
            return objects.read_records(known, open);
        }
        let sealed = self.read_room()?;
        let (first_page, mut rest) = sealed.split_at_checked(PAGE_BYTES).ok_or(DAMAGED)?;
        let least = known.or_else(|| open_mark(&cipher, first_page));
        let least = least.ok_or(DAMAGED)? as usize;

        let mut records = Vec::new();
        while known.is_none() || records.len() < least {
            let Some(text) = open_record(&cipher, records.len() as u32, rest) else {
                break;
            };
            rest = &rest[LogWriter::record_bytes(text.len()) as usize..];
            records.push(text);
        }
        (records.len() >= least).then_some(records).ok_or(DAMAGED)
    }

    fn read_room(&self) -> Result<Vec<u8>, DiskError> {
        let mut bytes = vec![0; self.room_bytes() as usize];
        let mut queue = IoQueue::new(self.extent(), [bytes.len().min(TRANSFER_BYTES)])?;
        let offsets = (0..).step_by(TRANSFER_BYTES);
        for (offset, piece) in offsets.zip(bytes.chunks_mut(TRANSFER_BYTES)) {
            queue.read(0, offset, piece.len());
            // Without `fallocate`, a file ends where its last write did.
            let found = queue.wait_for_some(0)?;
            piece[..found.len()].copy_from_slice(found);
        }
        Ok(bytes)
    }
}

fn open_mark(cipher: &Cipher, page: &[u8]) -> Option<u32> {
    let (records, sealed) = page[..MARK_BYTES].split_first_chunk()?;
    let records = u32::from_le_bytes(*records);
    let opened = cipher.open(mark_nonce(records), sealed, &mut [0; 16]);
    opened.ok().map(|()| records)
}

/// The text of record `index`, if that is what `bytes` starts with.
fn open_record(cipher: &Cipher, index: u32, bytes: &[u8]) -> Option<Vec<u8>> {
    let pages = u32::from_le_bytes(*bytes.first_chunk()?);
    let sealed = bytes.get(FIELD_BYTES..(pages as usize).checked_mul(PAGE_BYTES)?)?;
    let mut body = vec![0; sealed.len() - TAG_BYTES];
    let nonce = record_nonce(index, pages);
    cipher.open(nonce, sealed, &mut body).ok()?;
    let (length, text) = body.split_first_chunk()?;
    Some(text.get(..u32::from_le_bytes(*length) as usize)?.to_vec())
}
