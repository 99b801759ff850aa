//! Matrices over a field, and their products with vectors.

use std::array;
use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use zeroize::Zeroizing;

use super::Field;
use super::buffer::Buffer;
use super::field::sum_of_products;
use super::m31::{self, Columns, GROUP, is_m31};
use super::simd::{LANES, dispatch};
use super::tiles::{STREAMS, Tile, Tiles};

pub(crate) const TILE_ROWS: usize = LANES;

const _: () = assert!(GROUP == STREAMS, "a group has a column from each stream");

/// Rows of field elements. Its memory is that of its rows, and under 200 bytes for every 128 of
/// them.
pub(crate) struct Matrix<F>(Tiles<F, TILE_ROWS>);

/// A vector in the form that products want, so that many can share the work of getting it there.
/// It is wiped when dropped.
pub(crate) struct Operand<F: Field>(Zeroizing<Buffer<F>>);

impl<F: Field> Operand<F> {
    pub(crate) fn new(vector: &[F]) -> Self {
        let mut copy = Zeroizing::new(Buffer::new());
        copy.extend_secret(vector);
        Self(copy)
    }
}

impl<F: Field> Matrix<F> {
    pub(crate) fn new(columns: usize) -> Self {
        Self(Tiles::new(columns))
    }

    pub(crate) fn rows(&self) -> usize {
        self.0.rows()
    }

    /// Appends whole rows, given one after another.
    pub(crate) fn extend(&mut self, rows: &[F]) {
        self.0.extend(rows);
    }

    pub(crate) fn read_row(&self, row: usize, out: &mut [F]) {
        self.0.read_row(row, out);
    }

    /// The product of each of these rows with `vector`, block by block, as `[tile][block][row]`.
    /// The rows start on a tile's boundary, and a last tile that is partial is not padded. `block`
    /// is at least 1 and divides the columns.
    pub(crate) fn block_products(
        &self,
        rows: Range<usize>,
        vector: &Operand<F>,
        block: usize,
        out: &mut [F],
    ) {
        let (columns, vector) = (self.0.columns(), &vector.0[..]);
        assert!(vector.len() == columns && columns.is_multiple_of(block));
        assert!(rows.start.is_multiple_of(TILE_ROWS) && rows.end <= self.rows());
        let blocks = columns / block;
        assert_eq!(out.len(), rows.len() * blocks);
        for (first, out) in rows
            .step_by(TILE_ROWS)
            .zip(out.chunks_mut(TILE_ROWS * blocks))
        {
            tile_products(self.0.tile(first), vector, block, out);
        }
    }

    /// The product of every row with `vector`.
    pub(crate) fn products(&self, vector: &Operand<F>, out: &mut [F]) {
        self.block_products(0..self.rows(), vector, self.0.columns(), out);
    }

    /// [`Self::products`] for many vectors, given one after another, as `[vector][row]`.
    pub(crate) fn products_of_many(&self, vectors: &[F], out: &mut [F]) {
        /// A tile stays in the cache while this many vectors pass over it, and they for all tiles.
        const BATCH: usize = 32;
        let (rows, columns) = (self.rows(), self.0.columns());
        assert_eq!(out.len() * columns, vectors.len() * rows);
        if rows == 0 {
            return;
        }
        let batches = vectors.chunks(BATCH * columns);
        for (vectors, out) in batches.zip(out.chunks_mut(BATCH * rows)) {
            for first in (0..rows).step_by(TILE_ROWS) {
                let tile = self.0.tile(first);
                for (vector, out) in vectors.chunks_exact(columns).zip(out.chunks_mut(rows)) {
                    tile_products(
                        tile,
                        vector,
                        columns,
                        &mut out[first..][..tile.place.height],
                    );
                }
            }
        }
    }

    /// For one that holds secrets. It is left empty.
    pub(crate) fn wipe(&mut self) {
        self.0.wipe();
    }
}

/// The block products of as many rows of a tile as `out` has room for, as `[block][row]`.
fn tile_products<F: Field>(tile: Tile<'_, F>, vector: &[F], block: usize, out: &mut [F]) {
    let rows = out.len() / (vector.len() / block);
    let blocks = vector.chunks_exact(block).zip(out.chunks_exact_mut(rows));
    if is_m31::<F>() {
        dispatch!(|simd| {
            let mut columns = Columns {
                values: cast_slice(tile.slab),
                starts: tile.place.starts,
                stride: tile.place.height,
            };
            for (weights, out) in blocks {
                let sums = columns.combine(simd, cast_slice(weights));
                m31::store(sums, cast_slice_mut(out));
            }
        });
    } else {
        for ((weights, out), first) in blocks.zip((0..).step_by(block)) {
            combine_columns(
                |at| &tile.slab[tile.place.start(first + at)..],
                weights,
                out,
            );
        }
    }
}

/// For each row, the sum of its [block products](Matrix::block_products), each times its weight.
pub(crate) fn combine_blocks<F: Field>(products: &[F], weights: &[F], out: &mut [F]) {
    assert_eq!(products.len(), out.len() * weights.len());
    let tiles = products.chunks(TILE_ROWS * weights.len());
    for (tile, out) in tiles.zip(out.chunks_mut(TILE_ROWS)) {
        let height = out.len();
        // In a lower tile, a line from the last column would pass the end.
        if is_m31::<F>() && height == TILE_ROWS {
            let mut columns = Columns {
                values: cast_slice(tile),
                starts: array::from_fn(|at| at * TILE_ROWS),
                stride: GROUP * TILE_ROWS,
            };
            let sums = dispatch!(|simd| columns.combine(simd, cast_slice(weights)));
            m31::store(sums, cast_slice_mut(out));
        } else {
            combine_columns(|at| &tile[at * height..], weights, out);
        }
    }
}

/// Sets `out` to the sum of the columns, each times its weight, without vector instructions.
fn combine_columns<'a, F: Field>(column: impl Fn(usize) -> &'a [F], weights: &[F], out: &mut [F]) {
    for (row, out) in out.iter_mut().enumerate() {
        *out = sum_of_products(weights.len(), |at| (column(at)[row], weights[at]));
    }
}
