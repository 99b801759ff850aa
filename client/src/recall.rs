//! The measure of how good an approximate search is.

use std::collections::HashSet;

/// Recall@k of one search: the share of the `k` truly nearest rows that are among the first `k`
/// ids `found`. Where fewer than `k` rows exist, `nearest` lists them all and they all count.
///
/// ```
/// assert_eq!(sottovec_client::recall([7, 9, 1], &[1, 7, 3, 9], 2), 0.5);
/// ```
pub fn recall(found: impl IntoIterator<Item = u64>, nearest: &[u32], k: usize) -> f64 {
    let wanted = &nearest[..k.min(nearest.len())];
    if wanted.is_empty() {
        return 1.0;
    }
    let found: HashSet<u64> = found.into_iter().take(k).collect();
    let hits = wanted.iter().filter(|&&row| found.contains(&row.into()));
    hits.count() as f64 / wanted.len() as f64
}

#[cfg(test)]
mod tests {
    use super::recall;

    #[test]
    fn a_repeated_hit_counts_once() {
        assert_eq!(recall([1, 1], &[1, 2], 2), 0.5);
    }

    #[test]
    fn a_short_answer_loses_recall_but_a_small_collection_does_not() {
        assert_eq!(recall([1], &[1, 2, 3, 4], 4), 0.25);
        assert_eq!(recall([2, 1], &[1, 2], 10), 1.0);
    }
}
