//! What the daemon keeps for the admin and for each tenant, between requests.

use std::sync::atomic::AtomicU64;

use super::import;
use super::shares::Shares;

pub(super) struct Account {
    pub(super) shares: Shares,
    pub(super) imports: import::Running,
    /// The writes that this process has completed for it.
    pub(super) writes: AtomicU64,
}

impl Account {
    pub(super) fn new(shares: Shares) -> Self {
        Self {
            shares,
            imports: import::Running::default(),
            writes: AtomicU64::new(0),
        }
    }
}
