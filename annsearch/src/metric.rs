//! The metrics, and their exact scores.
//!
//! Everything here is computed in `f64`, where no sum of products of `f32`s can overflow.

use std::cmp::Ordering;

use crate::kernels::Kernels;

/// How a point is scored against a query.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Metric {
    /// Cosine similarity; higher is better. A zero vector scores 0 against everything.
    Cosine,
    /// The inner product, of vectors of any length; higher is better.
    Dot,
    /// The Euclidean distance; lower is better.
    Euclid,
    /// The sum of absolute differences; lower is better.
    Manhattan,
}

impl Metric {
    /// Whether a score is a similarity, rather than a distance.
    pub fn higher_is_better(self) -> bool {
        match self {
            Self::Cosine | Self::Dot => true,
            Self::Euclid | Self::Manhattan => false,
        }
    }

    /// Puts a finite vector into the form in which it is stored: under `Cosine`, length 1 or zero.
    #[doc(hidden)]
    pub fn prepare(self, vector: &mut [f32]) {
        if self == Self::Cosine {
            normalise(vector);
        }
    }

    /// The exact score of two prepared vectors, the same to the last bit on every CPU.
    #[doc(hidden)]
    pub fn score(self, a: &[f32], b: &[f32]) -> Score {
        let exact = match self {
            Self::Cosine | Self::Dot => Kernels::best().wide_dot(a, b),
            Self::Euclid => Kernels::best().wide_squared_distance(a, b).sqrt(),
            Self::Manhattan => Kernels::best().wide_manhattan(a, b),
        };
        let sign = if self.higher_is_better() { -1.0 } else { 1.0 };
        // Adding zero turns −0 into 0, so that the two tie.
        let value = (exact as f32).clamp(f32::MIN, f32::MAX) + 0.0;
        // Scores that look equal are a tie, unless it is clamping that made them equal.
        let is_clamped = value.abs() == f32::MAX;
        let cost = sign * if is_clamped { exact } else { value.into() };
        Score { value, cost }
    }
}

/// How well a point matches a query. Under every metric, the better score sorts first.
#[derive(Clone, Copy)]
pub struct Score {
    value: f32,
    cost: f64,
}

impl Score {
    /// The cosine, inner product or distance, clamped to the finite range of `f32`.
    pub fn value(self) -> f32 {
        self.value
    }
}

impl Ord for Score {
    fn cmp(&self, other: &Self) -> Ordering {
        self.cost.total_cmp(&other.cost)
    }
}

impl PartialOrd for Score {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Score {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Score {}

pub(crate) fn length(vector: &[f32]) -> f64 {
    Kernels::best().wide_dot(vector, vector).sqrt()
}

/// Scales to length 1. Zero stays zero, and so does a result of this stay as it is.
pub(crate) fn normalise(vector: &mut [f32]) {
    let length = length(vector);
    if length > 0.0 && (length - 1.0).abs() > f32::EPSILON.into() {
        for component in vector {
            *component = (f64::from(*component) / length) as f32;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cosine_scales_vectors_of_any_magnitude() {
        for unit in [f32::from_bits(1), 1e-30, 1.0, f32::MAX / 4.0] {
            let mut vector = [3.0 * unit, -4.0 * unit];
            Metric::Cosine.prepare(&mut vector);
            assert!((vector[0] - 0.6).abs() < 1e-6 && (vector[1] + 0.8).abs() < 1e-6);
        }
    }

    #[test]
    fn manhattan_sums_absolute_differences_and_the_lower_sorts_first() {
        let score = |point: [f32; 2]| Metric::Manhattan.score(&[1.0, -1.0], &point);
        // The Euclidean order is the opposite.
        let (near, far) = (score([6.0, -1.0]), score([-2.0, 2.0]));
        assert_eq!((near.value(), far.value()), (5.0, 6.0));
        assert!(near < far && !Metric::Manhattan.higher_is_better());
    }

    #[test]
    fn preparing_twice_changes_no_bit() {
        for seed in 1..2_000_u16 {
            let mut once = [f32::from(seed), 0.7, -f32::from(seed % 97), 1e-3];
            Metric::Cosine.prepare(&mut once);
            let mut twice = once;
            Metric::Cosine.prepare(&mut twice);
            assert_eq!(once, twice);
        }
    }

    #[test]
    fn zero_vectors_and_other_metrics_are_left_alone() {
        for (metric, before) in [
            (Metric::Cosine, [0.0, 0.0]),
            (Metric::Dot, [3.0, 4.0]),
            (Metric::Euclid, [3.0, 4.0]),
            (Metric::Manhattan, [3.0, 4.0]),
        ] {
            let mut after = before;
            metric.prepare(&mut after);
            assert_eq!(after, before);
        }
    }
}
