//! A tenant's limit on requests a second.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::reply::Refusal;

/// After a pause, the requests of this long may come at once.
const BURST: Duration = Duration::from_secs(2);

pub(super) struct Rate(Mutex<Bucket>);

/// A token bucket, kept as the time at which it will be full again.
struct Bucket {
    full_at: Instant,
    per_second: u32,
}

impl Rate {
    pub(super) fn new() -> Self {
        Self(Mutex::new(Bucket {
            full_at: Instant::now(),
            per_second: 1,
        }))
    }

    /// A refused request takes no token, so a second's wait gets one unless there is a debt.
    pub(super) fn take(&self, per_second: u32, now: Instant) -> Result<(), Refusal> {
        self.spend(1, 1, per_second, now)
    }

    /// May run into debt, so that a batch larger than the burst can pass, but never adds to one.
    pub(super) fn borrow(&self, tokens: u32, per_second: u32, now: Instant) -> Result<(), Refusal> {
        self.spend(tokens, 0, per_second, now)
    }

    /// Takes `tokens` if at least `needed` are there.
    fn spend(
        &self,
        tokens: u32,
        needed: u32,
        per_second: u32,
        now: Instant,
    ) -> Result<(), Refusal> {
        let mut bucket = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let per_second = per_second.max(1);
        let mut refill = bucket.full_at.saturating_duration_since(now);
        // A raised rate pays off a debt sooner.
        if per_second > bucket.per_second {
            refill = refill * bucket.per_second / per_second;
        }
        let token = Duration::from_secs(1) / per_second;
        if refill + token * needed > BURST {
            return Err(Refusal::busy(format!(
                "this tenant's rate of {per_second} a second is used up; slow down, and try again"
            )));
        }
        let full_at = now + refill + token * tokens;
        *bucket = Bucket {
            full_at,
            per_second,
        };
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

    #[test]
    fn a_debt_is_paid_off_before_anything_else_passes() {
        let rate = Rate::new();
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        assert!(rate.borrow(1000, 50, start).is_ok());
        assert!(rate.borrow(1, 50, at(17)).is_err());
        assert!(rate.take(50, at(18)).is_err());
        assert!(rate.take(50, at(19)).is_ok());
    }
}
