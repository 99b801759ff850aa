use std::fmt::Debug;

use rand::Rng;
use rand::rngs::SmallRng;

use super::{COLUMNS_MAX, element, elements, for_both_fields, junk, naive_dot};
use crate::math::{Field, Matrix, Operand, TILE_ROWS, combine_blocks};

for_both_fields!(
    rows_survive_appends_of_any_size,
    block_products_match_integers,
    the_largest_elements_do_not_overflow,
    products_of_many_match_integers,
);

fn matrix<F: Field>(columns: usize, values: &[F]) -> Matrix<F> {
    let mut matrix = Matrix::new(columns);
    matrix.extend(values);
    matrix
}

fn rows_survive_appends_of_any_size<F: Field + Debug>(rng: &mut SmallRng) {
    for columns in [1, 2, 3, 4, 5, 18] {
        let (mut matrix, mut model) = (Matrix::<F>::new(columns), Vec::new());
        for added in [0, 1, 1, 14, 1, 40, 70, 1, 0, 300, 3] {
            let rows = elements(rng, added * columns);
            matrix.extend(&rows);
            model.extend(rows);
            assert_eq!(matrix.rows() * columns, model.len());
            let mut row = junk(columns);
            for (index, expected) in model.chunks(columns).enumerate() {
                matrix.read_row(index, &mut row);
                assert_eq!(row, expected);
            }
        }
        matrix.wipe();
        assert_eq!(matrix.rows(), 0);
    }
}

fn block_products_match_integers<F: Field + Debug>(rng: &mut SmallRng) {
    for (block, blocks) in [(1, 1), (1, 7), (2, 3), (3, 5), (17, 6), (32, 5), (216, 1)] {
        for rows in [0, 1, 15, 16, 17, 150] {
            let columns = block * blocks;
            let (values, vector) = (elements::<F>(rng, rows * columns), elements(rng, columns));
            let (matrix, operand) = (matrix(columns, &values), Operand::new(&vector));
            // All rows, and then a range that may end inside a tile.
            let end = rng.random_range(0..=rows);
            for range in [0..rows, end / 2 / TILE_ROWS * TILE_ROWS..end] {
                let values = &values[range.start * columns..range.end * columns];
                let mut products = junk(range.len() * blocks);
                matrix.block_products(range.clone(), &operand, block, &mut products);
                assert_eq!(products, naive_block_products(values, &vector, block));

                let (weights, mut combined) = (elements(rng, blocks), junk(range.len()));
                combine_blocks(&products, &weights, &mut combined);
                let weigh = |(at, &value)| weights[at / block] * value;
                let weighted: Vec<F> = vector.iter().enumerate().map(weigh).collect();
                assert_eq!(combined, naive_block_products(values, &weighted, columns));
            }
        }
    }
}

fn naive_block_products<F: Field>(values: &[F], vector: &[F], block: usize) -> Vec<F> {
    let mut products = Vec::new();
    for tile in values.chunks(TILE_ROWS * vector.len()) {
        for (weights, first) in vector.chunks(block).zip((0..).step_by(block)) {
            let rows = tile.chunks(vector.len());
            products.extend(rows.map(|row| naive_dot(&row[first..], weights)));
        }
    }
    products
}

fn the_largest_elements_do_not_overflow<F: Field + Debug>(_: &mut SmallRng) {
    for columns in [COLUMNS_MAX - 1, COLUMNS_MAX] {
        let (values, mut out) = (vec![element::<F>(-1); 17 * columns], junk(17));
        let expected = [element(columns as i128); 17];
        matrix(columns, &values).products(&Operand::new(&values[..columns]), &mut out);
        assert_eq!(out, expected);
        out.fill(F::default());
        combine_blocks(&values, &values[..columns], &mut out);
        assert_eq!(out, expected);
    }
}

fn products_of_many_match_integers<F: Field + Debug>(rng: &mut SmallRng) {
    for (rows, columns, count) in [(0, 5, 3), (5, 3, 0), (1, 1, 1), (35, 22, 70), (130, 7, 3)] {
        let values = elements::<F>(rng, rows * columns);
        let (vectors, mut out) = (elements(rng, count * columns), junk(count * rows));
        matrix(columns, &values).products_of_many(&vectors, &mut out);
        let products = |vector| naive_block_products(&values, vector, columns);
        assert!(
            out.into_iter()
                .eq(vectors.chunks(columns).flat_map(products))
        );
    }
}
