//! Which parts of a device are free. Nothing of this is stored: the catalogue implies it.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

/// Consecutive bytes of a device.
pub(crate) type Run = Range<u64>;

pub(crate) struct Allocator {
    /// Start to end. No two touch.
    free: BTreeMap<u64, u64>,
    free_bytes: u64,
}

impl Allocator {
    pub(crate) fn new(space: Run) -> Self {
        let mut allocator = Self {
            free: BTreeMap::new(),
            free_bytes: 0,
        };
        allocator.free(space);
        allocator
    }

    pub(crate) fn free_bytes(&self) -> u64 {
        self.free_bytes
    }

    /// Takes the first gap that fits, or else the largest few, so only the total can be too small.
    /// The runs ascend, so a file that ends early cuts off only their tail.
    pub(crate) fn allocate(&mut self, bytes: u64) -> Option<Vec<Run>> {
        if bytes > self.free_bytes {
            return None;
        }
        let all = || self.free.iter().map(|(&start, &end)| start..end);
        let whole = all().find(|gap| gap.end - gap.start >= bytes);
        let mut gaps = whole.map_or_else(|| all().collect(), |gap| vec![gap]);
        gaps.sort_by_key(|gap| Reverse(gap.end - gap.start));
        let (mut runs, mut missing) = (Vec::new(), bytes);
        for gap in gaps {
            if missing == 0 {
                break;
            }
            let taken = missing.min(gap.end - gap.start);
            runs.push(gap.start..gap.start + taken);
            missing -= taken;
        }
        runs.sort_by_key(|run| run.start);
        runs.iter().all(|run| self.claim(run)).then_some(runs)
    }

    /// Takes exactly this run, if all of it is free.
    pub(crate) fn claim(&mut self, run: &Run) -> bool {
        let gap = self.free.range(..=run.start).next_back();
        let Some((&start, &end)) = gap.filter(|&(_, &end)| run.end <= end) else {
            return false;
        };
        self.free.remove(&start);
        self.free_bytes -= run.end - run.start;
        let rest = [(start, run.start), (run.end, end)];
        self.free
            .extend(rest.into_iter().filter(|(start, end)| start < end));
        true
    }

    pub(crate) fn free(&mut self, run: Run) {
        if run.is_empty() {
            return;
        }
        self.free_bytes += run.end - run.start;
        let end = self.free.remove(&run.end).unwrap_or(run.end);
        let start = match self.free.range(..run.start).next_back() {
            Some((&start, &end)) if end == run.start => start,
            _ => run.start,
        };
        self.free.insert(start, end);
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn space_is_never_shared_or_lost() {
        let mut rng = StdRng::seed_from_u64(1);
        let (mut allocator, mut used) = (Allocator::new(0..200), [false; 200]);
        let (mut held, mut scattered) = (Vec::new(), 0);
        for _ in 0..5_000 {
            let bytes = rng.random_range(0..40);
            let free = used.iter().filter(|&&used| !used).count() as u64;
            assert_eq!(allocator.free_bytes(), free);
            if let Some(runs) = allocator.allocate(bytes) {
                assert_eq!(
                    runs.iter().map(|run| run.end - run.start).sum::<u64>(),
                    bytes
                );
                for byte in runs.iter().cloned().flatten() {
                    assert!(!std::mem::replace(&mut used[byte as usize], true));
                }
                scattered += usize::from(runs.len() > 1);
                held.extend(runs);
            } else {
                assert!(bytes > free);
                let run = held.swap_remove(rng.random_range(0..held.len()));
                used[run.start as usize..run.end as usize].fill(false);
                allocator.free(run);
            }
        }
        assert!(scattered > 0);
        held.into_iter().for_each(|run| allocator.free(run));
        assert_eq!(allocator.free, BTreeMap::from([(0, 200)]));
    }
}
