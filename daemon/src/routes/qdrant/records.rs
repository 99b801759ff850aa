//! Points in a reply: which of their parts are wanted, and how they are written.

use std::borrow::Cow;
use std::collections::BTreeMap;

use axum::response::Response;
use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::value::RawValue;
use sottovec_collection::{Document, Hit, Point, PointId, Selector};

use super::bound::Bound;
use super::fields;
use super::names::{Kind, Names};
use crate::routes::Caller;
use crate::routes::json::{self, Field};
use crate::routes::reply::{Refusal, Stopwatch};

/// What goes into a reply with each point's id.
pub(crate) struct Parts {
    payload: Payload,
    vectors: Option<VectorChoice>,
}

enum Payload {
    Omitted,
    Whole,
    Selected(Selector),
}

struct VectorChoice {
    dense: Option<String>,
    sparse: Vec<String>,
}

impl Parts {
    pub(crate) fn everything(names: &Names) -> Self {
        Self {
            payload: Payload::Whole,
            vectors: Some(VectorChoice::all(names)),
        }
    }

    pub(super) fn parse(
        with_payload: &Field,
        payload_by_default: bool,
        with_vector: &Field,
        names: &Names,
    ) -> Result<Self, Refusal> {
        Ok(Self {
            payload: Payload::parse(with_payload, payload_by_default)?,
            vectors: VectorChoice::parse(with_vector, names)?,
        })
    }

    /// Whether the engine has to read payloads. It keeps sparse vectors with them.
    pub(crate) fn needs_payloads(&self) -> bool {
        !matches!(self.payload, Payload::Omitted)
            || (self.vectors.as_ref()).is_some_and(|choice| !choice.sparse.is_empty())
    }

    /// Of a read of up to so many points.
    pub(super) fn bound(&self, points: usize) -> Bound {
        let name = (self.vectors.as_ref()).and_then(|choice| choice.dense.as_deref());
        Bound::new(points, self.needs_payloads(), name)
    }

    /// The vectors that are wanted, the dense one and the sparse ones.
    pub(crate) fn vector_names(&self) -> Vec<&str> {
        let names =
            (self.vectors.iter()).flat_map(|choice| choice.dense.iter().chain(&choice.sparse));
        names.map(String::as_str).collect()
    }

    pub(crate) fn needs_vectors(&self) -> bool {
        (self.vectors.as_ref()).is_some_and(|choice| choice.dense.is_some())
    }
}

impl Payload {
    fn parse(with_payload: &Field, by_default: bool) -> Result<Self, Refusal> {
        #[derive(Deserialize)]
        #[serde(untagged, deny_unknown_fields)]
        enum Wanted {
            All(bool),
            Paths(Vec<String>),
            Selection {
                include: Option<Vec<String>>,
                exclude: Option<Vec<String>>,
            },
        }

        let expected = "true, false, a list of paths, or an object with `include` or `exclude`";
        let wanted = with_payload.read("with_payload", expected)?;
        Ok(match wanted.unwrap_or(Wanted::All(by_default)) {
            Wanted::All(false) => Self::Omitted,
            Wanted::All(true) => Self::Whole,
            Wanted::Paths(include)
            | Wanted::Selection {
                include: Some(include),
                exclude: None,
            } => Self::Selected(Selector::include(&fields::paths(&include)?)),
            Wanted::Selection {
                include: None,
                exclude: Some(exclude),
            } => Self::Selected(Selector::exclude(&fields::paths(&exclude)?)),
            Wanted::Selection { .. } => {
                return Err(Refusal::invalid(
                    "`with_payload` takes either `include` or `exclude`",
                ));
            }
        })
    }

    fn of<'a>(&self, payload: &'a Document) -> Option<Cow<'a, Document>> {
        match self {
            Self::Omitted => None,
            Self::Whole => Some(Cow::Borrowed(payload)),
            Self::Selected(selector) => Some(Cow::Owned(selector.apply(payload))),
        }
    }
}

impl VectorChoice {
    fn all(names: &Names) -> Self {
        Self {
            dense: Some(names.dense.clone()),
            sparse: names.sparse.keys().cloned().collect(),
        }
    }

    fn parse(with_vector: &Field, names: &Names) -> Result<Option<Self>, Refusal> {
        #[derive(Deserialize)]
        #[serde(untagged)]
        enum Wanted {
            All(bool),
            Named(Vec<String>),
        }

        let listed = match with_vector.read("with_vector", "true, false or a list of names")? {
            None | Some(Wanted::All(false)) => return Ok(None),
            Some(Wanted::All(true)) => return Ok(Some(Self::all(names))),
            Some(Wanted::Named(listed)) => listed,
        };
        let (mut dense, mut sparse) = (None, Vec::new());
        for name in listed {
            match names.kind(&name)? {
                Kind::Dense => dense = Some(name),
                Kind::Sparse if sparse.contains(&name) => {}
                Kind::Sparse => sparse.push(name),
            }
        }
        Ok(Some(Self { dense, sparse }))
    }
}

