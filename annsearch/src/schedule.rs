//! How many accesses a search makes, and in which rounds.
//!
//! This is all that the host learns of a search, so nothing here may see the data or the query.

use crate::layout::default_hint_bytes;
use crate::{Layout, Metric, Start};

/// The widest round of a walk from the medoid, as in the Onyx paper.
const MEDOID_BEAM_WIDTH: usize = 16;
/// Scanning this many hints takes about as long as one access.
const MIN_SCANNED_HINTS: usize = 4096;
/// How much a filter raises the default effort. Matches that all lie far from the query are at
/// much the same distance, so their hints misrank more of them.
const FILTER_FACTOR: f64 = 1.5;

/// The accesses that a search makes, whatever it looks for and whatever it finds.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Schedule {
    traversal_accesses: usize,
    traversal_rounds: usize,
    first_round_accesses: usize,
    refinement_accesses: usize,
    scanned_hints: usize,
}

impl Schedule {
    pub(crate) fn new(layout: &Layout, limit: usize, effort: Option<usize>) -> Self {
        let accesses = effort.unwrap_or_else(|| default_effort(layout, limit, 1.0));
        Self::starting(layout.start(), layout, limit, accesses)
    }

    /// A walk from the medoid might never meet a match, so a filtered search is always seeded.
    pub(crate) fn filtered(layout: &Layout, limit: usize, effort: Option<usize>) -> Self {
        let accesses = effort.unwrap_or_else(|| default_effort(layout, limit, FILTER_FACTOR));
        let mut schedule = Self::starting(Start::Seeded, layout, limit, accesses);
        // Only matches count, and they lie scattered in memory, so each takes longer to score.
        schedule.scanned_hints = (schedule.scanned_hints / 2).max(MIN_SCANNED_HINTS);
        if layout.lists() == 1 {
            // Nothing says which hints lie near the query. The scan may stop early only where the
            // matches are so many that their edges lead to the rest.
            schedule.scanned_hints = schedule.scanned_hints.max(layout.capacity() as usize / 4);
        }
        schedule
    }

    fn starting(start: Start, layout: &Layout, limit: usize, accesses: usize) -> Self {
        let capacity = layout.capacity() as usize;
        let limit = limit.clamp(1, capacity);
        let accesses = accesses.clamp(limit, capacity);
        let (rounds, first_round_accesses, scanned_hints) = match start {
            Start::Seeded => {
                let rounds = (accesses.ilog2() as usize).saturating_sub(2).max(1);
                // The seeds are better than most of what the graph adds, so the first round is the largest.
                let first_round_accesses = 2 * accesses / (rounds + 1);
                let scanned_hints = 5 * (capacity as u64 * accesses as u64).isqrt() as usize;
                (
                    rounds,
                    first_round_accesses,
                    scanned_hints.max(MIN_SCANNED_HINTS),
                )
            }
            Start::Medoid => {
                let rounds = 1 + (accesses - 1).div_ceil(MEDOID_BEAM_WIDTH).max(10);
                (rounds.min(accesses), 1, 0)
            }
        };
        Self {
            traversal_accesses: accesses,
            traversal_rounds: rounds,
            first_round_accesses,
            refinement_accesses: refinement_accesses(layout, limit, accesses),
            scanned_hints,
        }
    }

    /// The number of traversal blocks that a search reads.
    pub fn traversal_accesses(&self) -> usize {
        self.traversal_accesses
    }

    /// The number of batches in which it reads them.
    pub fn traversal_rounds(&self) -> usize {
        self.traversal_rounds
    }

    /// The number of whole vectors that it then reads, in one batch.
    pub fn refinement_accesses(&self) -> usize {
        self.refinement_accesses
    }

    /// The size of a traversal round. Those after the first share the rest evenly.
    pub(crate) fn round_accesses(&self, round: usize) -> usize {
        let Some(later) = round.checked_sub(1) else {
            return self.first_round_accesses;
        };
        let accesses = self.traversal_accesses - self.first_round_accesses;
        let rounds = self.traversal_rounds - 1;
        accesses / rounds + usize::from(later < accesses % rounds)
    }

    /// The most hints that seeding scans. Under a filter, only those of matches count.
    pub(crate) fn scanned_hints(&self) -> usize {
        self.scanned_hints
    }
}

/// Fitted to a recall of 0.97 or more on SIFT descriptors, text embeddings and images.
fn default_effort(layout: &Layout, limit: usize, factor: f64) -> usize {
    // Hints smaller than the default misrank more points, all of which must be visited. So does
    // the default beyond 768 components, where it stops growing.
    let default_bytes = default_hint_bytes(layout.dimension());
    let coarseness = (default_bytes as f64 / layout.hint_bytes() as f64).max(1.0);
    let excess = (layout.dimension() as f64 / 768.0).max(1.0);
    let seeded = (20.0 + 2.0 * limit.max(1) as f64) * coarseness * (coarseness * excess).sqrt();
    let seeded = seeded * factor * metric_factor(layout) as f64;
    match layout.start() {
        Start::Seeded => seeded as usize,
        Start::Medoid => (1.5 * seeded + 100.0) as usize,
    }
}

/// Pruning hints misrank only points near the limit, so a few spare places catch most of them. The
/// number still grows with the effort, or it would cap the recall.
fn refinement_accesses(layout: &Layout, limit: usize, traversal_accesses: usize) -> usize {
    let surplus = (traversal_accesses - limit) as u64;
    let spare = metric_factor(layout) * (limit.max(10) as u64 * surplus / 30).isqrt();
    limit + spare.min(surplus) as usize
}

/// The lists, hints and graph are fitted to Euclidean distance, and serve Manhattan less well.
fn metric_factor(layout: &Layout) -> u64 {
    match layout.metric() {
        Metric::Cosine | Metric::Dot | Metric::Euclid => 1,
        Metric::Manhattan => 3,
    }
}
