//! Finds where to start a traversal, by scanning the hints of the most promising lists.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::iter;
use std::ops::Range;

use super::estimator::Estimator;
use crate::kernels::{Kernels, SCREEN_HINTS};
use crate::ranked::Ranked;
use crate::{Index, Metric};

/// Under `Dot`, a list is ranked as if its centroid were better by this many times its largest
/// gain, because the widest lists hold the longest vectors.
const DOT_OPTIMISM: f32 = 1.0;
/// How many batches ahead of the scan hints are fetched from memory.
const PREFETCH_BATCHES: usize = 2;

/// The `count` nodes of lowest traversal cost among `scanned_hints` hints, in no particular order.
pub(super) fn seeds(
    index: &Index,
    estimator: &Estimator,
    count: usize,
    scanned_hints: usize,
) -> Vec<Ranked> {
    let (kernels, table) = (Kernels::best(), estimator.table.to_bytes());
    let mut best = BinaryHeap::<Ranked>::with_capacity(count);
    let mut bar = f32::INFINITY;
    let batches = batches(index, estimator, scanned_hints);
    for (i, (list, rows)) in batches.iter().enumerate() {
        let upcoming = batches
            .get(i + PREFETCH_BATCHES)
            .map_or(0, |(_, rows)| rows.start);
        // The table of bytes only rules hints out. Those that pass are scored in full, so its
        // rounding costs time where it is coarse, rather than recall.
        let hints = index.rows.batch(rows.start, upcoming);
        let mut passed = kernels.screen(&table, &hints, bar - estimator.list_costs[*list]);
        passed &= u64::MAX >> (SCREEN_HINTS - rows.len());
        while passed != 0 {
            let row = rows.start + passed.trailing_zeros() as usize;
            passed &= passed - 1;
            let cost = estimator.traversal_cost(*list, index.rows.hint(row));
            if cost > bar {
                continue;
            }
            let seed = Ranked::new(cost, index.rows.nodes[row]);
            if best.len() < count {
                best.push(seed);
            } else if let Some(mut worst) = best.peek_mut() {
                *worst = seed.min(*worst);
            }
            if best.len() == count {
                bar = best.peek().map_or(bar, |worst| worst.cost());
            }
        }
    }
    best.into_vec()
}

/// The rows to scan, with their lists, cut to the size that the kernel takes.
fn batches(index: &Index, estimator: &Estimator, mut hints: usize) -> Vec<(usize, Range<usize>)> {
    let optimism = match index.model.layout.metric() {
        Metric::Cosine | Metric::Euclid => 0.0,
        Metric::Dot => DOT_OPTIMISM,
    };
    let promises = estimator
        .list_costs
        .iter()
        .zip(&index.list_gains)
        .enumerate();
    let mut lists: BinaryHeap<_> = promises
        .map(|(list, (cost, gain))| Reverse(Ranked::new(cost - optimism * gain, list as u32)))
        .collect();

    let mut batches = Vec::new();
    for list in iter::from_fn(|| lists.pop()).map(|Reverse(list)| list.id() as usize) {
        let rows = index.rows_of(list);
        let end = rows.end.min(rows.start + hints);
        let firsts = (rows.start..end).step_by(SCREEN_HINTS);
        batches.extend(firsts.map(|first| (list, first..end.min(first + SCREEN_HINTS))));
        hints -= end - rows.start;
        if hints == 0 {
            break;
        }
    }
    batches
}