/// A point that was read, or a hit if it has a score.
pub(crate) struct Record {
    id: PointId,
    score: Option<f32>,
    vector: Vec<f32>,
    payload: Document,
    sparse_vectors: Document,
}

impl Record {
    pub(crate) fn hit(point: Point, score: f32) -> Self {
        let score = Some(score);
        Self {
            score,
            ..point.into()
        }
    }
}

impl From<Point> for Record {
    fn from(point: Point) -> Self {
        Self {
            id: point.id,
            score: None,
            vector: point.vector,
            payload: point.payload,
            sparse_vectors: point.sparse_vectors,
        }
    }
}

impl From<Hit> for Record {
    fn from(hit: Hit) -> Self {
        Self {
            id: hit.id,
            score: Some(hit.score),
            vector: hit.vector.unwrap_or_default(),
            payload: hit.payload,
            sparse_vectors: hit.sparse_vectors,
        }
    }
}

/// Is written as a list.
pub(crate) struct Records {
    records: Vec<Record>,
    parts: Parts,
}

impl Records {
    pub(crate) fn new(found: Vec<impl Into<Record>>, parts: Parts) -> Self {
        let records = found.into_iter().map(Into::into).collect();
        Self { records, parts }
    }

    /// The point of a read that named only this id.
    pub(crate) fn only(&self, id: PointId) -> Result<impl Serialize, Refusal> {
        let missing = || Refusal::not_found(format!("there is no point with the id {id}"));
        self.shown().next().ok_or_else(missing)
    }

    /// About what they take as JSON.
    pub(crate) fn bytes(&self) -> usize {
        let component_bytes = if self.parts.needs_vectors() { 12 } else { 0 };
        let bytes = |record: &Record| {
            let documents = record.payload.bytes() + record.sparse_vectors.bytes();
            80 + component_bytes * record.vector.len() + documents
        };
        self.records.iter().map(bytes).sum()
    }

    fn shown(&self) -> impl Iterator<Item = Shown<'_>> {
        self.records.iter().map(|record| Shown(record, &self.parts))
    }
}

impl Serialize for Records {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.shown())
    }
}

struct Shown<'a>(&'a Record, &'a Parts);

impl Serialize for Shown<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(record, parts) = self;
        let mut object = serializer.serialize_map(None)?;
        object.serialize_entry("id", &json::Id(record.id))?;
        if let Some(score) = record.score {
            object.serialize_entry("version", &0)?;
            object.serialize_entry("score", &score)?;
        }
        if let Some(payload) = parts.payload.of(&record.payload) {
            match serde_json::from_str::<&RawValue>(payload.as_json()) {
                Ok(text) => object.serialize_entry("payload", text)?,
                // An import may have stored the key that serde_json keeps out of raw text.
                Err(_) => object.serialize_entry("payload", &payload.to_map())?,
            }
        }
        if let Some(choice) = &parts.vectors {
            object.serialize_entry("vector", &ShownVectors(record, choice))?;
        }
        object.end()
    }
}

/// The unnamed vector alone is a bare list. Anything else is a map by name.
struct ShownVectors<'a>(&'a Record, &'a VectorChoice);

impl Serialize for ShownVectors<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(record, choice) = self;
        let stored = serde_json::from_str(record.sparse_vectors.as_json());
        let mut sparse: BTreeMap<String, &RawValue> = stored.unwrap_or_default();
        sparse.retain(|name, _| choice.sparse.contains(name));
        if sparse.is_empty() && choice.dense.as_deref() == Some("") {
            return record.vector.serialize(serializer);
        }
        let mut by_name = serializer.serialize_map(None)?;
        if let Some(name) = &choice.dense {
            by_name.serialize_entry(name, &record.vector)?;
        }
        for (name, vector) in sparse {
            by_name.serialize_entry(&name, vector)?;
        }
        by_name.end()
    }
}

/// Writes a result that takes about so many bytes, once there is memory for it.
pub(super) async fn reply(
    caller: &Caller,
    stopwatch: Stopwatch,
    bytes: usize,
    result: impl Serialize + Send + 'static,
) -> Result<Response, Refusal> {
    caller.make_room_for_reply(bytes).await?;
    json::work(bytes, move || stopwatch.success(&result)).await
}
