//! The points that were written since a snapshot.

use std::collections::BTreeMap;

use sottovec_annsearch::{NodeId, Sketched, Sketches};

use super::{Points, Row};
use crate::payload::Attachment;
use crate::point::StoredId;

/// Up to this size, scoring every point is no slower than going by their hints.
const EXACT_BYTES_MAX: usize = 4 << 20;
/// The most points that are sketched in one go, which bounds the memory that takes.
const SKETCHED_AT_ONCE: usize = 8192;

/// Every upsert adds a row, even if it replaces one, so the number of rows is public.
pub(crate) struct Delta {
    pub(crate) points: Points,
    /// The last row of each id. Only that one can be live.
    latest: BTreeMap<StoredId, u32>,
    /// Hints of the first rows, if the snapshot has a model.
    sketches: Option<Sketches>,
    has_cleared: bool,
}

impl Delta {
    /// One whose first row will have this position.
    pub(crate) fn new(dimension: usize, first: u32, sketches: Option<Sketches>) -> Self {
        Self {
            points: Points::new(dimension, first),
            latest: BTreeMap::new(),
            sketches,
            has_cleared: false,
        }
    }

    pub(crate) fn position_of(&self, id: StoredId) -> Option<NodeId> {
        self.latest.get(&id).map(|&row| self.points.position(row))
    }

    /// The last row of each id from `first` on, in the order of the ids.
    pub(crate) fn in_id_order(&self, first: StoredId) -> impl Iterator<Item = (StoredId, NodeId)> {
        (self.latest.range(first..)).map(|(&id, &row)| (id, self.points.position(row)))
    }

    /// The rows that no later one has replaced.
    pub(crate) fn latest_rows(&self) -> impl Iterator<Item = Row<'_>> {
        (self.points.rows()).filter(|row| self.position_of(row.id) == Some(row.position))
    }

    /// Notes that all points were deleted. What comes next may be nothing like what the model knows.
    pub(crate) fn forget_model(&mut self) {
        (self.has_cleared, self.sketches) = (true, None);
    }

    pub(crate) fn has_forgotten_model(&self) -> bool {
        self.has_cleared
    }

    pub(crate) fn push(
        &mut self,
        id: StoredId,
        vector: impl Iterator<Item = f32>,
        attachment: Attachment,
    ) {
        self.latest.insert(id, self.points.len() as u32);
        self.points.push(id, vector, attachment);
    }

    /// Hints for the next rows that lack them, if they are worth making.
    pub(crate) fn sketch(&self) -> Option<Sketched> {
        let (sketches, points) = (self.sketches.as_ref()?, &self.points);
        let count = (points.len() - sketches.points()).min(SKETCHED_AT_ONCE);
        let rows = (sketches.points() as u32..).take(count - count % Sketches::BATCH_POINTS);
        let vectors: Vec<_> = (rows.map(|row| points.get(points.position(row)).vector)).collect();
        (!vectors.is_empty() && points.vector_bytes() > EXACT_BYTES_MAX)
            .then(|| sketches.sketch(&vectors))
    }

    pub(crate) fn add_sketches(&mut self, sketched: &Sketched) {
        if let Some(sketches) = &mut self.sketches {
            sketches.add(sketched);
        }
    }

    /// The `allowed` rows that are worth scoring for a prepared query. Given a number of
    /// `candidates`, it may go by hints and name only so many.
    pub(crate) fn shortlist(
        &self,
        query: &[f32],
        candidates: Option<usize>,
        allowed: impl Fn(NodeId) -> bool + Copy,
    ) -> impl Iterator<Item = Row<'_>> {
        let points = &self.points;
        let is_allowed = move |row: u32| allowed(points.position(row));
        let (sketched, shortlist) = match self.sketches.as_ref().zip(candidates) {
            Some((sketches, count)) if sketches.points() > 0 => {
                let shortlist = sketches.shortlist(query, count, is_allowed);
                (sketches.points() as u32, shortlist)
            }
            _ => (0, Vec::new()),
        };
        let unsketched = (sketched..points.len() as u32).filter(move |&row| is_allowed(row));
        let rows = shortlist.into_iter().chain(unsketched);
        rows.map(|row| points.get(points.position(row)))
    }
}
