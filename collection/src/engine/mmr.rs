//! Maximal marginal relevance (Carbonell and Goldstein, 1998): hits that are near the query, and
//! far from each other.

use sottovec_annsearch::Metric;

/// Picks `count` of the `candidates`, which come best first. `view` gives one's score and vector.
pub fn pick<T>(
    candidates: Vec<T>,
    view: impl Fn(&T) -> (f32, &[f32]),
    metric: Metric,
    diversity: f32,
    count: usize,
) -> Vec<T> {
    let similarity = |score: f32| match (metric, f64::from(score)) {
        (Metric::Euclid, distance) => -distance * distance,
        (_, value) if metric.higher_is_better() => value,
        (_, distance) => -distance,
    };
    let diversity = f64::from(diversity);
    // Each comes with its greatest similarity to one that has been picked.
    let mut waiting: Vec<_> = candidates.into_iter().map(|c| (c, f64::MIN)).collect();
    let (mut picked, mut next) = (Vec::new(), 0);
    while picked.len() < count && !waiting.is_empty() {
        let (latest, _) = waiting.remove(next);
        let mut best = f64::NEG_INFINITY;
        for (place, (candidate, likeness)) in waiting.iter_mut().enumerate() {
            let (score, vector) = view(candidate);
            *likeness = likeness.max(similarity(metric.score(view(&latest).1, vector).value()));
            let merit = (1.0 - diversity) * similarity(score) - diversity * *likeness;
            if merit > best {
                (best, next) = (merit, place);
            }
        }
        picked.push(latest);
    }
    picked
}
