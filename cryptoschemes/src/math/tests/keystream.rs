use std::array;
use std::f64::consts::TAU;
use std::fmt::Debug;

use aes::Aes128;
use aes::cipher::{BlockEncrypt, KeyInit};
use rand::Rng;
use rand::rngs::SmallRng;

use super::{
    COLUMNS_MAX, assert_same_bits_everywhere, element, elements, for_both_fields, junk, naive_dot,
    with_each_instruction_set,
};
use crate::math::keystream::normal;
use crate::math::simd::dispatch;
use crate::math::{Field, Keystream, M31};

for_both_fields!(
    elements_are_words_of_the_blocks,
    row_products_match_stored_rows
);

/// The one element of [`known_stream`] that is known to need a retry.
const RETRIED: u64 = 162_918_834;

fn known_stream() -> Keystream {
    Keystream::new(&array::from_fn(|at| if at < 16 { at as u8 } else { 0 }))
}

fn blocks(stream: &Keystream, first: u64, count: usize) -> Vec<[u8; 16]> {
    let mut blocks = vec![[1; 16]; count];
    stream.blocks(first, &mut blocks);
    blocks
}

fn drawn<F: Field>(stream: &Keystream, first: u64, count: usize) -> Vec<F> {
    let mut elements = junk(count);
    stream.elements(first, &mut elements);
    elements
}

fn assert_row_products<F: Field + Debug>(
    stream: &Keystream,
    first: u64,
    rows: usize,
    vector: &[F],
) {
    let (len, mut products) = (vector.len(), junk(rows));
    match first {
        0 => stream.row_products(vector, &mut products),
        _ => stream.row_products_from(first, vector, &mut products),
    }
    let product = |row| naive_dot(&drawn(stream, row * len as u64, len), vector);
    let expected: Vec<F> = (first..).take(rows).map(product).collect();
    assert_eq!(products, expected, "{rows} rows of {len} from {first}");
}

#[test]
fn blocks_are_aes_of_the_prefix_and_a_counter() {
    with_each_instruction_set(|rng| {
        for first in [0, 250, (1 << 32) - 3, 5 << 56, u64::MAX - 3] {
            for count in [0, 1, 3, 4, 16, 39] {
                let seed: [u8; 24] = rng.random();
                let cipher = Aes128::new(seed[..16].into());
                for (at, block) in (0..).zip(blocks(&Keystream::new(&seed), first, count)) {
                    let mut expected =
                        [&seed[16..], &first.wrapping_add(at).to_le_bytes()].concat();
                    cipher.encrypt_block(expected.as_mut_slice().into());
                    assert_eq!(block[..], expected);
                }
            }
        }
    });
}

#[test]
fn elements_match_known_answers() {
    with_each_instruction_set(|_| {
        let first = [
            926_654_918,
            39_554_951,
            1_652_641_647,
            2_044_250_273,
            1_400_908_895,
        ];
        assert_eq!(drawn::<M31>(&known_stream(), 0, 5), first.map(element));
        let alone = |at| drawn::<M31>(&known_stream(), at, 1)[0];
        assert_eq!(alone(RETRIED), element(202_572_753));
        for first in RETRIED - 70..=RETRIED {
            let together = drawn::<M31>(&known_stream(), first, 71);
            assert!(together.into_iter().eq((first..first + 71).map(alone)));
        }
    });
}

#[test]
fn row_products_retry_in_any_row() {
    with_each_instruction_set(|rng| {
        // These put the element in different lines of a row.
        for len in [32, 64, 96, 160, 224, 1_568, 45] {
            let draw = |_| element(rng.random::<u64>().into());
            let vector: Vec<M31> = (0..len).map(draw).collect();
            for (before, rows) in [(0, 1), (0, 8), (1, 8), (7, 8), (8, 8), (7, 16)] {
                assert_row_products(&known_stream(), RETRIED / len - before, rows, &vector);
            }
        }
    });
}

fn elements_are_words_of_the_blocks<F: Field + Debug>(rng: &mut SmallRng) {
    let stream = Keystream::new(&rng.random());
    let bytes = blocks(&stream, 0, 80).concat();
    let word = |bytes: &[u8]| {
        bytes
            .iter()
            .rfold(0, |word, &byte| word << 8 | u64::from(byte))
    };
    let words = bytes.chunks(F::BYTES).map(|bytes| word(bytes) & F::MODULUS);
    let expected: Vec<F> = words.map(|word| element(word.into())).collect();
    for first in 0..9 {
        for count in [0, 1, 2, 3, 4, 5, 64, 150] {
            assert_eq!(
                drawn::<F>(&stream, first as u64, count),
                expected[first..][..count]
            );
        }
    }
}

