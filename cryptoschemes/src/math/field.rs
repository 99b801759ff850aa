//! The two Mersenne prime fields.
//!
//! [`M31`] has vector loops. [`M61`] serves only to compare with published figures, and has none.

use std::hint::select_unpredictable;
use std::ops::{Add, Mul, Sub};

use bytemuck::{Pod, Zeroable, cast, cast_slice, cast_slice_mut, pod_read_unaligned};
use zeroize::{DefaultIsZeroes, Zeroizing};

use super::buffer::Buffer;
use super::m31::{self, is_m31};
use super::simd::dispatch;

/// An element of a prime field. It is always below the modulus.
pub(crate) trait Field:
    Pod
    + DefaultIsZeroes
    + Eq
    + Send
    + Sync
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
{
    const MODULUS: u64;
    const BYTES: usize = size_of::<Self>();
    /// Holds a quantised component.
    type Small: Pod + DefaultIsZeroes + Into<i64> + TryFrom<i64> + Send + Sync;

    fn reduce(wide: u128) -> Self;

    fn value(self) -> u64;

    #[inline]
    fn from_signed(value: i64) -> Self {
        // Flipping the sign bit adds 2⁶³.
        const SIGN: u64 = 1 << 63;
        Self::reduce((value as u64 ^ SIGN).into()) - Self::reduce(SIGN.into())
    }

    /// The integer nearest to zero that this stands for.
    #[inline]
    fn lift(self) -> i64 {
        let (value, modulus) = (self.value() as i64, Self::MODULUS as i64);
        select_unpredictable(value > modulus / 2, value - modulus, value)
    }

    fn dot(a: &[Self], b: &[Self]) -> Self {
        let len = a.len().min(b.len());
        let (a, b) = (&a[..len], &b[..len]);
        if is_m31::<Self>() {
            cast(dispatch!(|simd| m31::dot(
                simd,
                cast_slice(a),
                cast_slice(b)
            )))
        } else {
            sum_of_products(len, |at| (a[at], b[at]))
        }
    }

    /// Adds `factor` times `vector` to `sums`.
    fn add_multiple(sums: &mut [Self], factor: Self, vector: &[Self]) {
        let len = sums.len().min(vector.len());
        let (sums, vector) = (&mut sums[..len], &vector[..len]);
        if is_m31::<Self>() {
            let (sums, factor, vector) = (cast_slice_mut(sums), cast(factor), cast_slice(vector));
            dispatch!(|simd| m31::add_multiple(simd, sums, factor, vector));
        } else {
            (sums.iter_mut().zip(vector)).for_each(|(sum, &value)| *sum = *sum + factor * value);
        }
    }

    /// The product of `query` with each of `rows`, which are little-endian and may be unaligned.
    /// Both have squared lengths below half the modulus.
    fn small_products(rows: &[u8], query: &[Self::Small], out: &mut [i64]) {
        let rows = rows.chunks_exact(size_of_val(query)).zip(out);
        if is_m31::<Self>() {
            dispatch!(|simd| for (row, out) in rows {
                *out = m31::small_dot(simd, row, cast_slice(query)).into();
            });
        } else {
            for (row, out) in rows {
                let row = row.chunks_exact(size_of::<Self::Small>());
                let pairs = row.map(pod_read_unaligned::<Self::Small>).zip(query);
                *out = (pairs.map(|(a, &b)| a.into() * b.into())).fold(0, i64::wrapping_add);
            }
        }
    }

    /// Replaces the contents of `out` by these little-endian words, and says whether they are whole
    /// and below the modulus. If not, `out` is left empty.
    #[must_use]
    fn parse(bytes: &[u8], out: &mut Vec<Self>) -> bool {
        out.clear();
        let is_sound = bytes.len().is_multiple_of(Self::BYTES) && {
            out.extend((bytes.chunks_exact(Self::BYTES)).map(pod_read_unaligned::<Self>));
            dispatch!(|_| are_reduced(out))
        };
        if !is_sound {
            out.clear();
        }
        is_sound
    }

    fn as_bytes(elements: &[Self]) -> &[u8] {
        cast_slice(elements)
    }
}

const _: () = assert!(cfg!(target_endian = "little"), "messages are cast in place");

