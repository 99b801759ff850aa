//! The plaintext of a label, a manifest, an attachment or a patch.

#![no_main]

use sottovec_fuzz as _;

libfuzzer_sys::fuzz_target!(|input: &[u8]| sottovec_collection::fuzzing::record(input));
