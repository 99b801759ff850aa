//! Room that is set aside for the next catalogue, so that a full volume can still remove streams.
//!
//! Commits write to it and return to it what they replace, so most of them never ask the file
//! system for anything.

use crate::allocator::Allocator;
use crate::extent::Space;
use crate::{DiskError, Extent, PAGE_BYTES};

/// The surplus that even a small catalogue keeps: a page in two generations of two copies.
pub(super) const MIN_SLACK_BYTES: u64 = 4 * PAGE_BYTES as u64;

pub(super) struct Spare {
    space: Space,
    free: Allocator,
}

impl Spare {
    pub(super) fn new(space: &Space) -> Self {
        Self {
            space: space.clone(),
            free: Allocator::new(0..0),
        }
    }

    /// Whole pages, which stay taken until they are [`put`](Self::put) back.
    pub(super) fn take(&mut self, bytes: u64) -> Result<Extent, DiskError> {
        self.grow_to(bytes)?;
        let runs = self.free.allocate(bytes).expect("it has grown to this");
        let extent = self.space.lease(runs);
        extent.set_durable(true);
        Ok(extent)
    }

    /// Gains an extent that no root names and nothing will use again.
    pub(super) fn put(&mut self, extent: &Extent) {
        extent.set_durable(true);
        (extent.runs().iter()).for_each(|run| self.free.free(run.clone()));
    }

    /// Makes sure of `bytes`. If it has to grow, it tries to grow enough for many commits.
    pub(super) fn grow_to(&mut self, bytes: u64) -> Result<(), DiskError> {
        let missing = bytes.saturating_sub(self.free.free_bytes());
        if missing > 0 {
            let ample = self.space.allocate(missing + bytes / 8);
            self.put(&ample.or_else(|_| self.space.allocate(missing))?);
        }
        Ok(())
    }

    /// Gives the volume what it has over `bytes`, if that is much.
    pub(super) fn shrink_to(&mut self, bytes: u64) {
        let surplus = self.free.free_bytes().saturating_sub(bytes);
        if surplus > MIN_SLACK_BYTES.max(bytes / 4) {
            drop((self.free.allocate(surplus)).map(|runs| self.space.lease(runs)));
        }
    }
}
