//! Products in which one side is mostly zero.

use super::Field;

/// Its positions are distinct, in any order. It is wiped when dropped.
pub(crate) struct SparseVector<F: Field> {
    pub(crate) positions: zeroize::Zeroizing<Vec<u16>>,
    pub(crate) values: zeroize::Zeroizing<Vec<F>>,
}

/// Sparse rows of one length and one weight.
pub(crate) struct SparseRows<F> {
    weight: usize,
    entries: Vec<(u16, F)>,
}

impl<F: Field> SparseRows<F> {
    pub(crate) fn new(_length: usize, weight: usize) -> Self {
        let entries = Vec::new();
        Self { weight, entries }
    }

    pub(crate) fn push(&mut self, row: &SparseVector<F>) {
        let entries = row.positions.iter().zip(row.values.iter());
        (self.entries).extend(entries.map(|(&position, &value)| (position, value)));
    }

    /// The product of every row with `vector`.
    pub(crate) fn products(&self, vector: &[F], out: &mut [F]) {
        for (row, out) in self.entries.chunks_exact(self.weight).zip(out) {
            let terms = row.iter().map(|&(at, value)| value * vector[at as usize]);
            *out = terms.fold(F::default(), |sum, term| sum + term);
        }
    }

    pub(crate) fn wipe(&mut self) {
        zeroize::Zeroize::zeroize(&mut self.entries);
    }
}

/// Rows of quantised components.
pub(crate) struct SmallMatrix<F: Field> {
    columns: usize,
    values: Vec<F::Small>,
}

impl<F: Field> SmallMatrix<F> {
    pub(crate) fn new(columns: usize) -> Self {
        let values = Vec::new();
        Self { columns, values }
    }

    /// Appends whole rows, given one after another.
    pub(crate) fn extend(&mut self, rows: &[F::Small]) {
        self.values.extend(rows);
    }

    pub(crate) fn read_row(&self, row: usize, out: &mut [F::Small]) {
        out.copy_from_slice(&self.values[row * self.columns..][..self.columns]);
    }

    /// The product of every row with `vector`, whose positions past the columns count for nothing.
    pub(crate) fn products(&self, vector: &SparseVector<F>, out: &mut [F]) {
        for (row, out) in self.values.chunks_exact(self.columns).zip(out) {
            let entries = vector.positions.iter().zip(vector.values.iter());
            let terms = entries.filter_map(|(&at, &value)| {
                Some(F::from_signed((*row.get(at as usize)?).into()) * value)
            });
            *out = terms.fold(F::default(), |sum, term| sum + term);
        }
    }

    pub(crate) fn wipe(&mut self) {
        zeroize::Zeroize::zeroize(&mut self.values);
    }
}
