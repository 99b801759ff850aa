//! AES-128 in counter mode, read as bytes, as field elements or as normal deviates.

#[cfg(target_arch = "x86_64")]
mod fused;
#[cfg(target_arch = "x86_64")]
mod hardware;
pub(super) mod normal;

use aes::Aes128Enc;
use aes::cipher::{BlockEncrypt, KeyInit};
use bytemuck::{cast_slice, cast_slice_mut};
use zeroize::Zeroizing;

use super::Field;
use super::buffer::{Buffer, wipe};
use super::field::are_reduced;
use super::m31::is_m31;
use super::simd::{Portable, dispatch};

const BLOCK_BYTES: usize = 16;
type Block = [u8; BLOCK_BYTES];

/// Block `i` is AES(prefix ‖ le64(i + 2⁵⁶·retry)). It is cheap to make, and wiped when dropped.
///
/// Every call expands the key anew, so ask for many values at a time.
pub(crate) struct Keystream {
    key: Zeroizing<[u8; 16]>,
    prefix: Zeroizing<[u8; 8]>,
}

/// The work that depends on whether an instruction set has AES.
trait CounterMode {
    fn blocks(self, stream: &Keystream, first: u64, out: &mut [Block]);

    /// Does the work of [`Keystream::row_products_from`] modulo 2³¹ − 1 for as many rows as it has
    /// a fast way to, and says how many. It stops before a row that needs a retry.
    fn fused_products(self, stream: &Keystream, row: u64, vector: &[u32], out: &mut [u32])
    -> usize;
}

impl Keystream {
    /// From a key and then a prefix.
    pub(crate) fn new(seed: &[u8; 24]) -> Self {
        let mut stream = Self {
            key: Zeroizing::default(),
            prefix: Zeroizing::default(),
        };
        stream.key.copy_from_slice(&seed[..16]);
        stream.prefix.copy_from_slice(&seed[16..]);
        stream
    }

    pub(crate) fn blocks(&self, first: u64, out: &mut [[u8; 16]]) {
        if !out.is_empty() {
            dispatch!(|simd| simd.blocks(self, first, out));
        }
    }

    /// Element `j` is word `j` cut to the modulus' bits, from the first retry at which that is not
    /// the modulus itself.
    pub(crate) fn elements<F: Field>(&self, first: u64, out: &mut [F]) {
        if self.candidates(first, 0, out) {
            return;
        }
        for (at, element) in (first..).zip(out.chunks_mut(1)) {
            let mut retry = 0;
            while !are_reduced(element) {
                retry += 1;
                self.candidates(at, retry, element);
            }
        }
    }

    /// Fills `out` with words cut to the modulus' bits, and says whether all are below it.
    fn candidates<F: Field>(&self, first: u64, retry: u64, out: &mut [F]) -> bool {
        let per_block = (BLOCK_BYTES / F::BYTES) as u64;
        let (block, skipped) = (first / per_block, (first % per_block) as usize * F::BYTES);
        self.bytes(block + (retry << 56), skipped, cast_slice_mut(out));
        dispatch!(|_| {
            if is_m31::<F>() {
                (cast_slice_mut::<F, u32>(out).iter_mut()).for_each(|w| *w &= F::MODULUS as u32);
            } else {
                (cast_slice_mut::<F, u64>(out).iter_mut()).for_each(|w| *w &= F::MODULUS);
            }
            are_reduced(out)
        })
    }

    /// The bytes of the blocks from `first` on, less the first `skipped` of that block.
    fn bytes(&self, first: u64, skipped: usize, out: &mut [u8]) {
        let head_len = out.len().min((BLOCK_BYTES - skipped) % BLOCK_BYTES);
        let (head, rest) = out.split_at_mut(head_len);
        let (whole, tail) = rest.as_chunks_mut();
        let first_whole = first + u64::from(skipped > 0);
        self.part_of_block(first, skipped, head);
        self.blocks(first_whole, whole);
        self.part_of_block(first_whole + whole.len() as u64, 0, tail);
    }

    fn part_of_block(&self, at: u64, skipped: usize, out: &mut [u8]) {
        if !out.is_empty() {
            let mut block = [Block::default()];
            self.blocks(at, &mut block);
            out.copy_from_slice(&block[0][skipped..][..out.len()]);
            wipe(&mut block);
        }
    }

    /// Reads the elements from the first on as rows as long as `vector`, and gives the product of
    /// each with it.
    pub(crate) fn row_products<F: Field>(&self, vector: &[F], out: &mut [F]) {
        self.row_products_from(0, vector, out);
    }

    pub(super) fn row_products_from<F: Field>(&self, first_row: u64, vector: &[F], out: &mut [F]) {
        let mut stored_row = None;
        let mut done = 0;
        while done < out.len() {
            if is_m31::<F>() {
                let row = first_row + done as u64;
                let (vector, out) = (cast_slice(vector), cast_slice_mut(&mut out[done..]));
                done += dispatch!(|simd| simd.fused_products(self, row, vector, out));
            }
            if let Some(out) = out.get_mut(done) {
                let row =
                    stored_row.get_or_insert_with(|| Zeroizing::new(Buffer::zeroed(vector.len())));
                self.elements((first_row + done as u64) * vector.len() as u64, row);
                *out = F::dot(row, vector);
                done += 1;
            }
        }
    }

    /// Standard normal deviates by Box–Muller, from the blocks from `first` on. Each block gives
    /// two 53-bit uniforms, and so two deviates.
    pub(crate) fn normals(&self, first: u64, out: &mut [f32]) {
        let mut words = [[0; 2]; normal::BATCH];
        let firsts = (first..).step_by(normal::BATCH);
        for (first, out) in firsts.zip(out.chunks_mut(2 * normal::BATCH)) {
            let words = &mut words[..out.len().div_ceil(2)];
            self.blocks(first, cast_slice_mut(words));
            dispatch!(|_| normal::deviates(words, out));
        }
        wipe(&mut words);
    }
}

impl CounterMode for Portable {
    fn blocks(self, stream: &Keystream, first: u64, out: &mut [Block]) {
        /// As many as the `aes` crate encrypts side by side.
        const BATCH: usize = 8;
        let cipher = Aes128Enc::new((&*stream.key).into());
        let mut batch = [aes::Block::default(); BATCH];
        let mut counter = first;
        for out in out.chunks_mut(BATCH) {
            let batch = &mut batch[..out.len()];
            for block in &mut *batch {
                block[..8].copy_from_slice(&*stream.prefix);
                block[8..].copy_from_slice(&counter.to_le_bytes());
                counter = counter.wrapping_add(1);
            }
            cipher.encrypt_blocks(batch);
            (out.iter_mut().zip(batch)).for_each(|(out, block)| *out = (*block).into());
        }
        batch.iter_mut().for_each(|block| wipe(block));
    }

    fn fused_products(self, _: &Keystream, _: u64, _: &[u32], _: &mut [u32]) -> usize {
        0
    }
}
