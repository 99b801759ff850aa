//! The threads around an [`Engine`]: one that loads and reads, one for each merge, and the
//! callers' own for writes.

mod group;
mod merger;
mod status;
mod worker;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, SyncSender, TrySendError};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use self::group::Group;
use self::merger::Merger;
pub(crate) use self::status::{Phase, Status};
use self::worker::{Message, Worker};
use crate::engine::{Engine, Task};
use crate::error::Cause;
use crate::stored::Write;
use crate::{Error, ErrorKind, Ticket, lock};

/// Past these, more requests are refused as busy.
const MAX_WAITING_READS: usize = 1024;
const MAX_WAITING_WRITES: usize = 256;

pub(crate) struct Live {
    pub(crate) engine: Engine,
    pub(crate) status: Arc<Status>,
    inbox: SyncSender<Message>,
    worker: Mutex<Option<JoinHandle<()>>>,
    waiting_writes: AtomicUsize,
    group: Group,
    merger: Merger,
}

impl Live {
    /// Starts the collection's thread, which loads it unless it is loaded already.
    pub(crate) fn start(engine: Engine) -> Arc<Self> {
        let (sender, inbox) = mpsc::sync_channel(MAX_WAITING_READS);
        let phase = match engine.is_loaded() {
            true => Phase::Ready,
            false => Phase::Loading,
        };
        let thread = thread::Builder::new().name(format!("collection-{}", engine.number));
        let live = Arc::new(Self {
            engine,
            status: Arc::new(Status::new(phase)),
            inbox: sender,
            worker: Mutex::default(),
            waiting_writes: 0.into(),
            group: Group::default(),
            merger: Merger::default(),
        });
        let served = Arc::clone(&live);
        match thread.spawn(move || {
            Worker {
                live: served,
                inbox,
            }
            .run()
        }) {
            Ok(thread) => *lock(&live.worker) = Some(thread),
            Err(cause) => live.status.set(Phase::Failed(Cause::Thread(cause).into())),
        }
        live
    }

    pub(crate) fn read(&self, task: Task, ticket: Ticket) {
        match self.inbox.try_send(Message::Read(task.into(), ticket)) {
            Err(TrySendError::Full(Message::Read(task, _))) => task.refuse(Cause::TooManyRequests),
            Err(TrySendError::Disconnected(Message::Read(task, _))) => task.refuse(Cause::Closed),
            _ => {}
        }
    }

    /// Returns once the write is durable and visible.
    pub(crate) fn write(self: &Arc<Self>, write: Write) -> Result<(), Error> {
        let outcome = match self.waiting_writes.fetch_add(1, Ordering::Relaxed) {
            ..MAX_WAITING_WRITES => self.write_in_turn(&Arc::new(write)),
            _ => Err(Cause::TooManyRequests.into()),
        };
        self.waiting_writes.fetch_sub(1, Ordering::Relaxed);
        self.merge_if_due();
        outcome
    }

    fn write_in_turn(self: &Arc<Self>, write: &Arc<Write>) -> Result<(), Error> {
        self.pace()?;
        match self.group.commit(&self.engine, write) {
            // A merge gives back the room of the log and the delta, and that booked for itself.
            Err(error) if error.kind() == ErrorKind::NoRoom && self.engine.has_work_to_merge() => {
                self.compact()?;
                self.group.commit(&self.engine, write)
            }
            outcome => outcome,
        }
    }

    /// Cancels a load or a merge, finishes the reads that were handed in, and waits for all that.
    /// The status must say why.
    pub(crate) fn stop(&self) {
        // These fail only if the thread has ended already, or has panicked and printed that.
        let _ = self.inbox.send(Message::Close);
        let thread = lock(&self.worker).take();
        let _ = thread.map(JoinHandle::join);
        self.merger.join();
    }

    fn check_wanted(&self) -> Result<(), Cause> {
        (!self.status.has_ended())
            .then_some(())
            .ok_or(Cause::Closed)
    }
}

/// The wait before a load or a merge that has failed so many times in a row is tried again.
fn retry_pause(failures: u32) -> Duration {
    Duration::from_secs(2_u64.saturating_pow(failures - 1).min(300))
}
