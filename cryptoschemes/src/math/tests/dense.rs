use rand::Rng;
use rand::rngs::SmallRng;

use super::{LENGTHS, assert_same_bits_everywhere, with_each_instruction_set};
use crate::math::dense::{self, Rows};

fn floats(rng: &mut SmallRng, count: usize) -> Vec<f32> {
    (0..count).map(|_| rng.random_range(-1.0..1.0)).collect()
}

fn assert_is_sum(found: f32, terms: impl Iterator<Item = f64>) {
    let (sum, size) = terms.fold((0.0, 0.0), |(sum, size), term| {
        (sum + term, size + term.abs())
    });
    assert!(
        (f64::from(found) - sum).abs() <= 1e-6 * size,
        "{found} for {sum}"
    );
}

fn assert_scan(scan: fn(&[f32], &[f32], &mut [f32]), term: fn(f64, f64) -> f64) {
    assert_same_bits_everywhere(|rng| {
        let mut all = Vec::new();
        for len in LENGTHS.into_iter().chain([4_096]) {
            for count in [0, 1, 4, 11] {
                let (rows, vector) = (floats(rng, count * len), floats(rng, len));
                let (mut scores, mut alone) = (vec![f32::NAN; count], [f32::NAN]);
                scan(&rows, &vector, &mut scores);
                for (row, &score) in rows.chunks(len).zip(&scores) {
                    let pairs = row.iter().zip(&vector);
                    assert_is_sum(score, pairs.map(|(&a, &b)| term(a.into(), b.into())));
                    scan(row, &vector, &mut alone);
                    assert_eq!(alone, [score], "a score depends on its row alone");
                }
                all.extend(scores);
            }
        }
        all
    });
}

#[test]
fn products_are_accurate_and_the_same_everywhere() {
    assert_scan(dense::products, |a, b| a * b);
}

#[test]
fn distances_are_accurate_and_the_same_everywhere() {
    assert_scan(dense::squared_distances, |a, b| (a - b) * (a - b));
}

#[test]
fn weighted_sums_are_accurate_and_the_same_everywhere() {
    assert_same_bits_everywhere(|rng| {
        let mut all = Vec::new();
        for (len, count) in LENGTHS.into_iter().zip([0, 1, 9].into_iter().cycle()) {
            let (rows, weights) = (floats(rng, count * len), floats(rng, count));
            let mut sums = vec![f32::NAN; len];
            dense::weighted_sum(&rows, &weights, &mut sums);
            for (at, &sum) in sums.iter().enumerate() {
                let pairs = rows.chunks(len).zip(&weights);
                assert_is_sum(sum, pairs.map(|(row, &weight)| f64::from(row[at] * weight)));
            }
            all.extend(sums);
        }
        all
    });
}

#[test]
fn rows_keep_their_values_and_alignment_as_they_grow() {
    with_each_instruction_set(|rng| {
        let (mut rows, mut model) = (Rows::new(3), Vec::new());
        assert!(rows.get(0..0).is_empty());
        for added in (1..60).chain([0, 20_000]) {
            let values = floats(rng, 3 * added);
            rows.extend(&values);
            model.extend(values);
            assert_eq!(rows.get(0..model.len() / 3), model);
            assert_eq!(rows.get(0..1).as_ptr().addr() % 64, 0);
        }
        assert_eq!(rows.get(2..4), &model[6..12]);
    });
}

#[test]
fn orthonormalising_gives_the_q_of_a_positive_triangular_r() {
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    with_each_instruction_set(|rng| {
        dense::orthonormalise(&mut [], 0);
        for size in [1, 2, 7, 16, 17, 101] {
            let matrix = Vec::from_iter(floats(rng, size * size).into_iter().map(f64::from));
            let mut q = matrix.clone();
            dense::orthonormalise(&mut q, size);
            for (i, (unit, original)) in q.chunks(size).zip(matrix.chunks(size)).enumerate() {
                assert!(dot(unit, original) > 0.0);
                for (j, other) in q.chunks(size).enumerate() {
                    assert!((dot(unit, other) - f64::from(i == j)).abs() < 1e-11);
                    assert!(j <= i || dot(original, other).abs() < 1e-11);
                }
            }
        }
    });
}
