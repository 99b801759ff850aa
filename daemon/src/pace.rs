//! How slow a client may be.

use std::time::Duration;

/// How long a client may be silent between two requests, or within a streamed transfer.
pub(crate) const STALL_LIMIT: Duration = Duration::from_secs(60);

pub(crate) const BYTES_PER_SECOND_MIN: u32 = 16 << 10;

/// The time that a client may still keep the daemon waiting. Waiting spends it and bytes earn it
/// back, so a trickle runs out of it almost as soon as silence does.
pub(crate) struct Pace {
    patience: Duration,
    patience_max: Duration,
}

impl Pace {
    pub(crate) fn new(patience: Duration) -> Self {
        Self {
            patience,
            patience_max: patience,
        }
    }

    pub(crate) fn patience(&self) -> Duration {
        self.patience
    }

    pub(crate) fn record(&mut self, waited: Duration, bytes: usize) {
        let earned = Duration::from_secs(bytes as u64) / BYTES_PER_SECOND_MIN;
        self.patience = (self.patience.saturating_sub(waited) + earned).min(self.patience_max);
    }
}
