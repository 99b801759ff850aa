//! The Box–Muller transform.
//!
//! It uses only operations that IEEE 754 defines exactly, so its output is the same on every
//! machine, which a library's logarithm and sine would not be. It works in `f64`, with series that
//! are good to 3·10⁻⁹. There is no branch or table, and the compiler vectorises the loops.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_PI_2, LN_2};

use bytemuck::{cast_slice, cast_slice_mut};

use crate::math::buffer::wipe;

/// The most pairs that [`deviates`] takes at once.
pub(super) const BATCH: usize = 128;

const FRACTION_BITS: u32 = f64::MANTISSA_DIGITS - 1;
const ONE: u64 = 1_f64.to_bits();
/// From here to twice this, the last bit of an `f64` is worth 1.
const INTEGERS: f64 = (1_u64 << FRACTION_BITS) as f64;

/// Two deviates from each pair of random words. An odd `out` takes only the first of the last two.
#[inline(always)]
pub(in crate::math) fn deviates(words: &[[u64; 2]], out: &mut [f32]) {
    // In one loop the chain of dependent steps would be too long for the CPU to overlap with the
    // next.
    // The second loop has only 64-bit lanes in order, or the compiler would use narrower vectors.
    let mut scratch = [[0.0; BATCH]; 2];
    let [radii, turns] = &mut scratch;
    for ((radius, turns), &[first, second]) in radii.iter_mut().zip(&mut *turns).zip(words) {
        (*radius, *turns) = ((-2.0 * ln(uniform(first))).sqrt(), uniform(second));
    }
    let points: &mut [u64] = cast_slice_mut(&mut turns[..words.len()]);
    for (slot, &radius) in points.iter_mut().zip(&*radii) {
        *slot = point(radius, f64::from_bits(*slot));
    }
    out.copy_from_slice(&cast_slice(points)[..out.len()]);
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

/// For a positive, normal `x`.
#[inline(always)]
fn ln(x: f64) -> f64 {
    // x = m·2^exponent, with m between √½ and √2.
    const LEAST: u64 = FRAC_1_SQRT_2.to_bits();
    const BIAS: f64 = (ONE >> FRACTION_BITS) as f64;
    let shifted = x.to_bits().wrapping_add(ONE - LEAST);
    let exponent =
        f64::from_bits(INTEGERS.to_bits() | shifted >> FRACTION_BITS) - (INTEGERS + BIAS);
    let m = f64::from_bits((shifted & ((1 << FRACTION_BITS) - 1)) + LEAST);

    // ln m = 2·artanh s.
    const SERIES: [f64; 5] = [2.0, 2.0 / 3.0, 2.0 / 5.0, 2.0 / 7.0, 2.0 / 9.0];
    let s = (m - 1.0) / (m + 1.0);
    exponent * LN_2 + s * quartic(SERIES, s * s)
}

/// The point at this distance from the origin, and this fraction of a turn around it. Its
/// coordinates are `f32`s, in the lower half of the result and in the upper.
#[inline(always)]
fn point(radius: f64, turns: f64) -> u64 {
    // The angle is a whole number of quarter turns, and x, which is within ±π/4.
    let rounded = 4.0 * turns + INTEGERS;
    let quarters = rounded.to_bits();
    let x = (4.0 * turns - (rounded - INTEGERS)) * FRAC_PI_2;

    const SINE: [f64; 5] = [
        1.0,
        -1.0 / 6.0,
        1.0 / 120.0,
        -1.0 / 5_040.0,
        1.0 / 362_880.0,
    ];
    const VERSINE: [f64; 5] = [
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
    const SIGN: u64 = 1 << 63;
    let swap = (along ^ across) & (quarters & 1).wrapping_neg();
    let narrow = |bits| u64::from((f64::from_bits(bits) as f32).to_bits());
    let first = narrow(along ^ swap ^ (quarters.wrapping_add(1) << 62 & SIGN));
    let second = narrow(across ^ swap ^ (quarters << 62 & SIGN));
    first | second << 32
}

/// The coefficients rise from the constant term. The grouping shortens the chain of dependent
/// steps.
#[inline(always)]
fn quartic([c0, c1, c2, c3, c4]: [f64; 5], x: f64) -> f64 {
    let square = x * x;
    (c0 + c1 * x) + square * ((c2 + c3 * x) + c4 * square)
}
