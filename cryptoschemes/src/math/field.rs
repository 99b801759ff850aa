//! The two Mersenne prime fields.

use std::ops::{Add, Mul, Sub};

use bytemuck::{Pod, Zeroable};
use zeroize::DefaultIsZeroes;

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

    fn from_signed(value: i64) -> Self {
        Self::reduce(value.rem_euclid(Self::MODULUS as i64) as u128)
    }

    /// The integer nearest to zero that this stands for.
    fn lift(self) -> i64 {
        let value = self.value();
        value as i64 - i64::from(value > Self::MODULUS / 2) * Self::MODULUS as i64
    }

    fn dot(a: &[Self], b: &[Self]) -> Self {
        (a.iter().zip(b)).fold(Self::default(), |sum, (&a, &b)| sum + a * b)
    }

    /// Adds `factor` times `vector` to `sums`.
    fn add_multiple(sums: &mut [Self], factor: Self, vector: &[Self]) {
        (sums.iter_mut().zip(vector)).for_each(|(sum, &value)| *sum = *sum + factor * value);
    }

    /// The product of `query` with each of `rows`, which are little-endian and may be unaligned.
    /// Both have squared lengths below half the modulus.
    fn small_products(rows: &[u8], query: &[Self::Small], out: &mut [i64]) {
        let width = size_of::<Self::Small>();
        for (row, out) in rows.chunks_exact(size_of_val(query)).zip(out) {
            let row = row.chunks_exact(width);
            let row = row.map(bytemuck::pod_read_unaligned::<Self::Small>);
            *out = row.zip(query).map(|(a, &b)| a.into() * b.into()).sum();
        }
    }

    /// Replaces the contents of `out` by these little-endian words, and says whether they are whole
    /// and below the modulus. If not, `out` is left empty.
    #[must_use]
    fn parse(bytes: &[u8], out: &mut Vec<Self>) -> bool {
        out.clear();
        out.extend((bytes.chunks_exact(Self::BYTES)).map(bytemuck::pod_read_unaligned::<Self>));
        let is_sound = bytes.len().is_multiple_of(Self::BYTES)
            && out.iter().all(|word| word.value() < Self::MODULUS);
        if !is_sound {
            out.clear();
        }
        is_sound
    }

    fn as_bytes(elements: &[Self]) -> &[u8] {
        bytemuck::cast_slice(elements)
    }
}

const _: () = assert!(cfg!(target_endian = "little"), "messages are cast in place");

macro_rules! mersenne {
    ($name:ident, $word:ty, $bits:literal, $small:ty) => {
        #[derive(Clone, Copy, Default, Eq, Hash, PartialEq)]
        #[cfg_attr(test, derive(Debug))]
        #[repr(transparent)]
        pub(crate) struct $name($word);

        // SAFETY: It is a transparent wrapper of an integer.
        unsafe impl Zeroable for $name {}
        // SAFETY: As above. A value past the modulus is wrong, but no code's soundness rests on it.
        unsafe impl Pod for $name {}
        impl DefaultIsZeroes for $name {}

        impl Field for $name {
            const MODULUS: u64 = (1 << $bits) - 1;
            type Small = $small;

            fn reduce(wide: u128) -> Self {
                Self((wide % u128::from(Self::MODULUS)) as $word)
            }

            fn value(self) -> u64 {
                self.0.into()
            }
        }

        impl Add for $name {
            type Output = Self;

            fn add(self, other: Self) -> Self {
                let sum = self.0 + other.0;
                Self(sum.min(sum.wrapping_sub(Self::MODULUS as $word)))
            }
        }

        impl Sub for $name {
            type Output = Self;

            fn sub(self, other: Self) -> Self {
                let difference = self.0.wrapping_sub(other.0);
                Self(difference.min(difference.wrapping_add(Self::MODULUS as $word)))
            }
        }

        impl Mul for $name {
            type Output = Self;

            fn mul(self, other: Self) -> Self {
                let product = u128::from(self.0) * u128::from(other.0);
                Self(product as $word & Self::MODULUS as $word) + Self((product >> $bits) as $word)
            }
        }
    };
}

mersenne!(M31, u32, 31, i16);
mersenne!(M61, u64, 61, i32);

/// Inverts each element, none of which may be zero.
pub(crate) fn invert_all<F: Field>(elements: &mut [F]) {
    for element in elements {
        let (mut power, mut result) = (*element, F::from_signed(1));
        for bit in 0..61 {
            if (F::MODULUS - 2) >> bit & 1 == 1 {
                result = result * power;
            }
            power = power * power;
        }
        *element = result;
    }
}
