//! Finds where to start a traversal, by scanning the hints of the most promising lists.

use std::collections::BinaryHeap;
use std::iter::successors;

use super::estimator::Estimator;
use crate::kernels::{Kernels, SCREEN_HINTS};
use crate::ranked::Ranked;
use crate::{Index, NodeId, NodeSet};

/// How many batches ahead of the scan hints are fetched from memory.
const PREFETCH_BATCHES: usize = 2;
/// Screening takes as long for one row as for a whole batch, so it pays only for so many.
const SCREENED_ROWS_MIN: u32 = 40;

/// Some of [`SCREEN_HINTS`] consecutive rows, all in one list.
pub(super) struct Batch {
    pub(super) list: usize,
    pub(super) first: usize,
    /// Bit `i` stands for row `first + i`.
    pub(super) mask: u64,
}

/// The `count` live nodes of lowest traversal cost among about `scanned_hints` of them, in no
/// particular order.
pub(crate) fn seeds(
    index: &Index,
    dead: &NodeSet,
    estimator: &Estimator,
    count: usize,
    scanned_hints: usize,
) -> Vec<Ranked> {
    let is_live = |node| !dead.contains(NodeId(node));
    let mut hints = 0;
    let batches = batches(index, estimator).take_while(|batch| {
        let is_needed = hints < scanned_hints;
        // A batch counts if its first point is alive, which is right on average, and lets the scan
        // get past a region that was deleted.
        if dead.is_empty() || is_live(index.rows.nodes[batch.first]) {
            hints += batch.mask.count_ones() as usize;
        }
        is_needed
    });
    scan(index, &Vec::from_iter(batches), is_live, estimator, count)
}

/// Whole batches of every list, the most promising lists first.
pub(super) fn batches(index: &Index, estimator: &Estimator) -> impl Iterator<Item = Batch> {
    estimator.rank_lists(&index.list_gains).flat_map(|list| {
        let rows = index.rows_of(list);
        rows.clone().step_by(SCREEN_HINTS).map(move |first| Batch {
            list,
            first,
            mask: u64::MAX >> SCREEN_HINTS.saturating_sub(rows.end - first),
        })
    })
}

/// The `count` live nodes of lowest traversal cost in `batches`, or all if there are fewer, in no
/// particular order.
pub(super) fn scan(
    index: &Index,
    batches: &[Batch],
    is_live: impl Fn(u32) -> bool,
    estimator: &Estimator,
    count: usize,
) -> Vec<Ranked> {
    let (kernels, table) = (Kernels::best(), estimator.table.to_bytes());
    let mut best = BinaryHeap::<Ranked>::with_capacity(count);
    let mut bar = f32::INFINITY;
    for (i, batch) in batches.iter().enumerate() {
        let upcoming = batches.get(i + PREFETCH_BATCHES).unwrap_or(batch);
        let mut passed = batch.mask;
        if best.len() == count && passed.count_ones() >= SCREENED_ROWS_MIN {
            // The table of bytes only rules hints out. Those that pass are scored in full, so its
            // rounding costs time where it is coarse, rather than recall.
            let hints = index.rows.batch(batch.first, upcoming.first);
            passed &= kernels.screen(&table, &hints, bar - estimator.list_costs[batch.list]);
        } else {
            rows(upcoming.first, upcoming.mask).for_each(|row| index.rows.prefetch(row));
        }
        for row in rows(batch.first, passed) {
            let cost = estimator.traversal_cost(batch.list, index.rows.hint(row));
            if cost > bar || !is_live(index.rows.nodes[row]) {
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

fn rows(first: usize, mask: u64) -> impl Iterator<Item = usize> {
    let nonzero = |mask: u64| (mask != 0).then_some(mask);
    let masks = successors(nonzero(mask), move |mask| nonzero(mask & (mask - 1)));
    masks.map(move |mask| first + mask.trailing_zeros() as usize)
}
