//! Requests to a store, repeated until their outcome is known.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use super::{BucketError, Condition, Listing, Object, Store};
use crate::DiskError;

const PAUSE_MIN: Duration = Duration::from_millis(20);
const PAUSE_MAX: Duration = Duration::from_secs(1);

/// Small requests wait for a round trip each, so many go at once.
const REQUESTS_AT_ONCE: usize = 32;

impl Store {
    /// Returns the new version, or `None` if someone else has written the object.
    pub(super) fn put(
        &self,
        name: &str,
        bytes: &[u8],
        condition: Condition<'_>,
    ) -> Result<Option<String>, DiskError> {
        self.patiently(|| match self.bucket.put(name, bytes, condition) {
            // It may have lost to an earlier attempt of its own, or to a write that then failed.
            Err(BucketError::Condition) => match self.bucket.get(name, bytes.len())? {
                Some(found) if found.bytes == bytes => Ok(Some(found.version)),
                found if condition.holds(found.as_ref().map(|found| &found.version[..])) => {
                    Err(BucketError::Condition)
                }
                _ => Ok(None),
            },
            outcome => outcome.map(Some),
        })
    }

    pub(super) fn get(&self, name: &str, bytes_max: usize) -> Result<Option<Object>, DiskError> {
        self.patiently(|| self.bucket.get(name, bytes_max))
    }

    pub(super) fn list(&self, folder: &str) -> Result<Vec<Listing>, DiskError> {
        self.patiently(|| self.bucket.list(folder))
    }

    pub(super) fn delete(&self, names: &[String]) -> Result<(), DiskError> {
        self.patiently(|| self.bucket.delete(names))
    }

    pub(super) fn patiently<T>(
        &self,
        attempt: impl Fn() -> Result<T, BucketError>,
    ) -> Result<T, DiskError> {
        let (started, mut pause) = (Instant::now(), PAUSE_MIN);
        loop {
            let cause = match attempt() {
                Ok(outcome) => return Ok(outcome),
                Err(BucketError::Denied(cause)) => return Err(DiskError::Store(cause)),
                Err(BucketError::Unavailable(cause)) => cause,
                Err(BucketError::Condition) => "it refuses a write whose condition holds".into(),
            };
            if !(self.tries_again)(started.elapsed()) {
                return Err(DiskError::Store(cause));
            }
            thread::sleep(pause);
            pause = PAUSE_MAX.min(2 * pause);
        }
    }
}

/// The outcomes of `request` for the numbers below `count`, in order. A failure ends them all.
pub(super) fn side_by_side<T: Send>(
    count: usize,
    request: impl Fn(usize) -> Result<T, DiskError> + Sync,
) -> Result<Vec<T>, DiskError> {
    let next = AtomicUsize::new(0);
    let work = || {
        let numbers = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        let done = (numbers.take_while(|&number| number < count))
            .map(|number| request(number).map(|outcome| (number, outcome)))
            .collect::<Result<Vec<_>, _>>();
        done.inspect_err(|_| next.store(count, Ordering::Relaxed))
    };
    let mut all = thread::scope(|scope| {
        // This thread works too, so it does not matter if others cannot be started.
        let start = |_| thread::Builder::new().spawn_scoped(scope, work).ok();
        let others = Vec::from_iter((1..count.min(REQUESTS_AT_ONCE)).filter_map(start));
        let mut all = work()?;
        for other in others {
            all.extend(other.join().expect("a request does not panic")?);
        }
        Ok::<_, DiskError>(all)
    })?;
    all.sort_unstable_by_key(|&(number, _)| number);
    Ok(all.into_iter().map(|(_, outcome)| outcome).collect())
}
