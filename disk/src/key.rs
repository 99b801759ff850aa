//! The volume key, and the keys derived from it.

use aws_lc_rs::hkdf::{self, HKDF_SHA256};
use zeroize::Zeroizing;

use crate::cipher::Cipher;

/// The secret that opens a volume. It seals nothing itself, and is wiped when dropped.
#[derive(Clone)]
pub struct VolumeKey(Zeroizing<[u8; 32]>);

impl VolumeKey {
    /// A fresh key from the operating system's generator.
    pub fn generate() -> Self {
        Self(random_secret())
    }

    /// The key that [`as_bytes`](Self::as_bytes) gave.
    pub fn from_bytes(bytes: [u8; 32]) -> Self {
        Self(Zeroizing::new(bytes))
    }

    /// The secret, for its owner to store.
    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }

    pub(crate) fn cipher(&self, purpose: Purpose, salt: &Salt) -> Cipher {
        Cipher::new(&self.derive(purpose, salt))
    }

    pub(crate) fn derive(&self, purpose: Purpose, salt: &Salt) -> Zeroizing<[u8; 32]> {
        let info: &[u8] = match purpose {
            Purpose::KeyCheck => b"sottovec 1 key check",
            Purpose::Root => b"sottovec 1 root",
            Purpose::Stream => b"sottovec 1 stream",
            Purpose::Log => b"sottovec 1 log",
            Purpose::Archive => b"sottovec 1 archive",
        };
        let mut derived = Zeroizing::new([0; 32]);
        hkdf::Salt::new(HKDF_SHA256, &salt.0)
            .extract(self.as_bytes())
            .expand(&[info], HKDF_SHA256)
            .and_then(|output| output.fill(&mut derived[..]))
            .expect("HKDF-SHA256 yields 32 bytes");
        derived
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    KeyCheck,
    Root,
    Stream,
    Log,
    Archive,
}

/// Drawn for everything that is sealed, so no rollback of the disk can make a key recur.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(crate) struct Salt(pub(crate) [u8; 32]);

impl Salt {
    pub(crate) fn random() -> Self {
        Self(*random_secret())
    }
}

pub(crate) fn random_secret() -> Zeroizing<[u8; 32]> {
    use rand::TryRngCore;

    let mut secret = Zeroizing::new([0; 32]);
    rand::rngs::OsRng
        .try_fill_bytes(&mut secret[..])
        .expect("getrandom does not fail once the kernel has started");
    secret
}
