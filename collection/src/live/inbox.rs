//! The reads that wait for a collection's thread, and whether it has one.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::engine::Task;
use crate::error::Cause;
use crate::{Ticket, lock};

/// Past this, more reads are refused as busy.
const MAX_WAITING_READS: usize = 1024;

/// A read that has waited this long is refused as busy, before its client gives up, if at least so
/// many wait behind it. With fewer, one slow request has held them up, and they soon catch up.
const WAIT_MAX: Duration = Duration::from_secs(4);
const OVERLOAD_READS: usize = 64;

pub(super) struct Read {
    pub(super) task: Box<Task>,
    ticket: Ticket,
    arrival: Instant,
}

impl Read {
    pub(super) fn new(task: Task, ticket: Ticket) -> Self {
        Self {
            task: task.into(),
            ticket,
            arrival: Instant::now(),
        }
    }

    /// Whether it should still be started, with so many others waiting.
    pub(super) fn check_wanted(&self, waiting: usize) -> Result<(), Cause> {
        if self.ticket.is_withdrawn() {
            return Err(Cause::Withdrawn);
        }
        let is_overdue = waiting >= OVERLOAD_READS && self.arrival.elapsed() > WAIT_MAX;
        (!is_overdue).then_some(()).ok_or(Cause::TooManyRequests)
    }
}

#[derive(Default)]
pub(super) struct Inbox {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    reads: VecDeque<Read>,
    has_worker: bool,
    /// Whether the worker must look at the collection's status again.
    is_summoned: bool,
    is_closed: bool,
}

impl Inbox {
    /// Adds a read, or with `None` just calls the worker. If there is none, `start` must start it.
    pub(super) fn post(
        &self,
        read: Option<Read>,
        start: impl FnOnce() -> Result<(), Cause>,
    ) -> Result<(), (Cause, Option<Read>)> {
        let mut state = lock(&self.state);
        if state.is_closed {
            return Err((Cause::Closed, read));
        }
        if read.is_some() && state.reads.len() == MAX_WAITING_READS {
            return Err((Cause::TooManyRequests, read));
        }
        if !state.has_worker {
            if let Err(cause) = start() {
                return Err((cause, read));
            }
            state.has_worker = true;
        }
        state.is_summoned |= read.is_none();
        state.reads.extend(read);
        drop(state);
        self.changed.notify_one();
        Ok(())
    }

    pub(super) fn waiting(&self) -> usize {
        lock(&self.state).reads.len()
    }

    pub(super) fn take(&self) -> Option<Read> {
        lock(&self.state).reads.pop_front()
    }

    /// Says whether anything came for the worker within `patience`.
    pub(super) fn wait(&self, patience: Duration) -> bool {
        let is_quiet = |state: &mut State| !state.has_work() && !state.is_closed;
        let waited = (self.changed).wait_timeout_while(lock(&self.state), patience, is_quiet);
        let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
        let has_work = state.has_work();
        state.is_summoned = false;
        has_work
    }

    /// Lets the worker go, unless something has come for it.
    pub(super) fn dismiss(&self) -> bool {
        let mut state = lock(&self.state);
        state.has_worker = state.has_work();
        if !state.has_worker {
            state.reads.shrink_to_fit();
        }
        !state.has_worker
    }

    /// Takes no more. What is waiting stays.
    pub(super) fn close(&self) {
        lock(&self.state).is_closed = true;
        self.changed.notify_one();
    }
}

impl State {
    fn has_work(&self) -> bool {
        self.is_summoned || !self.reads.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Filter;

    #[test]
    fn a_read_is_shed_only_if_it_is_old_and_many_wait() {
        let mut read = Read::new(
            Task::Count(Filter::default(), Box::new(drop)),
            Ticket::new(),
        );
        read.arrival += 100 * WAIT_MAX;
        assert!(read.check_wanted(MAX_WAITING_READS).is_ok());
        read.arrival -= 102 * WAIT_MAX;
        assert!(read.check_wanted(OVERLOAD_READS - 1).is_ok());
        assert!(matches!(
            read.check_wanted(OVERLOAD_READS),
            Err(Cause::TooManyRequests)
        ));
    }
}
