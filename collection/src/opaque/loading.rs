//! Building a replica from the records: a small one while its user waits, and a large one in the
//! background.

use std::sync::{Arc, RwLock};
use std::time::Instant;

use super::{Journal, Loaded, Opaque, Replica};
use crate::error::Cause;
use crate::live::{Phase, retry_pause};
use crate::stored::{unframe, visit_framed};
use crate::{Error, ErrorKind, lock};

/// Those to load in the background.
pub(super) struct Attempts {
    failures: u32,
    /// When the next may start. `None` while one runs, and if none could succeed.
    next: Option<Instant>,
}

impl Attempts {
    pub(super) fn new() -> Self {
        Self {
            failures: 0,
            next: Some(Instant::now()),
        }
    }
}

impl Opaque {
    pub(crate) fn load<R: Replica>(self: &Arc<Self>) -> Result<Loaded<R>, Error> {
        let in_use = self.storage.budget.parking().start_using(&self.usage);
        self.start_loading_if_large::<R>();
        self.status.check_loaded()?;
        let replica = match self.replica() {
            Some(replica) => replica,
            None => self.wake().map_err(|cause| self.failure_to_load(cause))?,
        };
        Ok(Loaded::new(Arc::clone(self), replica, in_use))
    }

    pub(crate) fn start_loading_if_large<R: Replica>(self: &Arc<Self>) {
        if self.replica::<R>().is_some() || self.is_parkable() || self.status.has_ended() {
            return;
        }
        let mut attempts = lock(&self.attempts);
        if attempts.next.take_if(|at| *at <= Instant::now()).is_none() {
            return;
        }
        self.status.set(Phase::Loading);
        drop(attempts);
        let (this, name) = (Arc::clone(self), format!("collection-{}", self.number));
        let load = move || this.end_attempt(this.load_in_turn::<R>());
        if let Err(cause) = self.threads.spawn(name, load) {
            self.end_attempt(Err(cause));
        }
    }

    pub(crate) fn fail_for_good(&self, cause: Cause) {
        lock(&self.attempts).next = None;
        self.status.set(Phase::Failed(cause.into()));
    }

    fn load_in_turn<R: Replica>(self: &Arc<Self>) -> Result<(), Cause> {
        let _turn = self.storage.turn_to_load(|| self.status.check_wanted())?;
        let started = Instant::now();
        self.wake::<R>()?;
        let (number, elapsed) = (self.number, started.elapsed());
        tracing::info!("collection {number} loaded in {elapsed:.1?}");
        Ok(())
    }

    fn end_attempt(&self, outcome: Result<(), Cause>) {
        let Err(cause) = outcome else {
            return self.status.set(Phase::Ready);
        };
        let mut attempts = lock(&self.attempts);
        attempts.failures += 1;
        attempts.next = Some(Instant::now() + retry_pause(attempts.failures));
        self.status.set(Phase::Failed(self.failure_to_load(cause)));
    }

    fn failure_to_load(&self, cause: Cause) -> Error {
        if let Err(ended) = self.status.check_wanted() {
            return ended.into();
        }
        let error = Error::from(Cause::LoadFailed(cause.into()));
        if error.kind() != ErrorKind::Busy {
            tracing::error!("collection {}: {error}", self.number);
        }
        error
    }

    fn replica<R: Replica>(&self) -> Option<Arc<RwLock<R>>> {
        let replica = lock(&self.replica).clone()?.downcast();
        Some(replica.expect("a collection has one type of replica"))
    }

    fn wake<R: Replica>(self: &Arc<Self>) -> Result<Arc<RwLock<R>>, Cause> {
        let _turn = lock(&self.turn);
        if let Some(replica) = self.replica() {
            return Ok(replica);
        }
        let replica = self.replay::<R>();
        let replica = replica.inspect_err(|_| lock(&self.journal).note_parked())?;
        let replica = Arc::new(RwLock::new(replica));
        *lock(&self.replica) = Some(replica.clone());
        let (parking, this) = (self.storage.budget.parking(), Arc::downgrade(self));
        parking.enter(&self.usage, this);
        Ok(replica)
    }

    /// What is stored is authenticated, so what the replica refuses is from a later release.
    fn replay<R: Replica>(&self) -> Result<R, Cause> {
        self.with_journal(Journal::count_log)?;
        let stored = self.pin()?;
        let mut replica = R::new(&self.header).map_err(|_| Cause::UnknownFormat)?;
        let mut peak_bytes = replica.memory_bytes();
        lock(&self.journal).book_replica(peak_bytes)?;

        let mut apply = |record: &[u8]| {
            self.status.check_wanted()?;
            let checked = replica.check(record).map_err(|_| Cause::UnknownFormat)?;
            replica.apply(checked.change);
            peak_bytes = peak_bytes.max(replica.memory_bytes());
            match peak_bytes > stored.descriptor().memory_bytes {
                true => lock(&self.journal).book_replica(peak_bytes),
                false => Ok(()),
            }
        };
        visit_framed(&stored.snapshot.stream, &mut apply)?;
        for segment in &stored.segments {
            for text in segment.stream.read_log(segment.records)? {
                unframe(&text)?.into_iter().try_for_each(&mut apply)?;
            }
        }
        lock(&self.journal).settle(peak_bytes);
        Ok(replica)
    }
}
