//! Parquet files. A panic of the Parquet library that the reader turns into an error is no finding.

#![no_main]

use sottovec_client::PointFile;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    match PointFile::from_bytes("file.parquet", input.to_vec(), None) {
        Ok(file) => sottovec_fuzz::read_to_end(&file),
        Err(error) => assert!(!error.to_string().is_empty()),
    }
});
