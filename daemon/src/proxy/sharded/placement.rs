//! Which part of a collection an id belongs to, and how much padding hides that.

use aws_lc_rs::hmac;
use sottovec_collection::PointId;

/// A batch overflows its padding with probability below 2⁻⁴⁰.
const OVERFLOW_LOG_ODDS: f64 = 40.0 * std::f64::consts::LN_2;

/// A keyed hash of ids. Without the key, nobody can choose ids that crowd into one part.
pub(super) struct Placement {
    key: hmac::Key,
    parts: usize,
}

impl Placement {
    pub(super) fn new(key: &[u8; 32], parts: usize) -> Self {
        let key = hmac::Key::new(hmac::HMAC_SHA256, key);
        Self { key, parts }
    }

    /// This is part of the stored format.
    pub(super) fn part_of(&self, id: PointId) -> usize {
        let hash = hmac::sign(&self.key, id.to_string().as_bytes());
        let number = u64::from_le_bytes(*hash.as_ref().first_chunk().expect("it has 32 bytes"));
        (number % self.parts as u64) as usize
    }

    /// Deals out `items`, whose ids are distinct, of a request that named so many points. Also gives
    /// the number that each part is padded to.
    pub(super) fn split<T>(
        &self,
        items: impl IntoIterator<Item = T>,
        id: impl Fn(&T) -> PointId,
        named: usize,
    ) -> (Vec<Vec<T>>, usize) {
        let mut parts = Vec::from_iter((0..self.parts).map(|_| Vec::new()));
        (items.into_iter()).for_each(|item| parts[self.part_of(id(&item))].push(item));
        // An overflow shows, but loses nothing.
        let padded = parts
            .iter()
            .map(Vec::len)
            .fold(self.most_of(named), usize::max);
        (parts, padded)
    }

    /// The most of so many distinct ids that any part gets, by a Chernoff bound.
    pub(super) fn most_of(&self, ids: usize) -> usize {
        let (total, share) = (ids as f64, 1.0 / self.parts as f64);
        let is_unlikely = |count: usize| {
            let fraction = count as f64 / total;
            let term = |found: f64, expected: f64| match found {
                0.0 => 0.0,
                _ => found * (found / expected).ln(),
            };
            let divergence = term(fraction, share) + term(1.0 - fraction, 1.0 - share);
            total * divergence >= OVERFLOW_LOG_ODDS + (self.parts as f64).ln()
        };
        let (mut least, mut most) = (ids.div_ceil(self.parts), ids);
        while least < most {
            let middle = least + (most - least) / 2;
            match is_unlikely(middle + 1) {
                true => most = middle,
                false => least = middle + 1,
            }
        }
        most
    }

    /// The fewest that any part gets, with the same odds or better.
    pub(super) fn least_of(&self, ids: usize) -> usize {
        (2 * (ids / self.parts)).saturating_sub(self.most_of(ids))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The exact probability that one part gets more than `most`.
    fn tail(ids: usize, parts: usize, most: usize) -> f64 {
        let share = 1.0 / parts as f64;
        let (mut log_mass, mut tail) = (ids as f64 * (1.0 - share).ln(), 0.0);
        for count in 1..=ids {
            log_mass += ((ids - count + 1) as f64 / count as f64 * share / (1.0 - share)).ln();
            tail += if count > most { log_mass.exp() } else { 0.0 };
        }
        tail
    }

    #[test]
    fn the_padding_is_enough_and_not_much_more() {
        for parts in [2, 3, 4, 16, 256] {
            let placement = Placement::new(&[0; 32], parts);
            for ids in [1, 2, 10, 64, 100, 1_000, 100_000] {
                let (most, odds) = (placement.most_of(ids), |most| {
                    parts as f64 * tail(ids, parts, most)
                });
                assert!(odds(most) < 2_f64.powi(-40), "{ids} in {parts}");
                assert!(odds(most * 4 / 5) > 2_f64.powi(-40), "{ids} in {parts}");
            }
        }
        assert_eq!(Placement::new(&[0; 32], 1).most_of(1_000), 1_000);
    }

    #[test]
    fn ids_in_a_row_are_spread_and_the_padded_count_follows_from_their_number() {
        let placement = Placement::new(&[7; 32], 4);
        for first in (0..100_000).step_by(1_000) {
            let ids = (first..first + 1_000).map(PointId::Integer);
            let (parts, padded) = placement.split(ids, |&id| id, 1_000);
            assert_eq!(padded, placement.most_of(1_000));
            assert!(
                parts
                    .iter()
                    .all(|part| part.len() >= placement.least_of(1_000))
            );
        }
    }

    /// Stored points are found by this, so it can never change. The values are from Python's `hmac`.
    #[test]
    fn an_id_always_has_the_same_part() {
        let placement = Placement::new(&[7; 32], 251);
        let ids = [PointId::Integer(17), PointId::Uuid(0xabc)];
        assert_eq!(ids.map(|id| placement.part_of(id)), [184, 96]);
    }
}
