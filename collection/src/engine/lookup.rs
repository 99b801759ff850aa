//! The reads that take no query: by id, in the order of ids, and counts.

use std::sync::Arc;

use itertools::Itertools;
use sottovec_annsearch::NodeId;

use super::Engine;
use crate::contents::{Base, Contents, Found, Overlay, Parts};
use crate::error::Cause;
use crate::point::StoredId;
use crate::{Filter, Page, Point, PointId, Retrieval, Scroll};

/// Points that have been chosen at one moment, and whose parts may still lie behind ORAM.
pub(super) struct Lookup {
    found: Vec<Found>,
    /// The most that there could have been, which is all that the I/O shows.
    count: usize,
    parts: Parts,
    base: Arc<Base>,
    overlay: Overlay,
}

impl Lookup {
    pub(super) fn of_ids(contents: &Contents, ids: &[PointId], parts: Parts) -> Self {
        let positions = (ids.iter().unique()).filter_map(|&id| contents.position_of(id.into()));
        Self::new(contents, positions, ids.len(), parts)
    }

    fn new(
        contents: &Contents,
        positions: impl Iterator<Item = NodeId>,
        count: usize,
        parts: Parts,
    ) -> Self {
        Self {
            found: positions.map(|at| contents.found(at, parts)).collect(),
            count,
            parts,
            base: Arc::clone(&contents.base),
            overlay: contents.overlay.clone(),
        }
    }

    pub(super) fn padded_to(mut self, count: usize) -> Self {
        self.count = self.count.max(count);
        self
    }

    pub(super) fn finish(mut self) -> Result<Vec<Point>, Cause> {
        (self.base).complete(&mut self.found, self.count, self.parts, &self.overlay)?;
        Ok(self.found.into_iter().map(Point::from).collect())
    }
}

impl Engine {
    pub(super) fn retrieve(&self, retrieval: &Retrieval) -> Result<Vec<Point>, Cause> {
        let parts = Parts::new(retrieval.with_vectors, retrieval.with_payloads);
        let lookup = self.view(|contents| Lookup::of_ids(contents, &retrieval.ids, parts))?;
        lookup.finish()
    }

    pub(super) fn scroll(&self, scroll: &Scroll) -> Result<Page, Cause> {
        let parts = Parts::new(scroll.with_vectors, scroll.with_payloads);
        let (lookup, next) = self.view_matching(scroll.filter.as_ref(), |contents, matching| {
            let matching = matching.unwrap_or_else(|| contents.live());
            let first = scroll.offset.map_or(StoredId::NONE, StoredId::from);
            let mut positions = contents.in_id_order(&matching, first);
            let page = positions.by_ref().take(scroll.limit);
            let lookup = Lookup::new(contents, page, scroll.limit, parts);
            let next = positions.next().and_then(|at| contents.id_at(at).get());
            (lookup, next)
        })?;
        let points = lookup.finish()?;
        Ok(Page { points, next })
    }

    pub(super) fn count(&self, filter: &Filter) -> Result<usize, Cause> {
        let filter = (!filter.is_empty()).then_some(filter);
        self.view_matching(filter, |contents, matching| {
            matching.map_or(contents.points, |matching| matching.count())
        })
    }
}
