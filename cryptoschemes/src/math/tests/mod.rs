//! Every test runs with each instruction set that the CPU has, against plain integer arithmetic or
//! against the portable one.

mod dense;
mod field;
mod keystream;
mod matrix;
mod sparse;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::Field;
use super::simd::{FORCED, InstructionSet};

/// Lengths on both sides of a line, and of two.
const LENGTHS: [usize; 12] = [1, 2, 3, 15, 16, 17, 31, 32, 33, 100, 216, 769];
const COLUMNS_MAX: usize = 16_384;

/// Runs `test` with each instruction set, on the same random numbers. The portable one is last.
fn with_each_instruction_set<R>(test: impl Fn(&mut SmallRng) -> R) -> Vec<R> {
    let run = |set| {
        // Shown if the test fails.
        println!("with {set:?}");
        FORCED.set(Some(set));
        test(&mut SmallRng::seed_from_u64(1))
    };
    InstructionSet::detect().map(run).collect()
}

fn assert_same_bits_everywhere(compute: impl Fn(&mut SmallRng) -> Vec<f32>) {
    let results = with_each_instruction_set(compute);
    let reference: &[u32] = bytemuck::cast_slice(results.last().unwrap());
    for (set, result) in InstructionSet::detect().zip(&results) {
        assert!(
            bytemuck::cast_slice::<_, u32>(result) == reference,
            "{set:?} differs"
        );
    }
}

/// Makes tests of functions that are generic over the field, and take random numbers.
macro_rules! for_both_fields {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            use $crate::math::tests::with_each_instruction_set;

            #[test]
            fn m31() {
                with_each_instruction_set(super::$name::<$crate::math::M31>);
            }

            #[test]
            fn m61() {
                with_each_instruction_set(super::$name::<$crate::math::M61>);
            }
        }
    )*};
}
use for_both_fields;

/// Makes an element without the arithmetic that is under test.
fn element<F: Field>(value: i128) -> F {
    let value = value.rem_euclid(F::MODULUS.into());
    bytemuck::pod_read_unaligned(&value.to_le_bytes()[..F::BYTES])
}

/// Half of them are at the edges of the field.
fn elements<F: Field>(rng: &mut SmallRng, count: usize) -> Vec<F> {
    let draw = |_| match rng.random() {
        true => element(rng.random_range(-2..2)),
        false => element(rng.random::<u64>().into()),
    };
    (0..count).map(draw).collect()
}

/// Stands in an output that should be overwritten.
fn junk<F: Field>(count: usize) -> Vec<F> {
    vec![element(12_345); count]
}

fn naive_dot<F: Field>(a: &[F], b: &[F]) -> F {
    let product = |(a, b): (&F, &F)| i128::from(a.value()) * i128::from(b.value());
    let terms = a.iter().zip(b).map(product);
    element(terms.map(|term| term % i128::from(F::MODULUS)).sum())
}
