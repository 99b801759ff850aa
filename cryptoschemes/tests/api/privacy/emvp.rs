//! EMVP's scalars, blinding and masks.

use sottovec_cryptoschemes::Backend;

use crate::support::field::{elements, rank};
use crate::support::{Rig, vector};

const DIMENSION: usize = 768;
const REDUNDANCY: usize = 800;
const BLOCK: usize = 32;

/// Without such scalars the encodings of a query lie in a space of k + 1 dimensions, which gives P.
#[test]
fn each_block_of_each_query_has_a_fresh_scalar() {
    let count = REDUNDANCY + BLOCK;
    let encodings = Rig::new(Backend::Emvp, DIMENSION).encodings(&vector(1, DIMENSION), count);
    let tails = encodings.iter().map(|all| &all[all.len() - 4 * count..]);
    assert_eq!(rank(tails), count);
}

#[test]
fn each_query_is_blinded_afresh() {
    let encodings = Rig::new(Backend::Emvp, DIMENSION).encodings(&vector(1, DIMENSION), 8);
    for start in (0..encodings[0].len()).step_by(4 * BLOCK) {
        let blocks = encodings.iter().map(|all| &all[start..][..4 * BLOCK]);
        assert_eq!(rank(blocks), 8, "a block is zero, or follows from others");
    }
}

#[test]
fn each_row_has_its_own_mask_on_every_column() {
    let rows = Rig::new(Backend::Emvp, DIMENSION).encryptions(&vector(1, DIMENSION), 64);
    let matrix = Vec::from_iter(rows.iter().map(|row| elements(row)));
    for column in 0..DIMENSION + REDUNDANCY {
        assert!(matrix.iter().any(|row| row[column] != matrix[0][column]));
    }
    for first in [0, DIMENSION - 32, DIMENSION + REDUNDANCY - 64] {
        assert_eq!(rank(rows.iter().map(|row| &row[4 * first..][..4 * 64])), 64);
    }
}
