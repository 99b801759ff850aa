//! A test's check that no key seals twice under one nonce.
//!
//! A pair of key and nonce is recognised by the start of its keystream, so no key is kept, and two
//! derivations of one key count as one.

use std::cell::RefCell;
use std::collections::HashSet;

thread_local! {
    static KEYSTREAMS: RefCell<Option<HashSet<u128>>> = const { RefCell::new(None) };
}

/// Runs `work`, and returns the number of messages that this thread sealed meanwhile.
///
/// # Panics
/// As soon as two of them share a key and a nonce.
pub fn audit_nonces(work: impl FnOnce()) -> usize {
    KEYSTREAMS.set(Some(HashSet::new()));
    work();
    KEYSTREAMS.take().map_or(0, |seen| seen.len())
}

pub(crate) fn note(keystream: impl FnOnce() -> [u8; 16]) {
    KEYSTREAMS.with_borrow_mut(|seen| {
        if let Some(seen) = seen {
            let is_new = seen.insert(u128::from_le_bytes(keystream()));
            assert!(is_new, "a key and nonce pair was used twice");
        }
    });
}
