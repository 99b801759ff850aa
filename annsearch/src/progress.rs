//! Progress reports and cancellation for a build.

use std::ops::ControlFlow;
use std::sync::{Mutex, PoisonError};

/// The stages of a build, in order.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum BuildStage {
    /// Learning centroids and codebooks from a sample.
    Training,
    /// Computing every point's hints.
    Encoding,
    /// Building the graph.
    Linking,
}

pub(crate) type Observer<'a> = &'a (dyn Fn(BuildStage, f32) -> ControlFlow<()> + Sync);

/// Counts one stage's work across threads.
pub(crate) struct Progress<'a> {
    observer: Observer<'a>,
    stage: BuildStage,
    total: usize,
    /// `None` once cancelled. Locked during a report, so that fractions arrive in order.
    done: Mutex<Option<usize>>,
}

impl<'a> Progress<'a> {
    pub(crate) fn new(observer: Observer<'a>, stage: BuildStage, total: usize) -> Self {
        Self {
            observer,
            stage,
            total: total.max(1),
            done: Mutex::new(Some(0)),
        }
    }

    pub(crate) fn unobserved() -> Self {
        Self::new(&|_, _| ControlFlow::Continue(()), BuildStage::Training, 1)
    }

    /// Reports more work as done. `None` means that the build is cancelled.
    #[must_use]
    pub(crate) fn advance(&self, work: usize) -> Option<()> {
        let mut done = self.done.lock().unwrap_or_else(PoisonError::into_inner);
        let now = done.take()?.saturating_add(work).min(self.total);
        (self.observer)(self.stage, now as f32 / self.total as f32).continue_value()?;
        *done = Some(now);
        Some(())
    }

    #[must_use]
    pub(crate) fn finish(self) -> Option<()> {
        self.advance(self.total)
    }
}
