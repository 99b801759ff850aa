//! BNTM's masks. The weight and the spread of the noise are tested inside the crate.

use sottovec_cryptoschemes::Backend;

use crate::support::field::{overlap, rank};
use crate::support::{Rig, vector};

const DIMENSION: usize = 768;
/// More than the code's rank and the noise's weight together, which is all that a mask spans if its
/// noise stays in one place.
const COUNT: usize = 216 + 224 + 32;

fn rig() -> Rig {
    Rig::new(Backend::Bntm, DIMENSION)
}

#[test]
fn each_query_has_fresh_noise_in_fresh_positions() {
    let encodings = rig().encodings(&vector(1, DIMENSION), COUNT);
    assert_eq!(rank(encodings.iter().map(Vec::as_slice)), COUNT);
}

#[test]
fn each_row_has_fresh_noise_in_fresh_positions() {
    let rows = rig().encryptions(&vector(1, DIMENSION), COUNT as u64);
    assert_eq!(rank(rows.iter().map(Vec::as_slice)), COUNT);
}

/// Two that shared one would agree wherever neither has noise.
#[test]
fn each_query_and_each_row_has_a_fresh_codeword() {
    let (mut rig, vector) = (rig(), vector(1, DIMENSION));
    let all = [rig.encodings(&vector, 8), rig.encryptions(&vector, 8)].concat();
    for (at, one) in all.iter().enumerate() {
        assert!(!all[..at].iter().any(|other| overlap(one, other)));
    }
}
