//! Counter mode with the CPU's AES instructions.

use std::array;
use std::ops::Range;

use bytemuck::must_cast;

use super::{BLOCK_BYTES, Block, CounterMode, Keystream, fused};
use crate::math::buffer::wipe;
use crate::math::simd::{AesLine, LANES, LINE_BYTES, Line, Simd};

pub(super) const ROUNDS: usize = 10;
pub(super) const LINE_BLOCKS: usize = LINE_BYTES / BLOCK_BYTES;
/// Enough independent lines to keep the AES units busy.
pub(super) const BATCH_LINES: usize = 4;

impl<S: Simd<Line: AesLine>> CounterMode for S {
    #[inline(always)]
    fn blocks(self, stream: &Keystream, first: u64, out: &mut [Block]) {
        let cipher = Cipher::new(self, stream);
        let (batches, rest) = out.as_chunks_mut::<{ BATCH_LINES * LINE_BLOCKS }>();
        let mut counter = first;
        for batch in batches {
            let lines = cipher.encrypt::<BATCH_LINES>(counter);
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
        fused::row_products(self, stream, row, vector, out)
    }
}

/// An expanded key, and the prefix of the counters.
pub(super) struct Cipher<'a, S> {
    pub(super) simd: S,
    round_keys: [[u32; 4]; ROUNDS + 1],
    prefix: &'a [u8; 8],
}

impl<'a, S: Simd<Line: AesLine>> Cipher<'a, S> {
    #[inline(always)]
    pub(super) fn new(simd: S, stream: &'a Keystream) -> Self {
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
    pub(super) fn counters<const N: usize>(&self, first: u64) -> [S::Line; N] {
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
    pub(super) fn rounds<const N: usize>(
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
