//! Gram–Schmidt in blocks.

use rayon::prelude::*;

use crate::math::simd::{LANES, Line, Simd, dispatch};

/// The rows that are finished together, and then stay in the cache while the later rows pass them.
const PANEL_ROWS: usize = 16;
/// The finished rows that are taken out of a row in one step, which loads and stores it once.
const STEP_ROWS: usize = 4;
const F64_LANES: usize = LANES / 2;

/// Makes the rows of a square matrix orthonormal, each from those before it. That is the Q of the
/// QR factorisation of its transpose whose R has a positive diagonal.
///
/// It uses rayon's threads. Its last bits are not promised to be the same everywhere, so store the
/// result instead of deriving it again.
pub(crate) fn orthonormalise(matrix: &mut [f64], size: usize) {
    assert_eq!(matrix.len(), size * size);
    let mut unfinished = matrix;
    while !unfinished.is_empty() {
        let (panel, later) = unfinished.split_at_mut(unfinished.len().min(PANEL_ROWS * size));
        for start in (0..panel.len()).step_by(size) {
            let (finished, rest) = panel.split_at_mut(start);
            reject(&mut rest[..size], finished);
            normalise(&mut rest[..size]);
        }
        (later.par_chunks_mut(size)).for_each(|row| reject(row, panel));
        unfinished = later;
    }
}

fn normalise(row: &mut [f64]) {
    let length = row.iter().map(|value| value * value).sum::<f64>().sqrt();
    row.iter_mut().for_each(|value| *value /= length);
}

/// Takes out of `row` its share of each row of `basis`, which are orthonormal.
fn reject(row: &mut [f64], basis: &[f64]) {
    let size = row.len();
    let steps = basis.chunks_exact(STEP_ROWS * size);
    let rest = steps.remainder().chunks_exact(size);
    dispatch!(|simd| {
        for step in steps {
            reject_step::<_, STEP_ROWS>(simd, row, step);
        }
        for step in rest {
            reject_step::<_, 1>(simd, row, step);
        }
    });
}

#[inline(always)]
fn reject_step<S: Simd, const N: usize>(simd: S, row: &mut [f64], basis: &[f64]) {
    let basis: [&[f64]; N] = std::array::from_fn(|at| &basis[at * row.len()..][..row.len()]);
    let shares = products(simd, basis, row);
    for at in 0..row.len() {
        let mut value = row[at];
        for (share, unit) in shares.iter().zip(basis) {
            value -= share * unit[at];
        }
        row[at] = value;
    }
}

#[inline(always)]
fn products<S: Simd, const N: usize>(simd: S, rows: [&[f64]; N], vector: &[f64]) -> [f64; N] {
    let (lines, rest) = vector.as_chunks::<F64_LANES>();
    let rows = rows.map(|row| row[..vector.len()].as_chunks::<F64_LANES>());
    let mut sums = [simd.zero(); N];
    for (at, line) in lines.iter().enumerate() {
        let line = simd.load(line);
        for (sum, (row, _)) in sums.iter_mut().zip(rows) {
            *sum = sum.add_f64(simd.load(&row[at]).mul_f64(line));
        }
    }
    std::array::from_fn(|at| {
        let rest = rows[at].1.iter().zip(rest).map(|(a, b)| a * b);
        (sums[at].cast::<[f64; F64_LANES]>().into_iter().chain(rest)).sum()
    })
}
