//! One string, as a path, a date-time and an API key.

#![no_main]

use chrono::DateTime;
use sottovec_collection::{ApiKey, FieldPath, fuzzing};
use sottovec_fuzz as _;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let text = &*String::from_utf8_lossy(input);
    if let Ok(path) = text.parse::<FieldPath>() {
        let printed = path.to_string();
        assert!(printed.len() <= text.len());
        assert_eq!(printed.parse::<FieldPath>().unwrap(), path);
    }
    let instant = fuzzing::instant(text);
    // chrono also takes a Unicode minus, which RFC 3339 does not have.
    if let (Ok(expected), true) = (DateTime::parse_from_rfc3339(text), text.is_ascii()) {
        assert_eq!(instant, Some(expected.timestamp_micros()));
    }
    if let Some(key) = ApiKey::parse(text) {
        assert!(key.expose().eq_ignore_ascii_case(text));
    }
});
