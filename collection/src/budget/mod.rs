//! The accounts of memory and disk. Room is booked here, by public facts, before it is used.

mod cost;
mod ledger;
mod parking;
mod pool;

use std::sync::{Arc, Mutex, MutexGuard};

pub(crate) use self::cost::Cost;
use self::ledger::Ledger;
pub(crate) use self::parking::{InUse, Parkable, Parking, Usage};
pub(crate) use self::pool::{Loan, Pool};
use crate::error::Cause;
use crate::{lock, try_lock};

/// The share of the memory that makes up the [`Pool`].
const POOL_SHARE: u64 = 32;
/// One tenant may book this share of the memory.
const TENANT_SHARE: u64 = 2;

/// The owner's or one tenant's access to the room of the whole database.
pub(crate) struct Budget {
    whole: Arc<Whole>,
    /// A tenant's own bookings, against its own limits. It is locked before the whole's.
    tenant: Option<Mutex<Ledger>>,
}

struct Whole {
    ledger: Mutex<Ledger>,
    parking: Parking,
    pool: Arc<Pool>,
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
        let pool_bytes = memory_bytes / POOL_SHARE;
        let whole = Arc::new(Whole {
            ledger: Mutex::new(Ledger::new(memory_bytes - pool_bytes, disk_bytes)),
            pool: Pool::new(pool_bytes),
            parking: Parking::default(),
            turn_to_merge: Mutex::default(),
        });
        Arc::new(Self {
            whole,
            tenant: None,
        })
    }

    /// A tenant's access, up to so much of the disk.
    pub(crate) fn with_quota(&self, space_bytes: u64) -> Arc<Self> {
        let ledger = Ledger::new(self.memory_limit() / TENANT_SHARE, space_bytes);
        Arc::new(Self {
            whole: Arc::clone(&self.whole),
            tenant: Some(Mutex::new(ledger)),
        })
    }

    /// What the tenant has booked already, it keeps.
    pub(crate) fn set_quota(&self, space_bytes: u64) {
        if let Some(ledger) = &self.tenant {
            lock(ledger).disk_limit = space_bytes;
        }
    }

    pub(crate) fn pool(&self) -> &Arc<Pool> {
        &self.whole.pool
    }

    pub(crate) fn parking(&self) -> &Parking {
        &self.whole.parking
    }

    /// What the tenant has booked.
    pub(crate) fn disk_bytes(&self) -> u64 {
        self.tenant.as_ref().map_or(0, |ledger| lock(ledger).disk)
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
        let spare = (bytes <= self.free_memory() / 2).then(|| self.borrow(bytes));
        spare?.ok().map(MergeRoom::Spare)
    }

    /// Memory for a short while. Others that need it meanwhile are told that it is in use.
    pub(crate) fn borrow(self: &Arc<Self>, bytes: u64) -> Result<Booking, Cause> {
        let free = self.free_memory();
        if bytes > free {
            let (needed, free) = (bytes.into(), free.into());
            return Err(self.veil(Cause::MemoryFull { needed, free }));
        }
        let mut booking = Booking::new(self);
        booking.resize(Cost {
            awake_memory: bytes,
            ..Cost::default()
        })?;
        Ok(booking)
    }

    /// Disk for a second copy of something. It is not charged to the tenant, so that one whose
    /// space is full can still make room.
    pub(crate) fn lend_disk(&self, bytes: u64) -> Result<Booking, Cause> {
        let mut booking = Booking::new(&Arc::new(Self {
            whole: Arc::clone(&self.whole),
            tenant: None,
        }));
        let booked = booking.resize(Cost::of_disk(bytes));
        booked.map(|()| booking).map_err(|cause| self.veil(cause))
    }

    fn try_replace(&self, old: Cost, new: Cost) -> Result<(), Cause> {
        let Some(mut tenant) = self.tenant.as_ref().map(lock) else {
            return self.ledger().try_replace(old, new);
        };
        tenant
            .try_replace(old.parked(), new.parked())
            .map_err(|cause| match cause {
                Cause::VolumeFull { needed, free } => Cause::QuotaFull { needed, free },
                Cause::MemoryFull { needed, free } => Cause::TenantMemoryFull { needed, free },
                cause => cause,
            })?;
        let outcome = self.ledger().try_replace(old, new);
        outcome.map_err(|cause| {
            tenant.replace(new.parked(), old.parked());
            self.veil(cause)
        })
    }

    fn replace(&self, old: Cost, new: Cost) {
        if let Some(tenant) = &self.tenant {
            lock(tenant).replace(old.parked(), new.parked());
        }
        self.ledger().replace(old, new);
    }

    /// Keeps the whole's figures from a tenant.
    fn veil(&self, cause: Cause) -> Cause {
        match cause {
            Cause::VolumeFull { .. } | Cause::MemoryFull { .. } if self.tenant.is_some() => {
                Cause::ServerFull
            }
            cause => cause,
        }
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
            match self.budget.try_replace(self.cost, cost) {
                Err(Cause::MemoryInUse) if self.budget.parking().park_one() => {}
                outcome => return outcome.map(|()| self.cost = cost),
            }
        }
    }

    /// For what is on the volume already. With less memory than it had, it may find some later.
    pub(crate) fn resize_or_keep_disk(&mut self, cost: Cost) {
        self.set(Cost::of_disk(cost.disk));
        let _ = self.resize(cost);
    }

    /// Changes the share to what is in use already, even past the limit.
    pub(crate) fn set(&mut self, cost: Cost) {
        self.budget.replace(self.cost, cost);
        self.cost = cost;
    }
}

impl Drop for Booking {
    fn drop(&mut self) {
        self.set(Cost::default());
    }
}
