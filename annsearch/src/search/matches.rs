//! Finds where to start a filtered traversal, by scanning the hints of matching points.

use super::estimator::Estimator;
use super::seed::{self, Batch};
use crate::ranked::Ranked;
use crate::{Index, NodeId, NodeSet};

/// A lone list is in the order of its slots, which may be that of a sorted import. Strided passes
/// spread a scan that stops early over all of it.
const LONE_LIST_PASSES: usize = 8;

/// The `count` allowed nodes of lowest traversal cost among about `scanned_hints` of them, in no
/// particular order. The scan goes as far from the query as it must to meet so many.
pub(super) fn seeds(
    index: &Index,
    allowed: &NodeSet,
    estimator: &Estimator,
    count: usize,
    scanned_hints: usize,
) -> Vec<Ranked> {
    // Either every match is looked up among the rows, or every row that the scan passes is looked
    // up among the matches. The fewer the matches, the more rows it passes.
    let matches = allowed.count();
    let passed_rows =
        (scanned_hints as u64 * index.rows.nodes.len() as u64) / matches.max(1) as u64;
    let batches = if (matches as u64) < passed_rows {
        let rows = matching_rows(index, allowed);
        narrow(index, estimator, scanned_hints, |batch| {
            let [low, high] = [0, 1].map(|word| u128::from(rows[batch.first / 64 + word]));
            ((high << 64 | low) >> (batch.first % 64)) as u64
        })
    } else {
        narrow(index, estimator, scanned_hints, |batch| {
            let nodes = &index.rows.nodes[batch.first..][..batch.mask.count_ones() as usize];
            let bits = nodes
                .iter()
                .map(|&node| u64::from(allowed.contains(NodeId(node))));
            bits.rfold(0, |mask, bit| mask << 1 | bit)
        })
    };
    seed::scan(index, &batches, |_| true, estimator, count)
}

/// A bit for each row, and a spare word so that a batch may start at any.
fn matching_rows(index: &Index, allowed: &NodeSet) -> Vec<u64> {
    let mut words = vec![0; index.rows.nodes.len() / 64 + 2];
    let rows = allowed.iter().filter_map(|node| index.row_of(node.0));
    rows.for_each(|row| words[row / 64] |= 1 << (row % 64));
    words
}

/// The most promising batches, cut down to their matches, until they hold `hints` of those.
fn narrow(
    index: &Index,
    estimator: &Estimator,
    mut hints: usize,
    matches: impl Fn(&Batch) -> u64,
) -> Vec<Batch> {
    let mut batches = Vec::new();
    let passes = if index.model.layout.lists() == 1 {
        LONE_LIST_PASSES
    } else {
        1
    };
    let pass = |pass| seed::batches(index, estimator).skip(pass).step_by(passes);
    for mut batch in (0..passes).flat_map(pass) {
        batch.mask &= matches(&batch);
        if batch.mask != 0 {
            hints = hints.saturating_sub(batch.mask.count_ones() as usize);
            batches.push(batch);
        }
        if hints == 0 {
            break;
        }
    }
    batches
}
