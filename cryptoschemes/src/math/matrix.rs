//! Matrices over a field, and their products with vectors.

use std::ops::Range;

use super::Field;

pub(crate) const TILE_ROWS: usize = 16;

/// Rows of field elements. Its memory is at most 9/8 of its whole tiles, and a cache line.
pub(crate) struct Matrix<F> {
    columns: usize,
    values: Vec<F>,
}

/// A vector in the form that products want, so that many can share the work of getting it there.
/// It is wiped when dropped.
pub(crate) struct Operand<F>(Vec<F>);

impl<F: Field> Operand<F> {
    pub(crate) fn new(vector: &[F]) -> Self {
        Self(vector.to_vec())
    }
}

impl<F: Field> Matrix<F> {
    pub(crate) fn new(columns: usize) -> Self {
        let values = Vec::new();
        Self { columns, values }
    }

    pub(crate) fn rows(&self) -> usize {
        self.values.len() / self.columns
    }

    /// Appends whole rows, given one after another.
    pub(crate) fn extend(&mut self, rows: &[F]) {
        self.values.extend(rows);
    }

    pub(crate) fn read_row(&self, row: usize, out: &mut [F]) {
        out.copy_from_slice(&self.values[row * self.columns..][..self.columns]);
    }

    /// The product of each of these rows with `vector`, block by block, as `[tile][block][row]`. The
    /// rows start on a tile's boundary, and a last tile that is partial is not padded. `block` is at
    /// least 1 and divides the columns.
    pub(crate) fn block_products(
        &self,
        rows: Range<usize>,
        vector: &Operand<F>,
        block: usize,
        out: &mut [F],
    ) {
        let blocks = self.columns / block;
        let tiles = rows.step_by(TILE_ROWS);
        for (first, out) in tiles.zip(out.chunks_mut(TILE_ROWS * blocks)) {
            let height = out.len() / blocks;
            for (at, out) in out.iter_mut().enumerate() {
                let (row, start) = (first + at % height, at / height * block);
                let values = &self.values[row * self.columns + start..][..block];
                *out = F::dot(values, &vector.0[start..][..block]);
            }
        }
    }

    /// The product of every row with `vector`.
    pub(crate) fn products(&self, vector: &Operand<F>, out: &mut [F]) {
        self.block_products(0..self.rows(), vector, self.columns, out);
    }

    /// [`Self::products`] for many vectors, given one after another, as `[vector][row]`.
    pub(crate) fn products_of_many(&self, vectors: &[F], out: &mut [F]) {
        let outs = out.chunks_exact_mut(self.rows());
        for (vector, out) in vectors.chunks_exact(self.columns).zip(outs) {
            self.products(&Operand::new(vector), out);
        }
    }

    /// For one that holds secrets.
    pub(crate) fn wipe(&mut self) {
        zeroize::Zeroize::zeroize(&mut self.values);
    }
}

/// For each row, the sum of its [block products](Matrix::block_products), each times its weight.
pub(crate) fn combine_blocks<F: Field>(products: &[F], weights: &[F], out: &mut [F]) {
    let tiles = products.chunks(TILE_ROWS * weights.len());
    for (tile, out) in tiles.zip(out.chunks_mut(TILE_ROWS)) {
        out.fill(F::default());
        for (block, &weight) in tile.chunks_exact(out.len()).zip(weights) {
            F::add_multiple(out, weight, block);
        }
    }
}
