//! Running a collection's merges one at a time, and keeping its writes from outrunning them.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use super::{Live, retry_pause};
use crate::error::Cause;
use crate::progress::Stage;
use crate::{Error, lock};

/// As a merge starts, the next may have this share of a log. The rest is released as the merge goes
/// on, so that a writer that is too fast waits a little at every write, and never for a whole merge.
const UNPACED_SHARE: f32 = 0.4;
const PACING_INTERVAL: Duration = Duration::from_millis(5);

#[derive(Default)]
pub(super) struct Merger {
    state: Mutex<State>,
    finished: Condvar,
    /// The bits of the fraction of the current merge that is done. They rise as it does.
    progress: AtomicU32,
}

#[derive(Default)]
struct State {
    is_running: bool,
    /// Callers that wait to merge on their own threads. They go before the background.
    claimants: usize,
    failures: u32,
    /// Why the last merge failed, and when the background may try again.
    failure: Option<(Error, Instant)>,
}

/// The right to merge. Dropping it hands that on, even in a panic.
struct Turn(Arc<Live>);

impl Drop for Turn {
    fn drop(&mut self) {
        lock(&self.0.merger.state).is_running = false;
        self.0.merger.finished.notify_all();
    }
}

impl Merger {
    fn wait_for_turn(&self) -> MutexGuard<'_, State> {
        let mut state = lock(&self.state);
        state.claimants += 1;
        let waited = self.finished.wait_while(state, |state| state.is_running);
        state = waited.unwrap_or_else(PoisonError::into_inner);
        state.claimants -= 1;
        state
    }

    /// Waits for the current merge. The collection must have ended, so that no other starts.
    pub(super) fn wait_until_idle(&self) {
        drop(self.wait_for_turn());
    }
}

impl Live {
    /// Starts a merge in the background if the log has reached its limit.
    pub(super) fn merge_if_due(self: &Arc<Self>) {
        if self.status.check_loaded().is_err() || !self.engine.backlog().wants_merge {
            return;
        }
        let mut state = lock(&self.merger.state);
        let is_resting = (state.failure.as_ref()).is_some_and(|(_, until)| Instant::now() < *until);
        if state.is_running || state.claimants > 0 || is_resting || self.status.has_ended() {
            return;
        }
        let (live, name) = (Arc::clone(self), format!("merge-{}", self.engine.number));
        let spawned = self.threads.spawn(name, move || {
            let turn = Turn(Arc::clone(&live));
            // The log may have been merged since it was looked at.
            if live.engine.backlog().wants_merge {
                // A failure is noted for the writers.
                let _ = live.merge(&turn);
            }
            drop(turn);
            live.merge_if_due();
        });
        match spawned {
            Ok(()) => state.is_running = true,
            Err(cause) => state.failure = Some((cause.into(), Instant::now())),
        }
    }

    /// Merges all that has been written, on this thread.
    pub(crate) fn compact(self: &Arc<Self>) -> Result<(), Error> {
        self.merger.wait_for_turn().is_running = true;
        let turn = Turn(Arc::clone(self));
        // A merge that failed has left its writes frozen, and they go first.
        let merges = 1 + usize::from(self.engine.backlog().is_frozen);
        let merged = (0..merges).try_for_each(|_| self.merge(&turn));
        drop(turn);
        self.merge_if_due();
        merged
    }

    fn merge(self: &Arc<Self>, _: &Turn) -> Result<(), Error> {
        self.status.check_loaded()?;
        let merged = self.wake().and_then(|_awake| Ok(self.merge_with_room()?));
        self.merger.progress.store(0, Ordering::Relaxed);

        let mut state = lock(&self.merger.state);
        let Err(error) = merged else {
            (state.failures, state.failure) = (0, None);
            return Ok(());
        };
        self.status.check_loaded()?;
        let error = Error::from(Cause::MergeFailed(error));
        tracing::error!("collection {}: {error}", self.engine.number);
        state.failures += 1;
        state.failure = Some((error.clone(), Instant::now() + retry_pause(state.failures)));
        Err(error)
    }

    fn merge_with_room(&self) -> Result<(), Cause> {
        let (engine, budget) = (&self.engine, &self.engine.storage.budget);
        if !engine.has_work_to_merge() {
            return Ok(());
        }
        let _room = loop {
            match budget.merge_room(engine.backlog().merge_memory) {
                Some(room) => break room,
                None => self
                    .check_wanted()
                    .map(|()| thread::sleep(PACING_INTERVAL))?,
            }
        };
        let started = Instant::now();
        engine.merge(&|stage, done| {
            let progress = overall_progress(stage, done).to_bits();
            self.merger.progress.fetch_max(progress, Ordering::Relaxed);
            self.check_wanted()
        })?;
        let (number, elapsed) = (engine.number, started.elapsed());
        tracing::info!("collection {number} merged in {elapsed:.1?}");
        Ok(())
    }

    /// Returns when the log has room for another write.
    pub(super) fn pace(self: &Arc<Self>) -> Result<(), Error> {
        loop {
            self.status.check_loaded()?;
            let backlog = self.engine.backlog();
            let progress = f32::from_bits(self.merger.progress.load(Ordering::Relaxed));
            let allowed = match backlog.is_frozen {
                true => UNPACED_SHARE + (1.0 - UNPACED_SHARE) * progress,
                false => 1.0,
            };
            if backlog.fill < allowed {
                return Ok(());
            }
            self.merge_if_due();
            let state = lock(&self.merger.state);
            if let Some((error, _)) = state.failure.as_ref().filter(|_| !state.is_running) {
                return Err(error.clone());
            }
            drop(self.merger.finished.wait_timeout(state, PACING_INTERVAL));
        }
    }
}

/// By the time that each stage of a large merge takes.
fn overall_progress(stage: Stage, done: f32) -> f32 {
    let (start, end) = match stage {
        Stage::Receiving | Stage::Training => (0.0, 0.1),
        Stage::Encoding => (0.1, 0.25),
        Stage::Linking => (0.25, 0.55),
        Stage::Writing => (0.55, 0.85),
        Stage::Loading => (0.85, 1.0),
    };
    start + (end - start) * done
}
