use std::fmt::Debug;

use rand::Rng;
use rand::rngs::SmallRng;

use super::{COLUMNS_MAX, LENGTHS, element, elements, for_both_fields, junk, naive_dot};
use crate::math::{Field, invert_all};

for_both_fields!(
    operators_match_integers,
    conversions_match_integers,
    inverses_multiply_to_one,
    vector_operations_match_integers,
    small_products_match_integers,
    parsing_takes_only_whole_reduced_words,
);

fn operators_match_integers<F: Field + Debug>(rng: &mut SmallRng) {
    for [a, b] in elements::<F>(rng, 2_000).as_chunks().0.iter().copied() {
        let (x, y) = (i128::from(a.value()), i128::from(b.value()));
        assert_eq!([a + b, a - b, a * b], [x + y, x - y, x * y].map(element));
    }
}

fn conversions_match_integers<F: Field + Debug>(rng: &mut SmallRng) {
    let p = u128::from(F::MODULUS);
    for shift in 0..128 {
        for wide in [u128::MAX >> shift, 1 << shift, p << shift, rng.random()] {
            assert_eq!(u128::from(F::reduce(wide).value()), wide % p);
            for signed in [wide as i64, (wide as i64).wrapping_neg()] {
                assert_eq!(F::from_signed(signed), element(signed.into()));
            }
        }
    }
    let half = F::MODULUS as i64 / 2;
    for signed in [-half, -1, 0, 1, half] {
        assert_eq!(F::from_signed(signed).lift(), signed);
    }
}

fn inverses_multiply_to_one<F: Field + Debug>(rng: &mut SmallRng) {
    for count in [0, 1, 2, 49] {
        let draw = |_| element(rng.random_range(1..F::MODULUS).into());
        let originals: Vec<F> = (0..count).map(draw).collect();
        let mut inverses = originals.clone();
        invert_all(&mut inverses);
        for (original, inverse) in originals.into_iter().zip(inverses) {
            assert_eq!(original * inverse, element(1));
        }
    }
}

fn vector_operations_match_integers<F: Field + Debug>(rng: &mut SmallRng) {
    let largest = vec![element::<F>(-1); COLUMNS_MAX + 15];
    let mut cases = vec![(vec![], vec![]), (largest.clone(), largest)];
    cases.extend(LENGTHS.map(|len| (elements(rng, len), elements(rng, len))));
    for (a, b) in cases {
        assert_eq!(F::dot(&a, &b), naive_dot(&a, &b));
        for factor in [element(-1), element(rng.random::<u64>().into())] {
            let mut sums = a.clone();
            F::add_multiple(&mut sums, factor, &b);
            assert!(
                sums.into_iter()
                    .eq(a.iter().zip(&b).map(|(&a, &b)| a + factor * b))
            );
        }
    }
}

fn small_products_match_integers<F: Field>(rng: &mut SmallRng) {
    for len in LENGTHS {
        let bound = (F::MODULUS / 2 / len as u64).isqrt() as i64;
        // The query, and rows of which the first two give the extremes.
        let mut values = [vec![bound; 2 * len], vec![-bound; len]].concat();
        values.extend((0..3 * len).map(|_| rng.random_range(-bound..=bound)));
        let small = |&value| F::Small::try_from(value).ok().unwrap();
        let smalls: Vec<F::Small> = values.iter().map(small).collect();
        let unaligned = [&[0], bytemuck::cast_slice::<_, u8>(&smalls)].concat();
        for (query, small_query) in values.chunks(len).zip(smalls.chunks(len)) {
            let mut products = [1; 6];
            F::small_products(&unaligned[1..], small_query, &mut products);
            let dot = |row: &[i64]| row.iter().zip(query).map(|(a, b)| a * b).sum::<i64>();
            assert!(products.into_iter().eq(values.chunks(len).map(dot)));
        }
    }
}

fn parsing_takes_only_whole_reduced_words<F: Field + Debug>(rng: &mut SmallRng) {
    let (words, mut out) = (elements::<F>(rng, 77), junk::<F>(3));
    let bytes = [&[0], F::as_bytes(&words)].concat();
    assert!(F::parse(&bytes[1..], &mut out) && out == words);
    assert!(!F::parse(&bytes[1..bytes.len() - 1], &mut out) && out.is_empty());
    assert!(F::parse(&[], &mut out) && out.is_empty());
    for at in 0..words.len() {
        for word in [F::MODULUS, F::MODULUS + 1, u64::MAX] {
            let mut bytes = F::as_bytes(&words).to_vec();
            bytes[at * F::BYTES..][..F::BYTES].copy_from_slice(&word.to_le_bytes()[..F::BYTES]);
            assert!(!F::parse(&bytes, &mut out) && out.is_empty());
        }
    }
}
