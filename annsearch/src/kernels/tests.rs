//! Every SIMD kernel that this CPU runs, against the scalar one.
//!
//! Inputs are small integers, so that sums are exact in any order and results must be equal.

use std::array;

use proptest::prelude::*;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::*;

const REFERENCE: &Kernels = &scalar::KERNELS;

fn small(rng: &mut StdRng) -> f32 {
    rng.random_range(-9_i8..=9).into()
}

fn vector(rng: &mut StdRng, len: usize) -> Vec<f32> {
    (0..len).map(|_| small(rng)).collect()
}

proptest! {
    #[test]
    fn float_distances_match(seed: u64, len in 0..200_usize) {
        let rng = &mut StdRng::seed_from_u64(seed);
        let (a, b) = (vector(rng, len), vector(rng, len));
        for kernels in Kernels::accelerated() {
            prop_assert_eq!(kernels.dot(&a, &b), REFERENCE.dot(&a, &b));
            prop_assert_eq!(kernels.squared_distance(&a, &b), REFERENCE.squared_distance(&a, &b));
        }
    }

    #[test]
    fn wide_distances_match_exactly_on_any_numbers(seed: u64, len in 0..200_usize) {
        let rng = &mut StdRng::seed_from_u64(seed);
        let [a, b] = [(); 2].map(|()| Vec::from_iter((0..len).map(|_| rng.random::<f32>() * 1e38)));
        for kernels in Kernels::accelerated() {
            prop_assert_eq!(kernels.wide_dot(&a, &b), REFERENCE.wide_dot(&a, &b));
            prop_assert_eq!(kernels.wide_manhattan(&a, &b), REFERENCE.wide_manhattan(&a, &b));
            let distance = kernels.wide_squared_distance(&a, &b);
            prop_assert_eq!(distance, REFERENCE.wide_squared_distance(&a, &b));
        }
    }

    #[test]
    fn fixed_point_distances_match_over_the_whole_range(seed: u64, lines in 1..=128_usize) {
        let rng = &mut StdRng::seed_from_u64(seed);
        let mut component = |_| rng.random_range(-30_000..30_000).clamp(-Line::MAX, Line::MAX);
        let both: Vec<_> = (0..2 * lines).map(|_| Line(array::from_fn(&mut component))).collect();
        let (a, b) = both.split_at(lines);
        let expected = REFERENCE.fixed_squared_distance(a, b);
        for kernels in Kernels::accelerated() {
            prop_assert!((kernels.fixed_squared_distance(a, b) / expected - 1.0).abs() < 1e-5);
        }
    }

    #[test]
    fn weighted_sums_match(seed: u64, len in 1..20_usize) {
        let rng = &mut StdRng::seed_from_u64(seed);
        let (weights, rows) = (vector(rng, len), vector(rng, len * CODEWORDS));
        let sum = |kernels: &Kernels| {
            let mut out = [1.0; CODEWORDS];
            kernels.weighted_sum(&weights, rows.as_chunks().0, &mut out);
            out
        };
        for kernels in Kernels::accelerated() {
            prop_assert_eq!(sum(&kernels), sum(REFERENCE));
        }
    }

    #[test]
    fn nearest_centroids_match(seed: u64, dimension in 1..20_usize, count in 1..70_usize) {
        let rng = &mut StdRng::seed_from_u64(seed);
        let tile = vector(rng, dimension * TILE_POINTS);
        let centroids = vector(rng, dimension * count);
        let half_norms: Vec<_> =
            centroids.chunks(dimension).map(|row| REFERENCE.dot(row, row) / 2.0).collect();
        let nearest = |kernels: &Kernels| kernels.nearest(tile.as_chunks().0, &centroids, &half_norms);
        for kernels in Kernels::accelerated() {
            prop_assert_eq!(nearest(&kernels), nearest(REFERENCE));
        }
    }

    #[test]
    fn screening_matches(seed: u64, code_bytes in 1..=256_usize, least_entry: u8) {
        let rng = &mut StdRng::seed_from_u64(seed);
        let mut entry = |_| rng.random_range(least_entry..=u8::MAX);
        let entries = (0..code_bytes).map(|_| array::from_fn(&mut entry)).collect();
        // Values are centred on the bar, so about half of the hints pass.
        let mean_sum = code_bytes as f32 * (f32::from(least_entry) + 255.0) / 2.0;
        let table = ByteTable { entries, base: -0.25 * mean_sum, step: 0.25 };
        let mut codes = vec![0; SCREEN_HINTS * code_bytes + SCREEN_OVERREAD_BYTES];
        rng.fill(&mut codes[..]);
        let hints = HintBatch {
            codes: &codes, upcoming_codes: &[],
            gains: &array::from_fn(|_| Gain(rng.random_range(100..160))),
            offsets: &array::from_fn(|_| small(rng)),
        };
        let expected = REFERENCE.screen(&table, &hints, 1.0);
        for kernels in Kernels::accelerated() {
            prop_assert_eq!(kernels.screen(&table, &hints, 1.0), expected);
        }
    }
}
