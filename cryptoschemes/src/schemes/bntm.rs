//! Masks from learning parity with noise (Braverman and Newman, arXiv:2502.13060; one level).
//!
//! A row x is stored as x + L·h + S, and a query q is sent as q̂ = q + L·g + e, where S and e are
//! sparse. Then x·q is the server's product less (Lᵀx)·g + x·e + h·(Lᵀq̂) + S·q̂. The term x·e is why
//! the client keeps every row.

use rayon::prelude::*;

use super::Segment;
use super::code::{Code, SecretMatrix};
use super::linear::Masking;
use super::quantise::embed;
use crate::keys::{Draws, Keys, Salt, Secrets, zeros};
use crate::math::{Field, Keystream, Matrix, Operand, SmallMatrix, SparseRows, SparseVector};
use crate::{BntmCode, Settings};

pub(super) struct Bntm<F: Field> {
    /// L.
    code: Code<F>,
    weight: usize,
    dimension: usize,
}

/// h and S, or g and e.
struct Mask<F: Field> {
    coefficients: Secrets<F>,
    noise: SparseVector<F>,
}

pub(super) struct Cluster<F: Field> {
    rows: SmallMatrix<F>,
    /// Lᵀx ‖ h.
    coefficients: SecretMatrix<F>,
    noise: SparseRows<F>,
}

impl<F: Field> Drop for Cluster<F> {
    fn drop(&mut self) {
        self.rows.wipe();
        self.noise.wipe();
    }
}

pub(super) struct Secret<F: Field> {
    /// g ‖ Lᵀq̂.
    coefficients: Operand<F>,
    noise: SparseVector<F>,
    encoded: Vec<F>,
}

impl<F: Field> Bntm<F> {
    pub(super) fn new(settings: &Settings, keys: &Keys) -> Self {
        let code = settings.bntm_code.expect("the settings are resolved");
        Self {
            code: Code::derive(
                keys,
                BntmCode::columns(settings.length()),
                code.rank as usize,
            ),
            weight: code.weight as usize,
            dimension: settings.dimension,
        }
    }

    /// The noise has exactly the code's weight, and uniform values. Independent or small noise would
    /// be far easier to guess.
    fn draw(&self, stream: &Keystream) -> Mask<F> {
        let (coefficients, mut draws) = Draws::after(stream, self.code.columns);
        let mut positions = Secrets::new(Vec::from_iter(0..self.length() as u16));
        for drawn in 0..self.weight {
            let pick = drawn + draws.below((self.length() - drawn) as u64) as usize;
            positions.swap(drawn, pick);
        }
        positions.truncate(self.weight);
        let values = Secrets::new(positions.iter().map(|_| draws.non_zero()).collect());
        let noise = SparseVector { positions, values };
        Mask {
            coefficients,
            noise,
        }
    }

    fn row_masks(&self, keys: &Keys, salt: &Salt, rows: usize) -> Vec<Mask<F>> {
        let mask =
            |row: u32| self.draw(&keys.stream("mask", &[&salt[..], &row.to_le_bytes()].concat()));
        (0..rows as u32)
            .into_par_iter()
            .with_min_len(32)
            .map(mask)
            .collect()
    }

    /// Each mask as a whole vector.
    fn expand(&self, masks: &[Mask<F>]) -> Secrets<F> {
        let coefficients = Vec::from_iter(masks.iter().map(|mask| &mask.coefficients[..]));
        let mut vectors = self.code.times(&Secrets::new(coefficients.concat()));
        for (vector, Mask { noise, .. }) in vectors.chunks_mut(self.length()).zip(masks) {
            for (&position, &value) in noise.positions.iter().zip(&*noise.values) {
                vector[position as usize] = vector[position as usize] + value;
            }
        }
        vectors
    }

    fn masked(&self, vectors: &[F], masks: &[Mask<F>]) -> Vec<F> {
        let masks = self.expand(masks);
        vectors
            .iter()
            .zip(&*masks)
            .map(|(&value, &mask)| value + mask)
            .collect()
    }
}

impl<F: Field> Masking for Bntm<F> {
    type Field = F;
    type Cluster = Cluster<F>;
    type Secret = Secret<F>;
    const KEEPS_ROWS: bool = true;

    fn length(&self) -> usize {
        self.code.rows
    }

    fn columns_and_block(&self) -> (usize, usize) {
        (self.length(), self.length())
    }

    fn encrypt(&self, keys: &Keys, salt: &Salt, rows: &[F]) -> Vec<F> {
        self.masked(
            rows,
            &self.row_masks(keys, salt, rows.len() / self.length()),
        )
    }

    fn decrypt(&self, keys: &Keys, salt: &Salt, ciphertext: &mut [F]) {
        let masks = self.expand(&self.row_masks(keys, salt, ciphertext.len() / self.length()));
        (ciphertext.iter_mut().zip(&*masks)).for_each(|(value, &mask)| *value = *value - mask);
    }

    fn encode(&self, keys: &Keys, query: &[F]) -> (Vec<F>, Secret<F>) {
        let mask = [self.draw(&keys.fresh())];
        let encoded = self.masked(query, &mask);
        let [
            Mask {
                coefficients,
                noise,
            },
        ] = mask;
        let both = [&coefficients[..], &self.code.transpose_times(&encoded)].concat();
        let secret = Secret {
            coefficients: Operand::new(&Secrets::new(both)),
            noise,
            encoded: encoded.clone(),
        };
        (encoded, secret)
    }