fn row_products_match_stored_rows<F: Field + Debug>(rng: &mut SmallRng) {
    let stream = Keystream::new(&rng.random());
    for len in [0, 1, 17, 32, 48, 64, 96, 1_292, 1_568] {
        for rows in [0, 1, 5, 6, 9] {
            assert_row_products(&stream, 0, rows, &elements::<F>(rng, len));
        }
    }
    assert_row_products(&stream, 0, 8, &[element::<F>(-1); COLUMNS_MAX]);
    // Each byte of the counter takes a carry.
    for bits in (8..56).step_by(8) {
        for rows in [8, 16] {
            assert_row_products(&stream, (1 << bits) / 8 - 8, rows, &elements::<F>(rng, 32));
        }
    }
}

fn assert_close_to_libm(words: &[[u64; 2]], deviates: &[f32]) {
    let uniform = |word: u64| ((word >> 11) + 1) as f64 / (1_u64 << 53) as f64;
    for (&[first, second], pair) in words.iter().zip(deviates.chunks(2)) {
        let radius = (-2.0 * uniform(first).ln()).sqrt();
        let (sine, cosine) = (TAU * uniform(second)).sin_cos();
        for (&found, exact) in pair.iter().zip([radius * cosine, radius * sine]) {
            // The last term is for the rounding of 2π.
            let bound = 4.0 * f64::from(f32::EPSILON) * exact.abs() + 1e-15 * radius;
            assert!(
                (f64::from(found) - exact).abs() <= bound,
                "{found} for {exact}"
            );
        }
    }
}

#[test]
fn normals_are_box_muller_but_for_their_last_bits() {
    assert_same_bits_everywhere(|rng| {
        let (stream, mut all) = (Keystream::new(&rng.random()), Vec::new());
        for count in [0, 1, 2, 7, 767, 768, 769, 20_001] {
            let (first, mut deviates) = (rng.random::<u32>().into(), vec![f32::NAN; count]);
            stream.normals(first, &mut deviates);
            let words = blocks(&stream, first, count.div_ceil(2)).into_iter();
            assert_close_to_libm(&Vec::from_iter(words.map(bytemuck::cast)), &deviates);
            all.extend(deviates);
        }
        all
    });
}

#[test]
fn normals_are_right_for_extreme_words() {
    assert_same_bits_everywhere(|_| {
        let eighths = (0..8_u64).flat_map(|at| [at << 61, (at << 61).wrapping_sub(1)]);
        let edges: Vec<u64> = eighths
            .chain((11..64).flat_map(|at| [1 << at, !(1 << at)]))
            .collect();
        let mut all = Vec::new();
        for &first in &edges {
            let words = Vec::from_iter(edges.iter().map(|&second| [first, second]));
            let mut deviates = vec![f32::NAN; 2 * words.len()];
            dispatch!(|_| normal::deviates(&words, &mut deviates));
            assert_close_to_libm(&words, &deviates);
            all.extend(deviates);
        }
        all
    });
}

#[test]
fn normals_have_the_right_moments_and_tails() {
    let mut deviates = vec![0.0; 1 << 20];
    known_stream().normals(0, &mut deviates);
    let count = deviates.len() as f64;
    let assert_mean = |of: &dyn Fn(f64) -> f64, mean: f64, variance: f64| {
        let found = deviates.iter().map(|&x| of(x.into())).sum::<f64>() / count;
        assert!(
            (found - mean).abs() < 4.0 * (variance / count).sqrt(),
            "{found} for {mean}"
        );
    };
    for (power, mean, variance) in [(1, 0.0, 1.0), (2, 1.0, 2.0), (3, 0.0, 15.0), (4, 3.0, 96.0)] {
        assert_mean(&|x| x.powi(power), mean, variance);
    }
    for (bar, share) in [
        (1.0, 0.317_311),
        (2.0, 0.045_500),
        (3.0, 0.002_700),
        (4.0, 0.000_063),
    ] {
        assert_mean(&|x| f64::from(x.abs() > bar), share, share * (1.0 - share));
    }
}
