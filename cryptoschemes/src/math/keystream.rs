//! AES-128 in counter mode, read as bytes, as field elements or as normal deviates.

use aes::Aes128;
use aes::cipher::{BlockEncrypt, KeyInit};

use super::Field;

/// Block `i` is AES(prefix ‖ le64(i + 2⁵⁶·retry)). It is cheap to make, and wiped when dropped.
pub(crate) struct Keystream {
    cipher: Aes128,
    prefix: [u8; 8],
}

impl Keystream {
    /// From a key and then a prefix.
    pub(crate) fn new(seed: &[u8; 24]) -> Self {
        Self {
            cipher: Aes128::new(seed[..16].into()),
            prefix: seed[16..].try_into().unwrap(),
        }
    }

    fn block(&self, counter: u64) -> [u8; 16] {
        let mut block = [0; 16];
        block[..8].copy_from_slice(&self.prefix);
        block[8..].copy_from_slice(&counter.to_le_bytes());
        self.cipher.encrypt_block((&mut block).into());
        block
    }

    pub(crate) fn blocks(&self, first: u64, out: &mut [[u8; 16]]) {
        (first..)
            .zip(out)
            .for_each(|(at, out)| *out = self.block(at));
    }

    /// Element `j` is word `j` cut to the modulus' bits, from the first retry at which that is not
    /// the modulus itself.
    pub(crate) fn elements<F: Field>(&self, first: u64, out: &mut [F]) {
        let per_block = (16 / F::BYTES) as u64;
        for (at, out) in (first..).zip(out) {
            let mut words = (0..).map(|retry: u64| {
                let (block, mut word) = (self.block(at / per_block + (retry << 56)), [0; 8]);
                let start = (at % per_block) as usize * F::BYTES;
                word[..F::BYTES].copy_from_slice(&block[start..][..F::BYTES]);
                u64::from_le_bytes(word) & F::MODULUS
            });
            *out = F::reduce(words.find(|&word| word != F::MODULUS).unwrap().into());
        }
    }

    /// Reads the elements from the first on as rows as long as `vector`, and gives the product of
    /// each with it.
    pub(crate) fn row_products<F: Field>(&self, vector: &[F], out: &mut [F]) {
        let mut row = vector.to_vec();
        for (index, out) in out.iter_mut().enumerate() {
            self.elements((index * row.len()) as u64, &mut row);
            *out = F::dot(&row, vector);
        }
    }

    /// Standard normal deviates by Box–Muller, from the blocks from `first` on. Each block gives two
    /// 53-bit uniforms, and so two deviates.
    pub(crate) fn normals(&self, first: u64, out: &mut [f32]) {
        for (at, pair) in (first..).zip(out.chunks_mut(2)) {
            let block = u128::from_le_bytes(self.block(at));
            let uniform = |word: u64| ((word >> 11) + 1) as f64 / (1_u64 << 53) as f64;
            let radius = (-2.0 * uniform(block as u64).ln()).sqrt();
            let (sine, cosine) = (std::f64::consts::TAU * uniform((block >> 64) as u64)).sin_cos();
            (pair.iter_mut().zip([cosine, sine])).for_each(|(out, x)| *out = (radius * x) as f32);
        }
    }
}
