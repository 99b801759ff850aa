//! The codes of EMVP and BNTM, and estimates of their strength. Each estimate is the cost of one
//! named attack, and no proof.

use crate::Profile;
use crate::error::Cause;
use crate::message::COLUMNS_MAX;

const BITS_WANTED: f64 = 128.0;

/// The shape of EMVP's secret code.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct EmvpCode {
    pub(crate) redundancy: u32,
    pub(crate) block: u32,
}

impl EmvpCode {
    /// A code of dimension `k` or a little more, so that rows are whole blocks of `b` coordinates.
    pub fn new(k: u32, b: u32) -> Self {
        let (redundancy, block) = (k, b);
        Self { redundancy, block }
    }

    pub(crate) fn of(profile: Profile) -> Self {
        match profile {
            Profile::Hardened => Self::new(800, 32),
            Profile::Paper => Self::new(268, 17),
        }
    }

    pub(crate) fn fitted(self, length: usize) -> Result<Self, Cause> {
        let is_sound = self.redundancy >= 1 && self.block >= 2;
        let columns = is_sound.then(|| self.columns(length).next_multiple_of(self.block as usize));
        let columns = columns.filter(|&columns| columns <= COLUMNS_MAX);
        let rule = "an EMVP code needs k ≥ 1, b ≥ 2, and rows of at most 16,384 elements";
        let redundancy = columns.ok_or(Cause::Parameter(rule))? - length;
        Ok(Self::new(redundancy as u32, self.block))
    }

    pub(crate) fn columns(self, length: usize) -> usize {
        length + self.redundancy as usize
    }

    /// The unknowns, in bits, of the multilinear relation among blocks that survives their scaling.
    pub(crate) fn estimated_bits(self) -> f64 {
        let (k, b) = (f64::from(self.redundancy), f64::from(self.block));
        let blocks = (k / (b - 1.0)).ceil();
        (blocks - 1.0) * b.log2() + (k + blocks - b * (blocks - 1.0)).log2()
    }

    /// By that estimate, and by its authors' rule for blocks that are fixed.
    pub(crate) fn is_strong(self) -> bool {
        let (k, b) = (f64::from(self.redundancy), f64::from(self.block));
        self.estimated_bits() >= BITS_WANTED && k >= BITS_WANTED * (b - 1.0) / b.log2()
    }
}

/// The shape of BNTM's masks.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct BntmCode {
    pub(crate) rank: u32,
    pub(crate) weight: u32,
}

impl BntmCode {
    /// Masks from a subspace of this rank, plus noise in exactly `weight` coordinates.
    pub fn new(rank: u32, weight: u32) -> Self {
        Self { rank, weight }
    }

    /// The hardened one is the first that is strong as the two grow by 8 in turn. For a given sum,
    /// the estimate is highest where they are equal.
    pub(crate) fn of(profile: Profile, length: usize) -> Self {
        let mut codes = (2..).map(|steps: u32| Self::new(steps / 2 * 8, steps.div_ceil(2) * 8));
        match profile {
            Profile::Hardened => (codes.find(|code| code.is_strong(length)))
                .expect("256 columns have room for a strong code"),
            Profile::Paper => Self::new(128, 128),
        }
    }

    /// No code with 128 columns is strong.
    pub(crate) fn columns(length: usize) -> usize {
        length.next_multiple_of(32).max(256)
    }

    pub(crate) fn checked(self, length: usize) -> Result<Self, Cause> {
        let (rank, weight) = (self.rank as usize, self.weight as usize);
        let is_sound = rank >= 1 && weight >= 1 && rank + weight < Self::columns(length);
        let rule =
            "a BNTM code needs a rank and a weight from 1, whose sum is below a row's length";
        is_sound.then_some(self).ok_or(Cause::Parameter(rule))
    }

    /// The guesses, in bits, that information-set decoding needs to hit `rank` clean coordinates.
    pub(crate) fn estimated_bits(self, length: usize) -> f64 {
        let (columns, weight) = (Self::columns(length) as f64, f64::from(self.weight));
        let left = (0..self.rank).map(|guessed| columns - f64::from(guessed));
        left.map(|left| (left / (left - weight)).log2()).sum()
    }

    pub(crate) fn is_strong(self, length: usize) -> bool {
        self.estimated_bits(length) >= BITS_WANTED
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_codes_and_their_estimates_are_the_documented_ones() {
        for (length, columns) in [(128, 928), (384, 1184), (768, 1568), (1536, 2336)] {
            let code = EmvpCode::of(Profile::Hardened).fitted(length).unwrap();
            assert_eq!(
                (code.columns(length), code.estimated_bits() as u32),
                (columns, 129)
            );
        }
        let paper = EmvpCode::of(Profile::Paper).fitted(1024).unwrap();
        assert_eq!(
            (paper.columns(1024), paper.estimated_bits() as u32),
            (1292, 69)
        );

        for (profile, length, rank, weight, bits) in [
            (Profile::Hardened, 128, 112, 112, 142),
            (Profile::Hardened, 384, 144, 144, 133),
            (Profile::Hardened, 768, 216, 224, 130),
            (Profile::Hardened, 1536, 328, 328, 130),
            (Profile::Paper, 1024, 128, 128, 26),
        ] {
            let code = BntmCode::of(profile, length);
            assert_eq!(code, BntmCode::new(rank, weight));
            assert!((code.estimated_bits(length) - f64::from(bits)).abs() < 1.0);
        }
    }

    #[test]
    fn every_dimension_has_strong_codes() {
        for length in 1..=sottovec_annsearch::MAX_DIMENSION {
            assert!(
                EmvpCode::of(Profile::Hardened)
                    .fitted(length)
                    .unwrap()
                    .is_strong()
            );
        }
        for length in (32..=sottovec_annsearch::MAX_DIMENSION).step_by(32) {
            let code = BntmCode::of(Profile::Hardened, length);
            assert!(code.checked(length).unwrap().is_strong(length));
        }
    }
}