macro_rules! mersenne {
    ($name:ident, $word:ty, $double:ty, $bits:literal, $small:ty) => {
        #[derive(Clone, Copy, Default, Eq, Hash, PartialEq)]
        #[cfg_attr(test, derive(Debug))]
        #[repr(transparent)]
        pub(crate) struct $name($word);

        // SAFETY: It is a transparent wrapper of an integer.
        unsafe impl Zeroable for $name {}
        // SAFETY: As above. A value past the modulus is wrong, but no code's soundness rests on it.
        unsafe impl Pod for $name {}
        impl DefaultIsZeroes for $name {}

        impl $name {
            const P: $word = (1 << $bits) - 1;

            /// Reduces a word below twice the modulus.
            #[inline]
            fn reduce_once(word: $word) -> Self {
                let (less, is_below) = word.overflowing_sub(Self::P);
                Self(select_unpredictable(is_below, word, less))
            }
        }

        impl Field for $name {
            const MODULUS: u64 = (1 << $bits) - 1;
            type Small = $small;

            #[inline]
            fn reduce(wide: u128) -> Self {
                // The base 2^bits is congruent to 1, so a number is to the sum of its digits.
                let digit = |place: u32| (wide >> (place * $bits)) as u64 & Self::MODULUS;
                let sum: u64 = (0..u128::BITS.div_ceil($bits)).map(digit).sum();
                Self::reduce_once(((sum & Self::MODULUS) + (sum >> $bits)) as $word)
            }

            #[inline]
            fn value(self) -> u64 {
                self.0.into()
            }
        }

        impl Add for $name {
            type Output = Self;

            #[inline]
            fn add(self, other: Self) -> Self {
                Self::reduce_once(self.0 + other.0)
            }
        }

        impl Sub for $name {
            type Output = Self;

            #[inline]
            fn sub(self, other: Self) -> Self {
                Self::reduce_once(self.0 + (Self::P - other.0))
            }
        }

        impl Mul for $name {
            type Output = Self;

            #[inline]
            fn mul(self, other: Self) -> Self {
                let product = <$double>::from(self.0) * <$double>::from(other.0);
                Self::reduce_once((product as $word & Self::P) + (product >> $bits) as $word)
            }
        }
    };
}

mersenne!(M31, u32, u64, 31, i16);
mersenne!(M61, u64, u128, 61, i32);

/// Whether every word is below the modulus. With no early exit, the compiler vectorises it.
#[inline(always)]
pub(super) fn are_reduced<F: Field>(words: &[F]) -> bool {
    if is_m31::<F>() {
        let words: &[u32] = cast_slice(words);
        words.iter().fold(0, |max, &word| word.max(max)) < m31::P
    } else {
        words.iter().fold(0, |max, word| word.value().max(max)) < F::MODULUS
    }
}

/// The sum of the products of `pair(0)` to `pair(count - 1)`, reduced as seldom as it can be.
#[inline]
pub(crate) fn sum_of_products<F: Field>(count: usize, pair: impl Fn(usize) -> (F, F)) -> F {
    /// This many products of 122 bits, and an element, fit in 128.
    const RUN: usize = 64;
    (0..count).step_by(RUN).fold(F::default(), |sum, first| {
        let pairs = (first..count.min(first + RUN)).map(&pair);
        let products = pairs.map(|(a, b)| u128::from(a.value()) * u128::from(b.value()));
        F::reduce(u128::from(sum.value()) + products.sum::<u128>())
    })
}

/// Inverts each element, none of which may be zero, with one exponentiation for them all.
pub(crate) fn invert_all<F: Field>(elements: &mut [F]) {
    let mut products_before = Zeroizing::new(Buffer::zeroed(elements.len()));
    let mut product = F::reduce(1);
    for (before, &element) in products_before.iter_mut().zip(&*elements) {
        *before = product;
        product = product * element;
    }
    // Going back, this is the inverse of the product of the elements not yet inverted.
    let mut inverse = power(product, F::MODULUS - 2);
    for (&before, element) in products_before.iter().zip(elements).rev() {
        (*element, inverse) = (inverse * before, inverse * *element);
    }
}

/// Its time depends on the exponent alone.
fn power<F: Field>(base: F, exponent: u64) -> F {
    (0..=exponent.ilog2()).rfold(F::reduce(1), |power, bit| match exponent >> bit & 1 {
        0 => power * power,
        _ => power * power * base,
    })
}
