//! What the reads other than searches take and give. The requests have no `Debug`, which keeps
//! them out of logs.

use crate::error::Cause;
use crate::{Filter, MAX_LIMIT, Point, PointId};

/// The most points that one page of a scroll holds.
pub const MAX_SCROLL_LIMIT: usize = 100_000;

/// A request for the points with some ids. The host may learn their number, and the parts wanted.
#[derive(Clone)]
#[non_exhaustive]
pub struct Retrieval {
    /// The points come in this order, each once. Ids that no point has are left out.
    pub ids: Vec<PointId>,
    /// Whether points carry their vectors.
    pub with_vectors: bool,
    /// Whether points carry their payloads and sparse vectors.
    pub with_payloads: bool,
}

impl Retrieval {
    /// For whole points.
    pub fn new(ids: Vec<PointId>) -> Self {
        Self {
            ids,
            with_vectors: true,
            with_payloads: true,
        }
    }

    pub(crate) fn check(&self) -> Result<(), Cause> {
        check_id_count(self.ids.len())
    }
}

pub(crate) fn check_id_count(count: usize) -> Result<(), Cause> {
    (count <= MAX_LIMIT)
        .then_some(())
        .ok_or(Cause::IdCount(count))
}

/// A request for a page of points, in the order of their ids. The host may learn its limit, the
/// parts wanted, and whether it has a filter.
#[derive(Clone)]
#[non_exhaustive]
pub struct Scroll {
    /// The number of points wanted. Only the last page is shorter.
    pub limit: usize,
    /// The first id wanted, which need not exist.
    pub offset: Option<PointId>,
    /// Only points that match are listed.
    pub filter: Option<Filter>,
    /// Whether points carry their vectors.
    pub with_vectors: bool,
    /// Whether points carry their payloads and sparse vectors.
    pub with_payloads: bool,
}

impl Scroll {
    /// For the first page, with payloads and without vectors.
    pub fn new(limit: usize) -> Self {
        Self {
            limit,
            offset: None,
            filter: None,
            with_vectors: false,
            with_payloads: true,
        }
    }

    pub(crate) fn check(&self) -> Result<(), Cause> {
        let is_allowed = (1..=MAX_SCROLL_LIMIT).contains(&self.limit);
        (is_allowed.then_some(())).ok_or(Cause::ScrollLimit(self.limit))
    }
}

/// What a [`Scroll`] found.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Page {
    /// In the order of their ids.
    pub points: Vec<Point>,
    /// The offset of the next page, unless this is the last.
    pub next: Option<PointId>,
}
