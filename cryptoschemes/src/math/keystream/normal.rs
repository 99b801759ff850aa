//! The Box–Muller transform.
//!
//! It uses only operations that IEEE 754 defines exactly, so its output is the same on every
//! machine, which a library's logarithm and sine would not be. The arguments are reduced in `f64`,
//! which keeps the tails, and the series are summed in `f32`. There is no branch or table, and the
//! compiler vectorises the loops.

use std::f32::consts::{FRAC_PI_2, LN_2};
use std::f64::consts::FRAC_1_SQRT_2;

use crate::math::buffer::wipe;

/// The most pairs that [`deviates`] takes at once.
pub(super) const BATCH: usize = 384;

const FRACTION_BITS: u32 = f64::MANTISSA_DIGITS - 1;
const ONE: u64 = 1_f64.to_bits();
/// From here to twice this, the last bit of an `f64` is worth 1.
const INTEGERS: f64 = (1_u64 << FRACTION_BITS) as f64;

/// Two deviates from each pair of random words. An odd `out` takes only the first of the last two.
#[inline(always)]
pub(in crate::math) fn deviates(words: &[[u64; 2]], out: &mut [f32]) {
    // In one loop the chain of dependent steps would be too long for the CPU to overlap with the
    // next, and the `f32`s would fill only half of each vector.
    let mut scratch = [[0.0; BATCH]; 4];
    let [exponents, radii, quarters, angles] = &mut scratch;
    for (at, &[first, second]) in words.iter().enumerate().take(BATCH) {
        (exponents[at], radii[at]) = split_binary(uniform(first));
        (quarters[at], angles[at]) = split_turns(uniform(second));
    }
    let count = words.len().min(BATCH);
    for at in 0..count {
        radii[at] = (-2.0 * ln(exponents[at], radii[at])).sqrt();
    }
    for at in 0..count {
        [radii[at], angles[at]] = point(radii[at], quarters[at], angles[at]);
    }
    let (pairs, odd) = out.as_chunks_mut();
    for (pair, (&first, &second)) in pairs.iter_mut().zip(radii.iter().zip(&*angles)) {
        *pair = [first, second];
    }
    odd.iter_mut().for_each(|last| *last = radii[count - 1]);
    wipe(&mut scratch);
}

/// Exactly (the top 53 bits + 1) / 2⁵³, which lies in (0, 1]. AVX2 cannot convert 64-bit integers.
#[inline(always)]
fn uniform(word: u64) -> f64 {
    const STEP: u64 = (f64::EPSILON / 2.0).to_bits();
    let top_52_bits = f64::from_bits(ONE | word >> 12) - 1.0;
    let one_or_two_steps = f64::from_bits(STEP + ((word >> 11 & 1) << FRACTION_BITS));
    top_52_bits + one_or_two_steps
}

/// The exponent and the excess in x = (1 + excess)·2^exponent, with the first factor between √½ and
/// √2. `x` is positive and normal.
#[inline(always)]
fn split_binary(x: f64) -> (f32, f32) {
    const LEAST: u64 = FRAC_1_SQRT_2.to_bits();
    const BIAS: f64 = (ONE >> FRACTION_BITS) as f64;
    let shifted = x.to_bits().wrapping_add(ONE - LEAST);
    let exponent =
        f64::from_bits(INTEGERS.to_bits() | shifted >> FRACTION_BITS) - (INTEGERS + BIAS);
    let factor = f64::from_bits((shifted & ((1 << FRACTION_BITS) - 1)) + LEAST);
    (exponent as f32, (factor - 1.0) as f32)
}

/// A fraction of a turn as a whole number of quarters, and the rest of one, within ±½.
#[inline(always)]
fn split_turns(turns: f64) -> (f32, f32) {
    let quarters = (4.0 * turns + INTEGERS) - INTEGERS;
    (quarters as f32, (4.0 * turns - quarters) as f32)
}

#[inline(always)]
fn ln(exponent: f32, excess: f32) -> f32 {
    // ln(1 + excess) = 2·artanh s.
    const SERIES: [f32; 5] = [2.0, 2.0 / 3.0, 2.0 / 5.0, 2.0 / 7.0, 2.0 / 9.0];
    let s = excess / (excess + 2.0);
    exponent * LN_2 + s * quartic(SERIES, s * s)
}

/// The point at this distance from the origin, and so many quarter turns around it.
#[inline(always)]
fn point(radius: f32, quarters: f32, rest: f32) -> [f32; 2] {
    const SMALL_INTEGERS: f32 = (1 << (f32::MANTISSA_DIGITS - 1)) as f32;
    let (quarters, x) = ((quarters + SMALL_INTEGERS).to_bits(), rest * FRAC_PI_2);

    const SINE: [f32; 5] = [
        1.0,
        -1.0 / 6.0,
        1.0 / 120.0,
        -1.0 / 5_040.0,
        1.0 / 362_880.0,
    ];
    const VERSINE: [f32; 5] = [
        0.5,
        -1.0 / 24.0,
        1.0 / 720.0,
        -1.0 / 40_320.0,
        1.0 / 3_628_800.0,
    ];
    let square = x * x;
    let along = (radius * (1.0 - square * quartic(VERSINE, square))).to_bits();
    let across = (radius * x * quartic(SINE, square)).to_bits();

    // Each quarter turn takes (a, b) to (−b, a).
    const SIGN: u32 = 1 << 31;
    let swap = (along ^ across) & (quarters & 1).wrapping_neg();
    let first = along ^ swap ^ (quarters.wrapping_add(1) << 30 & SIGN);
    let second = across ^ swap ^ (quarters << 30 & SIGN);
    [f32::from_bits(first), f32::from_bits(second)]
}

/// The coefficients rise from the constant term. The grouping shortens the chain of dependent
/// steps.
#[inline(always)]
fn quartic([c0, c1, c2, c3, c4]: [f32; 5], x: f32) -> f32 {
    let square = x * x;
    (c0 + c1 * x) + square * ((c2 + c3 * x) + c4 * square)
}
