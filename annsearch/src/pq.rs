//! Product quantisation: a vector as a gain, and a byte for each run of its components.

use std::iter;
use std::ops::Range;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use rayon::prelude::*;

use crate::kernels::{Kernels, TILE_POINTS};
use crate::kmeans::{self, Centroids};
use crate::progress::Progress;

/// The number of codewords among which a byte of a code chooses.
pub(crate) const CODEWORDS: usize = 256;
/// A codebook that has seen fewer shapes than this fits those alone.
const TRAINING_SHAPES_MIN: usize = 2 * CODEWORDS;
/// A component with less than this share of the mean energy is not worth bits.
const NEGLIGIBLE_ENERGY: f32 = 1.0 / 64.0;

/// A positive factor in a byte: a float with six bits of exponent and two of fraction.
///
/// Vectors are divided by their gains before they are coded, so that one codebook serves both
/// crowded and sparse regions, and both short and long vectors.
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
pub(crate) struct Gain(pub(crate) u8);

impl Gain {
    /// The bits of `Gain(0)` as an `f32`, which is 2⁻³³.
    pub(crate) const LEAST_BITS: u32 = (127 - 33) << 23;
    /// The byte's place among the bits of an `f32`.
    pub(crate) const SHIFT: u32 = 21;

    /// Divides `vector` by about the root mean square of its components, and returns the divisor.
    fn extract(vector: &mut [f32]) -> Self {
        let rms = (Kernels::best().dot(vector, vector) / vector.len() as f32).sqrt();
        let steps = rms.to_bits().saturating_sub(Self::LEAST_BITS) >> Self::SHIFT;
        let gain = Self(steps.try_into().unwrap_or(u8::MAX));
        let inverse = gain.value().recip();
        vector
            .iter_mut()
            .for_each(|component| *component *= inverse);
        gain
    }

    pub(crate) fn value(self) -> f32 {
        f32::from_bits(Self::LEAST_BITS + (u32::from(self.0) << Self::SHIFT))
    }
}

/// The codewords for each byte of a code.
pub(crate) struct Codebook {
    dimension: usize,
    runs: Vec<(Range<usize>, Centroids)>,
}

/// The gains and codes of some vectors.
pub(crate) struct Encoded {
    gains: Vec<Gain>,
    codes: Vec<u8>,
    code_bytes: usize,
}

impl Encoded {
    pub(crate) fn get(&self, row: usize) -> (Gain, &[u8]) {
        (
            self.gains[row],
            &self.codes[row * self.code_bytes..][..self.code_bytes],
        )
    }
}

impl Codebook {
    /// Learns codewords from `rows`, which must be in random order. To spare a copy, it scales them
    /// and then scales them back.
    pub(crate) fn train(
        rows: &mut [f32],
        dimension: usize,
        code_bytes: usize,
        progress: &Progress<'_>,
    ) -> Option<Self> {
        let gains: Vec<_> = rows
            .chunks_exact_mut(dimension)
            .map(Gain::extract)
            .collect();
        let topped_up = top_up(rows, &gains, dimension);
        let shapes = topped_up.as_deref().unwrap_or(rows);
        let runs = choose_runs(shapes, dimension, code_bytes);
        let runs = runs.into_par_iter().map(|run| {
            let parts = shapes
                .chunks_exact(dimension)
                .flat_map(|shape| &shape[run.clone()]);
            let parts: Vec<f32> = parts.copied().collect();
            let codewords = Centroids::train(&parts, run.len(), CODEWORDS, progress)?;
            Some((run, codewords))
        });
        let runs = runs.collect::<Option<_>>()?;
        for (shape, gain) in rows.chunks_exact_mut(dimension).zip(gains) {
            shape
                .iter_mut()
                .for_each(|component| *component *= gain.value());
        }
        Some(Self { dimension, runs })
    }

    /// The inverse of [`Self::starts`] and [`Self::values`]. `None` if the runs do not divide the
    /// components among them.
    pub(crate) fn from_parts(starts: &[usize], values: &[f32]) -> Option<Self> {
        let dimension = values.len() / CODEWORDS;
        let runs = runs_from(starts, dimension);
        if starts.first() != Some(&0) || runs.iter().any(Range::is_empty) {
            return None;
        }
        let runs = runs.into_iter().map(|run| {
            let codewords = values[run.start * CODEWORDS..run.end * CODEWORDS].to_vec();
            (run.clone(), Centroids::new(codewords, run.len()))
        });
        Some(Self {
            dimension,
            runs: runs.collect(),
        })
    }