    fn masks(&self, cluster: &Cluster<F>, secret: &Secret<F>, out: &mut [F]) {
        let (mut of_query, mut of_rows) = (zeros(out.len()), zeros(out.len()));
        cluster.coefficients.0.products(&secret.coefficients, out);
        cluster.rows.products(&secret.noise, &mut of_query);
        cluster.noise.products(&secret.encoded, &mut of_rows);
        for (out, (&a, &b)) in out.iter_mut().zip(of_query.iter().zip(&*of_rows)) {
            *out = *out + a + b;
        }
    }

    fn combine(&self, _: &Secret<F>, products: &[F], out: &mut [F]) {
        out.copy_from_slice(products);
    }

    fn new_cluster(&self) -> Cluster<F> {
        Cluster {
            rows: SmallMatrix::new(self.dimension),
            coefficients: SecretMatrix(Matrix::new(2 * self.code.columns)),
            noise: SparseRows::new(self.length(), self.weight),
        }
    }

    fn extend(&self, keys: &Keys, cluster: &mut Cluster<F>, added: &[Segment], rows: &[F::Small]) {
        let masks = added
            .iter()
            .flat_map(|segment| self.row_masks(keys, &segment.salt, segment.rows));
        let padded = embed::<F>(rows, self.dimension, self.length());
        let projected = self.code.transpose_times(&padded);
        let mut both = Secrets::new(Vec::with_capacity(2 * projected.len()));
        for (projected, mask) in projected.chunks(self.code.columns).zip(masks) {
            both.extend(projected.iter().chain(&*mask.coefficients));
            cluster.noise.push(&mask.noise);
        }
        cluster.coefficients.0.extend(&both);
        cluster.rows.extend(rows);
    }

    fn kept_rows(&self, cluster: &Cluster<F>) -> Secrets<F::Small> {
        let mut rows = zeros(cluster.coefficients.0.rows() * self.dimension);
        let each = rows.chunks_mut(self.dimension).enumerate();
        each.for_each(|(number, row)| cluster.rows.read_row(number, row));
        rows
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::math::M31;
    use crate::{Backend, Metric};

    const LENGTH: usize = 768;
    const WEIGHT: usize = 224;
    const SAMPLES: usize = 400;

    fn scheme() -> (Bntm<M31>, Keys) {
        let settings = Settings::new(Backend::Bntm, Metric::Dot, LENGTH);
        let keys = Keys::generate(Backend::Bntm);
        (Bntm::new(&settings.resolved().unwrap(), &keys), keys)
    }

    #[test]
    fn the_noise_of_rows_has_its_exact_weight_and_is_uniform() {
        let ((bntm, keys), salt) = (scheme(), [1; 16]);
        let rows = bntm.encrypt(&keys, &salt, &vec![M31::default(); SAMPLES * LENGTH]);
        let masks = bntm.row_masks(&keys, &salt, SAMPLES);
        let noise = rows.chunks(LENGTH).zip(&masks).map(|(row, mask)| {
            let word = bntm.code.times(&mask.coefficients);
            Vec::from_iter(row.iter().zip(&*word).map(|(&sent, &word)| sent - word))
        });
        assert_uniform(noise);
    }

    #[test]
    fn the_noise_of_queries_has_its_exact_weight_and_is_uniform() {
        let (bntm, keys) = scheme();
        assert_uniform((0..SAMPLES).map(|_| {
            let (_, Secret { noise, .. }) = bntm.encode(&keys, &[M31::default(); LENGTH]);
            let mut whole = vec![M31::default(); LENGTH];
            for (&position, &value) in noise.positions.iter().zip(&*noise.values) {
                whole[usize::from(position)] = value;
            }
            whole
        }));
    }

    /// Each bound is more than six standard deviations out.
    fn assert_uniform(noise: impl Iterator<Item = Vec<M31>>) {
        let (mut hits, mut large, mut negative) = ([0.0_f64; LENGTH], 0.0, 0.0);
        let mut distinct = HashSet::new();
        for noise in noise {
            let lifted = noise.iter().map(|value| value.lift()).enumerate();
            let entries = Vec::from_iter(lifted.filter(|&(_, value)| value != 0));
            assert_eq!(entries.len(), WEIGHT);
            for (position, value) in entries {
                distinct.insert(value);
                hits[position] += 1.0;
                large += f64::from(value.unsigned_abs() > M31::MODULUS / 4);
                negative += f64::from(value < 0);
            }
        }
        let (values, rate) = ((SAMPLES * WEIGHT) as f64, WEIGHT as f64 / LENGTH as f64);
        let (mean, variance) = (SAMPLES as f64 * rate, SAMPLES as f64 * rate * (1.0 - rate));
        let chi_squared = hits.iter().map(|hits| (hits - mean).powi(2) / variance);
        let chi_squared: f64 = chi_squared.sum();
        assert!((530.0..1040.0).contains(&chi_squared), "{chi_squared}");
        assert!(distinct.len() > SAMPLES * WEIGHT - 20);
        assert!(hits.iter().all(|&hits| hits > 0.0));
        assert!((large / values - 0.5).abs() < 0.011, "{large}");
        assert!((negative / values - 0.5).abs() < 0.011, "{negative}");
    }
}
