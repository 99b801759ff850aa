//! Vector arithmetic modulo p = 2³¹ − 1, where 2³¹ ≡ 1 turns division into shifts.

use super::simd::{LANES, Line, Simd, prefetch};
use super::tiles::SLAB_ROWS;
use super::{Field, M31};

pub(super) const P: u32 = M31::MODULUS as u32;

/// The number of products of elements that fit in 64 bits, with 2³⁴ to spare.
pub(super) const GROUP: usize = 4;

/// Whether the functions here apply to a field. Its elements can then be cast to `u32`s.
pub(super) const fn is_m31<F: Field>() -> bool {
    F::MODULUS == M31::MODULUS
}

/// Takes each 64-bit lane to a congruent one below 2³⁴, to which a [`GROUP`] can be added. A lane
/// below p·2³¹ ends below 2p.
#[inline(always)]
pub(super) fn fold<S: Simd>(simd: S, wide: S::Line) -> S::Line {
    (wide.and(simd.splat_u64(P.into()))).add_u64(wide.shr_u64(31))
}

/// The sum of 64-bit lanes that have been [folded](fold).
#[inline(always)]
pub(super) fn total(sums: impl Line) -> M31 {
    let lanes: [u64; LANES / 2] = sums.cast();
    M31::reduce(lanes.iter().sum::<u64>().into())
}

/// Reduces two lines of 64-bit lanes below p·2³¹, and interleaves them into one of elements.
#[inline(always)]
fn reduce<S: Simd>(simd: S, even: S::Line, odd: S::Line) -> S::Line {
    let folded = fold(simd, even).add_u64(fold(simd, odd).shl_u64(32));
    folded.min_u32(folded.sub_u32(simd.splat(P)))
}

/// The slices must be equally long.
#[inline(always)]
pub(super) fn dot<S: Simd>(simd: S, a: &[u32], b: &[u32]) -> M31 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let mut sums = pair_products(simd.load_partial(a_rest), simd.load_partial(b_rest));
    for (a, b) in a.iter().zip(b) {
        sums = fold(simd, sums).add_u64(pair_products(simd.load(a), simd.load(b)));
    }
    total(fold(simd, sums))
}

/// The products of two lines of elements, added in pairs.
#[inline(always)]
fn pair_products<L: Line>(a: L, b: L) -> L {
    a.mul_even_u32(b).add_u64(a.odd().mul_even_u32(b.odd()))
}

/// Adds `factor` times `vector` to `sums`, which must be as long.
#[inline(always)]
pub(super) fn add_multiple<S: Simd>(simd: S, sums: &mut [u32], factor: u32, vector: &[u32]) {
    let (sums, sums_rest) = sums.as_chunks_mut::<LANES>();
    let (vector, vector_rest) = vector.as_chunks::<LANES>();
    for (sums, values) in sums.iter_mut().zip(vector) {
        *sums = multiply_add(simd, simd.load(values), factor, simd.load(sums));
    }
    if !sums_rest.is_empty() {
        let (values, sums) = (simd.load_partial(vector_rest), simd.load_partial(sums_rest));
        store(multiply_add(simd, values, factor, sums), sums_rest);
    }
}

#[inline(always)]
fn multiply_add<S: Simd>(simd: S, values: S::Line, factor: u32, sums: S::Line) -> [u32; LANES] {
    let factor = simd.splat(factor);
    let even = (values.mul_even_u32(factor)).add_u64(sums.and(simd.splat_u64(P.into())));
    let odd = values.odd().mul_even_u32(factor).add_u64(sums.odd());
    reduce(simd, even, odd).cast()
}

/// Copies as many lanes as `out` has room for.
#[inline(always)]
pub(super) fn store(lanes: [u32; LANES], out: &mut [u32]) {
    /// Inlined, it would turn both cases into a call of `memcpy`.
    #[inline(never)]
    fn store_partial(lanes: [u32; LANES], out: &mut [u32]) {
        out.copy_from_slice(&lanes[..out.len()]);
    }
    match out.first_chunk_mut() {
        Some(whole) => *whole = lanes,
        None => store_partial(lanes, out),
    }
}

/// A cursor over columns of up to [`LANES`] rows. A whole line can be loaded from the start of
/// each.
pub(super) struct Columns<'a> {
    pub(super) values: &'a [u32],
    /// Where the next few columns start.
    pub(super) starts: [usize; GROUP],
    /// The distance from any column to the one [`GROUP`] further on.
    pub(super) stride: usize,
}

