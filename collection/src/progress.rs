//! Watching and cancelling long work from another thread.

use std::sync::{Arc, Mutex};

use crate::error::Cause;
use crate::lock;

/// Hears how far long work has come within a stage, and stops the work with an error.
pub(crate) type Report<'a> = &'a (dyn Fn(Stage, f32) -> Result<(), Cause> + Sync);

/// The stages of an import, in order. One that needs several merges repeats all but the last.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
#[non_exhaustive]
pub enum Stage {
    /// Taking the vectors.
    #[default]
    Receiving,
    /// Learning the codebooks.
    Training,
    /// Making each point's hints.
    Encoding,
    /// Building the graph.
    Linking,
    /// Writing the snapshot.
    Writing,
    /// Shuffling it into the ORAMs.
    Loading,
}

/// How far an import has come.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Progress {
    /// What it is doing.
    pub stage: Stage,
    /// How much of that is done, from 0 to 1.
    pub fraction: f32,
}

/// A view of an [`Import`](crate::Import), for other threads.
#[derive(Clone)]
pub struct ImportMonitor(Arc<Mutex<Watched>>);

#[derive(Default)]
struct Watched {
    progress: Progress,
    cancelled: bool,
}

impl ImportMonitor {
    pub(crate) fn new() -> Self {
        Self(Arc::default())
    }

    /// The latest progress.
    pub fn progress(&self) -> Progress {
        lock(&self.0).progress
    }

    /// Makes the import fail soon and store nothing, unless it has begun to commit.
    pub fn cancel(&self) {
        lock(&self.0).cancelled = true;
    }

    /// Records progress, and returns whether the import is still wanted.
    pub(crate) fn report(&self, stage: Stage, fraction: f32) -> bool {
        let mut watched = lock(&self.0);
        watched.progress = Progress { stage, fraction };
        !watched.cancelled
    }
}
