//! What a search takes and gives.

use sottovec_annsearch::Score;

use crate::contents::MAX_REPLY_BYTES;
use crate::error::Cause;
use crate::{Document, Filter, Point, PointId};

/// The most hits that one search ranks, offset included, and the most ids that one request reads.
pub const MAX_LIMIT: usize = 10_000;
/// The most traversal accesses that one search makes.
pub const MAX_EFFORT: usize = 16_384;
/// The most picks times candidates times components of one MMR search: about a second's work.
pub(crate) const MAX_MMR_WORK: usize = 1 << 32;

/// A search for the points nearest to a vector. It has no `Debug`, which keeps it out of logs.
///
/// The host may learn its limit, offset and effort, which options it has, and MMR's candidates.
#[derive(Clone)]
#[non_exhaustive]
pub struct Query {
    /// What to search for, unless that is given by `like`.
    pub vector: Vec<f32>,
    /// Searches for the vector of this point, which is left out of the hits.
    pub like: Option<PointId>,
    /// The number of hits wanted.
    pub limit: usize,
    /// The number of better hits to pass over.
    pub offset: usize,
    /// Only points that match are hits.
    pub filter: Option<Filter>,
    /// Only points that score strictly better are hits.
    pub score_threshold: Option<f32>,
    /// Picks hits that differ from each other.
    pub mmr: Option<Mmr>,
    /// Finds the true best hits, by a pass over every point.
    pub exact: bool,
    /// The number of traversal accesses: more are slower and find more.
    pub effort: Option<usize>,
    /// Whether hits carry their vectors.
    pub with_vectors: bool,
    /// Whether hits carry their payloads and sparse vectors.
    pub with_payloads: bool,
}

/// Maximal marginal relevance. Hits come in the order in which they were picked.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Mmr {
    /// From 0, which picks the nearest, to 1, which picks what is least like the earlier picks.
    pub diversity: f32,
    /// The number of nearest points to pick from.
    pub candidates: usize,
}

impl Mmr {
    /// With these settings.
    pub fn new(diversity: f32, candidates: usize) -> Self {
        Self {
            diversity,
            candidates,
        }
    }
}

impl Query {
    /// A search with the collection's default effort, whose hits have only ids and scores.
    pub fn new(vector: Vec<f32>, limit: usize) -> Self {
        Self {
            vector,
            like: None,
            limit,
            offset: 0,
            filter: None,
            score_threshold: None,
            mmr: None,
            exact: false,
            effort: None,
            with_vectors: false,
            with_payloads: false,
        }
    }

    /// The same, for the points nearest to a stored one.
    pub fn like(id: PointId, limit: usize) -> Self {
        Self {
            like: Some(id),
            ..Self::new(Vec::new(), limit)
        }
    }

    /// The number of nearest points that it must find.
    pub(crate) fn candidates(&self) -> usize {
        let ranked = (self.mmr).map_or(self.offset + self.limit, |mmr| mmr.candidates);
        ranked + usize::from(self.like.is_some())
    }

    pub(crate) fn needs_vectors(&self) -> bool {
        self.with_vectors || self.mmr.is_some()
    }

    pub(crate) fn check(&self, dimension: usize) -> Result<(), Cause> {
        if self.like.is_none() && self.vector.len() != dimension {
            return Err(Cause::Dimension {
                expected: dimension,
                found: self.vector.len(),
            });
        }
        if !self.vector.iter().all(|component| component.is_finite()) {
            return Err(Cause::QueryNotFinite);
        }
        let ranked = self.limit.saturating_add(self.offset);
        if self.limit == 0 || ranked > MAX_LIMIT {
            return Err(Cause::Limit(if self.limit == 0 { 0 } else { ranked }));
        }
        let is_sound = |mmr: Mmr| {
            (0.0..=1.0).contains(&mmr.diversity)
                && (1..=MAX_LIMIT).contains(&mmr.candidates)
                && ranked.min(mmr.candidates) * mmr.candidates * dimension <= MAX_MMR_WORK
        };
        if !self.mmr.is_none_or(is_sound) {
            return Err(Cause::Mmr);
        }
        let vector_bytes = self.candidates() * dimension * size_of::<f32>();
        if self.needs_vectors() && vector_bytes > MAX_REPLY_BYTES {
            return Err(Cause::ReplySize);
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
    /// Empty unless payloads were asked for.
    pub payload: Document,
    /// They come with the payload.
    pub sparse_vectors: Document,
}

impl Hit {
    pub(crate) fn new(point: Point, score: Score, with_vector: bool) -> Self {
        Self {
            id: point.id,
            score: score.value(),
            vector: with_vector.then_some(point.vector),
            payload: point.payload,
            sparse_vectors: point.sparse_vectors,
        }
    }
}
