//! The metrics, and their exact scores.
//!
//! Everything here is computed in `f64`, where no sum of products of `f32`s can overflow.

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
}

impl Metric {
    /// Puts a finite vector into the form in which it is stored: under `Cosine`, length 1 or zero.
    pub fn prepare(self, vector: &mut [f32]) {
        if self == Self::Cosine {
            normalise(vector);
        }
    }

    /// The score of two prepared vectors. It may lie beyond the range of `f32`.
    pub(crate) fn score(self, a: &[f32], b: &[f32]) -> f64 {
        match self {
            Self::Cosine | Self::Dot => sum_of(a, b, |x, y| x * y),
            Self::Euclid => sum_of(a, b, |x, y| (x - y) * (x - y)).sqrt(),
        }
    }

    /// Turns a score into a number that is lower for better points.
    pub(crate) fn cost(self, score: f64) -> f64 {
        match self {
            Self::Cosine | Self::Dot => -score,
            Self::Euclid => score,
        }
    }
}

pub(crate) fn length(vector: &[f32]) -> f64 {
    sum_of(vector, vector, |x, y| x * y).sqrt()
}

/// Scales to length 1. Zero stays zero.
pub(crate) fn normalise(vector: &mut [f32]) {
    let length = length(vector);
    if length > 0.0 {
        for component in vector {
            *component = (f64::from(*component) / length) as f32;
        }
    }
}

fn sum_of(a: &[f32], b: &[f32], term: impl Fn(f64, f64) -> f64) -> f64 {
    // Independent sums let the compiler use vector instructions.
    let mut sums = [0.0; 8];
    let mut add = |a: &[f32], b: &[f32]| {
        for (sum, (&x, &y)) in sums.iter_mut().zip(a.iter().zip(b)) {
            *sum += term(x.into(), y.into());
        }
    };
    let ((a_chunks, a_rest), (b_chunks, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    for (a, b) in a_chunks.iter().zip(b_chunks) {
        add(a, b);
    }
    add(a_rest, b_rest);
    sums.iter().sum()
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
    fn zero_vectors_and_other_metrics_are_left_alone() {
        for (metric, before) in [
            (Metric::Cosine, [0.0, 0.0]),
            (Metric::Dot, [3.0, 4.0]),
            (Metric::Euclid, [3.0, 4.0]),
        ] {
            let mut after = before;
            metric.prepare(&mut after);
            assert_eq!(after, before);
        }
    }
}
