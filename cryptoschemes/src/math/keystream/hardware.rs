//! Counter mode with the CPU's AES instructions.

use std::array;
use std::ops::Range;

use bytemuck::must_cast;

use super::{BLOCK_BYTES, Block, CounterMode, Keystream};
use crate::math::buffer::{Buffer, wipe};
use crate::math::m31::{self, P};
use crate::math::simd::{AesLine, LANES, LINE_BYTES, Line, Simd};
use zeroize::Zeroizing;

const ROUNDS: usize = 10;
const LINE_BLOCKS: usize = LINE_BYTES / BLOCK_BYTES;
/// The blocks whose counters differ only in the lowest byte.
const WINDOW_BLOCKS: usize = 256;
/// [`Run`] yields two lines at a time.
const STEP_BLOCKS: usize = 2 * LINE_BLOCKS;
const STEP_WORDS: usize = 2 * LANES;

impl<S: Simd<Line: AesLine>> CounterMode for S {
    #[inline(always)]
    fn blocks(self, stream: &Keystream, first: u64, out: &mut [Block]) {
        /// Enough independent lines to keep the AES units busy.
        const LINES: usize = 4;
        let cipher = Cipher::new(self, stream);
        let (batches, rest) = out.as_chunks_mut::<{ LINES * LINE_BLOCKS }>();
        let mut counter = first;
        for batch in batches {
            let lines = cipher.encrypt::<LINES>(counter);
            for (out, line) in batch.as_chunks_mut::<LINE_BLOCKS>().0.iter_mut().zip(lines) {
                *out = line.cast();
            }
            counter = counter.wrapping_add(batch.len() as u64);
        }
        for out in rest.chunks_mut(LINE_BLOCKS) {
            let [line] = cipher.encrypt(counter);
            let mut blocks: [Block; LINE_BLOCKS] = line.cast();
            out.copy_from_slice(&blocks[..out.len()]);
            wipe(&mut blocks);
            counter = counter.wrapping_add(LINE_BLOCKS as u64);
        }
    }

    #[inline(always)]
    fn fused_products(
        self,
        stream: &Keystream,
        row: u64,
        vector: &[u32],
        out: &mut [u32],
    ) -> usize {
        let (steps, rest) = vector.as_chunks::<STEP_WORDS>();
        let row_blocks = (steps.len() * STEP_BLOCKS) as u64;
        let end = (row + out.len() as u64).saturating_mul(row_blocks);
        if !rest.is_empty() || end > Run::<S>::END {
            return 0;
        }
        let cipher = Cipher::new(self, stream);
        let table = Table::new(&cipher);
        let batches = vector.len().div_ceil(4 * LANES);
        let mut scratch = Zeroizing::new(Buffer::<u32>::zeroed(3 * 4 * LANES * batches));
        let (masks, factors) = scratch.split_at_mut(4 * LANES * batches);
        let masks: &mut [[[u32; LANES]; 4]] = bytemuck::cast_slice_mut(masks);
        let factors: &mut [[[u32; LANES]; 2]] = bytemuck::cast_slice_mut(factors);
        for (factors, line) in factors.iter_mut().zip(vector.as_chunks::<LANES>().0) {
            *factors = [*line, self.load(line).odd().cast()];
        }
        let factors = factors.as_chunks::<4>().0;
        let modulus = self.splat(std::hint::black_box(P));
        for index in 0..out.len() + 1 {
            let mut run = Run::new(&cipher, &table, (row + index as u64) * row_blocks);
            let (mut sums, mut largest) = (self.zero(), self.zero());
            for (masks, factors) in masks.iter_mut().zip(factors) {
                let ([a, b], [c, d]) = (run.next(), run.next());
                let mut states = [a, b, c, d];
                for at in 0..4 {
                    states = cipher.rounds(states, 3 + 2 * at..4 + 2 * at);
                    let words = self.load(&masks[at]).and(modulus);
                    largest = largest.max_u32(words);
                    sums = sums.add_u64(words.mul_even_u32(self.load(&factors[at][0])));
                    states = cipher.rounds(states, 4 + 2 * at..5 + 2 * at);
                    sums = sums.add_u64(words.odd().mul_even_u32(self.load(&factors[at][1])));
                    if at % 2 == 1 {
                        sums = m31::fold(self, sums);
                    }
                }
                for (mask, state) in masks.iter_mut().zip(states) {
                    *mask = state.cast();
                }
            }
            if let Some(done) = index.checked_sub(1) {
                if largest.cast::<[u32; LANES]>().into_iter().fold(0, u32::max) == P {
                    return done;
                }
                out[done] = must_cast(m31::total(sums));
            }
        }
        out.len()
    }
}

/// An expanded key, and the prefix of the counters.
struct Cipher<'a, S> {
    simd: S,
    round_keys: [[u32; 4]; ROUNDS + 1],
    prefix: &'a [u8; 8],
}

