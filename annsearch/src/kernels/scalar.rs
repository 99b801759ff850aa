//! The portable kernels, against which the others are tested.

use super::{ByteTable, HintBatch, Kernels, Line, SCREEN_HINTS, TILE_POINTS, TileRow};
use crate::pq::CODEWORDS;

pub(super) const KERNELS: Kernels = Kernels {
    dot,
    squared_distance,
    wide_dot,
    wide_squared_distance,
    wide_manhattan,
    fixed_squared_distance,
    weighted_sum,
    nearest,
    screen,
};

pub(super) fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(x, y)| x * y).sum()
}

pub(super) fn squared_distance(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(x, y)| (x - y) * (x - y)).sum()
}

// The SIMD versions of these three are this code compiled for wider registers, so all agree exactly.
#[inline(always)]
pub(super) fn wide_dot(a: &[f32], b: &[f32]) -> f64 {
    wide_sum(a, b, |x, y| x * y)
}

#[inline(always)]
pub(super) fn wide_squared_distance(a: &[f32], b: &[f32]) -> f64 {
    wide_sum(a, b, |x, y| (x - y) * (x - y))
}

#[inline(always)]
pub(super) fn wide_manhattan(a: &[f32], b: &[f32]) -> f64 {
    wide_sum(a, b, |x, y| (x - y).abs())
}

#[inline(always)]
fn wide_sum(a: &[f32], b: &[f32], term: impl Fn(f64, f64) -> f64) -> f64 {
    // Independent sums let the compiler use vector instructions.
    let mut sums = [0.0; 16];
    let ((a_chunks, a_rest), (b_chunks, b_rest)) = (a.as_chunks::<16>(), b.as_chunks::<16>());
    for (a, b) in a_chunks.iter().zip(b_chunks) {
        for lane in 0..16 {
            sums[lane] += term(a[lane].into(), b[lane].into());
        }
    }
    let rest = a_rest.iter().zip(b_rest);
    let rest: f64 = rest.map(|(&x, &y)| term(x.into(), y.into())).sum();
    for width in [8, 4, 2, 1] {
        for lane in 0..width {
            sums[lane] += sums[lane + width];
        }
    }
    sums[0] + rest
}

fn fixed_squared_distance(a: &[Line], b: &[Line]) -> f32 {
    let mut sum = 0;
    for (a, b) in a.iter().zip(b) {
        for (x, y) in a.0.iter().zip(&b.0) {
            sum += i64::from(i32::from(x - y).pow(2));
        }
    }
    sum as f32
}

fn weighted_sum(weights: &[f32], rows: &[[f32; CODEWORDS]], out: &mut [f32; CODEWORDS]) {
    out.fill(0.0);
    for (weight, row) in weights.iter().zip(rows) {
        for (sum, value) in out.iter_mut().zip(row) {
            *sum += weight * value;
        }
    }
}

fn nearest(tile: &[TileRow], centroids: &[f32], half_norms: &[f32]) -> [u32; TILE_POINTS] {
    let mut lowest = [f32::INFINITY; TILE_POINTS];
    let mut nearest = [0; TILE_POINTS];
    for (index, (centroid, &half_norm)) in (0..).zip(centroids.chunks(tile.len()).zip(half_norms)) {
        // Half the squared distance, less a term that is the same for every centroid.
        let mut costs = [half_norm; TILE_POINTS];
        for (row, component) in tile.iter().zip(centroid) {
            for (cost, value) in costs.iter_mut().zip(row) {
                *cost -= component * value;
            }
        }
        for point in 0..TILE_POINTS {
            if costs[point] < lowest[point] {
                (lowest[point], nearest[point]) = (costs[point], index);
            }
        }
    }
    nearest
}

fn screen(table: &ByteTable, hints: &HintBatch<'_>, bar: f32) -> u64 {
    let code_bytes = table.entries.len();
    let (table_words, table_rest) = table.entries.as_chunks::<8>();
    let add_up = |entries: &[[u8; CODEWORDS]], code: &[u8]| -> u32 {
        let looked_up = entries
            .iter()
            .zip(code)
            .map(|(row, &byte)| row[usize::from(byte)]);
        looked_up.map(u32::from).sum()
    };
    let mut passed = 0;
    for (i, code) in hints
        .codes
        .chunks_exact(code_bytes)
        .take(SCREEN_HINTS)
        .enumerate()
    {
        // Eight bytes at a time, so that the compiler unrolls the lookups.
        let (words, rest) = code.as_chunks::<8>();
        let sums = table_words
            .iter()
            .zip(words)
            .map(|(entries, word)| add_up(entries, word));
        let sum = sums.sum::<u32>() + add_up(table_rest, rest);
        let value = table.base + table.step * sum as f32;
        passed |= u64::from(hints.offsets[i] - hints.gains[i].value() * value <= bar) << i;
    }
    passed
}
