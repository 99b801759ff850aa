//! Whether a collection can serve, and if not, why.

use std::sync::{Condvar, Mutex, PoisonError};

use crate::error::Cause;
use crate::{Error, lock};

#[derive(Clone)]
pub(crate) enum Phase {
    Loading,
    Ready,
    /// The ORAMs are being loaded anew. Writes go on.
    Healing,
    /// A load failed, and will be tried again.
    Failed(Error),
    Dropped,
    Closed,
}

pub(crate) struct Status {
    phase: Mutex<Phase>,
    changed: Condvar,
}

impl Status {
    pub(crate) fn new(phase: Phase) -> Self {
        Self {
            phase: Mutex::new(phase),
            changed: Condvar::new(),
        }
    }

    /// Nothing follows being dropped or closed.
    pub(crate) fn set(&self, next: Phase) {
        let mut phase = lock(&self.phase);
        if !matches!(*phase, Phase::Dropped | Phase::Closed) {
            *phase = next;
        }
        self.changed.notify_all();
    }

    pub(crate) fn is_loading(&self) -> bool {
        matches!(*lock(&self.phase), Phase::Loading | Phase::Healing)
    }

    pub(crate) fn is_dropped(&self) -> bool {
        matches!(*lock(&self.phase), Phase::Dropped)
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.check_wanted().is_err()
    }

    /// Tells long work to stop, and why.
    pub(crate) fn check_wanted(&self) -> Result<(), Cause> {
        match *lock(&self.phase) {
            Phase::Dropped => Err(Cause::Dropped),
            Phase::Closed => Err(Cause::Closed),
            _ => Ok(()),
        }
    }

    pub(crate) fn wait_while_loading(&self) {
        let is_loading = |phase: &mut Phase| matches!(phase, Phase::Loading | Phase::Healing);
        let waited = self.changed.wait_while(lock(&self.phase), is_loading);
        drop(waited.unwrap_or_else(PoisonError::into_inner));
    }

    /// For what needs the ORAMs.
    pub(crate) fn check_readable(&self) -> Result<(), Error> {
        self.check(Err(Cause::Loading))
    }

    /// For what needs only memory and the log.
    pub(crate) fn check_loaded(&self) -> Result<(), Error> {
        self.check(Ok(()))
    }

    fn check(&self, while_healing: Result<(), Cause>) -> Result<(), Error> {
        let outcome = match &*lock(&self.phase) {
            Phase::Ready => Ok(()),
            Phase::Healing => while_healing,
            Phase::Loading => Err(Cause::Loading),
            Phase::Failed(error) => return Err(error.clone()),
            Phase::Dropped => Err(Cause::Dropped),
            Phase::Closed => Err(Cause::Closed),
        };
        Ok(outcome?)
    }
}
