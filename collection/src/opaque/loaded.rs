//! Reading and writing an opaque collection whose replica is in memory.

use std::ops::Deref;
use std::sync::{Arc, PoisonError, RwLock, RwLockWriteGuard};
use std::time::Instant;

use sottovec_disk::Stream;

use super::{Checked, Opaque, Replica, Turn};
use crate::budget::InUse;
use crate::error::Cause;
use crate::stored::{OpaqueDescriptor, Snapshot, frame, framed_bytes};
use crate::{Error, ErrorKind, lock};

/// No snapshot is due that would free less than this.
const SLACK_BYTES: u64 = 8 << 20;

/// An [`OpaqueCollection`](crate::OpaqueCollection) with its replica. While this or a clone exists,
/// the replica is not parked and the volume stays open, so keep it for one request.
pub struct Loaded<R> {
    opaque: Arc<Opaque>,
    replica: Arc<RwLock<R>>,
    in_use: Arc<InUse>,
}

impl<R> Clone for Loaded<R> {
    fn clone(&self) -> Self {
        Self {
            opaque: Arc::clone(&self.opaque),
            replica: Arc::clone(&self.replica),
            in_use: Arc::clone(&self.in_use),
        }
    }
}

impl<R: Replica> Loaded<R> {
    pub(super) fn new(opaque: Arc<Opaque>, replica: Arc<RwLock<R>>, in_use: InUse) -> Self {
        Self {
            opaque,
            replica,
            in_use: Arc::new(in_use),
        }
    }

    /// The replica, between two writes. This waits while one is applied, but never for the disk.
    /// Let go of it before any other call.
    pub fn read(&self) -> impl Deref<Target = R> {
        self.replica.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Checks a record, books its room, makes it durable and applies it, and returns the replica's
    /// reply. If it fails with [`Internal`](ErrorKind::Internal), the record may still be there
    /// when the volume is next opened.
    ///
    /// Writes take turns, with each other and with snapshots. A write starts a snapshot in the
    /// background once that would free half of the collection's disk, or a third of its memory.
    pub fn write(&self, record: &[u8]) -> Result<Vec<u8>, R::Error> {
        let mut turn = lock(&self.opaque.turn);
        self.opaque.status.check_loaded()?;
        let checked = self.read().check(record)?;
        let admitted = match self.admit(record, checked) {
            Err(error) if error.kind() == ErrorKind::NoRoom => {
                self.make_room(&mut turn);
                let checked = self.read().check(record).ok();
                checked.map_or(Err(error), |checked| self.admit(record, checked))
            }
            admitted => admitted,
        };
        let reply = admitted.map(|change| self.replica_mut().apply(change));
        self.settle();
        if self.wants_snapshot(&turn) {
            self.start_snapshot();
        }
        Ok(reply?)
    }

    /// Replaces all records by the replica's snapshot, atomically. Reads go on meanwhile.
    pub fn compact(&self) -> Result<(), Error> {
        let mut turn = lock(&self.opaque.turn);
        self.opaque.status.check_loaded()?;
        match self.has_log() {
            true => self.replace_records(&mut turn),
            false => Ok(()),
        }
    }

    fn admit(&self, record: &[u8], checked: Checked<R::Change>) -> Result<R::Change, Error> {
        let memory_bytes = self.read().memory_bytes() + checked.memory_bytes;
        let framed = checked.must_be_stored.then(|| frame(record)).transpose()?;
        self.opaque.with_journal(|journal| {
            // After a failed append the replica may lack a stored record, so no reply of its holds.
            journal.listed.check_writable()?;
            match &framed {
                Some(framed) => journal.append(framed, memory_bytes, checked.only_adds),
                None => journal.book_replica(memory_bytes),
            }
        })?;
        Ok(checked.change)
    }

    /// A snapshot gives back the room of all that has been undone, or never finished. One that would
    /// free little is not worth writing the whole collection for.
    fn make_room(&self, turn: &mut Turn) {
        self.replica_mut().drop_unfinished();
        let is_worth = |booked: u64, needed: u64| needed < booked - (booked / 32).min(SLACK_BYTES);
        let (journal, replica) = (lock(&self.opaque.journal), self.read());
        let frees_enough = is_worth(journal.stored_bytes(), snapshot_bytes(&*replica))
            || is_worth(journal.descriptor().memory_bytes, replica.memory_bytes());
        drop((journal, replica));
        if frees_enough && self.has_log() {
            // A failure is logged, and the write is refused again.
            let _ = self.replace_records(turn);
        }
    }

    fn replica_mut(&self) -> RwLockWriteGuard<'_, R> {
        self.replica.write().unwrap_or_else(PoisonError::into_inner)
    }

