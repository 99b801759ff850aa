//! The host's view of a device.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError, Weak};

/// What an I/O does.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
#[non_exhaustive]
pub enum IoKind {
    /// Reads `bytes` at `offset`.
    Read,
    /// Writes `bytes` at `offset`.
    Write,
    /// Flushes the device.
    Sync,
}

/// One I/O, as the host sees it.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
#[non_exhaustive]
pub struct IoEvent {
    /// What it does.
    pub kind: IoKind,
    /// Where on the device it starts.
    pub offset: u64,
    /// Its length.
    pub bytes: u32,
}

impl IoEvent {
    /// An event, as for a trace that was recorded elsewhere.
    pub fn new(kind: IoKind, offset: u64, bytes: u32) -> Self {
        Self {
            kind,
            offset,
            bytes,
        }
    }
}

type Events = Mutex<Vec<IoEvent>>;

/// Collects every I/O of a device, in the order of submission. It grows until it is emptied.
pub struct Recorder(Arc<Events>);

impl Recorder {
    /// Removes and returns what has been recorded so far.
    pub fn take(&self) -> Vec<IoEvent> {
        std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

/// The point that all of a device's I/O passes. With no recorder it costs one load.
#[derive(Default)]
pub(crate) struct Tap {
    listening: AtomicBool,
    recorders: Mutex<Vec<Weak<Events>>>,
}

impl Tap {
    pub(crate) fn attach(&self) -> Recorder {
        let events = Arc::default();
        let mut recorders = self
            .recorders
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        recorders.push(Arc::downgrade(&events));
        self.listening.store(true, Ordering::Relaxed);
        Recorder(events)
    }

    pub(crate) fn note(&self, event: IoEvent) {
        if !self.listening.load(Ordering::Relaxed) {
            return;
        }
        let mut recorders = self
            .recorders
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        recorders.retain(|recorder| {
            let Some(events) = recorder.upgrade() else {
                return false;
            };
            let mut events = events.lock().unwrap_or_else(PoisonError::into_inner);
            events.push(event);
            true
        });
        self.listening
            .store(!recorders.is_empty(), Ordering::Relaxed);
    }
}
