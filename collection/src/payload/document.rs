//! JSON objects, kept as compact text.

use std::sync::Arc;

use serde_json::{Map, Value};

use super::parse::parse_object;
use crate::Error;
use crate::error::Cause;
use crate::stored::{Fields, put_text};

/// The most objects and arrays that may lie inside one another in a payload, itself included.
pub const MAX_PAYLOAD_DEPTH: usize = 64;

/// A JSON object. Clones share its text. The default is `{}`, which takes no room.
///
/// Strings, 64-bit integers and doubles come back as they went in. The order of keys does not.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub struct Document(Option<Arc<str>>);

impl Document {
    /// The document with these members.
    pub fn from_map(members: &Map<String, Value>) -> Result<Self, Error> {
        Ok(Self::of(members)?)
    }

    /// Parses the text of a JSON object.
    pub fn from_json(text: &str) -> Result<Self, Error> {
        Self::from_map(&parse_object(text).map_err(Cause::NotAnObject)?)
    }

    /// Its text, with no spaces.
    pub fn as_json(&self) -> &str {
        self.0.as_deref().unwrap_or("{}")
    }

    /// Its members.
    pub fn to_map(&self) -> Map<String, Value> {
        // Every document was serialised from a map, and what is stored is authenticated.
        let members = self.0.as_deref().map(parse_object);
        members.and_then(Result::ok).unwrap_or_default()
    }

    /// Whether it is `{}`.
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// What it counts towards [`MAX_PAYLOAD_BYTES`](crate::MAX_PAYLOAD_BYTES): the length of its
    /// text, or 0 if it is empty.
    pub fn bytes(&self) -> usize {
        self.0.as_deref().map_or(0, str::len)
    }

    pub(super) fn of(members: &Map<String, Value>) -> Result<Self, Cause> {
        let is_shallow = |value| fits_depth(value, MAX_PAYLOAD_DEPTH - 1);
        (members.values().all(is_shallow))
            .then(|| Self::of_any_depth(members))
            .ok_or(Cause::PayloadDepth)
    }

    pub(super) fn of_any_depth(members: &Map<String, Value>) -> Self {
        let text = || serde_json::to_string(members).expect("its keys are strings");
        Self((!members.is_empty()).then(|| text().into()))
    }

    pub(crate) fn to_value(&self) -> Value {
        Value::Object(self.to_map())
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        put_text(self.0.as_deref().unwrap_or_default(), out);
    }

    pub(super) fn decode(fields: &mut Fields<'_>) -> Result<Self, Cause> {
        let text = fields.text()?;
        Ok(Self((!text.is_empty()).then(|| text.into())))
    }
}

fn fits_depth(value: &Value, depth: usize) -> bool {
    let fits = |inner| fits_depth(inner, depth - 1);
    match value {
        Value::Array(elements) => depth > 0 && elements.iter().all(fits),
        Value::Object(members) => depth > 0 && members.values().all(fits),
        _ => true,
    }
}
