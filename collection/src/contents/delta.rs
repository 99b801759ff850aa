//! The points that were written since a snapshot.

use std::collections::HashMap;

use sottovec_annsearch::{Metric, NodeId, NodeSet, Score, Sketched, Sketches};

use super::Points;
use crate::point::StoredId;

/// Up to this size, scoring every point is no slower than going by their hints.
const EXACT_BYTES_MAX: usize = 4 << 20;
/// The most points that are sketched in one go, which bounds the memory that takes.
const SKETCHED_AT_ONCE: usize = 8192;

/// Every upsert adds a row, even if it replaces one, so the number of rows is public.
pub(crate) struct Delta {
    pub(crate) rows: Rows,
    /// Each id that a write has named, with its row unless it was deleted last.
    latest: HashMap<StoredId, Option<u32>>,
    /// Whether a write deleted everything that came before.
    pub(crate) has_cleared: bool,
    /// Hints of the first rows, if the snapshot has a model.
    sketches: Option<Sketches>,
}

/// A delta's points. A clone is a cheap, fixed view.
#[derive(Clone)]
pub(crate) struct Rows {
    pub(crate) points: Points,
    dead: NodeSet,
}

impl Rows {
    pub(crate) fn is_live(&self, row: usize) -> bool {
        !self.dead.contains(NodeId(row as u32))
    }

    pub(crate) fn live(&self) -> impl Iterator<Item = (StoredId, &[f32])> {
        let rows = (0..self.points.len()).filter(|&row| self.is_live(row));
        rows.map(|row| self.points.get(row))
    }
}

impl Delta {
    pub(crate) fn new(dimension: usize, sketches: Option<Sketches>) -> Self {
        Self {
            rows: Rows {
                points: Points::new(dimension),
                dead: NodeSet::default(),
            },
            latest: HashMap::new(),
            has_cleared: false,
            sketches,
        }
    }

    /// The ids whose older points this delta replaces or deletes.
    pub(crate) fn named_ids(&self) -> impl Iterator<Item = StoredId> {
        self.latest.keys().copied()
    }

    pub(crate) fn names(&self, id: StoredId) -> bool {
        self.latest.contains_key(&id)
    }

    pub(crate) fn vector(&self, id: StoredId) -> Option<&[f32]> {
        let row = (*self.latest.get(&id)?)? as usize;
        self.rows.is_live(row).then(|| self.rows.points.get(row).1)
    }

    /// Deletes this delta's point of that id, and says whether there was one.
    pub(crate) fn kill(&mut self, id: StoredId) -> bool {
        let row = self.latest.get(&id).copied().flatten();
        row.is_some_and(|row| self.rows.dead.insert(NodeId(row)))
    }

    pub(crate) fn kill_all(&mut self) {
        self.rows.dead = NodeSet::first(self.rows.points.len() as u32);
    }

    /// Deletes all that came before. What comes next may be nothing like what the model knows.
    pub(crate) fn clear(&mut self) {
        self.kill_all();
        (self.has_cleared, self.sketches) = (true, None);
    }

    /// Adds a point whose id has no live row.
    pub(crate) fn push(&mut self, id: StoredId, vector: impl Iterator<Item = f32>) {
        self.latest.insert(id, Some(self.rows.points.len() as u32));
        self.rows.points.push(id, vector);
    }

    pub(crate) fn note_deletion(&mut self, id: StoredId) {
        self.latest.insert(id, None);
    }

    /// Hints for the next rows that lack them, if they are worth making.
    pub(crate) fn sketch(&self) -> Option<Sketched> {
        let (sketches, points) = (self.sketches.as_ref()?, &self.rows.points);
        let count = (points.len() - sketches.points()).min(SKETCHED_AT_ONCE);
        let rows = (sketches.points()..).take(count - count % Sketches::BATCH_POINTS);
        let vectors: Vec<_> = rows.map(|row| points.get(row).1).collect();
        (!vectors.is_empty() && points.vector_bytes() > EXACT_BYTES_MAX)
            .then(|| sketches.sketch(&vectors))
    }

    pub(crate) fn add_sketches(&mut self, sketched: &Sketched) {
        if let Some(sketches) = &mut self.sketches {
            sketches.add(sketched);
        }
    }

    /// The best `limit` live rows for a prepared query, from among so many `candidates`.
    pub(crate) fn nearest(
        &self,
        metric: Metric,
        query: &[f32],
        limit: usize,
        candidates: usize,
    ) -> Vec<(Score, usize)> {
        let Rows { points, .. } = &self.rows;
        let sketches = self.sketches.as_ref().filter(|s| s.points() > 0);
        let is_live = |row: u32| self.rows.is_live(row as usize);
        let shortlist = sketches.map(|sketches| sketches.shortlist(query, candidates, is_live));
        let unsketched = sketches.map_or(0, Sketches::points) as u32..points.len() as u32;
        let rows = (shortlist.into_iter().flatten()).chain(unsketched.filter(|&row| is_live(row)));
        points.nearest(metric, query, rows.map(|row| row as usize), limit)
    }
}