impl Columns<'_> {
    /// The sum of the next columns, each times its weight. Lanes past their height mean nothing.
    #[inline(always)]
    pub(super) fn combine<S: Simd>(&mut self, simd: S, weights: &[u32]) -> [u32; LANES] {
        let (groups, rest) = weights.as_chunks::<GROUP>();
        let (mut even, mut odd) = (simd.zero(), simd.zero());
        if !groups.is_empty() {
            // Checking each load instead would slow the scan.
            let furthest = self.starts.into_iter().fold(0, usize::max);
            let last = (groups.len() - 1)
                .saturating_mul(self.stride)
                .saturating_add(furthest);
            assert!(last.saturating_add(LANES) <= self.values.len());
            let mut offset = 0;
            for weights in groups {
                for (&start, &weight) in self.starts.iter().zip(weights) {
                    // SAFETY: `start` is at most `furthest`, and `offset` is one stride for each
                    // earlier group. So their sum is at most `last`, from which a line fits in
                    // `values`.
                    let column = unsafe { &*self.values.as_ptr().add(start + offset).cast() };
                    add_column(simd, [&mut even, &mut odd], column, weight);
                }
                (even, odd) = (fold(simd, even), fold(simd, odd));
                offset += self.stride;
            }
            self.starts.iter_mut().for_each(|start| *start += offset);
        }
        if !rest.is_empty() {
            for &weight in rest {
                let [start, second, third, fourth] = self.starts;
                self.starts = [second, third, fourth, start + self.stride];
                let column = self.values[start..].first_chunk().expect("a line fits");
                add_column(simd, [&mut even, &mut odd], column, weight);
            }
            (even, odd) = (fold(simd, even), fold(simd, odd));
        }
        reduce(simd, even, odd).cast()
    }
}

/// Adds a weighted column to the 64-bit sums of the even rows and of the odd.
#[inline(always)]
fn add_column<S: Simd>(
    simd: S,
    [even, odd]: [&mut S::Line; 2],
    column: &[u32; LANES],
    weight: u32,
) {
    let (column, weight) = (simd.load(column), simd.splat(weight));
    *even = even.add_u64(column.mul_even_u32(weight));
    *odd = odd.add_u64(column.odd().mul_even_u32(weight));
}

/// Sets `out` to the sum of at most 2¹⁶ columns, each times its weight. They start at `starts` in
/// `values`, are at most [`SLAB_ROWS`] high, and a whole line can be loaded from anywhere in them.
#[inline(always)]
pub(super) fn combine_small<S: Simd>(
    simd: S,
    values: &[i16],
    starts: &[usize],
    weights: &[u32],
    out: &mut [u32],
) {
    /// No prefetcher can guess the next column, so it is asked for this many columns early.
    const AHEAD: usize = 8;
    // The sums stay within ±p·2³¹, so this multiple of p keeps them positive.
    let mut sums = [[simd.splat_u64(u64::from(P) << 31); 2]; SLAB_ROWS / LANES];
    let sums = &mut sums[..out.len().div_ceil(LANES)];
    for (at, (&start, &weight)) in starts.iter().zip(weights).enumerate() {
        if let Some(&later) = starts.get(at + AHEAD) {
            prefetch(&values[later..][..out.len()]);
        }
        let (weight, lines) = (simd.splat(weight), values[start..].as_chunks::<LANES>().0);
        for (&line, [even, odd]) in lines[..sums.len()].iter().zip(&mut *sums) {
            let line = simd.load(&[line, [0; LANES]]).widen_i16();
            *even = even.add_u64(line.mul_even_i32(weight));
            *odd = odd.add_u64(line.odd().mul_even_i32(weight));
        }
    }
    for (out, [even, odd]) in out.chunks_mut(LANES).zip(&*sums) {
        store(
            reduce(simd, fold(simd, *even), fold(simd, *odd)).cast(),
            out,
        );
    }
    sums.fill([simd.zero(); 2]);
    zeroize::optimization_barrier(sums);
}

/// The product of `vector` with a sparse one. Gather instructions are no faster than plain loads.
#[inline]
pub(super) fn sparse_dot(positions: &[u16], values: &[u32], vector: &[u32]) -> M31 {
    let group = |positions: &[u16], values: &[u32]| {
        let product = |(&at, &value)| u64::from(vector[usize::from(at)]) * u64::from(value);
        u128::from(positions.iter().zip(values).map(product).sum::<u64>())
    };
    let (positions, positions_rest) = positions.as_chunks::<GROUP>();
    let (values, values_rest) = values.as_chunks::<GROUP>();
    let groups = positions.iter().zip(values).map(|(a, b)| group(a, b));
    M31::reduce(groups.sum::<u128>() + group(positions_rest, values_rest))
}

/// The product of `query` with a row of little-endian `i16`s. Sums on the way may wrap, so it is
/// exact whenever it fits.
#[inline(always)]
pub(super) fn small_dot<S: Simd>(simd: S, row: &[u8], query: &[i16]) -> i32 {
    let (row, row_rest) = row.as_chunks::<{ 4 * LANES }>();
    let (query, query_rest) = query.as_chunks::<{ 2 * LANES }>();
    let mut sums = simd.zero();
    for (row, query) in row.iter().zip(query) {
        sums = sums.add_u32(simd.load(row).mul_pairs_i16(simd.load(query)));
    }
    let rest = row_rest.as_chunks().0.iter().zip(query_rest);
    let rest = rest.map(|(&a, &b)| i32::from(i16::from_le_bytes(a)) * i32::from(b));
    let lanes: [i32; LANES] = sums.cast();
    let total = lanes.into_iter().fold(0, i32::wrapping_add);
    rest.fold(total, i32::wrapping_add)
}