    fn settle(&self) {
        let memory_bytes = self.read().memory_bytes();
        lock(&self.opaque.journal).settle(memory_bytes);
    }

    fn has_log(&self) -> bool {
        let journal = lock(&self.opaque.journal);
        !journal.listed.stored().segments.is_empty()
    }

    fn wants_snapshot(&self, turn: &Turn) -> bool {
        let (journal, replica) = (lock(&self.opaque.journal), self.read());
        let (stored_bytes, booked_bytes) =
            (journal.stored_bytes(), journal.descriptor().memory_bytes);
        let wastes_disk = stored_bytes > 2 * snapshot_bytes(&*replica) + SLACK_BYTES;
        let wastes_memory = booked_bytes > replica.memory_bytes() / 2 * 3 + SLACK_BYTES;
        let may_retry = stored_bytes >= turn.retry_snapshot_at_bytes;
        (wastes_disk || wastes_memory) && may_retry && replica.snapshot().is_some()
    }

    fn start_snapshot(&self) {
        let (this, number) = (self.clone(), self.opaque.number);
        let snapshot = move || {
            let mut turn = lock(&this.opaque.turn);
            // Other writes may have had the turn first.
            if this.wants_snapshot(&turn) {
                // A failure is logged, and harms no write.
                let _ = this.replace_records(&mut turn);
            }
        };
        let name = format!("merge-{number}");
        if let Err(cause) = self.opaque.threads.spawn(name, snapshot) {
            tracing::error!("collection {number}: {cause}");
        }
    }

    fn replace_records(&self, turn: &mut Turn) -> Result<(), Error> {
        let (opaque, started) = (&self.opaque, Instant::now());
        let cause = match self.write_and_install_snapshot() {
            Ok(()) => {
                let (number, elapsed) = (opaque.number, started.elapsed());
                tracing::info!("collection {number} merged in {elapsed:.1?}");
                turn.retry_snapshot_at_bytes = 0;
                return Ok(());
            }
            Err(cause @ Cause::NoSnapshotNow) => return Err(cause.into()),
            Err(cause) => cause,
        };
        opaque.status.check_loaded()?;
        let error = Error::from(Cause::MergeFailed(cause.into()));
        tracing::error!("collection {}: {error}", opaque.number);
        turn.retry_snapshot_at_bytes = lock(&opaque.journal).stored_bytes() + SLACK_BYTES;
        Err(error)
    }

    /// The caller has the turn, so no writer waits for the replica and holds up its readers.
    fn write_and_install_snapshot(&self) -> Result<(), Cause> {
        let (opaque, replica) = (&self.opaque, self.read());
        let records = replica.snapshot().ok_or(Cause::NoSnapshotNow)?;
        let descriptor = OpaqueDescriptor {
            snapshot_bytes: snapshot_bytes(&*replica),
            memory_bytes: replica.memory_bytes(),
            ..lock(&opaque.journal).descriptor()
        };
        opaque.status.check_wanted()?;
        let room_bytes = Stream::sealed_bytes(descriptor.snapshot_bytes);
        let _both_copies = opaque.storage.budget.lend_disk(room_bytes)?;
        let stream = self.store(records, descriptor.snapshot_bytes)?;
        drop(opaque.with_journal(|journal| journal.install(Snapshot { descriptor, stream }))?);
        lock(&opaque.journal).settle(descriptor.memory_bytes);
        Ok(())
    }

    fn store(&self, records: impl Iterator<Item = Vec<u8>>, bytes: u64) -> Result<Stream, Cause> {
        let (mut writer, mut left_bytes) = (self.opaque.storage.create_stream(bytes)?, bytes);
        for record in records {
            self.opaque.status.check_wanted()?;
            let framed = frame(&record)?;
            left_bytes =
                (left_bytes.checked_sub(framed.len() as u64)).ok_or(Cause::SnapshotSize)?;
            writer.write(&framed)?;
        }
        match left_bytes {
            0 => Ok(writer.finish()?),
            _ => Err(Cause::SnapshotSize),
        }
    }
}

fn snapshot_bytes(replica: &impl Replica) -> u64 {
    let (records, bytes) = replica.snapshot_size();
    framed_bytes(records, bytes)
}
