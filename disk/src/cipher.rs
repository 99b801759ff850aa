//! AES-256-GCM, for stream chunks and ORAM slots.

use aws_lc_rs::aead::{self, AES_256_GCM, Aad, LessSafeKey, UnboundKey};
use zeroize::Zeroizing;

/// What sealing adds to a message.
pub const TAG_BYTES: usize = 16;

/// Three words that name where a message belongs. It opens under no other three, so this is what
/// stops the host from moving or replaying it. One [`Cipher`] must never seal with a nonce twice.
#[derive(Clone, Copy, Debug)]
pub struct Nonce(pub [u32; 3]);

impl Nonce {
    pub(crate) fn counter(value: u64) -> Self {
        Self([value as u32, (value >> 32) as u32, 0])
    }

    fn to_bytes(self) -> [u8; 12] {
        let mut bytes = [0; 12];
        for (place, word) in bytes.chunks_exact_mut(4).zip(self.0) {
            place.copy_from_slice(&word.to_le_bytes());
        }
        bytes
    }

    fn into_aead(self) -> aead::Nonce {
        aead::Nonce::assume_unique_for_key(self.to_bytes())
    }
}

/// A message was not sealed by this key under this nonce.
#[derive(Debug)]
pub struct Forged;

/// A sealing key. A sealed message is its ciphertext followed by its tag.
pub struct Cipher(LessSafeKey);

impl Cipher {
    /// A fresh key from the operating system's generator, which exists only in memory.
    pub fn random() -> Self {
        Self::new(&crate::key::random_secret())
    }

    pub(crate) fn new(key: &Zeroizing<[u8; 32]>) -> Self {
        let key = UnboundKey::new(&AES_256_GCM, &key[..]).expect("AES-256 takes 32 bytes");
        Self(LessSafeKey::new(key))
    }

    /// Seals `message` in place. Its last [`TAG_BYTES`] are room for the tag.
    pub fn seal(&self, nonce: Nonce, message: &mut [u8]) {
        #[cfg(feature = "nonce-audit")]
        crate::audit::note(|| {
            let mut zeros = [0; 16];
            let nonce = nonce.into_aead();
            let _tag = (self.0).seal_in_place_separate_tag(nonce, Aad::empty(), &mut zeros);
            zeros
        });
        let (text, tag) = message.split_at_mut(message.len() - TAG_BYTES);
        let made = self
            .0
            .seal_in_place_separate_tag(nonce.into_aead(), Aad::empty(), text)
            .expect("messages are far below GCM's 64 GiB limit");
        tag.copy_from_slice(made.as_ref());
    }

    /// Verifies `sealed` and decrypts it into `text`, which is [`TAG_BYTES`] shorter.
    pub fn open(&self, nonce: Nonce, sealed: &[u8], text: &mut [u8]) -> Result<(), Forged> {
        let (ciphertext, tag) = sealed.split_at(text.len());
        self.0
            .open_separate_gather(nonce.into_aead(), Aad::empty(), ciphertext, tag, text)
            .map_err(|_| Forged)
    }

    /// Undoes [`seal`](Self::seal). After an error `message` holds nothing of use.
    pub(crate) fn open_in_place(&self, nonce: Nonce, message: &mut [u8]) -> Result<(), Forged> {
        let opened = (self.0).open_in_place(nonce.into_aead(), Aad::empty(), message);
        opened.map(drop).map_err(|_| Forged)
    }
}

#[cfg(test)]
mod tests {
    use aes_gcm::aead::Aead;
    use aes_gcm::{Aes256Gcm, KeyInit};
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn agrees_with_an_independent_implementation(
            key: [u8; 32],
            words: [u32; 3],
            text in proptest::collection::vec(any::<u8>(), 1..1500),
        ) {
            let (cipher, nonce) = (Cipher::new(&Zeroizing::new(key)), Nonce(words));
            let mut sealed = [&text[..], &[0; TAG_BYTES]].concat();
            cipher.seal(nonce, &mut sealed);
            let peer = Aes256Gcm::new(&key.into());
            prop_assert_eq!(&sealed, &peer.encrypt(&nonce.to_bytes().into(), &text[..]).unwrap());

            let mut opened = vec![0; text.len()];
            prop_assert!(cipher.open(nonce, &sealed, &mut opened).is_ok());
            prop_assert_eq!(&opened, &text);
            for word in 0..3 {
                let mut elsewhere = nonce;
                elsewhere.0[word] ^= 1;
                prop_assert!(cipher.open(elsewhere, &sealed, &mut opened).is_err());
            }
        }
    }
}
