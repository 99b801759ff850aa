//! The sum of all bookings, against the limits.

use std::collections::BTreeMap;

use super::Cost;
use crate::error::Cause;

pub(super) struct Ledger {
    pub(super) memory_limit: u64,
    pub(super) disk_limit: u64,
    pub(super) disk: u64,
    memory: u64,
    awake_memory: u64,
    waking_memory: Sizes,
    merge_memory: Sizes,
}

/// How many bookings have each size.
#[derive(Default)]
struct Sizes(BTreeMap<u64, usize>);

impl Sizes {
    fn replace(&mut self, old: u64, new: u64) {
        if new > 0 {
            *self.0.entry(new).or_default() += 1;
        }
        match self.0.get_mut(&old) {
            Some(1) => drop(self.0.remove(&old)),
            Some(count) => *count -= 1,
            None => {}
        }
    }

    fn largest(&self) -> u64 {
        self.0.last_key_value().map_or(0, |(&size, _)| size)
    }
}

impl Ledger {
    pub(super) fn new(memory_limit: u64, disk_limit: u64) -> Self {
        Self {
            memory_limit,
            disk_limit,
            disk: 0,
            memory: 0,
            awake_memory: 0,
            waking_memory: Sizes::default(),
            merge_memory: Sizes::default(),
        }
    }

    /// With the collections that are awake now, and one merge.
    pub(super) fn present_memory(&self) -> u64 {
        self.memory + self.awake_memory + self.merge_memory.largest()
    }

    /// With all that can be parked, but for any one, and one merge. While this fits, every
    /// collection can be served.
    pub(super) fn least_memory(&self) -> u64 {
        self.memory + self.waking_memory.largest() + self.merge_memory.largest()
    }

    pub(super) fn replace(&mut self, old: Cost, new: Cost) {
        self.disk = self.disk - old.disk + new.disk;
        self.memory = self.memory - old.memory + new.memory;
        self.awake_memory = self.awake_memory - old.awake_memory + new.awake_memory;
        (self.waking_memory).replace(old.waking_memory, new.waking_memory);
        (self.merge_memory).replace(old.merge_memory, new.merge_memory);
    }

    /// Refuses a change that raises a total past its limit.
    pub(super) fn try_replace(&mut self, old: Cost, new: Cost) -> Result<(), Cause> {
        let (disk, least, present) = (self.disk, self.least_memory(), self.present_memory());
        self.replace(old, new);
        let shortage = |before: u64, after: u64, limit: u64| {
            let free = limit.saturating_sub(before);
            (after > before.max(limit)).then(|| ((after - before).into(), free.into()))
        };
        let limit = self.memory_limit;
        let cause = if let Some((needed, free)) = shortage(disk, self.disk, self.disk_limit) {
            Cause::VolumeFull { needed, free }
        } else if let Some((needed, free)) = shortage(least, self.least_memory(), limit) {
            Cause::MemoryFull { needed, free }
        } else if shortage(present, self.present_memory(), limit).is_some() {
            Cause::MemoryInUse
        } else {
            return Ok(());
        };
        self.replace(new, old);
        Err(cause)
    }
}
