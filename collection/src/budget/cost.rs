//! What something takes of memory and disk.

use std::iter::Sum;
use std::ops::Add;

/// Bytes of each.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub(crate) struct Cost {
    pub(crate) disk: u64,
    /// Memory that is held for good.
    pub(crate) memory: u64,
    /// Memory that is held now, and that parking would free.
    pub(crate) awake_memory: u64,
    /// What a collection that can be parked takes when it is awake, whether it is or not.
    pub(crate) waking_memory: u64,
    /// What its next merge takes besides. Merges can take turns, so only the largest is set aside.
    pub(crate) merge_memory: u64,
}

impl Cost {
    pub(crate) const fn new(memory: u64, disk: u64) -> Self {
        Self {
            disk,
            memory,
            awake_memory: 0,
            waking_memory: 0,
            merge_memory: 0,
        }
    }

    pub(crate) fn of_memory(memory: u64) -> Self {
        Self::new(memory, 0)
    }

    pub(crate) fn of_disk(disk: u64) -> Self {
        Self::new(0, disk)
    }

    /// The same, for a collection whose memory parking frees.
    pub(crate) fn parkable(self, is_awake: bool) -> Self {
        Self {
            memory: 0,
            awake_memory: if is_awake { self.memory } else { 0 },
            waking_memory: self.memory,
            ..self
        }
    }

    /// The same, less what parking frees.
    pub(crate) fn parked(self) -> Self {
        Self {
            awake_memory: 0,
            ..self
        }
    }

    /// What covers both, if they come one after the other.
    pub(crate) fn max(self, other: Self) -> Self {
        self.combine(other, u64::max)
    }

    fn combine(self, other: Self, each: fn(u64, u64) -> u64) -> Self {
        Self {
            disk: each(self.disk, other.disk),
            memory: each(self.memory, other.memory),
            awake_memory: each(self.awake_memory, other.awake_memory),
            waking_memory: each(self.waking_memory, other.waking_memory),
            merge_memory: each(self.merge_memory, other.merge_memory),
        }
    }
}

impl Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.combine(other, u64::add)
    }
}

impl Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        costs.fold(Self::default(), Self::add)
    }
}
