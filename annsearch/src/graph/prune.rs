//! Vamana's choice of edges: near ones, but none that a kept neighbour makes needless.

use crate::layout::DEGREE;
use crate::ranked::Ranked;

/// An edge is dropped if a kept neighbour is this many times nearer to its end, in squared distance.
const ALPHA: f32 = 1.2;

/// A possible neighbour, and what pruning has found out about it.
pub(crate) struct Candidate {
    /// Its squared distance from the point.
    pub(crate) ranked: Ranked,
    pub(crate) kept: bool,
    /// The number of kept neighbours that it has been compared with.
    compared: usize,
    /// Its squared distance to the nearest of those.
    nearest_kept: f32,
}

impl Candidate {
    pub(crate) fn new(ranked: Ranked) -> Self {
        Self {
            ranked,
            kept: false,
            compared: 0,
            nearest_kept: f32::INFINITY,
        }
    }
}

/// Sorts the candidates, and marks up to `degree` of them as kept: nearest first, those to which
/// no kept one is a shortcut. The strict pass goes first, so that near candidates cannot crowd out
/// the edges that lead somewhere new.
pub(crate) fn prune(
    candidates: &mut [Candidate],
    degree: usize,
    squared_distance: impl Fn(u32, u32) -> f32,
) {
    candidates.sort_unstable_by_key(|candidate| candidate.ranked);
    let (mut kept, mut kept_count) = ([(0, 0.0); DEGREE], 0);
    for alpha in [1.0, ALPHA] {
        for candidate in candidates.iter_mut().filter(|candidate| !candidate.kept) {
            let (point, cost) = (candidate.ranked.id(), candidate.ranked.cost());
            while alpha * candidate.nearest_kept > cost && candidate.compared < kept_count {
                // Only a nearer neighbour counts, and a duplicate of the point is no shortcut.
                let (neighbour, kept_cost) = kept[candidate.compared];
                if kept_cost <= cost && (kept_cost > 0.0 || cost == 0.0) {
                    let between = squared_distance(neighbour, point);
                    candidate.nearest_kept = candidate.nearest_kept.min(between);
                }
                candidate.compared += 1;
            }
            if alpha * candidate.nearest_kept > cost {
                (candidate.kept, kept[kept_count]) = (true, (point, cost));
                kept_count += 1;
                if kept_count == degree.min(DEGREE) {
                    return;
                }
            }
        }
    }
}
