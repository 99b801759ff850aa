//! The settings in an import's URL.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;
use sottovec_client::api::{self, Distance, Payload};
use sottovec_client::rows::RowLayout;
use sottovec_collection::Settings;

use crate::routes::qdrant;
use crate::routes::reply::Refusal;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Parameters {
    pub(crate) points: usize,
    dimension: usize,
    #[serde(default)]
    distance: Distance,
    #[serde(default)]
    profile: api::Profile,
    hint_bytes: Option<usize>,
    backend: Option<String>,
    /// Only a cluster's proxy acts on it.
    pub(crate) shard_number: Option<u32>,
    /// Whether each row starts with an id.
    #[serde(default)]
    ids: bool,
    /// The room in each row for a payload and sparse vectors.
    #[serde(default)]
    pub(crate) payload_bytes: usize,
    #[serde(default)]
    vector_name: String,
    /// JSON, as in the body that creates a collection.
    sparse_vectors: Option<String>,
    // Qdrant's routes all take these four, and none changes what an import does.
    #[serde(rename = "wait")]
    _wait: Option<IgnoredAny>,
    #[serde(rename = "ordering")]
    _ordering: Option<IgnoredAny>,
    #[serde(rename = "consistency")]
    _consistency: Option<IgnoredAny>,
    #[serde(rename = "timeout")]
    _timeout: Option<IgnoredAny>,
}

impl Parameters {
    pub(crate) fn parse(query: &str) -> Result<Self, Refusal> {
        serde_urlencoded::from_str(query)
            .map_err(|error| Refusal::invalid(format!("bad import parameters: {error}")))
    }

    pub(crate) fn settings(&self) -> Result<Settings, Refusal> {
        if self.points == 0 {
            return Err(Refusal::out_of_range("`points` must be at least 1"));
        }
        // One set of rules decides what a collection may be, however it is made.
        let creation = json!({
            "vectors": {&self.vector_name: {"size": self.dimension, "distance": self.distance}},
            "sparse_vectors": self.sparse_vectors()?,
            "backend": self.backend,
            "profile": self.profile,
            "hint_bytes": self.hint_bytes,
            "payload_bytes": self.payload_bytes,
        });
        qdrant::parse_settings(creation.to_string().as_bytes())
    }

    pub(crate) fn sparse_vectors(&self) -> Result<Payload, Refusal> {
        serde_json::from_str(self.sparse_vectors.as_deref().unwrap_or("{}"))
            .map_err(|error| Refusal::invalid(format!("bad `sparse_vectors`: {error}")))
    }

    pub(crate) fn layout(&self) -> RowLayout {
        RowLayout {
            has_ids: self.ids,
            dimension: self.dimension,
            payload_bytes: self.payload_bytes,
        }
    }

    pub(crate) fn body_bytes(&self) -> u64 {
        (self.points as u64).saturating_mul(self.layout().row_bytes() as u64)
    }

    pub(crate) fn check_body_bytes(&self, found: u64) -> Result<(), Refusal> {
        let (points, row_bytes, needed) =
            (self.points, self.layout().row_bytes(), self.body_bytes());
        if found == needed {
            return Ok(());
        }
        let fault = if found < needed { "short" } else { "long" };
        Err(Refusal::invalid(format!(
            "the body is too {fault}: {points} rows of {row_bytes} bytes take {needed}; correct \
             `points`, `dimension`, `ids`, `payload_bytes` or the body"
        )))
    }
}
