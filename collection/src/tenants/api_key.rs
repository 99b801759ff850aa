//! The secret by which a tenant is known, and without which its data cannot be read.

use sottovec_disk::VolumeKey;
use zeroize::Zeroizing;

use crate::stored::KeyId;

const PREFIX: &str = "sv_";

/// A tenant's key: a public id, and a secret of 256 bits. It is wiped when dropped, and has no
/// `Debug` or `Display` to carry it into a log.
#[derive(Clone)]
pub struct ApiKey {
    pub(super) id: KeyId,
    pub(super) secret: Zeroizing<[u8; 32]>,
}

impl ApiKey {
    /// A fresh key from the operating system's generator.
    pub fn generate() -> Self {
        let random = || Zeroizing::new(*VolumeKey::generate().as_bytes());
        Self {
            id: *random().first_chunk().expect("an id is shorter than a key"),
            secret: random(),
        }
    }

    /// Reads what [`expose`](Self::expose) wrote. `None` for any other text.
    pub fn parse(text: &str) -> Option<Self> {
        let digits = text.strip_prefix(PREFIX)?;
        let (id_digits, secret_digits) = digits.split_at_checked(2 * size_of::<KeyId>())?;
        let (mut id, mut secret) = (KeyId::default(), Zeroizing::new([0; 32]));
        hex::decode_to_slice(id_digits, &mut id).ok()?;
        hex::decode_to_slice(secret_digits, &mut *secret).ok()?;
        Some(Self { id, secret })
    }

    /// The key as text, for its holder.
    pub fn expose(&self) -> String {
        format!(
            "{PREFIX}{}{}",
            hex::encode(self.id),
            hex::encode(*self.secret)
        )
    }
}
