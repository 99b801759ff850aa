//! Points and their ids.

use std::fmt;

use serde::de::value::SeqAccessDeserializer;
use serde::de::{self, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::value::RawValue;
use uuid::Uuid;

use super::Payload;

/// The name of a point. Integers sort before UUIDs.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
#[non_exhaustive]
pub enum PointId {
    /// An unsigned integer.
    Integer(u64),
    /// A UUID of any version, as the number that its hex digits spell.
    Uuid(u128),
}

impl PointId {
    /// The id as a number, if it is one.
    pub fn as_integer(self) -> Option<u64> {
        match self {
            Self::Integer(id) => Some(id),
            Self::Uuid(_) => None,
        }
    }
}

impl fmt::Display for PointId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Integer(id) => id.fmt(f),
            Self::Uuid(id) => f.pad(&Uuid::from_u128(id).to_string()),
        }
    }
}

impl Serialize for PointId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self::Integer(id) => serializer.serialize_u64(id),
            Self::Uuid(id) => serializer.collect_str(&Uuid::from_u128(id)),
        }
    }
}

impl<'de> Deserialize<'de> for PointId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(IdVisitor)
    }
}

struct IdVisitor;

impl Visitor<'_> for IdVisitor {
    type Value = PointId;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a point id: an integer from 0 to 2^64 - 1, or a UUID string")
    }

    fn visit_u64<E: de::Error>(self, id: u64) -> Result<PointId, E> {
        Ok(PointId::Integer(id))
    }

    fn visit_i64<E: de::Error>(self, id: i64) -> Result<PointId, E> {
        let unsigned = id.try_into().map(PointId::Integer);
        unsigned.map_err(|_| E::invalid_value(de::Unexpected::Signed(id), &self))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<PointId, E> {
        let parsed = Uuid::try_parse(text).map(|id| PointId::Uuid(id.as_u128()));
        // Only the start is quoted, so that a long string does not push the remedy out of sight.
        parsed.map_err(|_| E::invalid_value(de::Unexpected::Str(&format!("{text:.48}")), &self))
    }
}

/// An id, a vector and a payload.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Point {
    /// Which point.
    pub id: PointId,
    #[serde(default, deserialize_with = "dense")]
    vector: Vec<f32>,
    /// What it carries. An empty payload is the same as none.
    #[serde(default, skip_serializing_if = "Payload::is_empty")]
    pub payload: Payload,
}

impl Point {
    /// The point with this id and vector, and an empty payload.
    pub fn new(id: PointId, vector: Vec<f32>) -> Self {
        let payload = Payload::new();
        Self {
            id,
            vector,
            payload,
        }
    }

    /// Its vector. Under the cosine distance, one that is read back has length 1.
    pub fn vector(&self) -> &[f32] {
        &self.vector
    }
}

/// Reads a list of numbers: bare, or the only one in a map by name, whose other vectors are sparse.
pub(super) fn dense<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<f32>, D::Error> {
    deserializer.deserialize_any(DenseVisitor)
}

struct DenseVisitor;

impl<'de> Visitor<'de> for DenseVisitor {
    type Value = Vec<f32>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of numbers, bare or under a name")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Vec<f32>, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(list))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut by_name: A) -> Result<Vec<f32>, A::Error> {
        let mut dense = None;
        while let Some((IgnoredAny, vector)) = by_name.next_entry::<_, Box<RawValue>>()? {
            dense = dense.or_else(|| serde_json::from_str(vector.get()).ok());
        }
        dense.ok_or_else(|| de::Error::invalid_value(de::Unexpected::Map, &self))
    }
}

#[cfg(test)]
mod tests {
    use super::PointId;

    #[test]
    fn every_spelling_of_a_uuid_is_one_id_and_is_written_one_way() {
        let usual = "0f1e2d3c-4b5a-6978-8796-a5b4c3d2e1f0";
        let (bare, braced) = (usual.replace('-', ""), format!("{{{usual}}}"));
        for text in [bare.to_uppercase(), braced, format!("urn:uuid:{usual}")] {
            let id: PointId = serde_json::from_value(text.into()).unwrap();
            assert_eq!(id, PointId::Uuid(0x0f1e2d3c_4b5a_6978_8796_a5b4c3d2e1f0));
            assert_eq!(serde_json::to_value(id).unwrap(), usual);
        }
    }

    #[test]
    fn nothing_else_is_an_id() {
        for json in ["-1", "1.5", "18446744073709551616", "\"7\"", "null", "[1]"] {
            let error = serde_json::from_str::<PointId>(json).unwrap_err();
            assert!(error.to_string().contains("point id"), "{error}");
        }
    }
}
