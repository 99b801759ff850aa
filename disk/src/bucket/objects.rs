//! The numbered objects of one stream or log, held for as long as anything uses them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use super::Condition;
use super::folder::Folder;
use super::requests::side_by_side;
use crate::DiskError;
use crate::key::Salt;

/// A stream is cut into objects of this size, so no upload has parts, or can be left unfinished.
pub(super) const OBJECT_BYTES: u64 = 8 << 20;

pub(crate) struct Objects {
    folder: Arc<Folder>,
    /// The catalogue's generation when it was made.
    pub(super) born: u64,
    /// What its objects' names start with.
    stem: String,
    pub(crate) room_bytes: u64,
    /// The objects of a stream, or the records that a log has so far.
    count: AtomicU32,
    /// Whether it is a log that some process may still append to.
    is_open: AtomicBool,
    /// A catalogue may name it, so dropping must leave the objects alone.
    is_durable: AtomicBool,
}

/// How far a log has got, or how many objects a stream has.
#[derive(Clone, Copy)]
pub(super) struct Progress {
    pub(super) count: u32,
    pub(super) is_open: bool,
}

impl Objects {
    pub(super) fn new(
        folder: &Arc<Folder>,
        (born, salt): (u64, &Salt),
        room_bytes: u64,
        progress: Progress,
    ) -> Arc<Self> {
        Arc::new(Self {
            stem: stem(&folder.name, born, salt),
            folder: Arc::clone(folder),
            born,
            room_bytes,
            count: progress.count.into(),
            is_open: progress.is_open.into(),
            is_durable: false.into(),
        })
    }

    pub(super) fn progress(&self) -> Progress {
        // In this order, so that the count of a closed log is its last.
        let is_open = self.is_open.load(Ordering::SeqCst);
        let count = self.count.load(Ordering::SeqCst);
        Progress { count, is_open }
    }

    pub(super) fn set_durable(&self, is_durable: bool) {
        self.is_durable.store(is_durable, Ordering::Relaxed);
    }

    pub(super) fn write(&self, number: u32, bytes: &[u8]) -> Result<(), DiskError> {
        let name = object_name(&self.stem, number);
        let written = self.folder.store.put(&name, bytes, Condition::Absent)?;
        written.map(drop).ok_or(DiskError::Damaged("a new object"))
    }

    pub(super) fn read(&self, number: u32, bytes_max: u64) -> Result<Vec<u8>, DiskError> {
        let name = object_name(&self.stem, number);
        let found = self.folder.store.get(&name, bytes_max as usize)?;
        (found.map(|found| found.bytes)).ok_or(DiskError::ObjectMissing(name))
    }

    /// Gives `open` the number and the bytes of each record of a log, or of the first `known`.
    pub(crate) fn read_records<T: Send>(
        &self,
        known: Option<u32>,
        open: impl Fn(u32, &[u8]) -> Result<T, DiskError> + Sync,
    ) -> Result<Vec<T>, DiskError> {
        side_by_side(known.unwrap_or(self.progress().count) as usize, |number| {
            open(number as u32, &self.read(number as u32, self.room_bytes)?)
        })
    }
}

impl Drop for Objects {
    fn drop(&mut self) {
        if !*self.is_durable.get_mut() {
            let names = (0..*self.count.get_mut()).map(|number| object_name(&self.stem, number));
            self.folder.discard(names.collect());
        }
    }
}

/// The right to append to a log. Dropping it closes the log.
pub(crate) struct Appending(pub(super) Arc<Objects>);

impl Appending {
    /// Returns once the record is durable. It fails if another opening has put its stop there.
    pub(crate) fn append(&self, record: &[u8]) -> Result<(), DiskError> {
        let Self(log) = self;
        let name = object_name(&log.stem, log.progress().count);
        (log.folder).make_durable(|store| store.put(&name, record, Condition::Absent))?;
        log.count.fetch_add(1, Ordering::SeqCst);
        Ok(())
    }
}

impl Drop for Appending {
    fn drop(&mut self) {
        self.0.is_open.store(false, Ordering::SeqCst);
    }
}

pub(super) fn stem(folder: &str, born: u64, salt: &Salt) -> String {
    format!("{folder}/{born}-{}", hex(&salt.0[..16]))
}

pub(super) fn object_name(stem: &str, number: u32) -> String {
    format!("{stem}.{number}")
}

/// The stem, birth and number in an object's name, unless it is someone else's.
pub(super) fn parse_name<'a>(folder: &str, name: &'a str) -> Option<(&'a str, u64, u32)> {
    let (stem, number) = name.rsplit_once('.')?;
    let (born, digits) = stem
        .strip_prefix(folder)?
        .strip_prefix('/')?
        .split_once('-')?;
    let is_salt = digits.len() == 32 && digits.bytes().all(|digit| digit.is_ascii_hexdigit());
    is_salt.then_some((stem, born.parse().ok()?, number.parse().ok()?))
}

pub(super) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
