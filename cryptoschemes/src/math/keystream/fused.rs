//! Products of a vector with rows of the keystream, which take most of an EMVP client's time.
//!
//! The multiplications for one row run between the AES rounds for the next, so that the CPU's units
//! for both are busy. The one row in between never leaves the first-level cache.

use std::hint::black_box;
use std::ops::Range;

use bytemuck::{cast_slice_mut, must_cast};
use zeroize::Zeroizing;

use super::Keystream;
use super::hardware::{BATCH_LINES, Cipher, LINE_BLOCKS, ROUNDS};
use crate::math::buffer::{Buffer, wipe};
use crate::math::m31::{self, P};
use crate::math::simd::{AesLine, LANES, Line, Simd};

/// With fewer rows, getting ready costs more than it saves.
const ROWS_MIN: usize = 6;
/// Rows must be whole steps, of two lines.
const STEP_BLOCKS: usize = 2 * LINE_BLOCKS;
/// The blocks whose counters differ only in the lowest byte.
const WINDOW_BLOCKS: usize = 256;

type Words = [u32; LANES];

/// See [`CounterMode::fused_products`](super::CounterMode::fused_products).
#[inline(always)]
pub(super) fn row_products<S: Simd<Line: AesLine>>(
    simd: S,
    stream: &Keystream,
    first_row: u64,
    vector: &[u32],
    out: &mut [u32],
) -> usize {
    let lines = vector.as_chunks::<LANES>().0;
    let row_blocks = (lines.len() * LINE_BLOCKS) as u64;
    let end = (first_row + out.len() as u64).saturating_mul(row_blocks);
    if !vector.len().is_multiple_of(2 * LANES) || out.len() < ROWS_MIN || end > Table::END {
        return 0;
    }

    // A last batch that is not whole runs on into the next row, and multiplies that by zero.
    let mut terms = Zeroizing::new(Buffer::<u32>::zeroed(
        3 * LANES * lines.len().next_multiple_of(BATCH_LINES),
    ));
    let terms: &mut [Terms] = cast_slice_mut(&mut terms);
    for ([_, even, odd], line) in terms.iter_mut().zip(lines) {
        (*even, *odd) = (*line, simd.load(line).odd().cast());
    }
    let (batches, _) = terms.as_chunks_mut();

    let cipher = Cipher::new(simd, stream);
    let table = Table::new(&cipher);
    for index in 0..=out.len() {
        let counters = Counters::new(&cipher, &table, (first_row + index as u64) * row_blocks);
        let product = multiply_and_replace_row(counters, batches);
        // The first pass only makes a row.
        if let Some(done) = index.checked_sub(1) {
            let Some(product) = product else { return done };
            out[done] = product;
        }
    }
    out.len()
}

/// A line of the keystream, and the factors of its even words and of its odd ones.
type Terms = [Words; 3];

/// The product of the row in `batches`, or nothing if one of its words needs a retry. Leaves the
/// row that starts at `counters` in its place.
#[inline(always)]
fn multiply_and_replace_row<S: Simd<Line: AesLine>>(
    mut counters: Counters<'_, S>,
    batches: &mut [[Terms; BATCH_LINES]],
) -> Option<u32> {
    const ROUNDS_PER_LINE: usize = (ROUNDS + 1 - Table::ROUNDS.end) / BATCH_LINES;
    let (cipher, simd) = (counters.cipher, counters.cipher.simd);
    // If it sees this constant, the compiler masks each line twice.
    let modulus = simd.splat(black_box(P));
    let (mut sums, mut largest) = (simd.zero(), simd.zero());
    for batch in batches {
        let ([a, b], [c, d]) = (counters.next_step(), counters.next_step());
        let mut states = [a, b, c, d];
        for (at, [words, even, odd]) in batch.iter().enumerate() {
            let words = simd.load(words).and(modulus);
            largest = largest.max_u32(words);
            sums = sums.add_u64(words.mul_even_u32(simd.load(even)));
            sums = sums.add_u64(words.odd().mul_even_u32(simd.load(odd)));
            if at % 2 == 1 {
                sums = m31::fold(simd, sums);
            }
            let round = Table::ROUNDS.end + at * ROUNDS_PER_LINE;
            states = cipher.rounds(states, round..round + ROUNDS_PER_LINE);
        }
        for ([words, ..], state) in batch.iter_mut().zip(states) {
            *words = state.cast();
        }
    }
    let largest = largest.cast::<Words>().into_iter().fold(0, u32::max);
    (largest < P).then_some(must_cast(m31::total(sums)))
}

/// What each value of a counter's lowest byte contributes to the state after round 2.
///
/// Round 1 spreads that byte over one column, and round 2 passes each byte through the S-box alone
/// and is linear from there. So the state is the XOR of a part that depends on that column and a
/// part that does not, and one XOR with this table replaces two rounds of the ten. Its index is
/// public.
#[repr(align(64))]
struct Table([[Words; 2]; WINDOW_BLOCKS / STEP_BLOCKS]);

impl Table {
    /// The rounds that it replaces.
    const ROUNDS: Range<usize> = 0..3;
    /// It holds for counters below this, as their sixth byte goes to the same column as the lowest.
    const END: u64 = 1 << 40;

    #[inline(always)]
    fn new<S: Simd<Line: AesLine>>(cipher: &Cipher<'_, S>) -> Self {
        let mut table = Self([[[0; LANES]; 2]; WINDOW_BLOCKS / STEP_BLOCKS]);
        let origin = window_state(cipher, 0);
        for (entry, first) in table.0.iter_mut().zip((0..).step_by(STEP_BLOCKS)) {
            let [a, b] = cipher.rounds(cipher.counters(first), Self::ROUNDS);
            *entry = [a.xor(origin).cast(), b.xor(origin).cast()];
        }
        table
    }
}

impl Drop for Table {
    fn drop(&mut self) {
        wipe(&mut self.0);
    }
}

/// Consecutive counters, as their states after round 2.
struct Counters<'a, S: Simd> {
    cipher: &'a Cipher<'a, S>,
    table: &'a Table,
    next: u64,
    window_state: S::Line,
}

impl<'a, S: Simd<Line: AesLine>> Counters<'a, S> {
    /// `first` is a multiple of [`STEP_BLOCKS`].
    #[inline(always)]
    fn new(cipher: &'a Cipher<'a, S>, table: &'a Table, first: u64) -> Self {
        Self {
            cipher,
            table,
            next: first,
            window_state: window_state(cipher, first),
        }
    }

    #[inline(always)]
    fn next_step(&mut self) -> [S::Line; 2] {
        let step = self.next as usize % WINDOW_BLOCKS / STEP_BLOCKS;
        if step == 0 {
            self.window_state = window_state(self.cipher, self.next);
        }
        self.next += STEP_BLOCKS as u64;
        let ([a, b], simd) = (&self.table.0[step], self.cipher.simd);
        [
            simd.load(a).xor(self.window_state),
            simd.load(b).xor(self.window_state),
        ]
    }
}

/// The state after round 2 of the first block of `counter`'s window, in every block of a line.
#[inline(always)]
fn window_state<S: Simd<Line: AesLine>>(cipher: &Cipher<'_, S>, counter: u64) -> S::Line {
    let first = counter - counter % WINDOW_BLOCKS as u64;
    let [states] = cipher.rounds(cipher.counters(first), Table::ROUNDS);
    let [state, ..]: [[u32; 4]; LINE_BLOCKS] = states.cast();
    cipher.simd.load(&[state; LINE_BLOCKS])
}
