//! JSON values, read as they are written.

use std::collections::BTreeMap;

use serde::de::Error as _;
use serde_json::value::RawValue;
use serde_json::{Error, Value};

/// More than a daemon takes.
const DEPTH_MAX: usize = 100;

/// The members of an object, unparsed.
pub(super) type Members<'a> = BTreeMap<String, &'a RawValue>;

/// `Value`'s own parser gives one key a private meaning, and would change an object that has it.
pub(super) fn value(json: &str) -> Result<Value, Error> {
    within_depth(json.trim_start(), DEPTH_MAX)
}

fn within_depth(json: &str, depth: usize) -> Result<Value, Error> {
    let inner = |raw: &RawValue| within_depth(raw.get(), depth - 1);
    match json.bytes().next() {
        Some(b'[' | b'{') if depth == 0 => Err(Error::custom("a value is nested too deeply")),
        Some(b'[') => {
            let items: Vec<&RawValue> = serde_json::from_str(json)?;
            items.into_iter().map(inner).collect()
        }
        Some(b'{') => {
            let members = serde_json::from_str::<Members>(json)?.into_iter();
            members.map(|(key, raw)| Ok((key, inner(raw)?))).collect()
        }
        _ => serde_json::from_str(json),
    }
}
