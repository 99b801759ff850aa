//! Choosing the collection that gives up its memory: the one that has been idle the longest. The
//! host knows when each was used, so the choice tells it nothing.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, Weak};

use crate::lock;

pub(crate) trait Parkable: Send + Sync {
    /// Frees its memory and [leaves](Parking::leave), unless it is busy. It waits for no turn.
    fn park(&self) -> bool;
}

/// The collections that are awake and could be parked.
#[derive(Default)]
pub(crate) struct Parking {
    awake: Mutex<HashMap<Key, Candidate>>,
    clock: AtomicU64,
}

/// The address of a collection's [`Usage`]. Its number would not do: another shard's may be the same.
type Key = usize;

fn key(usage: &Arc<Usage>) -> Key {
    Arc::as_ptr(usage).addr()
}

struct Candidate {
    usage: Arc<Usage>,
    collection: Weak<dyn Parkable>,
}

#[derive(Default)]
pub(crate) struct Usage {
    users: AtomicUsize,
    last_used: AtomicU64,
}

impl Usage {
    pub(crate) fn is_idle(&self) -> bool {
        self.users.load(Ordering::SeqCst) == 0
    }
}

/// Keeps a collection from being parked.
pub(crate) struct InUse(Arc<Usage>);

impl Drop for InUse {
    fn drop(&mut self) {
        self.0.users.fetch_sub(1, Ordering::SeqCst);
    }
}

impl Parking {
    pub(crate) fn start_using(&self, usage: &Arc<Usage>) -> InUse {
        usage.users.fetch_add(1, Ordering::SeqCst);
        let now = self.clock.fetch_add(1, Ordering::Relaxed);
        usage.last_used.store(now, Ordering::Relaxed);
        InUse(Arc::clone(usage))
    }

    pub(crate) fn enter(&self, usage: &Arc<Usage>, collection: Weak<dyn Parkable>) {
        drop(self.start_using(usage));
        let usage = Arc::clone(usage);
        lock(&self.awake).insert(key(&usage), Candidate { usage, collection });
    }

    pub(crate) fn leave(&self, usage: &Arc<Usage>) {
        lock(&self.awake).remove(&key(usage));
    }

    /// Says whether it found one to park.
    pub(super) fn park_one(&self) -> bool {
        let mut busy = Vec::new();
        while let Some((key, collection)) = self.longest_idle(&busy) {
            if collection.upgrade().is_some_and(|awake| awake.park()) {
                return true;
            }
            busy.push(key);
        }
        false
    }

    fn longest_idle(&self, except: &[Key]) -> Option<(Key, Weak<dyn Parkable>)> {
        let awake = lock(&self.awake);
        let idle = (awake.iter()).filter(|(key, c)| c.usage.is_idle() && !except.contains(key));
        let (&key, oldest) = idle.min_by_key(|(_, c)| c.usage.last_used.load(Ordering::Relaxed))?;
        Some((key, Weak::clone(&oldest.collection)))
    }
}
