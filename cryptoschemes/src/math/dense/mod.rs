//! Floating-point loops. Each gives the same bits on every CPU.

mod orthonormal;

use std::array;
use std::ops::Range;

use bytemuck::cast_slice;

pub(crate) use self::orthonormal::orthonormalise;
use super::buffer::Buffer;
use super::simd::{LANES, Line, Simd, dispatch, touch_ahead};
use super::tiles::STREAMS;

/// Rows of `f32`s, laid out for scanning. Its memory is at most 9/8 of its rows, and a cache line.
pub(crate) struct Rows {
    columns: usize,
    values: Buffer<f32>,
}

impl Rows {
    pub(crate) fn new(columns: usize) -> Self {
        let values = Buffer::new();
        Self { columns, values }
    }

    /// Appends whole rows, given one after another.
    pub(crate) fn extend(&mut self, rows: &[f32]) {
        assert!(rows.len().is_multiple_of(self.columns), "rows are whole");
        self.values.extend(rows);
    }

    /// These rows, one after another.
    pub(crate) fn get(&self, rows: Range<usize>) -> &[f32] {
        &self.values[rows.start * self.columns..rows.end * self.columns]
    }
}

/// The product of each of `rows`, given one after another, with `vector`.
pub(crate) fn products(rows: &[f32], vector: &[f32], out: &mut [f32]) {
    dispatch!(|simd| scan(simd, Term::Product, rows, vector, out));
}

/// The same, for squared distances.
pub(crate) fn squared_distances(rows: &[f32], vector: &[f32], out: &mut [f32]) {
    dispatch!(|simd| scan(simd, Term::SquaredDifference, rows, vector, out));
}

/// In `f64`, where no square of an `f32` overflows or vanishes.
pub(crate) fn length(vector: &[f32]) -> f64 {
    let squares = vector.iter().map(|&value| f64::from(value).powi(2));
    squares.sum::<f64>().sqrt()
}

/// The sum of `rows`, each times its weight.
pub(crate) fn weighted_sum(rows: &[f32], weights: &[f32], out: &mut [f32]) {
    assert_eq!(rows.len(), weights.len() * out.len());
    out.fill(0.0);
    // No sum crosses lanes, so the compiler vectorises this as it stands.
    dispatch!(|_| for (index, weight) in weights.iter().enumerate() {
        let row = &rows[index * out.len()..];
        for (sum, value) in out.iter_mut().zip(row) {
            *sum += weight * value;
        }
    });
}

/// What a scan adds up over the components. It is zero for two zeros, so they can pad a line.
#[derive(Clone, Copy)]
enum Term {
    Product,
    SquaredDifference,
}

impl Term {
    #[inline(always)]
    fn of<L: Line>(self, a: L, b: L) -> L {
        match self {
            Self::Product => a.mul_f32(b),
            Self::SquaredDifference => a.sub_f32(b).mul_f32(a.sub_f32(b)),
        }
    }
}

/// Divides the rows into [`STREAMS`] runs, and scores a row of each at a time.
#[inline(always)]
fn scan<S: Simd>(simd: S, term: Term, rows: &[f32], vector: &[f32], out: &mut [f32]) {
    assert_eq!(rows.len(), out.len() * vector.len());
    let row = |index: usize| &rows[index * vector.len()..][..vector.len()];
    let run = out.len() / STREAMS;
    for first in 0..run {
        let indices: [usize; STREAMS] = array::from_fn(|stream| first + stream * run);
        for index in indices {
            touch_ahead(rows, index * vector.len());
        }
        let scores = score(simd, term, indices.map(row), vector);
        for (index, score) in indices.into_iter().zip(scores) {
            out[index] = score;
        }
    }
    for (index, out) in out.iter_mut().enumerate().skip(STREAMS * run) {
        [*out] = score(simd, term, [row(index)], vector);
    }
}

/// A row's score does not depend on `N`, or on the other rows.
#[inline(always)]
fn score<S: Simd, const N: usize>(
    simd: S,
    term: Term,
    rows: [&[f32]; N],
    vector: &[f32],
) -> [f32; N] {
    let (lines, rest) = vector.as_chunks::<LANES>();
    let rows = rows.map(|row| row[..vector.len()].as_chunks::<LANES>());
    let mut sums = [simd.zero(); N];
    for (at, line) in lines.iter().enumerate() {
        let line = simd.load(line);
        for (sum, (row, _)) in sums.iter_mut().zip(rows) {
            *sum = sum.add_f32(term.of(simd.load(&row[at]), line));
        }
    }
    if !rest.is_empty() {
        let line = simd.load_partial(cast_slice(rest));
        for (sum, (_, row)) in sums.iter_mut().zip(rows) {
            *sum = sum.add_f32(term.of(simd.load_partial(cast_slice(row)), line));
        }
    }
    let mut scores = [0.0; N];
    for (score, sum) in scores.iter_mut().zip(sums) {
        *score = total(sum.cast());
    }
    scores
}

/// Adds the upper half to the lower until one lane is left.
#[inline(always)]
fn total(lanes: [f32; LANES]) -> f32 {
    let eight: [f32; 8] = array::from_fn(|at| lanes[at] + lanes[at + 8]);
    let four: [f32; 4] = array::from_fn(|at| eight[at] + eight[at + 4]);
    (four[0] + four[2]) + (four[1] + four[3])
}
