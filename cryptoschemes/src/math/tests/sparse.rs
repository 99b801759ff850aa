use std::fmt::Debug;

use rand::Rng;
use rand::rngs::SmallRng;

use super::{COLUMNS_MAX, element, elements, for_both_fields, junk, naive_dot};
use crate::math::{Field, Secrets, SmallMatrix, SparseRows, SparseVector};

for_both_fields!(
    sparse_rows_match_dense_ones,
    small_matrices_match_dense_ones,
    the_largest_elements_do_not_overflow,
);

/// A sparse vector, and the same in full.
fn sparse<F: Field>(rng: &mut SmallRng, length: usize, weight: usize) -> (SparseVector<F>, Vec<F>) {
    let positions = rand::seq::index::sample(rng, length, weight);
    let (values, mut full) = (elements(rng, weight), vec![F::default(); length]);
    (positions.iter().zip(&values)).for_each(|(at, &value)| full[at] = value);
    let sparse = SparseVector {
        positions: Secrets::new(positions.iter().map(|at| at as u16).collect()),
        values: Secrets::new(values),
    };
    (sparse, full)
}

fn small<F: Field>(value: i64) -> F::Small {
    F::Small::try_from(value).ok().unwrap()
}

fn small_max<F: Field>() -> i64 {
    (1 << (8 * size_of::<F::Small>() - 1)) - 1
}

fn sparse_rows_match_dense_ones<F: Field + Debug>(rng: &mut SmallRng) {
    for (length, weight) in [(1, 1), (5, 0), (9, 3), (100, 67), (768, 224)] {
        for count in [0, 1, 6, 40] {
            let (mut rows, vector) = (SparseRows::<F>::new(length, weight), elements(rng, length));
            let mut expected = Vec::new();
            for _ in 0..count {
                let (row, full) = sparse(rng, length, weight);
                rows.push(&row);
                expected.push(naive_dot(&full, &vector));
            }
            let mut out = junk(count);
            rows.products(&vector, &mut out);
            assert_eq!(out, expected);
            rows.wipe();
            rows.products(&vector, &mut []);
        }
    }
}

fn small_matrices_match_dense_ones<F: Field + Debug>(rng: &mut SmallRng) {
    let range = -small_max::<F>() - 1..=small_max::<F>();
    for (columns, length, weight) in [(1, 1, 1), (3, 3, 0), (7, 20, 13), (100, 128, 57)] {
        let (mut matrix, mut model) = (SmallMatrix::<F>::new(columns), Vec::<i64>::new());
        for added in [0, 1, 16, 20, 100, 130] {
            let rows =
                Vec::from_iter((0..added * columns).map(|_| rng.random_range(range.clone())));
            matrix.extend(&Vec::from_iter(rows.iter().copied().map(small::<F>)));
            model.extend(rows);

            let (vector, full) = sparse(rng, length, weight);
            let (mut out, mut row) = (junk(model.len() / columns), vec![small::<F>(0); columns]);
            matrix.products(&vector, &mut out);
            for (index, expected) in model.chunks(columns).enumerate() {
                matrix.read_row(index, &mut row);
                assert!(
                    row.iter()
                        .map(|&value| value.into())
                        .eq(expected.iter().copied())
                );
                let expected = Vec::from_iter(expected.iter().map(|&value| element(value.into())));
                assert_eq!(out[index], naive_dot(&expected, &full));
            }
        }
        matrix.wipe();
        matrix.products(&sparse(rng, length, weight).0, &mut []);
    }
}

fn the_largest_elements_do_not_overflow<F: Field + Debug>(_: &mut SmallRng) {
    let vector = SparseVector {
        positions: Secrets::new((0..COLUMNS_MAX as u16).collect()),
        values: Secrets::new(vec![element::<F>(-1); COLUMNS_MAX]),
    };
    let (mut rows, mut out) = (SparseRows::new(COLUMNS_MAX, COLUMNS_MAX), junk(2));
    (0..2).for_each(|_| rows.push(&vector));
    rows.products(&vector.values, &mut out);
    assert_eq!(out, [element(COLUMNS_MAX as i128); 2]);

    let (mut matrix, extremes) = (
        SmallMatrix::new(COLUMNS_MAX),
        [small_max::<F>(), -small_max::<F>() - 1],
    );
    for value in extremes {
        matrix.extend(&[small::<F>(value); COLUMNS_MAX]);
    }
    matrix.products(&vector, &mut out);
    assert_eq!(
        out,
        extremes.map(|value| element((-value * COLUMNS_MAX as i64).into()))
    );
}
