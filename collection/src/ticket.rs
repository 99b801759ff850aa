//! Taking back a read that has not started.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// Stands for a search or a retrieval that was handed in. Dropping it changes nothing.
#[derive(Clone)]
pub struct Ticket(Arc<AtomicBool>);

impl Ticket {
    pub(crate) fn new() -> Self {
        Self(Arc::default())
    }

    /// Has it fail as [`Cancelled`](crate::ErrorKind::Cancelled) if it is still waiting.
    /// One that has started runs to its end, since stopping would show the host where it was.
    pub fn withdraw(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub(crate) fn is_withdrawn(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}
