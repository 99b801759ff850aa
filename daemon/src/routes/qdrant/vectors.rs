//! The vectors in a request.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{self, Deserializer, SeqAccess, Visitor};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use sottovec_collection::{Document, MAX_PAYLOAD_BYTES};

use super::names::{Kind, Names, SPARSE_NAMES_MAX};
use crate::routes::json::{self, Entries, Field, List};
use crate::routes::reply::Refusal;

/// Qdrant's largest dimension. The engine refuses a wrong one below that, and says which it wants.
pub(super) const COMPONENTS_MAX: usize = 65_536;

/// An index and a value take two bytes each or more, so no longer list could be stored.
const SPARSE_COMPONENTS_MAX: usize = MAX_PAYLOAD_BYTES / 4;

const MODEL_INPUT: &str = "a text or an image as a vector";

/// Splits what is bare or in a map by name. The bare form is the unnamed vector.
pub(super) fn by_name(vectors: &RawValue) -> Result<Vec<(String, &RawValue)>, Refusal> {
    match vectors.get().as_bytes().first() {
        Some(b'[') => Ok(vec![(String::new(), vectors)]),
        Some(b'{') => {
            let Entries::<{ SPARSE_NAMES_MAX + 1 }>(mut entries) = json::part(vectors, "vectors")?;
            let needs_model = entries
                .iter()
                .any(|(name, value)| name == "model" && is_string(value));
            json::refuse_used([(MODEL_INPUT, needs_model)])?;
            entries.retain(|(_, vector)| !is_null(vector));
            Ok(entries)
        }
        _ => Err(Refusal::invalid(
            "a vector must be a list of numbers, bare or in a map by name",
        )),
    }
}

fn is_string(value: &RawValue) -> bool {
    value.get().starts_with('"')
}

fn is_null(value: &RawValue) -> bool {
    value.get() == "null"
}

/// Gives a better cause for refusing a vector, if it is input for one of Qdrant's models.
fn explained(refusal: Refusal, vector: &RawValue) -> Refusal {
    #[derive(Default, Deserialize)]
    #[serde(default, bound(deserialize = "'de: 'a"))]
    struct Input<'a> {
        text: Field<'a>,
        image: Field<'a>,
        model: Field<'a>,
    }

    let is_given = |input: Input| {
        [input.text, input.image, input.model]
            .iter()
            .any(Field::is_given)
    };
    if vector.get().starts_with('{') && json::part(vector, "vector").is_ok_and(is_given) {
        return Refusal::unsupported(MODEL_INPUT);
    }
    refusal
}

/// The vectors that a write gives for one point.
#[derive(Default)]
pub(crate) struct Vectors {
    pub(crate) dense: Option<Vec<f32>>,
    /// As the text of an object that lacks its closing brace.
    sparse: String,
}

impl Vectors {
    pub(crate) fn parse(vectors: &RawValue, names: &Names) -> Result<Self, Refusal> {
        let mut parsed = Self::default();
        for (name, vector) in by_name(vectors)? {
            parsed.add(&name, vector, names)?;
        }
        Ok(parsed)
    }

    pub(super) fn add(
        &mut self,
        name: &str,
        vector: &RawValue,
        names: &Names,
    ) -> Result<(), Refusal> {
        let explain = |refusal| explained(refusal, vector);
        match names.kind(name)? {
            Kind::Dense => {
                let Components(mut components) = json::part(vector, "vector").map_err(explain)?;
                components.shrink_to_fit();
                self.dense = Some(components);
            }
            Kind::Sparse if is_null(vector) => {}
            Kind::Sparse => {
                let member = BTreeMap::from([(name, Sparse::parse(vector).map_err(explain)?)]);
                let object = serde_json::to_string(&member).map_err(|_| Refusal::bug())?;
                self.sparse
                    .push(if self.sparse.is_empty() { '{' } else { ',' });
                self.sparse.push_str(&object[1..object.len() - 1]);
            }
        }
        Ok(())
    }

    pub(crate) fn sparse(&self) -> Result<Document, Refusal> {
        if self.sparse.is_empty() {
            return Ok(Document::default());
        }
        super::fields::document(&format!("{}}}", self.sparse))
    }
}

#[derive(Serialize)]
pub(in crate::routes) struct Sparse {
    indices: Vec<u32>,
    values: Vec<f32>,
}

impl Sparse {
    /// Sorts it by index, as Qdrant does.
    pub(in crate::routes) fn parse(vector: &RawValue) -> Result<Self, Refusal> {
        #[derive(Deserialize)]
        #[serde(
            deny_unknown_fields,
            expecting = "an object with `indices` and `values`"
        )]
        struct Fields {
            indices: List<u32, SPARSE_COMPONENTS_MAX>,
            values: Components,
        }

        let Fields { indices, values } = json::part(vector, "sparse vector")?;
        let is_paired = indices.0.len() == values.0.len();
        let mut pairs: Vec<_> = indices.0.into_iter().zip(values.0).collect();
        pairs.sort_unstable_by_key(|(index, _)| *index);
        if !is_paired || pairs.windows(2).any(|pair| pair[0].0 == pair[1].0) {
            let rule = "a sparse vector needs as many `values` as `indices`, and no index twice";
            return Err(Refusal::invalid(rule));
        }
        let (indices, values) = pairs.into_iter().unzip();
        Ok(Self { indices, values })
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
        while let Some(Component(component)) = list.next_element()? {
            let index = vector.len();
            if index == COMPONENTS_MAX {
                let message = format_args!("the vector has more than {COMPONENTS_MAX} components");
                return Err(de::Error::custom(message));
            }
            // Qdrant's client writes NaN as null.
            let finite =
                (component.map(|wide| wide as f32)).filter(|component| component.is_finite());
            vector.push(finite.ok_or_else(|| {
                de::Error::custom(format_args!(
                    "component {index} of the vector is null, NaN or too large for float32"
                ))
            })?);
        }
        Ok(Components(vector))
    }
}

/// A number or `null`. Written out, so that a list in its place is refused by name.
struct Component(Option<f64>);

impl<'de> Deserialize<'de> for Component {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self(None))
    }
}

impl<'de> Visitor<'de> for Component {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a number")
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(Self(None))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Self, E> {
        Ok(Self(Some(value as f64)))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Self, E> {
        Ok(Self(Some(value as f64)))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Self, E> {
        Ok(Self(Some(value)))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, _: A) -> Result<Self, A::Error> {
        Err(de::Error::custom(
            "a multivector is not supported; give one list of numbers",
        ))
    }
}
