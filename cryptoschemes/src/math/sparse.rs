//! Products in which one side is mostly zero. Which memory they read reveals the positions.

use bytemuck::{cast, cast_slice, cast_slice_mut};
use zeroize::{Zeroize, Zeroizing};

use super::Field;
use super::buffer::{Buffer, Secrets};
use super::field::sum_of_products;
use super::m31::{self, is_m31};
use super::simd::dispatch;
use super::tiles::{SLAB_ROWS, Tiles};

/// Its positions are distinct, in any order. It is wiped when dropped.
pub(crate) struct SparseVector<F: Field> {
    pub(crate) positions: Secrets<u16>,
    pub(crate) values: Secrets<F>,
}

/// Sparse rows of one length and one weight.
pub(crate) struct SparseRows<F> {
    length: usize,
    weight: usize,
    positions: Buffer<u16>,
    values: Buffer<F>,
}

impl<F: Field> SparseRows<F> {
    pub(crate) fn new(length: usize, weight: usize) -> Self {
        Self {
            length,
            weight,
            positions: Buffer::new(),
            values: Buffer::new(),
        }
    }

    pub(crate) fn push(&mut self, row: &SparseVector<F>) {
        assert!(row.positions.len() == self.weight && row.values.len() == self.weight);
        self.positions.extend_secret(&row.positions);
        self.values.extend_secret(&row.values);
    }

    /// The product of every row with `vector`.
    pub(crate) fn products(&self, vector: &[F], out: &mut [F]) {
        assert!(vector.len() == self.length && out.len() * self.weight == self.values.len());
        for (row, out) in out.iter_mut().enumerate() {
            let positions = &self.positions[row * self.weight..][..self.weight];
            let values = &self.values[row * self.weight..][..self.weight];
            *out = if is_m31::<F>() {
                cast(m31::sparse_dot(
                    positions,
                    cast_slice(values),
                    cast_slice(vector),
                ))
            } else {
                sum_of_products(self.weight, |at| {
                    (values[at], vector[usize::from(positions[at])])
                })
            };
        }
    }

    /// Leaves it empty.
    pub(crate) fn wipe(&mut self) {
        self.positions.zeroize();
        self.values.zeroize();
    }
}

/// Rows of quantised components.
///
/// Its tiles are so high that a column is several cache lines, and little is read of those beside
/// it.
pub(crate) struct SmallMatrix<F: Field>(Tiles<F::Small, SLAB_ROWS>);

impl<F: Field> SmallMatrix<F> {
    pub(crate) fn new(columns: usize) -> Self {
        Self(Tiles::new(columns))
    }

    /// Appends whole rows, given one after another.
    pub(crate) fn extend(&mut self, rows: &[F::Small]) {
        self.0.extend(rows);
    }

    pub(crate) fn read_row(&self, row: usize, out: &mut [F::Small]) {
        self.0.read_row(row, out);
    }

    /// The product of every row with `vector`, whose positions past the columns count for nothing.
    pub(crate) fn products(&self, vector: &SparseVector<F>, out: &mut [F]) {
        assert_eq!(out.len(), self.0.rows());
        let mut starts = Zeroizing::new(Buffer::zeroed(vector.positions.len()));
        let mut weights = Zeroizing::new(Buffer::zeroed(vector.positions.len()));
        for (out, first) in out.chunks_mut(SLAB_ROWS).zip((0..).step_by(SLAB_ROWS)) {
            let tile = self.0.tile(first);
            // An entry past the columns becomes one of no weight, so that their number stays
            // hidden.
            for (at, (&position, &value)) in
                vector.positions.iter().zip(&*vector.values).enumerate()
            {
                let is_inside = usize::from(position) < self.0.columns();
                starts[at] = tile
                    .place
                    .start(usize::from(position).min(self.0.columns() - 1));
                weights[at] = std::hint::select_unpredictable(is_inside, value, F::default());
            }
            tile_products(tile.slab, &starts, &weights, out);
        }
    }

    /// Leaves it empty.
    pub(crate) fn wipe(&mut self) {
        self.0.wipe();
    }
}

/// Sets `out` to the sum of the columns at `starts`, each times its weight.
fn tile_products<F: Field>(values: &[F::Small], starts: &[usize], weights: &[F], out: &mut [F]) {
    if is_m31::<F>() {
        let (values, weights) = (cast_slice(values), cast_slice(weights));
        let out = cast_slice_mut(out);
        dispatch!(|simd| m31::combine_small(simd, values, starts, weights, out));
    } else {
        for (row, out) in out.iter_mut().enumerate() {
            let value = |at: usize| F::from_signed(values[starts[at] + row].into());
            *out = sum_of_products(weights.len(), |at| (value(at), weights[at]));
        }
    }
}
