//! Slot keys, and their rotation.

use std::sync::Arc;

use sottovec_disk::Cipher;

/// TLS 1.3 allows an AES-GCM key 2^38.5 bytes, for a margin of 2^-57 (RFC 8446, section 5.5).
/// A bucket takes a page or more, so its 32-bit version cannot come round under one key either.
const BYTES_PER_KEY: u64 = 1 << 35;

/// The key for new writes. A bucket keeps the key that it was written with, so rotation rewrites
/// nothing, and an old key is gone once evictions have passed every bucket.
pub(crate) struct Keyring {
    current: Arc<Cipher>,
    sealed_bytes: u64,
    pub(crate) bytes_per_key: u64,
}

impl Keyring {
    pub(crate) fn new() -> Self {
        Self {
            current: Arc::new(Cipher::random()),
            sealed_bytes: 0,
            bytes_per_key: BYTES_PER_KEY,
        }
    }

    /// A key that may seal `bytes` more.
    pub(crate) fn key_for(&mut self, bytes: usize) -> Arc<Cipher> {
        self.sealed_bytes += bytes as u64;
        if self.sealed_bytes > self.bytes_per_key {
            self.current = Arc::new(Cipher::random());
            self.sealed_bytes = bytes as u64;
        }
        self.current.clone()
    }
}