impl<'a, S: Simd<Line: AesLine>> Cipher<'a, S> {
    #[inline(always)]
    fn new(simd: S, stream: &'a Keystream) -> Self {
        const CONSTANTS: [u32; ROUNDS] = [1, 2, 4, 8, 16, 32, 64, 128, 0x1b, 0x36];
        let mut cipher = Self {
            simd,
            round_keys: [must_cast(*stream.key); ROUNDS + 1],
            prefix: &stream.prefix,
        };
        for (round, constant) in CONSTANTS.into_iter().enumerate() {
            let [a, b, c, d] = cipher.round_keys[round];
            // When all columns are equal, shifting the rows does nothing, and leaves the S-box.
            let mixed = (simd.splat(d.rotate_right(8))).aes_last_round(simd.splat(constant));
            let [mixed, ..]: [u32; LANES] = mixed.cast();
            cipher.round_keys[round + 1] = [a, a ^ b, a ^ b ^ c, a ^ b ^ c ^ d].map(|w| w ^ mixed);
        }
        cipher
    }

    /// The blocks from `first` on.
    #[inline(always)]
    fn encrypt<const N: usize>(&self, first: u64) -> [S::Line; N] {
        self.rounds(self.counters(first), 0..ROUNDS + 1)
    }

    #[inline(always)]
    fn counters<const N: usize>(&self, first: u64) -> [S::Line; N] {
        let first = [u64::from_le_bytes(*self.prefix), first];
        let mut lines = [self.simd.load(&[first; LINE_BLOCKS]); N];
        for (index, line) in lines.iter_mut().enumerate() {
            let offsets: [[u64; 2]; LINE_BLOCKS] =
                array::from_fn(|block| [0, (index * LINE_BLOCKS + block) as u64]);
            *line = line.add_u64(self.simd.load(&offsets));
        }
        lines
    }

    /// Round 0 is the addition of the key itself.
    #[inline(always)]
    fn rounds<const N: usize>(
        &self,
        mut lines: [S::Line; N],
        rounds: Range<usize>,
    ) -> [S::Line; N] {
        for round in rounds {
            let key = self.simd.load(&[self.round_keys[round]; LINE_BLOCKS]);
            for line in &mut lines {
                *line = match round {
                    0 => line.xor(key),
                    ROUNDS => line.aes_last_round(key),
                    _ => line.aes_round(key),
                };
            }
        }
        lines
    }
}

impl<S> Drop for Cipher<'_, S> {
    fn drop(&mut self) {
        wipe(&mut self.round_keys);
    }
}

/// What each value of a counter's lowest byte contributes to the state after round 2.
///
/// Round 1 spreads that byte over one column, and round 2 passes each byte through the S-box alone
/// and is linear from there. So the state is the XOR of a part that depends on that column and a
/// part that does not. The only other byte of the counter that reaches the column is its sixth. Up to
/// 2⁴⁰, one XOR with this table therefore replaces two rounds of the ten. Its index is public.
#[repr(align(64))]
struct Table([[[u32; LANES]; 2]; WINDOW_BLOCKS / STEP_BLOCKS]);

impl Table {
    const ROUNDS: Range<usize> = 0..3;

    #[inline(always)]
    fn new<S: Simd<Line: AesLine>>(cipher: &Cipher<'_, S>) -> Self {
        let mut table = Self([[[0; LANES]; 2]; WINDOW_BLOCKS / STEP_BLOCKS]);
        let origin = Self::window(cipher, 0);
        for (entry, first) in table.0.iter_mut().zip((0..).step_by(STEP_BLOCKS)) {
            let [a, b] = cipher.rounds(cipher.counters(first), Self::ROUNDS);
            *entry = [a.xor(origin).cast(), b.xor(origin).cast()];
        }
        table
    }

    /// In every block of a line, the state of the first block of the window that holds `counter`.
    #[inline(always)]
    fn window<S: Simd<Line: AesLine>>(cipher: &Cipher<'_, S>, counter: u64) -> S::Line {
        let first = counter - counter % WINDOW_BLOCKS as u64;
        let [states] = cipher.rounds(cipher.counters(first), Self::ROUNDS);
        let [state, ..]: [[u32; 4]; LINE_BLOCKS] = states.cast();
        cipher.simd.load(&[state; LINE_BLOCKS])
    }
}

impl Drop for Table {
    fn drop(&mut self) {
        wipe(&mut self.0);
    }
}

/// Consecutive blocks, as fast as they can be made.
struct Run<'a, S: Simd> {
    cipher: &'a Cipher<'a, S>,
    table: &'a Table,
    counter: u64,
    window: S::Line,
}

impl<'a, S: Simd<Line: AesLine>> Run<'a, S> {
    /// The [`Table`] holds for counters below this.
    const END: u64 = 1 << 40;

    /// `first` is a multiple of [`STEP_BLOCKS`].
    #[inline(always)]
    fn new(cipher: &'a Cipher<'a, S>, table: &'a Table, first: u64) -> Self {
        Self {
            cipher,
            table,
            counter: first,
            window: Table::window(cipher, first),
        }
    }

    #[inline(always)]
    fn next(&mut self) -> [S::Line; 2] {
        let (simd, step) = (
            self.cipher.simd,
            self.counter as usize % WINDOW_BLOCKS / STEP_BLOCKS,
        );
        if step == 0 {
            self.window = Table::window(self.cipher, self.counter);
        }
        self.counter += STEP_BLOCKS as u64;
        let [a, b] = &self.table.0[step];
        [simd.load(a).xor(self.window), simd.load(b).xor(self.window)]
    }
}
