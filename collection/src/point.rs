//! Points and their ids.

use std::fmt;

use serde_json::Value;
use sottovec_annsearch::Layout;
use uuid::Uuid;

use crate::contents::Found;
use crate::error::Cause;
use crate::payload::Attachment;
use crate::{Document, Patch};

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
    /// An unsigned integer, or a UUID in any of its spellings.
    pub(crate) fn from_json(id: &Value) -> Option<Self> {
        let uuid = || Some(Self::Uuid(Uuid::try_parse(id.as_str()?).ok()?.as_u128()));
        id.as_u64().map(Self::Integer).or_else(uuid)
    }
}

impl fmt::Display for PointId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Integer(number) => number.fmt(f),
            Self::Uuid(number) => Uuid::from_u128(number).fmt(f),
        }
    }
}

/// An id, and what is stored under it. A read leaves the parts that it was not asked for empty.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Point {
    /// Which point.
    pub id: PointId,
    /// Its vector. Under the cosine metric, one that is read back has length 1.
    pub vector: Vec<f32>,
    /// What filters look at.
    pub payload: Document,
    /// Sparse vectors by name. They are kept with the payload and come back with it, but are
    /// neither checked nor searched.
    pub sparse_vectors: Document,
}

impl Point {
    /// The point with this id and vector, and no payload.
    pub fn new(id: PointId, vector: Vec<f32>) -> Self {
        Self::of(id, vector, Attachment::default())
    }

    /// The same point with this payload.
    pub fn with_payload(self, payload: Document) -> Self {
        Self { payload, ..self }
    }

    pub(crate) fn of(id: PointId, vector: Vec<f32>, attachment: Attachment) -> Self {
        Self {
            id,
            vector,
            payload: attachment.payload,
            sparse_vectors: attachment.sparse_vectors,
        }
    }

    pub(crate) fn attachment(&self) -> Attachment {
        Attachment {
            payload: self.payload.clone(),
            sparse_vectors: self.sparse_vectors.clone(),
        }
    }
}

impl From<Found> for Point {
    fn from(found: Found) -> Self {
        let id = found.id.get().expect("only live points are found");
        Self::of(id, found.vector, found.attachment)
    }
}

/// New vectors for a point that keeps its payload.
#[derive(Clone)]
#[non_exhaustive]
pub struct VectorUpdate {
    /// Which point.
    pub id: PointId,
    /// Replaces its vector.
    pub vector: Option<Vec<f32>>,
    /// Replace its sparse vectors of the same names. It keeps the others.
    pub sparse_vectors: Document,
}

impl VectorUpdate {
    /// One that leaves the sparse vectors as they are.
    pub fn new(id: PointId, vector: Option<Vec<f32>>) -> Self {
        Self {
            id,
            vector,
            sparse_vectors: Document::default(),
        }
    }

    pub(crate) fn apply(&self, point: &mut Point) -> Result<(), Cause> {
        if let Some(vector) = &self.vector {
            point.vector.clone_from(vector);
        }
        let patch = Patch::Set(self.sparse_vectors.clone());
        point.sparse_vectors = patch.apply(&point.sparse_vectors)?;
        Ok(())
    }
}

/// Checks the vector of a write's point number `index`, and returns it as it is stored.
pub(crate) fn prepared(layout: &Layout, vector: &[f32], index: usize) -> Result<Vec<f32>, Cause> {
    check_vector(vector, layout.dimension(), index)?;
    let mut vector = vector.to_vec();
    layout.metric().prepare(&mut vector);
    Ok(vector)
}

pub(crate) fn check_vector(vector: &[f32], expected: usize, index: usize) -> Result<(), Cause> {
    let found = vector.len();
    if found != expected {
        return Err(Cause::PointDimension {
            index,
            expected,
            found,
        });
    }
    if !vector.iter().all(|component| component.is_finite()) {
        return Err(Cause::PointNotFinite { index });
    }
    Ok(())
}

/// An id as it is stored: its kind, then a big-endian number, so that the bytes sort as ids do.
#[derive(Clone, Copy, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub(crate) struct StoredId(pub(crate) [u8; Self::BYTES]);

impl StoredId {
    pub(crate) const BYTES: usize = 17;
    /// That of an empty slot.
    pub(crate) const NONE: Self = Self([0; Self::BYTES]);

    const INTEGER: u8 = 1;
    const UUID: u8 = 2;

    /// `None` for an empty slot, and for a kind that this release does not know.
    pub(crate) fn get(self) -> Option<PointId> {
        let [kind, number @ ..] = self.0;
        let number = u128::from_be_bytes(number);
        match kind {
            Self::INTEGER => number.try_into().ok().map(PointId::Integer),
            Self::UUID => Some(PointId::Uuid(number)),
            _ => None,
        }
    }

    pub(crate) fn is_known(self) -> bool {
        self == Self::NONE || self.get().is_some()
    }
}

impl From<PointId> for StoredId {
    fn from(id: PointId) -> Self {
        let (kind, number) = match id {
            PointId::Integer(number) => (Self::INTEGER, number.into()),
            PointId::Uuid(number) => (Self::UUID, number),
        };
        let mut bytes = [kind; Self::BYTES];
        bytes[1..].copy_from_slice(&number.to_be_bytes());
        Self(bytes)
    }
}

/// A stored point is its id, and then its components.
pub(crate) fn point_bytes(dimension: usize) -> usize {
    StoredId::BYTES + dimension * size_of::<f32>()
}

pub(crate) fn encode_point(id: StoredId, vector: &[f32], out: &mut Vec<u8>) {
    out.extend(id.0);
    out.extend(vector.iter().flat_map(|component| component.to_le_bytes()));
}

pub(crate) fn point_id(point: &[u8]) -> StoredId {
    StoredId(*point.first_chunk().expect("a point starts with its id"))
}

pub(crate) fn point_vector(point: &[u8]) -> impl Iterator<Item = f32> {
    let components = point[StoredId::BYTES..].as_chunks().0;
    components.iter().copied().map(f32::from_le_bytes)
}
