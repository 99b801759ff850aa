//! The limit on open connections, and which one gives way at it.
//!
//! A connection is busy only while it has a request that was admitted, which takes a valid key. So
//! neither idle clients nor strangers can keep a user out.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep, timeout};

const CONNECTIONS_MAX: u64 = 2048;

/// The time for the TLS handshake and the head of the first request.
const FIRST_REQUEST_LIMIT: Duration = Duration::from_secs(10);

/// A connection that has been idle for less than this is probably about to be used.
const IDLE_MIN: Duration = Duration::from_millis(250);

/// How often a full daemon looks again for an idle connection.
const LOOK_INTERVAL: Duration = Duration::from_millis(20);

type Table = Mutex<HashMap<u64, Arc<Activity>>>;

pub(super) struct Connections {
    max: usize,
    places: Arc<Semaphore>,
    open: Arc<Table>,
    entered: AtomicU64,
}

impl Connections {
    /// Raises the limit on file descriptors as far as it goes, and leaves half to the engine.
    pub(super) fn within_descriptor_limit() -> Self {
        let maximum = getrlimit(Resource::Nofile).maximum;
        let current = maximum;
        // If this is refused, the present limit holds.
        let _ = setrlimit(Resource::Nofile, Rlimit { current, maximum });
        let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let max = (descriptors / 2).min(CONNECTIONS_MAX);
        if max < CONNECTIONS_MAX {
            tracing::warn!("taking at most {max} connections; raise `ulimit -Hn` for more");
        }
        Self {
            max: max as usize,
            places: Arc::new(Semaphore::new(max as usize)),
            open: Arc::default(),
            entered: AtomicU64::new(0),
        }
    }

    pub(super) fn max(&self) -> usize {
        self.max
    }

    /// Waits for a place, which it takes from the longest idle connection if none is free.
    pub(super) async fn enter(&self) -> Place {
        let permit = loop {
            if self.places.available_permits() == 0 {
                self.evict_longest_idle();
            }
            let freed = Arc::clone(&self.places).acquire_owned();
            if let Ok(Ok(permit)) = timeout(LOOK_INTERVAL, freed).await {
                break permit;
            }
        };
        let number = self.entered.fetch_add(1, Ordering::Relaxed);
        let activity = Arc::new(Activity::new());
        lock(&self.open).insert(number, Arc::clone(&activity));
        Place {
            number,
            activity,
            open: Arc::clone(&self.open),
            _permit: permit,
        }
    }

    fn evict_longest_idle(&self) {
        let open = lock(&self.open);
        let idle = (open.values()).filter_map(|activity| Some((activity.idle_since()?, activity)));
        if let Some((since, activity)) = idle.min_by_key(|&(since, _)| since)
            && since.elapsed() >= IDLE_MIN
        {
            activity.evicted.notify_one();
        }
    }
}

/// One connection's place among those that are open.
pub(super) struct Place {
    number: u64,
    activity: Arc<Activity>,
    open: Arc<Table>,
    _permit: OwnedSemaphorePermit,
}

impl Place {
    pub(super) fn activity(&self) -> &Arc<Activity> {
        &self.activity
    }

    /// Completes when the connection must close: it never asked anything, or has to give way.
    pub(super) async fn lost(&self) {
        let activity = &self.activity;
        let mute = async {
            sleep(FIRST_REQUEST_LIMIT).await;
            !lock(&activity.state).has_asked
        };
        let evicted = async {
            activity.evicted.notified().await;
            while activity.idle_since().is_none() {
                activity.evicted.notified().await;
            }
        };
        tokio::select! {
            true = mute => {}
            () = evicted => {}
        }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        lock(&self.open).remove(&self.number);
    }
}

/// What a connection is doing. Each of its requests carries this as an extension.
pub(crate) struct Activity {
    state: Mutex<State>,
    evicted: Notify,
}

struct State {
    has_asked: bool,
    admitted_requests: usize,
    last_busy: Instant,
}

impl Activity {
    fn new() -> Self {
        Self {
            state: Mutex::new(State {
                has_asked: false,
                admitted_requests: 0,
                last_busy: Instant::now(),
            }),
            evicted: Notify::new(),
        }
    }

    pub(super) fn note_request(&self) {
        lock(&self.state).has_asked = true;
    }

    pub(crate) fn busy(self: Arc<Self>) -> Busy {
        lock(&self.state).admitted_requests += 1;
        Busy(self)
    }

    fn idle_since(&self) -> Option<Instant> {
        let state = lock(&self.state);
        (state.admitted_requests == 0).then_some(state.last_busy)
    }
}

/// Keeps a connection from having to give way.
pub(crate) struct Busy(Arc<Activity>);

impl Drop for Busy {
    fn drop(&mut self) {
        let mut state = lock(&self.0.state);
        state.admitted_requests -= 1;
        state.last_busy = Instant::now();
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
