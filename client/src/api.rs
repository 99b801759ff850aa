//! What requests and replies hold. The JSON is that of Qdrant's REST API, where it has the route.

mod point;

use serde::{Deserialize, Serialize};

pub use self::point::{Point, PointId};

/// How vectors are compared.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
#[non_exhaustive]
pub enum Distance {
    /// Cosine similarity. The largest score is best.
    #[default]
    Cosine,
    /// The inner product of the vectors as given. The largest score is best.
    Dot,
    /// Euclidean distance, not squared. The smallest score is best.
    Euclid,
}

/// The shape of a collection's index and ORAMs.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Profile {
    /// The fastest shape that sottovec knows.
    #[default]
    Default,
    /// The shape of the Onyx paper, for comparison.
    Paper,
}

/// The settings of a new collection, whether it is imported or created empty.
#[derive(Clone, Debug, Default, Eq, PartialEq, Serialize)]
#[non_exhaustive]
pub struct CollectionOptions {
    /// How vectors are compared.
    pub distance: Distance,
    /// The shape of the index and the ORAMs.
    pub profile: Profile,
    /// The size of the hint that the daemon keeps in memory for each point. `None` lets it choose.
    pub hint_bytes: Option<usize>,
}

impl CollectionOptions {
    /// The default settings for this distance.
    pub fn new(distance: Distance) -> Self {
        Self {
            distance,
            ..Self::default()
        }
    }
}

/// A collection's settings and state.
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct CollectionInfo {
    /// The exact number of points.
    pub points: usize,
    /// The components of each vector.
    pub dimension: usize,
    /// What it was made with, defaults filled in.
    pub options: CollectionOptions,
    /// The capacity class of its snapshot, which the host sees in place of the number of points.
    pub capacity: usize,
    /// Whether it is held in memory, and searched exactly.
    pub is_resident: bool,
    /// The effort that has been set for it, if any.
    pub effort: Option<usize>,
}

/// How far an import has come.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ImportProgress {
    /// What the daemon is doing, in a word meant for people. The words may change.
    pub stage: String,
    /// How much of this stage is done, from 0 to 1.
    pub fraction: f32,
}

impl ImportProgress {
    /// Progress within the named stage.
    pub fn new(stage: impl Into<String>, fraction: f32) -> Self {
        Self {
            stage: stage.into(),
            fraction,
        }
    }
}

/// A search for the points nearest to a vector. Secret, so it has no `Debug`.
#[derive(Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Query {
    /// The vector to search near.
    #[serde(rename = "query")]
    vector: Vec<f32>,
    /// The most hits to return.
    pub limit: usize,
    /// How many of the best hits to skip.
    pub offset: usize,
    /// Keeps only hits whose score is better than this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub score_threshold: Option<f32>,
    /// Whether each hit carries its vector.
    pub with_vector: bool,
    /// The number of traversal accesses: more is slower and finds more. `None` lets the daemon
    /// choose.
    #[serde(rename = "params", serialize_with = "effort_as_params")]
    pub effort: Option<usize>,
}

impl Query {
    /// A search for the `limit` points nearest to `vector`.
    pub fn new(vector: Vec<f32>, limit: usize) -> Self {
        Self {
            vector,
            limit,
            offset: 0,
            score_threshold: None,
            with_vector: false,
            effort: None,
        }
    }
}

fn effort_as_params<S>(effort: &Option<usize>, serializer: S) -> Result<S::Ok, S::Error>
where
    S: serde::Serializer,
{
    serializer.collect_map(effort.map(|effort| ("effort", effort)))
}

/// A stored vector.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Vector {
    /// The components of a point's one, unnamed vector.
    Dense(Vec<f32>),
}

/// A point that a search found.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Hit {
    /// The point's id.
    pub id: PointId,
    /// Required by Qdrant's clients. Always 0.
    #[serde(default)]
    version: u64,
    /// How near the point is, as the collection's [`Distance`] defines it.
    pub score: f32,
    /// The point's payload, if the request asked for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub payload: Option<serde_json::Map<String, serde_json::Value>>,
    /// The point's vector, if the request asked for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vector: Option<Vector>,
}

impl Hit {
    /// A hit with neither payload nor vector.
    pub fn new(id: PointId, score: f32) -> Self {
        Self {
            id,
            version: 0,
            score,
            payload: None,
            vector: None,
        }
    }
}
