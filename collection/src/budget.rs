//! The accounts of memory and disk. Room is booked here, by public facts, before it is used.

use std::ops::Add;
use std::sync::{Arc, Mutex};

use crate::error::Cause;
use crate::lock;

/// Bytes of each.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub(crate) struct Cost {
    pub(crate) memory: u64,
    pub(crate) disk: u64,
}

impl Cost {
    pub(crate) fn of_memory(memory: u64) -> Self {
        Self { memory, disk: 0 }
    }

    pub(crate) fn of_disk(disk: u64) -> Self {
        Self { memory: 0, disk }
    }

    /// What covers both, if they come one after the other.
    pub(crate) fn max(self, other: Self) -> Self {
        Self {
            memory: self.memory.max(other.memory),
            disk: self.disk.max(other.disk),
        }
    }

    fn less(self, other: Self) -> Self {
        Self {
            memory: self.memory.saturating_sub(other.memory),
            disk: self.disk.saturating_sub(other.disk),
        }
    }
}

impl Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            memory: self.memory + other.memory,
            disk: self.disk + other.disk,
        }
    }
}

pub(crate) struct Budget {
    pub(crate) limit: Cost,
    booked: Mutex<Cost>,
}

impl Budget {
    pub(crate) fn new(limit: Cost) -> Arc<Self> {
        let booked = Mutex::default();
        Arc::new(Self { limit, booked })
    }

    pub(crate) fn free(&self) -> Cost {
        self.limit.less(*lock(&self.booked))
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

    /// Changes the share, unless it grows by more than is free.
    pub(crate) fn resize(&mut self, cost: Cost) -> Result<(), Cause> {
        let mut booked = lock(&self.budget.booked);
        let (more, free) = (cost.less(self.cost), self.budget.limit.less(*booked));
        if more.disk > free.disk {
            let (needed, free) = (more.disk.into(), free.disk.into());
            return Err(Cause::VolumeFull { needed, free });
        }
        if more.memory > free.memory {
            let (needed, free) = (more.memory.into(), free.memory.into());
            return Err(Cause::MemoryFull { needed, free });
        }
        *booked = booked.less(self.cost) + cost;
        self.cost = cost;
        Ok(())
    }

    /// Changes the share to what is in use already, even past the limit.
    pub(crate) fn set(&mut self, cost: Cost) {
        let mut booked = lock(&self.budget.booked);
        *booked = booked.less(self.cost) + cost;
        self.cost = cost;
    }
}

impl Drop for Booking {
    fn drop(&mut self) {
        self.set(Cost::default());
    }
}
