//! Finds where to start a traversal, by scanning the hints of the most promising lists.

use std::collections::BinaryHeap;
use std::ops::Range;

use super::estimator::Estimator;
use crate::kernels::{Kernels, SCREEN_HINTS};
use crate::ranked::Ranked;
use crate::{Index, NodeId, NodeSet};

/// How many batches ahead of the scan hints are fetched from memory.
const PREFETCH_BATCHES: usize = 2;

/// The `count` live nodes of lowest traversal cost among about `scanned_hints` of them, in no
/// particular order.
pub(crate) fn seeds(
    index: &Index,
    dead: &NodeSet,
    estimator: &Estimator,
    count: usize,
    scanned_hints: usize,
) -> Vec<Ranked> {
    let (kernels, table) = (Kernels::best(), estimator.table.to_bytes());
    let mut best = BinaryHeap::<Ranked>::with_capacity(count);
    let mut bar = f32::INFINITY;
    let batches = batches(index, dead, estimator, scanned_hints);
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
            if cost > bar || dead.contains(NodeId(index.rows.nodes[row])) {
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
fn batches(
    index: &Index,
    dead: &NodeSet,
    estimator: &Estimator,
    mut hints: usize,
) -> Vec<(usize, Range<usize>)> {
    let mut batches = Vec::new();
    for list in estimator.rank_lists(&index.list_gains) {
        let rows = index.rows_of(list);
        for first in rows.clone().step_by(SCREEN_HINTS) {
            let batch = first..rows.end.min(first + SCREEN_HINTS);
            // A batch counts if its first point is alive, which is right on average, and lets the
            // scan get past a region that was deleted.
            if dead.is_empty() || !dead.contains(NodeId(index.rows.nodes[first])) {
                hints = hints.saturating_sub(batch.len());
            }
            batches.push((list, batch));
            if hints == 0 {
                return batches;
            }
        }
    }
    batches
}
