//! The kernels that differ between AVX2 and AVX-512 only in the width of a register.

/// Defines the kernels, and `KERNELS`, from the calling module's `LANES` and register operations.
///
/// This is a macro because a generic function cannot take its target features as a parameter.
macro_rules! define_kernels {
    ($features:literal) => {
        use std::array;

        use super::{Kernels, Line, TILE_POINTS, TileRow, scalar};
        use crate::pq::CODEWORDS;

        const KERNELS: Kernels = Kernels {
            dot,
            squared_distance,
            wide_dot,
            wide_squared_distance,
            wide_manhattan,
            fixed_squared_distance,
            weighted_sum,
            nearest,
            ..scalar::KERNELS
        };

        #[target_feature(enable = $features)]
        fn dot(a: &[f32], b: &[f32]) -> f32 {
            accumulate(a, b, |x, y, sum| mul_add(x, y, sum), scalar::dot)
        }

        #[target_feature(enable = $features)]
        fn squared_distance(a: &[f32], b: &[f32]) -> f32 {
            let step = |x, y, sum| mul_add(sub(x, y), sub(x, y), sum);
            accumulate(a, b, step, scalar::squared_distance)
        }

        #[target_feature(enable = $features)]
        fn wide_dot(a: &[f32], b: &[f32]) -> f64 {
            scalar::wide_dot(a, b)
        }

        #[target_feature(enable = $features)]
        fn wide_squared_distance(a: &[f32], b: &[f32]) -> f64 {
            scalar::wide_squared_distance(a, b)
        }

        #[target_feature(enable = $features)]
        fn wide_manhattan(a: &[f32], b: &[f32]) -> f64 {
            scalar::wide_manhattan(a, b)
        }

        #[inline]
        #[target_feature(enable = $features)]
        fn accumulate(
            a: &[f32],
            b: &[f32],
            step: impl Fn(Register, Register, Register) -> Register,
            finish: impl Fn(&[f32], &[f32]) -> f32,
        ) -> f32 {
            let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
            // Two sums take turns, so that a step need not wait for the one before.
            let (mut next, mut other) = (splat(0.0), splat(0.0));
            for (x, y) in a.iter().zip(b) {
                (next, other) = (other, step(load(x), load(y), next));
            }
            total(add(next, other)) + finish(a_rest, b_rest)
        }

        #[target_feature(enable = $features)]
        fn fixed_squared_distance(a: &[Line], b: &[Line]) -> f32 {
            let mut sum = splat(0.0);
            for (a, b) in a.iter().zip(b) {
                for (x, y) in a.0.as_chunks().0.iter().zip(b.0.as_chunks().0) {
                    sum = add(sum, paired_squared_differences(x, y));
                }
            }
            total(sum)
        }

        #[target_feature(enable = $features)]
        fn weighted_sum(weights: &[f32], rows: &[[f32; CODEWORDS]], out: &mut [f32; CODEWORDS]) {
            const REGISTERS: usize = 8;
            for (part, out) in out
                .as_chunks_mut()
                .0
                .chunks_exact_mut(REGISTERS)
                .enumerate()
            {
                let mut sums = [splat(0.0); REGISTERS];
                for (&weight, row) in weights.iter().zip(rows) {
                    for (sum, values) in sums.iter_mut().zip(&row.as_chunks().0[part * REGISTERS..])
                    {
                        *sum = mul_add(splat(weight), load(values), *sum);
                    }
                }
                for (out, sum) in out.iter_mut().zip(sums) {
                    *out = lanes(sum);
                }
            }
        }

        /// Each lane holds a point, so finding a minimum needs no work across lanes. Four centroids
        /// meet two registers of points at a time, which gives eight independent sums.
        #[target_feature(enable = $features)]
        fn nearest(tile: &[TileRow], centroids: &[f32], half_norms: &[f32]) -> [u32; TILE_POINTS] {
            let (dimension, count) = (tile.len(), half_norms.len());
            let mut nearest = [0; TILE_POINTS];
            for (part, nearest) in nearest.chunks_exact_mut(2 * LANES).enumerate() {
                let mut lowest = [splat(f32::INFINITY); 2];
                // Indices are only ever moved, so they travel as the bits of floats.
                let mut best = [splat(f32::from_bits(0)); 2];
                for first in (0..count).step_by(4) {
                    let indices: [usize; 4] = array::from_fn(|i| (first + i).min(count - 1));
                    let mut rows = [centroids; 4];
                    let mut costs = [lowest; 4];
                    for (i, index) in indices.into_iter().enumerate() {
                        rows[i] = &centroids[index * dimension..][..dimension];
                        costs[i] = [splat(half_norms[index]); 2];
                    }
                    for component in 0..dimension {
                        let points = &tile[component].as_chunks().0[2 * part..][..2];
                        for (costs, row) in costs.iter_mut().zip(rows) {
                            for (cost, points) in costs.iter_mut().zip(points) {
                                *cost = neg_mul_add(splat(row[component]), load(points), *cost);
                            }
                        }
                    }
                    for (costs, index) in costs.into_iter().zip(indices) {
                        let index = splat(f32::from_bits(index as u32));
                        for (half, cost) in costs.into_iter().enumerate() {
                            best[half] = select_if_less(cost, lowest[half], index, best[half]);
                            lowest[half] = min(cost, lowest[half]);
                        }
                    }
                }
                for (nearest, best) in nearest.chunks_exact_mut(LANES).zip(best) {
                    nearest.copy_from_slice(&lanes(best).map(f32::to_bits));
                }
            }
            nearest
        }
    };
}

pub(super) use define_kernels;
