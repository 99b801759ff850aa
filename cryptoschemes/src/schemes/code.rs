//! A secret matrix that is multiplied from both sides.

use crate::keys::{Keys, Secrets, elements, zeros};
use crate::math::{Field, Matrix};

/// A matrix of secrets, which is wiped when it is dropped.
pub(super) struct SecretMatrix<F: Field>(pub(super) Matrix<F>);

impl<F: Field> Drop for SecretMatrix<F> {
    fn drop(&mut self) {
        self.0.wipe();
    }
}

/// The matrix M of an index's code.
pub(super) struct Code<F: Field> {
    pub(super) rows: usize,
    pub(super) columns: usize,
    matrix: SecretMatrix<F>,
    transpose: SecretMatrix<F>,
}

impl<F: Field> Code<F> {
    pub(super) fn derive(keys: &Keys, rows: usize, columns: usize) -> Self {
        let by_row = elements::<F>(&keys.stream("code", &[]), rows * columns);
        let by_column = (0..rows * columns).map(|at| by_row[at % rows * columns + at / rows]);
        let by_column = Secrets::new(Vec::from_iter(by_column));
        let matrix_of = |values: &[F], columns| {
            let mut matrix = SecretMatrix(Matrix::new(columns));
            matrix.0.extend(values);
            matrix
        };
        Self {
            rows,
            columns,
            matrix: matrix_of(&by_row, columns),
            transpose: matrix_of(&by_column, rows),
        }
    }

    /// M·v for each of `vectors`.
    pub(super) fn times(&self, vectors: &[F]) -> Secrets<F> {
        products(&self.matrix.0, vectors, vectors.len() / self.columns)
    }

    /// Mᵀ·v for each of `vectors`.
    pub(super) fn transpose_times(&self, vectors: &[F]) -> Secrets<F> {
        products(&self.transpose.0, vectors, vectors.len() / self.rows)
    }
}

fn products<F: Field>(matrix: &Matrix<F>, vectors: &[F], count: usize) -> Secrets<F> {
    let mut products = zeros(count * matrix.rows());
    matrix.products_of_many(vectors, &mut products);
    products
}
