//! Collections of records that only their user can read, such as a client's ciphertext.
//!
//! They lie in the same kinds of streams as the oblivious ones, under the same keys. Nothing here
//! is oblivious: the host sees the size and the time of every record.

mod handle;
mod journal;
mod loaded;
mod loading;
mod replica;

use std::any::Any;
use std::sync::{Arc, Mutex};

use sottovec_disk::Change;

pub use self::handle::OpaqueCollection;
use self::journal::Journal;
pub(crate) use self::journal::{logless_cost, stored_cost};
pub use self::loaded::Loaded;
use self::loading::Attempts;
pub use self::replica::{Checked, MAX_HEADER_BYTES, MAX_RECORD_BYTES, Replica};
use crate::budget::{Booking, Parkable, Usage};
use crate::error::Cause;
use crate::heads::Published;
use crate::live::{Phase, Status, Threads};
use crate::storage::Storage;
use crate::stored::{Manifest, OpaqueDescriptor, Snapshot, Stored};
use crate::{lock, try_lock};

pub(crate) struct Opaque {
    pub(crate) number: u32,
    pub(crate) status: Arc<Status>,
    header: Arc<[u8]>,
    storage: Arc<Storage>,
    /// Held by a load, a write and a snapshot, also across their I/O. It is locked first.
    turn: Mutex<Turn>,
    /// Held across appends and commits.
    journal: Mutex<Journal>,
    history: Arc<Published>,
    /// A `RwLock` of the replica. `None` until it is loaded, and while it is parked.
    replica: Mutex<Option<Arc<dyn Any + Send + Sync>>>,
    usage: Arc<Usage>,
    attempts: Mutex<Attempts>,
    threads: Threads,
}

#[derive(Default)]
struct Turn {
    /// After a snapshot has failed, the next waits until the collection has grown to this.
    retry_snapshot_at_bytes: u64,
}

impl Opaque {
    /// Takes over a collection's streams, with the room that has been booked for it so far.
    pub(crate) fn new(
        storage: &Arc<Storage>,
        stored: Stored<OpaqueDescriptor>,
        manifest: Manifest,
        booking: Booking,
    ) -> Arc<Self> {
        let journal = Journal::new(storage, stored, booking);
        Arc::new(Self {
            number: journal.descriptor().number,
            status: Arc::new(Status::new(Phase::Ready)),
            header: manifest.header.into(),
            storage: Arc::clone(storage),
            turn: Mutex::default(),
            history: Arc::new(Published::new(journal.listed.history())),
            journal: Mutex::new(journal),
            replica: Mutex::default(),
            usage: Arc::default(),
            attempts: Mutex::new(Attempts::new()),
            threads: Threads::default(),
        })
    }

    /// Commits a collection with no records.
    pub(crate) fn create(
        storage: &Arc<Storage>,
        number: u32,
        manifest: Manifest,
    ) -> Result<Arc<Self>, Cause> {
        if manifest.header.len() > MAX_HEADER_BYTES {
            return Err(Cause::HeaderSize);
        }
        let descriptor = OpaqueDescriptor::new(number, storage.tenant);
        let mut booking = Booking::new(&storage.budget);
        booking.resize(logless_cost(&descriptor))?;
        let snapshot = Snapshot::empty(descriptor, storage)?;
        let stored = Stored::new(manifest.store(storage)?, snapshot, Vec::new());
        let mut change = Change::default();
        stored.list(&mut change);
        storage.commit(change)?;
        Ok(Self::new(storage, stored, manifest, booking))
    }

    /// The collection as of now.
    pub(crate) fn pin(&self) -> Result<Stored<OpaqueDescriptor>, Cause> {
        lock(&self.journal).listed.pin()
    }

    pub(crate) fn remove(&self) -> Result<(), Cause> {
        lock(&self.journal).listed.remove()
    }

    /// Waits for a load or a snapshot in the background. The status must say why it should end.
    pub(crate) fn stop(&self) {
        self.threads.wait();
    }

    /// Whether it loads so fast that a request can wait for that.
    pub(crate) fn is_parkable(&self) -> bool {
        lock(&self.journal).is_parkable()
    }

    /// For whatever may change the history.
    fn with_journal<T>(&self, change: impl FnOnce(&mut Journal) -> T) -> T {
        let mut journal = lock(&self.journal);
        let outcome = change(&mut journal);
        self.history.set(journal.listed.history());
        outcome
    }

    fn leave_parking(&self) {
        (self.storage.budget.parking()).leave(&self.usage);
    }
}

impl Parkable for Opaque {
    fn park(&self) -> bool {
        let Some(_turn) = try_lock(&self.turn) else {
            return false;
        };
        let journal = try_lock(&self.journal).filter(|journal| journal.is_parkable());
        let Some(mut journal) = journal else {
            return false;
        };
        // A user announces itself first and looks for the replica then, so one of us sees the other.
        let replica = lock(&self.replica).take_if(|_| self.usage.is_idle());
        if replica.is_none() {
            return false;
        }
        drop(replica);
        journal.note_parked();
        self.leave_parking();
        tracing::debug!("collection {} parked", self.number);
        true
    }
}

impl Drop for Opaque {
    fn drop(&mut self) {
        self.leave_parking();
    }
}
