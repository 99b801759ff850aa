//! Memory for what cannot be booked, because its size is secret. Running out refuses nothing and
//! parks nobody, so how much is taken does not show in either.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// The bytes that are left.
pub(crate) struct Pool(AtomicU64);

impl Pool {
    pub(crate) fn new(bytes: u64) -> Arc<Self> {
        Arc::new(Self(bytes.into()))
    }
}

/// What one holder has taken. Dropping gives it back.
pub(crate) struct Loan {
    pool: Arc<Pool>,
    bytes: u64,
}

impl Loan {
    pub(crate) fn new(pool: &Arc<Pool>) -> Self {
        let pool = Arc::clone(pool);
        Self { pool, bytes: 0 }
    }

    /// `None` if the pool has too little.
    pub(crate) fn raise_to(&mut self, bytes: u64) -> Option<()> {
        if bytes > self.bytes {
            let take = |left: u64| left.checked_sub(bytes - self.bytes);
            let taken = (self.pool.0).fetch_update(Ordering::Relaxed, Ordering::Relaxed, take);
            taken.ok()?;
            self.bytes = bytes;
        }
        Some(())
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.pool.0.fetch_add(self.bytes, Ordering::Relaxed);
    }
}
