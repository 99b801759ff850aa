//! Scoring a batch of queries in one pass over their clusters, on all cores.

use std::ops::Range;

use rayon::prelude::*;

use super::half::Job;
use crate::math::{SLAB_ROWS, TILE_ROWS};

/// So much of a cluster stays in a core's own cache while each query of a batch goes over it.
const SHARED_STRETCH_BYTES: usize = 256 << 10;
/// A lone query goes faster over longer ones, since each restarts the CPU's prefetching.
const LONE_STRETCH_BYTES: usize = 1 << 20;

/// One query's work on some rows.
pub(super) struct Stretch<'a, T> {
    /// The query's place in the batch.
    pub(super) job: usize,
    pub(super) cluster: usize,
    /// They start on a tile's boundary.
    pub(super) rows: Range<usize>,
    pub(super) out: &'a mut [T],
}

/// For each job, `width` values for each of its rows, in the order of its probes.
pub(super) fn score_in_one_pass<T: Clone + Default + Send>(
    jobs: &[Job<'_>],
    row_bytes: usize,
    width: usize,
    score: impl Fn(&mut Stretch<'_, T>) + Sync,
) -> Vec<Vec<T>> {
    let height = match jobs {
        [_] => (LONE_STRETCH_BYTES / row_bytes + 1).next_multiple_of(SLAB_ROWS),
        _ => (SHARED_STRETCH_BYTES / row_bytes + 1).next_multiple_of(TILE_ROWS),
    };
    let mut outs = Vec::from_iter(
        jobs.iter()
            .map(|job| vec![T::default(); job.rows() * width]),
    );
    let mut stretches = Vec::new();
    for (job, (Job { probes, .. }, out)) in jobs.iter().zip(&mut outs).enumerate() {
        let mut rest = &mut out[..];
        for probe in probes {
            for first in probe.rows.clone().step_by(height) {
                let rows = first..probe.rows.end.min(first + height);
                let out = rest.split_off_mut(..rows.len() * width);
                stretches.push(Stretch {
                    job,
                    cluster: probe.cluster,
                    rows,
                    out: out.expect("it has room for every row"),
                });
            }
        }
    }
    let place = |stretch: &Stretch<'_, T>| (stretch.cluster, stretch.rows.start);
    stretches.sort_unstable_by_key(place);
    (stretches.par_chunk_by_mut(|a, b| place(a) == place(b)))
        .for_each(|together| together.iter_mut().for_each(&score));
    outs
}