    pub(crate) fn starts(&self) -> impl Iterator<Item = usize> {
        self.runs.iter().map(|(run, _)| run.start)
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = &f32> {
        self.runs
            .iter()
            .flat_map(|(_, codewords)| codewords.values())
    }

    /// For each byte of a code, the components that it covers and their codewords.
    pub(crate) fn runs(&self) -> &[(Range<usize>, Centroids)] {
        &self.runs
    }

    /// Encodes `rows`, and leaves in each what its code fails to describe.
    pub(crate) fn encode(&self, rows: &mut [f32]) -> Encoded {
        let (dimension, code_bytes) = (self.dimension, self.runs.len());
        let (gains, shapes) = split_off_gains(rows, dimension);
        let mut codes = vec![0; gains.len() * code_bytes];
        let tiles = shapes
            .chunks(TILE_POINTS * dimension)
            .map(|rows| kmeans::tile(rows, dimension));
        for (tile, codes) in tiles.zip(codes.chunks_mut(TILE_POINTS * code_bytes)) {
            for (byte, (run, codewords)) in self.runs.iter().enumerate() {
                let nearest = codewords.nearest(&tile[run.clone()]);
                for (code, codeword) in codes.chunks_exact_mut(code_bytes).zip(nearest) {
                    code[byte] = codeword as u8;
                }
            }
        }
        let encoded = Encoded {
            gains,
            codes,
            code_bytes,
        };
        for (i, row) in rows.chunks_exact_mut(dimension).enumerate() {
            let (gain, code) = encoded.get(i);
            self.add_decoded(code, -gain.value(), row);
        }
        encoded
    }

    /// Adds `factor` times the codewords of `code` to `vector`.
    pub(crate) fn add_decoded(&self, code: &[u8], factor: f32, vector: &mut [f32]) {
        for ((run, codewords), &byte) in self.runs.iter().zip(code) {
            let (sums, codeword) = (&mut vector[run.clone()], codewords.row(byte.into()));
            // A constant length spares these common, tiny runs the set-up of a vectorised loop.
            match sums.len() {
                2 => add_scaled(&mut sums[..2], factor, &codeword[..2]),
                3 => add_scaled(&mut sums[..3], factor, &codeword[..3]),
                4 => add_scaled(&mut sums[..4], factor, &codeword[..4]),
                8 => add_scaled(&mut sums[..8], factor, &codeword[..8]),
                _ => add_scaled(sums, factor, codeword),
            }
        }
    }
}

#[inline]
fn add_scaled(sums: &mut [f32], factor: f32, values: &[f32]) {
    for (sum, value) in sums.iter_mut().zip(values) {
        *sum += factor * value;
    }
}

/// If too few `shapes` are other than zero: those, and random ones. A few points are their own
/// centroids, and a codebook of their zero residuals could tell no later points apart.
fn top_up(shapes: &[f32], gains: &[Gain], dimension: usize) -> Option<Vec<f32>> {
    let rows = shapes.chunks_exact(dimension).zip(gains);
    let telling = rows.filter(|(_, gain)| gain.0 > 0).map(|(shape, _)| shape);
    if telling.clone().count() >= TRAINING_SHAPES_MIN {
        return None;
    }
    let mut rng = StdRng::seed_from_u64(0);
    // About normal, with the variance of a shape's components.
    let noise = iter::repeat_with(|| (0..3).map(|_| rng.random_range(-1.0..1.0_f32)).sum());
    let components = telling.flatten().copied().chain(noise);
    Some(components.take(TRAINING_SHAPES_MIN * dimension).collect())
}

/// Gives each byte of a code an equal share of the components that vary. The others, such as zero
/// padding or an image's border, ride along with their neighbours.
fn choose_runs(shapes: &[f32], dimension: usize, code_bytes: usize) -> Vec<Range<usize>> {
    let mut energies = vec![0.0; dimension];
    for shape in shapes.chunks_exact(dimension) {
        for (energy, component) in energies.iter_mut().zip(shape) {
            *energy += component * component;
        }
    }
    let negligible = NEGLIGIBLE_ENERGY * energies.iter().sum::<f32>() / dimension as f32;
    let count = energies.iter().filter(|&&energy| energy >= negligible);
    let mut varying: Vec<usize> = (0..dimension).collect();
    varying.sort_by(|&a, &b| energies[b].total_cmp(&energies[a]));
    varying.truncate(count.count().max(code_bytes));
    varying.sort_unstable();

    let start = |byte| match byte {
        0 => 0,
        _ => varying[byte * varying.len() / code_bytes],
    };
    runs_from(&Vec::from_iter((0..code_bytes).map(start)), dimension)
}

fn runs_from(starts: &[usize], dimension: usize) -> Vec<Range<usize>> {
    let ends = starts.iter().skip(1).copied().chain([dimension]);
    starts.iter().zip(ends).map(|(&a, b)| a..b).collect()
}

fn split_off_gains(rows: &[f32], dimension: usize) -> (Vec<Gain>, Vec<f32>) {
    let mut shapes = rows.to_vec();
    (
        shapes
            .chunks_exact_mut(dimension)
            .map(Gain::extract)
            .collect(),
        shapes,
    )
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;
    use crate::metric::length;

    #[test]
    fn short_and_long_vectors_are_coded_equally_well() {
        let (dimension, mut rng) = (7, StdRng::seed_from_u64(1));
        let magnitude = |i: usize| [1e-6, 1.0, 1e6][i / dimension % 3];
        let rows: Vec<f32> = (0..3000 * dimension)
            .map(|i| rng.random_range(-1.0..1.0) * magnitude(i))
            .collect();
        let codebook =
            Codebook::train(&mut rows.clone(), dimension, 4, &Progress::unobserved()).unwrap();
        let mut errors = rows.clone();
        codebook.encode(&mut errors);
        for (row, error) in rows.chunks(dimension).zip(errors.chunks(dimension)) {
            assert!(length(error) < 0.25 * length(row));
        }
    }
}
