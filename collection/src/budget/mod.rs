//! The accounts of memory and disk. Room is booked here, by public facts, before it is used.

mod cost;
mod ledger;
mod parking;

use std::sync::{Arc, Mutex, MutexGuard};

pub(crate) use self::cost::Cost;
use self::ledger::Ledger;
pub(crate) use self::parking::{InUse, Parkable, Parking, Usage};
use crate::error::Cause;
use crate::{lock, try_lock};

/// One tenant's access to the room of the whole database.
pub(crate) struct Budget {
    whole: Arc<Whole>,
    quota_bytes: u64,
    /// The tenant's share of the disk. It is locked before the ledger.
    disk_bytes: Mutex<u64>,
}

struct Whole {
    ledger: Mutex<Ledger>,
    parking: Parking,
    /// Held by the merge that uses the memory which is set aside for merges.
    turn_to_merge: Mutex<()>,
}

/// The memory of a running merge.
#[expect(dead_code, reason = "both are held only to be dropped")]
pub(crate) enum MergeRoom<'a> {
    SetAside(MutexGuard<'a, ()>),
    Spare(Booking),
}

impl Budget {
    pub(crate) fn new(memory_bytes: u64, disk_bytes: u64) -> Arc<Self> {
        let whole = Arc::new(Whole {
            ledger: Mutex::new(Ledger::new(memory_bytes, disk_bytes)),
            parking: Parking::default(),
            turn_to_merge: Mutex::default(),
        });
        Self::share_of(whole, u64::MAX)
    }

    /// Another tenant's access, up to so much of the disk.
    pub(crate) fn with_quota(&self, quota_bytes: u64) -> Arc<Self> {
        Self::share_of(Arc::clone(&self.whole), quota_bytes)
    }

    fn share_of(whole: Arc<Whole>, quota_bytes: u64) -> Arc<Self> {
        Arc::new(Self {
            whole,
            quota_bytes,
            disk_bytes: 0.into(),
        })
    }

    pub(crate) fn parking(&self) -> &Parking {
        &self.whole.parking
    }

    pub(crate) fn disk_bytes(&self) -> u64 {
        *lock(&self.disk_bytes)
    }

    pub(crate) fn memory_limit(&self) -> u64 {
        self.ledger().memory_limit
    }

    /// What can be booked for good, by parking collections if need be.
    pub(crate) fn free_memory(&self) -> u64 {
        let ledger = self.ledger();
        ledger.memory_limit.saturating_sub(ledger.least_memory())
    }

    pub(crate) fn is_half_empty(&self) -> bool {
        let ledger = self.ledger();
        ledger.present_memory() < ledger.memory_limit / 2
    }

    /// Room for a merge that has been booked, unless others have it all just now.
    pub(crate) fn merge_room(self: &Arc<Self>, bytes: u64) -> Option<MergeRoom<'_>> {
        if let Some(turn) = try_lock(&self.whole.turn_to_merge) {
            return Some(MergeRoom::SetAside(turn));
        }
        let mut booking = Booking::new(self);
        let cost = Cost {
            awake_memory: bytes,
            ..Cost::default()
        };
        let is_spare = bytes <= self.free_memory() / 2 && booking.resize(cost).is_ok();
        is_spare.then_some(MergeRoom::Spare(booking))
    }

    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        lock(&self.whole.ledger)
    }
}

/// One holder's share of a [`Budget`], which dropping gives back.
pub(crate) struct Booking {
    budget: Arc<Budget>,
    cost: Cost,
}

impl Booking {
    pub(crate) fn new(budget: &Arc<Budget>) -> Self {
        Self {
            budget: Arc::clone(budget),
            cost: Cost::default(),
        }
    }

    /// For what is in use already, so it may pass the limit.
    pub(crate) fn of(budget: &Arc<Budget>, cost: Cost) -> Self {
        let mut booking = Self::new(budget);
        booking.set(cost);
        booking
    }

    pub(crate) fn cost(&self) -> Cost {
        self.cost
    }

    /// Changes the share, unless it grows by more than is free. It parks collections to make room.
    pub(crate) fn resize(&mut self, cost: Cost) -> Result<(), Cause> {
        loop {
            match self.try_resize(cost) {
                Err(Cause::MemoryInUse) if self.budget.parking().park_one() => {}
                outcome => return outcome,
            }
        }
    }

    fn try_resize(&mut self, cost: Cost) -> Result<(), Cause> {
        let mut disk_bytes = lock(&self.budget.disk_bytes);
        let needed = cost.disk.saturating_sub(self.cost.disk);
        let free = self.budget.quota_bytes.saturating_sub(*disk_bytes);
        if needed > free {
            let (needed, free) = (needed.into(), free.into());
            return Err(Cause::QuotaFull { needed, free });
        }
        self.budget.ledger().try_replace(self.cost, cost)?;
        *disk_bytes = *disk_bytes - self.cost.disk + cost.disk;
        self.cost = cost;
        Ok(())
    }

    /// Changes the share to what is in use already, even past the limit.
    pub(crate) fn set(&mut self, cost: Cost) {
        let mut disk_bytes = lock(&self.budget.disk_bytes);
        self.budget.ledger().replace(self.cost, cost);
        *disk_bytes = *disk_bytes - self.cost.disk + cost.disk;
        self.cost = cost;
    }
}

impl Drop for Booking {
    fn drop(&mut self) {
        self.set(Cost::default());
    }
}
