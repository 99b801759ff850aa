//! A tenant's limit on requests a second.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::reply::Refusal;

/// After a pause, the requests of this long may come at once.
const BURST: Duration = Duration::from_secs(2);

/// A token bucket, kept as the time at which it will be full again.
pub(super) struct Rate {
    full_at: Mutex<Instant>,
}

impl Rate {
    pub(super) fn new() -> Self {
        Self {
            full_at: Mutex::new(Instant::now()),
        }
    }

    /// A refused request takes no token, so a second's wait always gets one.
    pub(super) fn take(&self, per_second: u32, now: Instant) -> Result<(), Refusal> {
        let mut full_at = self.full_at.lock().unwrap_or_else(PoisonError::into_inner);
        let later = now.max(*full_at) + Duration::from_secs(1) / per_second.max(1);
        if later > now + BURST {
            return Err(Refusal::busy(format!(
                "this tenant's rate of {per_second} a second is used up; slow down, and try again"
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
        let rate = Rate::new();
        let start = Instant::now();
        let passed_at = |seconds| {
            let now = start + Duration::from_secs(seconds);
            (0..1000).filter(|_| rate.take(50, now).is_ok()).count()
        };
        assert_eq!([0, 0, 1, 2, 60].map(passed_at), [100, 0, 50, 50, 100]);
    }
}
