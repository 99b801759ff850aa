//! Encrypted matrix-vector products from a secret code (Benhamouda et al., ePrint 2025/858).
//!
//! A row x is stored as (x ‖ x·P) + R. A query q becomes w = (q − P·r ‖ r), whose product with
//! (x ‖ x·P) is x·q, and each block of w is sent times a secret scalar of its own. Without those the
//! server would see r, solve for P, and read every query.

use super::Segment;
use super::code::Code;
use super::linear::Masking;
use crate::Settings;
use crate::keys::{Draws, Keys, Salt, Secrets, Seed, elements};
use crate::math::{Field, Keystream, combine_blocks, invert_all};

pub(super) struct Emvp<F: Field> {
    /// P.
    code: Code<F>,
    block: usize,
}

pub(super) struct Secret<F: Field> {
    /// w.
    word: Secrets<F>,
    /// The inverse of each block's scalar.
    inverses: Secrets<F>,
}

impl<F: Field> Emvp<F> {
    pub(super) fn new(settings: &Settings, keys: &Keys) -> Self {
        let code = settings.emvp_code.expect("the settings are resolved");
        Self {
            code: Code::derive(keys, settings.length(), code.redundancy as usize),
            block: code.block as usize,
        }
    }

    fn columns(&self) -> usize {
        self.code.rows + self.code.columns
    }
}

/// That of R, which covers every column of every row of a segment.
fn mask_seed(keys: &Keys, salt: &Salt) -> Seed {
    keys.derive("mask", salt)
}

impl<F: Field> Masking for Emvp<F> {
    type Field = F;
    /// The seed of each segment's mask, and its number of rows.
    type Cluster = Vec<(Seed, usize)>;
    type Secret = Secret<F>;
    const KEEPS_ROWS: bool = false;

    fn length(&self) -> usize {
        self.code.rows
    }

    fn columns_and_block(&self) -> (usize, usize) {
        (self.columns(), self.block)
    }

    fn encrypt(&self, keys: &Keys, salt: &Salt, rows: &[F]) -> Vec<F> {
        let parities = self.code.transpose_times(rows);
        let mut ciphertext = vec![F::default(); rows.len() + parities.len()];
        Keystream::new(&mask_seed(keys, salt)).elements(0, &mut ciphertext);
        let words = rows
            .chunks(self.length())
            .zip(parities.chunks(self.code.columns));
        for (out, (row, parity)) in ciphertext.chunks_mut(self.columns()).zip(words) {
            let (head, tail) = out.split_at_mut(row.len());
            for (out, values) in [(head, row), (tail, parity)] {
                (out.iter_mut().zip(values)).for_each(|(out, &value)| *out = *out + value);
            }
        }
        ciphertext
    }

    fn decrypt(&self, keys: &Keys, salt: &Salt, ciphertext: &mut [F]) {
        let mask = elements::<F>(&Keystream::new(&mask_seed(keys, salt)), ciphertext.len());
        (ciphertext.iter_mut().zip(&*mask)).for_each(|(value, &mask)| *value = *value - mask);
    }

    fn encode(&self, keys: &Keys, query: &[F]) -> (Vec<F>, Secret<F>) {
        let fresh = keys.fresh();
        let (blinding, mut draws) = Draws::after::<F>(&fresh, self.code.columns);
        let offsets = self.code.times(&blinding);
        let head = query
            .iter()
            .zip(&*offsets)
            .map(|(&value, &offset)| value - offset);
        let word = Secrets::new(Vec::from_iter(head.chain(blinding.iter().copied())));

        let scalars = word.chunks(self.block).map(|_| draws.non_zero::<F>());
        let mut inverses = Secrets::new(Vec::from_iter(scalars));
        let blocks = word.chunks(self.block).zip(&*inverses);
        let scaled =
            blocks.flat_map(|(block, &scalar)| block.iter().map(move |&value| scalar * value));
        let encoded = scaled.collect();
        invert_all(&mut inverses);
        (encoded, Secret { word, inverses })
    }

    fn masks(&self, cluster: &Self::Cluster, secret: &Secret<F>, mut out: &mut [F]) {
        for (seed, rows) in cluster {
            let out = out
                .split_off_mut(..*rows)
                .expect("it has room for the cluster");
            Keystream::new(seed).row_products(&secret.word, out);
        }
    }

    fn combine(&self, secret: &Secret<F>, products: &[F], out: &mut [F]) {
        combine_blocks(products, &secret.inverses, out);
    }

    fn new_cluster(&self) -> Self::Cluster {
        Vec::new()
    }

    fn extend(&self, keys: &Keys, cluster: &mut Self::Cluster, added: &[Segment], _: &[F::Small]) {
        cluster.extend(
            added
                .iter()
                .map(|segment| (mask_seed(keys, &segment.salt), segment.rows)),
        );
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::math::{M31, M61};
    use crate::{Backend, Metric, Profile};

    #[test]
    fn no_two_blocks_of_one_query_or_of_two_share_a_scalar() {
        fn check<F: Field>(profile: Profile, blocks: usize) {
            let mut settings = Settings::new(Backend::Emvp, Metric::Dot, 768);
            (settings.profile, settings.insecure) = (profile, true);
            let keys = Keys::generate(Backend::Emvp);
            let emvp = Emvp::<F>::new(&settings.resolved().unwrap(), &keys);
            let query = vec![F::default(); emvp.length()];
            let inverses = || emvp.encode(&keys, &query).1.inverses.to_vec();
            let both = [inverses(), inverses()].concat();
            let distinct: HashSet<_> = both.iter().map(|inverse| inverse.value()).collect();
            // Chance gives one repeat in half a million runs, and two in fewer than one of 10¹¹.
            assert!(both.len() == 2 * blocks && distinct.len() >= both.len() - 1);
        }

        check::<M31>(Profile::Hardened, 49);
        check::<M61>(Profile::Paper, 76);
    }
}
