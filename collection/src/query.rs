//! What a search takes and gives.

use sottovec_annsearch::Score;

use crate::PointId;
use crate::error::Cause;
use crate::point::StoredId;

/// The most hits that one search returns, and the most ids that one retrieval names.
pub const MAX_LIMIT: usize = 10_000;
/// The most traversal accesses that one search makes.
pub const MAX_EFFORT: usize = 16_384;

/// A search for the points nearest to a vector. It has no `Debug`, which keeps it out of logs.
#[derive(Clone)]
#[non_exhaustive]
pub struct Query {
    /// Hidden from the host.
    pub vector: Vec<f32>,
    /// The number of hits wanted. The host may learn it.
    pub limit: usize,
    /// The number of traversal accesses: more are slower and find more. The host may learn it.
    pub effort: Option<usize>,
    /// Whether hits carry their vectors.
    pub with_vectors: bool,
}

impl Query {
    /// A search with the collection's default effort.
    pub fn new(vector: Vec<f32>, limit: usize) -> Self {
        Self {
            vector,
            limit,
            effort: None,
            with_vectors: false,
        }
    }

    pub(crate) fn check(&self, dimension: usize) -> Result<(), Cause> {
        if self.vector.len() != dimension {
            return Err(Cause::Dimension {
                expected: dimension,
                found: self.vector.len(),
            });
        }
        if !self.vector.iter().all(|component| component.is_finite()) {
            return Err(Cause::QueryNotFinite);
        }
        if !(1..=MAX_LIMIT).contains(&self.limit) {
            return Err(Cause::Limit(self.limit));
        }
        check_effort(self.effort)
    }
}

pub(crate) fn check_effort(effort: Option<usize>) -> Result<(), Cause> {
    match effort {
        Some(effort) if !(1..=MAX_EFFORT).contains(&effort) => Err(Cause::Effort(effort)),
        _ => Ok(()),
    }
}

/// A point that a search found.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Hit {
    /// Which point.
    pub id: PointId,
    /// The cosine similarity, the inner product or the distance, from the whole vector.
    pub score: f32,
    /// The vector, if it was asked for. Under the cosine metric it has length 1.
    pub vector: Option<Vec<f32>>,
}

impl Hit {
    /// With the score by which hits are sorted. `None` for an empty slot.
    pub(crate) fn new(
        id: StoredId,
        score: Score,
        vector: Option<Vec<f32>>,
    ) -> Option<(Score, Self)> {
        let hit = Self {
            id: id.get()?,
            score: score.value(),
            vector,
        };
        Some((score, hit))
    }
}
