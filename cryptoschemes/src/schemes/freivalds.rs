//! Freivalds' check of a scheme that computes exact inner products.
//!
//! Each row xᵢ has secret weights uᵢ, and its cluster the tag V = Σ uᵢ·xᵢᵀ. Scores zᵢ for a query q
//! are accepted only if Σ zᵢ·uᵢ = V·q. Wrong ones pass with a probability of about 2⁻¹⁵⁵.

use crate::codec::Malformed;
use crate::keys::{Keys, Secrets, Seed, elements, zeros};
use crate::math::{Field, Keystream, sum_of_products};

use super::Segment;

const BITS: u32 = 155;

/// What checks one cluster.
pub(super) struct Tag<F: Field> {
    /// V, row by row.
    sums: Secrets<F>,
    /// The seed of each segment's weights, and its number of rows.
    segments: Vec<(Seed, usize)>,
}

impl<F: Field> Tag<F> {
    /// The weights of each row.
    const CHECKS: usize = BITS.div_ceil(F::MODULUS.count_ones()) as usize;

    pub(super) fn new(dimension: usize) -> Self {
        Self {
            sums: zeros(Self::length(dimension)),
            segments: Vec::new(),
        }
    }

    /// That of its sums.
    pub(super) fn length(dimension: usize) -> usize {
        Self::CHECKS * dimension
    }

    pub(super) fn sums(&self) -> &[F] {
        &self.sums
    }

    /// Adds to `sums` the share of a segment with these rows, which may be padded.
    pub(super) fn add_rows(keys: &Keys, segment: &Segment, rows: &[F], sums: &mut [F]) {
        let stream = Keystream::new(&seed(keys, segment));
        let weights = elements::<F>(&stream, Self::CHECKS * segment.rows);
        let dimension = sums.len() / Self::CHECKS;
        for (row, weights) in rows
            .chunks(rows.len() / segment.rows)
            .zip(weights.chunks(Self::CHECKS))
        {
            for (sums, &weight) in sums.chunks_mut(dimension).zip(weights) {
                F::add_multiple(sums, weight, &row[..dimension]);
            }
        }
    }

    /// Takes in segments, and their share of the sums.
    pub(super) fn extend(
        &mut self,
        keys: &Keys,
        added: &[Segment],
        share: &[u8],
    ) -> Result<(), Malformed> {
        let mut parsed = Secrets::default();
        crate::codec::require(F::parse(share, &mut parsed) && parsed.len() == self.sums.len())?;
        (self.sums.iter_mut().zip(&*parsed)).for_each(|(sum, &share)| *sum = *sum + share);
        (self.segments).extend(
            added
                .iter()
                .map(|segment| (seed(keys, segment), segment.rows)),
        );
        Ok(())
    }

    /// Whether these are the products of all the cluster's rows with `query`.
    pub(super) fn accepts(&self, products: &[F], query: &[F]) -> bool {
        let mut weights = zeros::<F>(Self::CHECKS * products.len());
        let mut rest = &mut weights[..];
        for (seed, rows) in &self.segments {
            let own = rest.split_off_mut(..Self::CHECKS * rows);
            Keystream::new(seed).elements(0, own.expect("there is a product for each row"));
        }
        let claimed = (0..Self::CHECKS).map(|check| {
            sum_of_products(products.len(), |row| {
                (products[row], weights[row * Self::CHECKS + check])
            })
        });
        // All are compared, so that the time does not tell how many held.
        let checks = self.sums.chunks(query.len()).zip(claimed);
        checks.fold(true, |holds, (sums, claimed)| {
            holds & (F::dot(sums, query) == claimed)
        })
    }
}

fn seed(keys: &Keys, segment: &Segment) -> Seed {
    keys.derive("verify", &segment.salt)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Backend;
    use crate::math::{M31, M61};

    /// A wrong answer fails them all, so no test from outside can tell how many there are.
    #[test]
    fn each_of_the_checks_can_refuse_an_answer_alone() {
        fn check<F: Field>(checks: usize) {
            let (keys, one) = (Keys::generate(Backend::Emvp), [F::from_signed(1)]);
            let (salt, rows, mut sums) = ([0; 16], 1, vec![F::default(); checks]);
            let (segment, mut tag) = (Segment { salt, rows }, Tag::<F>::new(1));
            Tag::add_rows(&keys, &segment, &one, &mut sums);
            assert!(tag.extend(&keys, &[segment], F::as_bytes(&sums)).is_ok());
            assert!(tag.accepts(&one, &one));
            for check in 0..checks {
                tag.sums.copy_from_slice(&sums);
                tag.sums[check] = sums[check] + one[0];
                assert!(!tag.accepts(&one, &one));
            }
        }

        check::<M31>(5);
        check::<M61>(3);
    }
}
