//! Finds where to start a filtered traversal, by scanning the hints of matching points.

use super::estimator::Estimator;
use crate::ranked::{self, Ranked};
use crate::{Index, NodeId, NodeSet};

/// The `count` allowed nodes of lowest traversal cost among about `scanned_hints` of them.
pub(super) fn seeds(
    index: &Index,
    allowed: &NodeSet,
    estimator: &Estimator,
    count: usize,
    scanned_hints: usize,
) -> Vec<Ranked> {
    let mut scanned = Vec::new();
    for list in estimator.rank_lists(&index.list_gains) {
        for row in index.rows_of(list) {
            let node = index.rows.nodes[row];
            if allowed.contains(NodeId(node)) {
                let cost = estimator.traversal_cost(list, index.rows.hint(row));
                scanned.push(Ranked::new(cost, node));
            }
        }
        if scanned.len() >= scanned_hints {
            break;
        }
    }
    ranked::keep_lowest(&mut scanned, count);
    scanned
}
