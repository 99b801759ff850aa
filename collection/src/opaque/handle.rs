//! The handle through which an opaque collection is reached.

use std::sync::{Arc, Weak};

use super::{Journal, Loaded, Opaque, Replica};
use crate::error::Cause;
use crate::heads::Published;
use crate::live::Status;
use crate::{Error, LogHead, lock};

/// A header and a sequence of records, which mean something only to a [`Replica`]. Clones refer to
/// the same collection.
///
/// It is sealed, charged, backed up and checked for rollback like any other. But the host sees the
/// size of every record.
#[derive(Clone)]
pub struct OpaqueCollection {
    number: u32,
    header: Arc<[u8]>,
    status: Arc<Status>,
    /// Outlasts a drop, for the replies to the requests that it waited for.
    history: Arc<Published>,
    /// Weak, so that a handle that is left over keeps neither memory nor the volume.
    opaque: Weak<Opaque>,
}

impl OpaqueCollection {
    pub(crate) fn of(opaque: &Arc<Opaque>) -> Self {
        Self {
            number: opaque.number,
            header: Arc::clone(&opaque.header),
            status: Arc::clone(&opaque.status),
            history: Arc::clone(&opaque.history),
            opaque: Arc::downgrade(opaque),
        }
    }

    /// The number that stands for this collection in logs.
    pub fn number(&self) -> u32 {
        self.number
    }

    /// What it was made with, or nothing if that is damaged along with its name.
    pub fn header(&self) -> &[u8] {
        &self.header
    }

    /// The room that it takes on the volume. This may wait for a write.
    pub fn stored_bytes(&self) -> Result<u64, Error> {
        Ok(lock(&self.open()?.journal).stored_bytes())
    }

    /// Its replica, which is built from the records unless it is in memory. A collection of more
    /// than 128 MiB loads in the background, and answers [`Loading`](crate::ErrorKind::Loading)
    /// meanwhile. A smaller one is parked when it is idle and its memory is needed.
    ///
    /// # Panics
    /// If it is in memory as another type.
    pub fn load<R: Replica>(&self) -> Result<Loaded<R>, Error> {
        self.open()?.load()
    }

    /// As [`Collection::head`](crate::Collection::head).
    pub fn head(&self) -> Option<LogHead> {
        self.history.head(self.number)
    }

    /// As [`Collection::check_head`](crate::Collection::check_head). It needs no replica.
    pub fn check_head(&self, head: &LogHead) -> Result<(), Error> {
        let check = || self.history.check(self.number, head);
        if check().is_none() {
            self.open()?.with_journal(Journal::count_log)?;
        }
        Ok(check().unwrap_or(Err(Cause::Loading))?)
    }

    fn open(&self) -> Result<Arc<Opaque>, Cause> {
        self.status.check_wanted()?;
        self.opaque.upgrade().ok_or(Cause::Closed)
    }
}
