//! The plaintext of a log record, for a collection of two dimensions.

#![no_main]

use sottovec_fuzz as _;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    sottovec_collection::fuzzing::log_record(input);
});
