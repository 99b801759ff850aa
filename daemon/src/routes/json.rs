//! Reading the JSON of a request.
//!
//! A field that would change the result is honoured or refused by name, never ignored. `null`
//! means the same as an absent field. Fields stay text until they have been measured, and lists
//! have a limit, so that a body of many tiny values cannot fill the memory.

use std::fmt;

use serde::de::{self, Deserializer, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::value::RawValue;
use sottovec_client::api;
use sottovec_collection::PointId;

use super::reply::Refusal;

/// The most JSON in a field that is read with [`Field::read`].
const FIELD_BYTES_MAX: usize = 64 << 10;

/// More JSON than this would hold up a network thread for longer than a change of threads takes.
pub(crate) const INLINE_BYTES_MAX: usize = 128 << 10;

/// Reads a whole body. `example` is a body that would do.
pub(super) fn object<'a, T: Deserialize<'a>>(json: &'a [u8], example: &str) -> Result<T, Refusal> {
    // Serde would also take a list, as the fields in order.
    if !json.trim_ascii_start().starts_with(b"{") {
        let message = format!("the body must be a JSON object, such as {example}");
        return Err(Refusal::invalid(message));
    }
    serde_json::from_slice(json).map_err(|error| bad_json(json, &error))
}

/// Like [`object`], where every field has a default and so the body may be left out.
pub(super) fn optional_object<'a, T: Deserialize<'a>>(
    json: &'a [u8],
    example: &str,
) -> Result<T, Refusal> {
    object(if json.is_empty() { b"{}" } else { json }, example)
}

/// Reads a part of a body.
pub(super) fn part<'a, T: Deserialize<'a>>(text: &'a RawValue, what: &str) -> Result<T, Refusal> {
    serde_json::from_str(text.get()).map_err(|error| bad_part(what, &error))
}

/// Leaves out the position, which is within the part and would mislead.
pub(super) fn bad_part(what: &str, error: &serde_json::Error) -> Refusal {
    let message = error.to_string();
    let cause = message
        .rsplit_once(" at line ")
        .map_or(&message[..], |(cause, _)| cause);
    Refusal::invalid(format!("bad {what}: {cause}"))
}

/// Python's `json` writes `NaN` and `Infinity`, which JSON lacks and serde does not name.
fn bad_json(json: &[u8], error: &serde_json::Error) -> Refusal {
    let mut lines = json.split(|&byte| byte == b'\n');
    let line = lines.nth(error.line().saturating_sub(1));
    let rest = line.and_then(|line| line.get(error.column().saturating_sub(1)..));
    if rest.is_some_and(|rest| rest.starts_with(b"NaN") || rest.starts_with(b"Infinity")) {
        return Refusal::invalid("the request holds NaN or infinity; every number must be finite");
    }
    Refusal::invalid(format!("bad request: {error}"))
}

/// Refuses the first of these features that is used.
pub(super) fn refuse_used<const N: usize>(features: [(&str, bool); N]) -> Result<(), Refusal> {
    match features.into_iter().find(|(_, used)| *used) {
        Some((feature, _)) => Err(Refusal::unsupported(feature)),
        None => Ok(()),
    }
}

/// Reads or writes so much JSON here if it is little, and otherwise off the network threads.
pub(super) async fn work<T: Send + 'static>(
    json_bytes: usize,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Refusal> {
    if json_bytes <= INLINE_BYTES_MAX {
        return Ok(work());
    }
    super::blocking("working on JSON", || Ok(work())).await
}

/// Reads only `{}`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct EmptyObject {}

/// A field's JSON, left as text so that an error in it can name the field.
#[derive(Default, Deserialize)]
pub(super) struct Field<'a>(#[serde(borrow)] Option<&'a RawValue>);

