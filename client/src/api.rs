//! What requests and replies hold. The JSON is that of Qdrant's REST API, where it has the route.

mod point;

use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub use sottovec_cryptoschemes::{Backend, PirScheme, PirSettings, Profile as PirProfile};

pub use self::point::{Point, PointId};

/// What a point carries beside its vector: any JSON object.
pub type Payload = serde_json::Map<String, serde_json::Value>;

/// A filter in Qdrant's language, such as `{"must": [{"key": "a", "match": {"value": 1}}]}`. The
/// daemon checks it. `{}` matches every point.
pub type Filter = serde_json::Value;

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
    /// The sum of absolute differences. The smallest score is best.
    Manhattan,
}

/// The shape of a collection's index and ORAMs, or the parameters of its [`Backend`].
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Profile {
    /// The fastest shape that sottovec knows, or the hardened parameters.
    #[default]
    Default,
    /// That of the paper behind it, for comparison. For a [`Backend`] it is insecure.
    Paper,
}

/// The settings of a new collection, whether it is imported or created empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct CollectionOptions {
    /// How vectors are compared.
    pub distance: Distance,
    /// The shape of the index and the ORAMs.
    pub profile: Profile,
    /// The size of the hint that the daemon keeps in memory for each point. `None` lets it choose.
    pub hint_bytes: Option<usize>,
    /// On a cluster, how many of its shards hold the points. `None` takes all. It has no effect
    /// elsewhere.
    #[serde(rename = "shard_number")]
    pub shards: Option<u32>,
    /// How the client encrypts it, which takes a [`Keyring`](crate::Keyring). With `None` it is
    /// oblivious: the daemon gets it in the clear, and hides it from the host.
    #[serde(skip)]
    pub backend: Option<Backend>,
    /// The noise of [`Backend::Sap`]. `None` goes by the dimension.
    #[serde(skip)]
    pub beta: Option<f64>,
    /// Whether EMVP and BNTM leave answers unchecked, which is insecure.
    #[serde(skip)]
    pub unverified: bool,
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
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct CollectionInfo {
    /// The exact number of points.
    pub points: usize,
    /// The components of each vector.
    pub dimension: usize,
    /// The name of its vector, if it was created with one, as a Qdrant client may do.
    pub vector_name: Option<String>,
    /// What it was made with, defaults filled in.
    pub options: CollectionOptions,
    /// The capacity class of its snapshot, which the host sees in place of the number of points. With
    /// a [`Backend`], the number of rows that the daemon holds.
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
    #[doc(hidden)]
    pub fn new(stage: impl Into<String>, fraction: f32) -> Self {
        Self {
            stage: stage.into(),
            fraction,
        }
    }
}

/// A search for the points nearest to a vector. Secret, so it has no `Debug`.
#[derive(Clone, PartialEq)]
#[non_exhaustive]
pub struct Query {
    pub(crate) vector: Vec<f32>,
    /// The name of the collection's vector, if it has one: see [`CollectionInfo::vector_name`].
    pub using: Option<String>,
    /// Which points may be hits.
    pub filter: Option<Filter>,
    /// The most hits to return.
    pub limit: usize,
    /// How many of the best hits to skip.
    pub offset: usize,
    /// Keeps only hits whose score is better than this.
    pub score_threshold: Option<f32>,
    /// Whether each hit carries its payload.
    pub with_payload: bool,
    /// Whether each hit carries its vector.
    pub with_vector: bool,
    /// Whether to find the true best hits, which may take a pass over the whole collection.
    pub exact: bool,
    /// The number of traversal accesses, or of clusters probed: more is slower and finds more.
    /// `None` is the collection's default.
    pub effort: Option<usize>,
}

impl Query {
    /// A search for the `limit` points nearest to `vector`.
    pub fn new(vector: Vec<f32>, limit: usize) -> Self {
        Self {
            vector,
            using: None,
            filter: None,
            limit,
            offset: 0,
            score_threshold: None,
            with_payload: false,
            with_vector: false,
            exact: false,
            effort: None,
        }
    }
}

impl Serialize for Query {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Params {
            #[serde(skip_serializing_if = "Option::is_none")]
            effort: Option<usize>,
            #[serde(skip_serializing_if = "std::ops::Not::not")]
            exact: bool,
        }

        let mut body = serializer.serialize_map(None)?;
        body.serialize_entry("query", &self.vector)?;
        body.serialize_entry("limit", &self.limit)?;
        body.serialize_entry("offset", &self.offset)?;
        body.serialize_entry("with_vector", &self.with_vector)?;
        if self.with_payload {
            body.serialize_entry("with_payload", &true)?;
        }
        if let Some(name) = &self.using {
            body.serialize_entry("using", name)?;
        }
        if let Some(filter) = &self.filter {
            body.serialize_entry("filter", filter)?;
        }
        if let Some(threshold) = &self.score_threshold {
            body.serialize_entry("score_threshold", threshold)?;
        }
        let (effort, exact) = (self.effort, self.exact);
        body.serialize_entry("params", &Params { effort, exact })?;
        body.end()
    }
}

/// A request for points in the order of their ids. Secret, so it has no `Debug`.
#[derive(Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Scroll {
    /// Which points to list.
    pub filter: Option<Filter>,
    /// The most points to return.
    pub limit: usize,
    /// The first id wanted, which need not exist: usually the last page's [`Page::next`].
    pub offset: Option<PointId>,
    /// Whether each point carries its payload.
    pub with_payload: bool,
    /// Whether each point carries its vector.
    pub with_vector: bool,
}

impl Scroll {
    /// A request for the first `limit` points, with their payloads and without their vectors.
    pub fn new(limit: usize) -> Self {
        Self {
            filter: None,
            limit,
            offset: None,
            with_payload: true,
            with_vector: false,
        }
    }
}

/// The answer to a [`Scroll`].
#[derive(Clone, Debug, Deserialize, PartialEq)]
#[non_exhaustive]
pub struct Page {
    /// The points. A vector or payload that was not asked for is empty.
    pub points: Vec<Point>,
    /// The id of the next match, unless this is the last page.
    #[serde(rename = "next_page_offset")]
    pub next: Option<PointId>,
}

/// A point that a search found.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Hit {
    /// The point's id.
    pub id: PointId,
    /// How near the point is, as the collection's [`Distance`] defines it. Under
    /// [`Backend::Paillier`] it is a Hamming distance from 0 to 512, and the smallest is best.
    pub score: f32,
    /// The point's payload, if the request asked for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub payload: Option<Payload>,
    /// The point's vector, if the request asked for it.
    #[serde(default, deserialize_with = "some_dense")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vector: Option<Vec<f32>>,
}

impl Hit {
    /// A hit with neither payload nor vector.
    pub fn new(id: PointId, score: f32) -> Self {
        Self {
            id,
            score,
            payload: None,
            vector: None,
        }
    }
}

fn some_dense<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<f32>>, D::Error> {
    point::dense(deserializer).map(Some)
}
