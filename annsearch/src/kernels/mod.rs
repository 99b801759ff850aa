//! The inner loops, in a version for each instruction set. [`scalar`] is the reference.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod scalar;
#[cfg(target_arch = "x86_64")]
mod simd;
#[cfg(test)]
mod tests;
#[cfg(target_arch = "x86_64")]
mod vbmi;

use std::sync::LazyLock;

use crate::pq::{CODEWORDS, Gain};

/// The number of points that [`Kernels::nearest`] takes at once.
pub(crate) const TILE_POINTS: usize = 32;
/// One component of each point of a tile. A tile is a slice of these, one for each dimension.
pub(crate) type TileRow = [f32; TILE_POINTS];
/// The index of a centroid for each point of a tile.
pub(crate) type TileIndices = [u32; TILE_POINTS];

/// The number of hints that [`Kernels::screen`] takes at once.
pub(crate) const SCREEN_HINTS: usize = 64;
/// How far [`Kernels::screen`] may read past the last code.
pub(crate) const SCREEN_OVERREAD_BYTES: usize = 16;

/// Consecutive hints to screen.
pub(crate) struct HintBatch<'a> {
    /// The codes, one after another, and at least [`SCREEN_OVERREAD_BYTES`] more.
    pub(crate) codes: &'a [u8],
    pub(crate) gains: &'a [Gain; SCREEN_HINTS],
    pub(crate) offsets: &'a [f32; SCREEN_HINTS],
    /// The codes of a later batch, which a kernel may prefetch as it works.
    pub(crate) upcoming_codes: &'a [u8],
}

/// A lookup table in bytes. A code's value is `base + step × (the sum of its entries)`.
pub(crate) struct ByteTable {
    pub(crate) entries: Vec<[u8; CODEWORDS]>,
    pub(crate) base: f32,
    pub(crate) step: f32,
}

/// A cache line of a vector in fixed point. Components lie within ±[`Line::MAX`].
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(crate) struct Line(pub(crate) [i16; Line::COMPONENTS]);

impl Line {
    pub(crate) const COMPONENTS: usize = 32;
    /// Small enough that a difference fits in an `i16`, and the sum of two squares in an `i32`.
    pub(crate) const MAX: i16 = i16::MAX / 2;
}

/// One version of each loop.
///
/// Invariant: the CPU has every feature that these functions need, which is all that makes them
/// unsafe to call. Only the `detect` functions of this module's children make SIMD versions.
#[derive(Clone, Copy)]
pub(crate) struct Kernels {
    dot: unsafe fn(&[f32], &[f32]) -> f32,
    squared_distance: unsafe fn(&[f32], &[f32]) -> f32,
    wide_dot: unsafe fn(&[f32], &[f32]) -> f64,
    wide_squared_distance: unsafe fn(&[f32], &[f32]) -> f64,
    wide_manhattan: unsafe fn(&[f32], &[f32]) -> f64,
    fixed_squared_distance: unsafe fn(&[Line], &[Line]) -> f32,
    weighted_sum: unsafe fn(&[f32], &[[f32; CODEWORDS]], &mut [f32; CODEWORDS]),
    nearest: unsafe fn(&[TileRow], &[f32], &[f32]) -> TileIndices,
    screen: unsafe fn(&ByteTable, &HintBatch<'_>, f32) -> u64,
}

impl Kernels {
    /// The fastest version that this CPU runs.
    pub(crate) fn best() -> &'static Self {
        static BEST: LazyLock<Kernels> =
            LazyLock::new(|| Kernels::accelerated().next().unwrap_or(scalar::KERNELS));
        &BEST
    }

    /// Every SIMD version that this CPU runs, fastest first.
    fn accelerated() -> impl Iterator<Item = Self> {
        #[cfg(target_arch = "x86_64")]
        let detected = [vbmi::detect(), avx512::detect(), avx2::detect()];
        #[cfg(not(target_arch = "x86_64"))]
        let detected: [Option<Self>; 0] = [];
        detected.into_iter().flatten()
    }

    pub(crate) fn dot(&self, a: &[f32], b: &[f32]) -> f32 {
        debug_assert_eq!(a.len(), b.len());
        // SAFETY: The CPU has the function's target features, by the type's invariant.
        unsafe { (self.dot)(a, b) }
    }

    pub(crate) fn squared_distance(&self, a: &[f32], b: &[f32]) -> f32 {
        debug_assert_eq!(a.len(), b.len());
        // SAFETY: The CPU has the function's target features, by the type's invariant.
        unsafe { (self.squared_distance)(a, b) }
    }

    /// In `f64`, where no sum of products of `f32`s can overflow.
    pub(crate) fn wide_dot(&self, a: &[f32], b: &[f32]) -> f64 {
        // SAFETY: The CPU has the function's target features, by the type's invariant.
        unsafe { (self.wide_dot)(a, b) }
    }

    pub(crate) fn wide_squared_distance(&self, a: &[f32], b: &[f32]) -> f64 {
        // SAFETY: The CPU has the function's target features, by the type's invariant.
        unsafe { (self.wide_squared_distance)(a, b) }
    }

    pub(crate) fn wide_manhattan(&self, a: &[f32], b: &[f32]) -> f64 {
        // SAFETY: The CPU has the function's target features, by the type's invariant.
        unsafe { (self.wide_manhattan)(a, b) }
    }

    pub(crate) fn fixed_squared_distance(&self, a: &[Line], b: &[Line]) -> f32 {
        debug_assert_eq!(a.len(), b.len());
        // SAFETY: The CPU has the function's target features, by the type's invariant.
        unsafe { (self.fixed_squared_distance)(a, b) }
    }

    /// Sets `out` to the sum of `rows`, each times its weight.
    pub(crate) fn weighted_sum(
        &self,
        weights: &[f32],
        rows: &[[f32; CODEWORDS]],
        out: &mut [f32; CODEWORDS],
    ) {
        debug_assert_eq!(weights.len(), rows.len());
        // SAFETY: The CPU has the function's target features, by the type's invariant.
        unsafe { (self.weighted_sum)(weights, rows, out) }
    }

    /// For each point of a tile, the first of the nearest rows of `centroids`. `half_norms` holds
    /// half of each row's squared length.
    pub(crate) fn nearest(
        &self,
        tile: &[TileRow],
        centroids: &[f32],
        half_norms: &[f32],
    ) -> TileIndices {
        debug_assert_eq!(centroids.len(), tile.len() * half_norms.len());
        // SAFETY: The CPU has the function's target features, by the type's invariant.
        unsafe { (self.nearest)(tile, centroids, half_norms) }
    }

    /// Sets bit `i` if, for hint `i`, `offset − gain × (the code's value)` is at most `bar`.
    pub(crate) fn screen(&self, table: &ByteTable, hints: &HintBatch<'_>, bar: f32) -> u64 {
        // SAFETY: The CPU has the function's target features, by the type's invariant.
        unsafe { (self.screen)(table, hints, bar) }
    }
}
