//! The true neighbours by cosine, from a plain scan that shares no code with the index.

use anyhow::Result;

use super::dataset::Dataset;
use crate::commands::workload::Outcome;
use crate::terminal;

/// The `k` nearest rows to each query. Of rows that tie, those that the search found come first,
/// since it could not have chosen better.
pub(super) fn nearest(dataset: &Dataset, found: &Outcome, k: usize) -> Result<Vec<Vec<u32>>> {
    let Dataset { base, queries, .. } = dataset;
    let bar = terminal::progress_bar("checking", base.rows() as u64);
    let mut best: Vec<Vec<((f64, bool), u32)>> = vec![Vec::new(); queries.len()];
    for (row, point) in bar.wrap_iter(base.points().enumerate()) {
        let point = point?;
        let vector = point.vector();
        let length = dot(vector, vector).sqrt().max(f64::MIN_POSITIVE);
        for ((query, answer), best) in queries.iter().zip(&found.answers).zip(&mut best) {
            // The query's own length would scale all of its scores alike.
            let score = dot(&query.vector, vector) / length;
            if best
                .get(k - 1)
                .is_some_and(|((worst, _), _)| score < *worst)
            {
                continue;
            }
            let merit = (score, answer.rows().any(|found| found == row as u64));
            let place = best.partition_point(|(other, _)| *other >= merit);
            best.insert(place, (merit, row as u32));
            best.truncate(k);
        }
    }
    let rows = |best: Vec<_>| best.into_iter().map(|(_, row)| row).collect();
    Ok(best.into_iter().map(rows).collect())
}

fn dot(one: &[f32], other: &[f32]) -> f64 {
    let products = one.iter().zip(other);
    products.map(|(&a, &b)| f64::from(a) * f64::from(b)).sum()
}
