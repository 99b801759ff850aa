//! The volume key, and the keys derived from it.

use aws_lc_rs::hkdf::{self, HKDF_SHA256};
use zeroize::Zeroizing;

use crate::{Cipher, Nonce, TAG_BYTES};

/// The secret that opens a volume, or a tenant's streams on one. It seals nothing itself, and is
/// wiped when dropped.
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

    /// Seals this key under `secret`, which must be random: nothing here slows down guessing.
    #[doc(hidden)]
    pub fn wrap(&self, secret: &[u8; 32]) -> WrappedKey {
        let (salt, mut sealed) = (Salt::random(), [0; SEALED_KEY_BYTES]);
        sealed[..32].copy_from_slice(self.as_bytes());
        wrapping_cipher(secret, &salt).seal(Nonce::counter(0), &mut sealed);
        WrappedKey { salt, sealed }
    }

    pub(crate) fn cipher(&self, purpose: Purpose, salt: &Salt) -> Cipher {
        Cipher::new(&self.derive(purpose, salt))
    }

    pub(crate) fn derive(&self, purpose: Purpose, salt: &Salt) -> Zeroizing<[u8; 32]> {
        let info: &[u8] = match purpose {
            Purpose::KeyCheck => b"sottovec 1 key check",
            Purpose::Root => b"sottovec 1 root",
            Purpose::Catalogue => b"sottovec 1 catalogue",
            Purpose::Stream => b"sottovec 1 stream",
            Purpose::Log => b"sottovec 1 log",
            Purpose::Archive => b"sottovec 1 archive",
            Purpose::Wrap => b"sottovec 1 key wrap",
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

const SEALED_KEY_BYTES: usize = 32 + TAG_BYTES;

/// A [`VolumeKey`] that is sealed under another secret, and so is safe to store.
#[derive(Clone)]
pub struct WrappedKey {
    salt: Salt,
    sealed: [u8; SEALED_KEY_BYTES],
}

impl WrappedKey {
    /// Its stored length.
    pub const BYTES: usize = size_of::<Salt>() + SEALED_KEY_BYTES;

    /// The key, if `secret` is what wrapped it. The check takes constant time.
    pub fn unwrap(&self, secret: &[u8; 32]) -> Option<VolumeKey> {
        let mut key = Zeroizing::new([0; 32]);
        let cipher = wrapping_cipher(secret, &self.salt);
        let opened = cipher.open(Nonce::counter(0), &self.sealed, &mut key[..]);
        opened.ok().map(|()| VolumeKey(key))
    }

    /// Its stored form.
    pub fn to_bytes(&self) -> [u8; Self::BYTES] {
        let mut bytes = [0; Self::BYTES];
        let (salt, sealed) = bytes.split_at_mut(size_of::<Salt>());
        salt.copy_from_slice(&self.salt.0);
        sealed.copy_from_slice(&self.sealed);
        bytes
    }

    /// What [`to_bytes`](Self::to_bytes) gave. Any other bytes unwrap under no secret.
    pub fn from_bytes(bytes: &[u8; Self::BYTES]) -> Self {
        Self {
            salt: Salt(std::array::from_fn(|at| bytes[at])),
            sealed: std::array::from_fn(|at| bytes[size_of::<Salt>() + at]),
        }
    }
}

fn wrapping_cipher(secret: &[u8; 32], salt: &Salt) -> Cipher {
    VolumeKey::from_bytes(*secret).cipher(Purpose::Wrap, salt)
}

#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    KeyCheck,
    Root,
    Catalogue,
    Stream,
    Log,
    Archive,
    Wrap,
}

/// Drawn for everything that is sealed, so no rollback of the disk can make a key recur.
#[derive(Clone, Copy, Eq, Hash, PartialEq)]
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