impl<'a> Field<'a> {
    pub(super) fn read<T: Deserialize<'a>>(
        &self,
        name: &str,
        expected: &str,
    ) -> Result<Option<T>, Refusal> {
        let Some(json) = self.text() else {
            return Ok(None);
        };
        if json.len() > FIELD_BYTES_MAX {
            let message = format!("`{name}` is longer than {FIELD_BYTES_MAX} bytes; shorten it");
            return Err(Refusal::invalid(message));
        }
        let value = serde_json::from_str(json);
        value.map_err(|_| Refusal::invalid(format!("`{name}` must be {expected}")))
    }

    pub(super) fn raw(&self) -> Option<&'a RawValue> {
        self.0
    }

    fn text(&self) -> Option<&'a str> {
        self.0.map(RawValue::get)
    }

    pub(super) fn is_given(&self) -> bool {
        self.0.is_some()
    }

    pub(super) fn is_object(&self) -> bool {
        self.text().is_some_and(|json| json.starts_with('{'))
    }

    pub(super) fn is_absent_or<T: Deserialize<'a>>(&self) -> bool {
        (self.text()).is_none_or(|json| serde_json::from_str::<T>(json).is_ok())
    }

    /// Whether it is given, and is anything but this string.
    pub(super) fn is_other_than(&self, usual: &str) -> bool {
        let is_usual = |json| serde_json::from_str::<String>(json).is_ok_and(|text| text == usual);
        !self.text().is_none_or(is_usual)
    }

    /// Whether it is given, and is anything but `{}`.
    pub(super) fn has_content(&self) -> bool {
        self.is_given() && !(self.is_object() && self.is_absent_or::<EmptyObject>())
    }
}

/// A point's id, in any spelling.
#[derive(Deserialize)]
#[serde(try_from = "api::PointId")]
pub(crate) struct Id(pub(crate) PointId);

impl TryFrom<api::PointId> for Id {
    type Error = &'static str;

    fn try_from(id: api::PointId) -> Result<Self, Self::Error> {
        match id {
            api::PointId::Integer(id) => Ok(Self(PointId::Integer(id))),
            api::PointId::Uuid(id) => Ok(Self(PointId::Uuid(id))),
            _ => Err("this kind of point id is not supported"),
        }
    }
}

impl Serialize for Id {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            PointId::Integer(id) => serializer.serialize_u64(id),
            id => serializer.collect_str(&id),
        }
    }
}

/// A list of at most `MAX` entries.
pub(super) struct List<T, const MAX: usize>(pub(super) Vec<T>);

impl<const MAX: usize> List<Id, MAX> {
    pub(super) fn into_ids(self) -> Vec<PointId> {
        self.0.into_iter().map(|Id(id)| id).collect()
    }
}

impl<'de, T: Deserialize<'de>, const MAX: usize> Deserialize<'de> for List<T, MAX> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self(Vec::new()))
    }
}

impl<'de, T: Deserialize<'de>, const MAX: usize> Visitor<'de> for List<T, MAX> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Self, A::Error> {
        while let Some(entry) = list.next_element()? {
            check_room(self.0.len(), MAX)?;
            self.0.push(entry);
        }
        Ok(self)
    }
}

/// An object of at most `MAX` members, whose values are left as text.
pub(super) struct Entries<'a, const MAX: usize>(pub(super) Vec<(String, &'a RawValue)>);

impl<'de, const MAX: usize> Deserialize<'de> for Entries<'de, MAX> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de, const MAX: usize> Visitor<'de> for Entries<'de, MAX> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut object: A) -> Result<Self, A::Error> {
        while let Some(entry) = object.next_entry()? {
            check_room(self.0.len(), MAX)?;
            self.0.push(entry);
        }
        Ok(self)
    }
}

fn check_room<E: de::Error>(entries: usize, most: usize) -> Result<(), E> {
    let too_many = || {
        E::custom(format_args!(
            "more than the limit of {most} entries; send fewer"
        ))
    };
    (entries < most).then_some(()).ok_or_else(too_many)
}
