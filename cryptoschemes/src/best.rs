//! Keeping the few best of many scores.

use std::cmp::Ordering;

/// The items of least cost among those offered. Of two that cost the same, the lesser is better.
pub(crate) struct Best<T> {
    limit: usize,
    /// Whatever costs more is not among the best.
    bar: f64,
    kept: Vec<(f64, T)>,
}

impl<T: Ord> Best<T> {
    pub(crate) fn new(limit: usize) -> Self {
        Self {
            limit,
            bar: f64::INFINITY,
            kept: Vec::new(),
        }
    }

    /// Calls `item` only for a cost that has a chance, which NaN has not. `None` withdraws it.
    #[inline]
    pub(crate) fn offer(&mut self, cost: f64, item: impl FnOnce() -> Option<T>) {
        if cost <= self.bar
            && let Some(item) = item()
        {
            // Adding zero turns −0 into 0, so that the two tie.
            self.kept.push((cost + 0.0, item));
            if self.kept.len() > 2 * self.limit {
                self.bar = self.kept.select_nth_unstable_by(self.limit, order).1.0;
                self.kept.truncate(self.limit);
            }
        }
    }

    /// Best first.
    pub(crate) fn into_sorted(mut self) -> Vec<(f64, T)> {
        self.kept.sort_unstable_by(order);
        self.kept.truncate(self.limit);
        self.kept
    }
}

fn order<T: Ord>(a: &(f64, T), b: &(f64, T)) -> Ordering {
    a.0.total_cmp(&b.0).then_with(|| a.1.cmp(&b.1))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn it_keeps_what_a_sort_would(
            mut offers in prop::collection::vec((-4..4_i8, any::<u8>()), 0..200),
            limit in 0..20_usize,
        ) {
            let mut best = Best::new(limit);
            offers.iter().for_each(|&(cost, item)| best.offer(cost.into(), || Some(item)));
            offers.sort_unstable();
            let sorted = offers.iter().take(limit).map(|&(cost, item)| (f64::from(cost), item));
            prop_assert_eq!(best.into_sorted(), sorted.collect::<Vec<_>>());
        }
    }
}
