//! Sealing what a row carries beside its vector.
//!
//! The key is its segment's and the nonce its place there, so it opens nowhere else, and no older
//! version passes for it. The server sees whether a row has one, and its size as a power of two.

use aws_lc_rs::aead::{Aad, LessSafeKey};

use crate::codec::{Put, Reader};
use crate::error::Cause;
use crate::keys::{Keys, Salt, TAG_BYTES, cipher, nonce};

/// Its length and the tag.
const OVERHEAD_BYTES: usize = 4 + TAG_BYTES;
const SEALED_BYTES_MIN: usize = 256;
pub(crate) const ATTACHMENT_BYTES_MAX: usize = (1 << 20) - OVERHEAD_BYTES;

pub(super) fn sealed_bytes(attachment: &[u8]) -> usize {
    match attachment.len() {
        0 => 0,
        bytes => (bytes + OVERHEAD_BYTES)
            .next_power_of_two()
            .max(SEALED_BYTES_MIN),
    }
}

/// For the attachments of one segment.
pub(super) struct Sealer(LessSafeKey);

impl Sealer {
    pub(super) fn new(keys: &Keys, salt: &Salt) -> Self {
        Self(cipher(&keys.derive("attachment", salt)))
    }

    /// Appends it to `out`, after its length.
    pub(super) fn seal(&self, row: usize, attachment: &[u8], out: &mut Vec<u8>) {
        let bytes = sealed_bytes(attachment);
        out.put_count(bytes);
        if bytes > 0 {
            let start = out.len();
            out.put_counted(attachment);
            out.resize(start + bytes - TAG_BYTES, 0);
            let tag =
                (self.0).seal_in_place_separate_tag(nonce(row), Aad::empty(), &mut out[start..]);
            out.put_all(tag.expect("an attachment is short").as_ref());
        }
    }

    pub(super) fn open(&self, row: usize, sealed: &[u8]) -> Result<Vec<u8>, Cause> {
        let mut sealed = sealed.to_vec();
        let opened = self
            .0
            .open_in_place(nonce(row), Aad::empty(), &mut sealed)
            .ok();
        let attachment = opened.and_then(|padded| Reader(padded).counted().ok());
        attachment.map(Vec::from).ok_or(Cause::WrongAnswer)
    }
}
