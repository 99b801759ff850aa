//! Lookup tables, which give a query's inner product with a code in one addition a byte.

use std::ops::Range;

use crate::kernels::{ByteTable, Kernels};
use crate::metric::length;
use crate::pq::{CODEWORDS, Codebook};

/// How many standard deviations of rounding error a [`ByteTable`] allows for.
const ROUNDING_MARGIN: f32 = 3.0;

/// A codebook, arranged for making tables.
pub(crate) struct TableMaker {
    /// For each component, its value in every codeword.
    columns: Vec<[f32; CODEWORDS]>,
    /// For each byte of a code, its components and the length of its longest codeword.
    runs: Vec<(Range<usize>, f32)>,
}

impl TableMaker {
    pub(crate) fn new(codebook: &Codebook) -> Self {
        let (mut columns, mut runs) = (Vec::new(), Vec::new());
        for (run, codewords) in codebook.runs() {
            columns.extend((0..run.len()).map(|i| std::array::from_fn(|c| codewords.row(c)[i])));
            runs.push((
                run.clone(),
                codewords.rows().map(length).fold(0.0, f64::max) as f32,
            ));
        }
        Self { columns, runs }
    }

    pub(super) fn table(&self, query: &[f32]) -> Table {
        let mut entries = vec![[0.0; CODEWORDS]; self.runs.len()];
        let mut bound = f32::MIN_POSITIVE;
        for ((run, longest), entries) in self.runs.iter().zip(&mut entries) {
            let part = &query[run.clone()];
            Kernels::best().weighted_sum(part, &self.columns[run.clone()], entries);
            bound = bound.max(Kernels::best().dot(part, part).sqrt() * longest);
        }
        Table { entries, bound }
    }
}

/// The inner product of a query with every codeword.
pub(super) struct Table {
    entries: Vec<[f32; CODEWORDS]>,
    /// No entry is further from zero, by the Cauchy–Schwarz inequality.
    bound: f32,
}

impl Table {
    pub(super) fn dot(&self, code: &[u8]) -> f32 {
        // Four sums, so that an addition need not wait for the one before.
        let mut sums = [0.0; 4];
        let mut add = |entries: &[[f32; CODEWORDS]], code: &[u8]| {
            for (sum, (entries, &byte)) in sums.iter_mut().zip(entries.iter().zip(code)) {
                *sum += entries[usize::from(byte)];
            }
        };
        let (entries, entries_rest) = self.entries.as_chunks::<4>();
        let (words, rest) = code.as_chunks::<4>();
        entries
            .iter()
            .zip(words)
            .for_each(|(entries, word)| add(entries, word));
        add(entries_rest, rest);
        sums.iter().sum()
    }

    /// Rounds the entries to bytes. The result errs high: it seldom puts a code below [`Self::dot`].
    pub(super) fn to_bytes(&self) -> ByteTable {
        const ZERO: f32 = 128.0;
        // Adding 2²³ to a small float rounds it to an integer, and puts that in the lowest bits.
        const ROUND: f32 = (1 << 23) as f32;
        let step = (self.bound / 127.0).max(f32::MIN_POSITIVE);
        let steps_per_unit = step.recip();
        let mut entries = vec![[0; CODEWORDS]; self.entries.len()];
        for (byte, entry) in entries
            .as_flattened_mut()
            .iter_mut()
            .zip(self.entries.as_flattened())
        {
            *byte = (entry * steps_per_unit + (ZERO + ROUND)).to_bits() as u8;
        }
        // Each rounding error is uniform over one step, so it has a variance of 1/12.
        let terms = entries.len() as f32;
        let margin = ROUNDING_MARGIN * (terms / 12.0).sqrt();
        ByteTable {
            entries,
            base: step * (margin - ZERO * terms),
            step,
        }
    }
}
