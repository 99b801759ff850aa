//! A tenant's limit on requests a second.

use std::num::NonZeroU32;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::reply::Refusal;

/// After a pause, the requests of this long may come at once.
const BURST: Duration = Duration::from_secs(2);

/// A token bucket, kept as the time at which it will be full again.
pub(super) struct Rate {
    per_second: NonZeroU32,
    full_at: Mutex<Instant>,
}

impl Rate {
    pub(super) fn new(per_second: NonZeroU32) -> Self {
        Self {
            per_second,
            full_at: Mutex::new(Instant::now()),
        }
    }

    /// A refused request takes no token, so a second's wait always gets one.
    pub(super) fn take(&self, now: Instant) -> Result<(), Refusal> {
        let mut full_at = self.full_at.lock().unwrap_or_else(PoisonError::into_inner);
        let later = now.max(*full_at) + Duration::from_secs(1) / self.per_second.get();
        if later > now + BURST {
            return Err(Refusal::busy(format!(
                "this tenant's rate of {} a second is used up; slow down, and try again",
                self.per_second
            )));
        }
        *full_at = later;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_passes_and_then_the_rate() {
        let rate = Rate::new(NonZeroU32::new(50).unwrap());
        let start = Instant::now();
        let passed_at = |seconds| {
            let now = start + Duration::from_secs(seconds);
            (0..1000).filter(|_| rate.take(now).is_ok()).count()
        };
        assert_eq!([0, 0, 1, 2, 60].map(passed_at), [100, 0, 50, 50, 100]);
    }
}
