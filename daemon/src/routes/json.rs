//! The parts of JSON that several requests share, as Qdrant's clients write them.
//!
//! A field that would change the result is honoured or refused by name, never ignored. `null`
//! means the same as an absent field. No part of a body becomes a tree of JSON values, so parsing
//! takes little more memory than what it yields.

use std::fmt;
use std::marker::PhantomData;

use serde::Deserialize;
use serde::de::value::SeqAccessDeserializer;
use serde::de::{self, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;
use sottovec_client::api;
use sottovec_collection::PointId;

use super::reply::Refusal;

/// Qdrant's largest dimension.
pub(super) const COMPONENTS_MAX: usize = 65_536;

/// The most JSON in a field that holds neither vectors nor ids.
const FIELD_BYTES_MAX: usize = 64 << 10;

/// More JSON than this would hold up a network thread for longer than a change of threads takes.
const INLINE_BYTES_MAX: usize = 128 << 10;

/// Reads a whole body. `example` is a body that would do.
pub(super) fn object<'a, T: Deserialize<'a>>(json: &'a [u8], example: &str) -> Result<T, Refusal> {
    // Serde would also take a list, as the fields in order.
    if !json.trim_ascii_start().starts_with(b"{") {
        let message = format!("the body must be a JSON object, such as {example}");
        return Err(Refusal::invalid(message));
    }
    serde_json::from_slice(json).map_err(|error| bad_json(json, &error))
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

/// About what so many points take in a reply, each with a vector of so many components.
pub(super) fn points_bytes(points: usize, components: usize) -> usize {
    points * (48 + 12 * components)
}

/// Reads only `[]`.
pub(super) type EmptyList = [IgnoredAny; 0];

/// Reads only `{}`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct EmptyObject {}

/// Reads only a filter with no conditions, which matches every point.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(dead_code, reason = "being readable is all that is asked")]
struct EmptyFilter {
    must: Option<EmptyList>,
    should: Option<EmptyList>,
    must_not: Option<EmptyList>,
    min_should: Option<()>,
}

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

    pub(super) fn text(&self) -> Option<&'a str> {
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

    /// As `filter`: refuses any that could leave a point out.
    pub(super) fn check_filter(&self) -> Result<(), Refusal> {
        let matches_all = self.is_object() && self.is_absent_or::<EmptyFilter>();
        refuse_used([(
            "a `filter` with conditions",
            self.is_given() && !matches_all,
        )])
    }

    /// As `with_vector`: whether vectors are wanted.
    pub(super) fn with_vector(&self) -> Result<bool, Refusal> {
        #[derive(Deserialize)]
        #[serde(untagged)]
        enum Vectors {
            All(bool),
            Named(Vec<String>),
        }

        match self.read("with_vector", "true, false or a list of names")? {
            None => Ok(false),
            Some(Vectors::All(wanted)) => Ok(wanted),
            Some(Vectors::Named(names)) if names.iter().all(String::is_empty) => {
                Ok(!names.is_empty())
            }
            Some(_) => Err(Refusal::unsupported("a named vector in `with_vector`")),
        }
    }

    /// As `with_payload`: whether payloads are wanted, if it says.
    pub(super) fn with_payload(&self) -> Result<Option<bool>, Refusal> {
        #[derive(Deserialize)]
        #[serde(untagged)]
        #[expect(dead_code, reason = "any part of an empty payload is empty")]
        enum Parts {
            All(bool),
            Paths(Vec<String>),
            Include { include: Vec<String> },
            Exclude { exclude: Vec<String> },
        }

        let expected = "true, false, a list of paths, or an object with `include` or `exclude`";
        let parts = self.read("with_payload", expected)?;
        Ok(parts.map(|parts| !matches!(parts, Parts::All(false))))
    }
}

/// A point's id, in any spelling.
#[derive(Deserialize)]
#[serde(try_from = "api::PointId")]
pub(super) struct Id(pub(super) PointId);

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

pub(super) fn id_in_reply(id: PointId) -> Result<api::PointId, Refusal> {
    match id {
        PointId::Integer(id) => Ok(api::PointId::Integer(id)),
        PointId::Uuid(id) => Ok(api::PointId::Uuid(id)),
        _ => Err(Refusal::bug()),
    }
}

/// A list of finite numbers.
pub(super) struct Components(pub(super) Vec<f32>);

impl<'de> Deserialize<'de> for Components {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(ComponentsVisitor)
    }
}

struct ComponentsVisitor;

impl<'de> Visitor<'de> for ComponentsVisitor {
    type Value = Components;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a vector, as a list of numbers")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Components, A::Error> {
        let mut vector = Vec::new();
        while let Some(component) = list.next_element::<Option<f32>>()? {
            let index = vector.len();
            if index == COMPONENTS_MAX {
                let message = format_args!("the vector has more than {COMPONENTS_MAX} components");
                return Err(de::Error::custom(message));
            }
            // Qdrant's client writes NaN as null.
            let finite = component.filter(|component| component.is_finite());
            vector.push(finite.ok_or_else(|| {
                de::Error::custom(format_args!(
                    "component {index} of the vector is null, NaN or too large for float32"
                ))
            })?);
        }
        Ok(Components(vector))
    }
}

/// A list, bare or in a map of vectors under the name `""`.
pub(super) struct Unnamed<T>(pub(super) T);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Unnamed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(UnnamedVisitor(PhantomData))
    }
}

struct UnnamedVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for UnnamedVisitor<T> {
    type Value = Unnamed<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(r#"a vector as a list, bare or under the name """#)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Unnamed<T>, A::Error> {
        T::deserialize(SeqAccessDeserializer::new(list)).map(Unnamed)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Unnamed<T>, A::Error> {
        let mut unnamed = None;
        while let Some(name) = map.next_key::<String>()? {
            if !name.is_empty() {
                return Err(de::Error::custom(format_args!(
                    "the named or sparse vector `{name:.64}` is not supported; send one list of \
                     numbers"
                )));
            }
            unnamed = Some(Unnamed(map.next_value()?));
        }
        unnamed.ok_or_else(|| de::Error::invalid_length(0, &self))
    }
}
