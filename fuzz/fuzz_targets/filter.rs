//! Filters on payloads. An input that starts with `{` is a filter and then payloads, a line each.
//! Any other steers a grammar.

#![no_main]

use libfuzzer_sys::arbitrary::Unstructured;
use sottovec_collection::{Document, Filter, fuzzing};
use sottovec_fuzz::json;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    match input {
        [b'{', ..] => spelled(input),
        _ => generated(&mut Unstructured::new(input)),
    };
});

fn spelled(input: &[u8]) -> Option<()> {
    let mut lines = str::from_utf8(input).ok()?.lines();
    let filter = Filter::from_json(&serde_json::from_str(lines.next()?).ok()?).ok()?;
    let payloads = lines.filter_map(|line| Document::from_json(line).ok());
    fuzzing::filter(&filter, payloads.collect());
    Some(())
}

fn generated(input: &mut Unstructured) -> Option<()> {
    let filter = Filter::from_json(&json::filter(input, 2).ok()?).ok()?;
    let payloads = (0..7).map(|_| Document::from_map(&json::object(input, 3).ok()?).ok());
    fuzzing::filter(&filter, payloads.collect::<Option<_>>()?);
    Some(())
}
