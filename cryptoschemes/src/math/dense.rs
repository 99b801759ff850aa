//! Floating-point loops. Each gives the same bits on every CPU.

/// Rows of `f32`s, laid out for scanning. Its memory is at most 9/8 of its rows, and a cache line.
pub(crate) struct Rows {
    columns: usize,
    values: Vec<f32>,
}

impl Rows {
    pub(crate) fn new(columns: usize) -> Self {
        let values = Vec::new();
        Self { columns, values }
    }

    /// Appends whole rows, given one after another.
    pub(crate) fn extend(&mut self, rows: &[f32]) {
        self.values.extend(rows);
    }

    /// These rows, one after another.
    pub(crate) fn get(&self, rows: std::ops::Range<usize>) -> &[f32] {
        &self.values[rows.start * self.columns..rows.end * self.columns]
    }
}

/// The product of each of `rows`, given one after another, with `vector`.
pub(crate) fn products(rows: &[f32], vector: &[f32], out: &mut [f32]) {
    for (row, out) in rows.chunks_exact(vector.len()).zip(out) {
        *out = row.iter().zip(vector).map(|(a, b)| a * b).sum();
    }
}

/// The same, for squared distances.
pub(crate) fn squared_distances(rows: &[f32], vector: &[f32], out: &mut [f32]) {
    for (row, out) in rows.chunks_exact(vector.len()).zip(out) {
        *out = row.iter().zip(vector).map(|(a, b)| (a - b) * (a - b)).sum();
    }
}

/// The sum of `rows`, each times its weight.
pub(crate) fn weighted_sum(rows: &[f32], weights: &[f32], out: &mut [f32]) {
    out.fill(0.0);
    for (row, weight) in rows.chunks_exact(out.len()).zip(weights) {
        (out.iter_mut().zip(row)).for_each(|(sum, value)| *sum += weight * value);
    }
}

/// Makes the rows of a square matrix orthonormal, each from those before it. That is the Q of the
/// QR factorisation of its transpose whose R has a positive diagonal.
pub(crate) fn orthonormalise(matrix: &mut [f64], size: usize) {
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    for index in 0..size {
        let (row, later) = matrix[index * size..].split_at_mut(size);
        let length = dot(row, row).sqrt();
        row.iter_mut().for_each(|value| *value /= length);
        for other in later.chunks_exact_mut(size) {
            let share = dot(row, other);
            (other.iter_mut().zip(&*row)).for_each(|(value, along)| *value -= share * along);
        }
    }
}
