//! A collection in memory: a loaded snapshot, less its dead points, and the deltas on top of it.

mod base;
mod delta;
mod ids;
mod orams;
mod points;

use std::sync::Arc;

use sottovec_annsearch::{NodeId, NodeSet, Score};

pub(crate) use self::base::{Base, Vectors};
pub(crate) use self::delta::{Delta, Rows};
pub(crate) use self::orams::Orams;
pub(crate) use self::points::Points;
use crate::point::{StoredId, point_id, point_vector};
use crate::stored::Edit;
use crate::{Hit, Query};

/// An id has at most one live point, in one of the three layers.
pub(crate) struct Contents {
    pub(crate) base: Arc<Base>,
    /// Slots whose points were deleted or replaced. A search keeps the set that it started with.
    pub(crate) dead: Arc<NodeSet>,
    /// The writes that are being merged.
    pub(crate) frozen: Option<Delta>,
    pub(crate) active: Delta,
    pub(crate) points: usize,
}

/// Where a live point is.
pub(crate) enum Place<'a> {
    Memory(&'a [f32]),
    Oram(NodeId),
}

impl Contents {
    pub(crate) fn new(base: Base) -> Self {
        Self {
            dead: Arc::default(),
            frozen: None,
            active: Delta::new(base.layout().dimension(), base.new_sketches()),
            points: base.ids.points(),
            base: Arc::new(base),
        }
    }

    pub(crate) fn apply(&mut self, edits: &[Edit<'_>]) {
        for &edit in edits {
            match edit {
                Edit::Upsert(point) => {
                    self.kill(point_id(point));
                    self.active.push(point_id(point), point_vector(point));
                    self.points += 1;
                }
                Edit::Delete(id) => {
                    self.kill(id);
                    self.active.note_deletion(id);
                }
                Edit::Clear => {
                    self.dead = Arc::new(NodeSet::first(self.base.layout().capacity()));
                    self.frozen.iter_mut().for_each(Delta::kill_all);
                    self.active.clear();
                    self.points = 0;
                }
            }
        }
    }

    fn kill(&mut self, id: StoredId) {
        let existed = self.active.kill(id)
            || self.frozen.as_mut().is_some_and(|delta| delta.kill(id))
            || (self.base.ids.slot_of(id))
                .is_some_and(|slot| Arc::make_mut(&mut self.dead).insert(slot));
        self.points -= usize::from(existed);
    }

    /// Sets the active delta aside for a merge.
    pub(crate) fn freeze(&mut self) {
        let sketches = self
            .base
            .new_sketches()
            .filter(|_| !self.active.has_cleared);
        let fresh = Delta::new(self.base.layout().dimension(), sketches);
        let earlier = self
            .frozen
            .replace(std::mem::replace(&mut self.active, fresh));
        assert!(earlier.is_none(), "one merge runs at a time");
    }

    /// The slots of a merge's result that the writes made meanwhile have killed.
    pub(crate) fn dead_in(&self, merged: &Base) -> NodeSet {
        if self.active.has_cleared {
            return NodeSet::first(merged.layout().capacity());
        }
        let mut dead = NodeSet::default();
        for slot in (self.active.named_ids()).filter_map(|id| merged.ids.slot_of(id)) {
            dead.insert(slot);
        }
        dead
    }

    pub(crate) fn deltas(&self) -> impl Iterator<Item = &Delta> {
        self.frozen.iter().chain([&self.active])
    }

    pub(crate) fn locate(&self, id: StoredId) -> Option<Place<'_>> {
        if let Some(vector) = self.deltas().find_map(|delta| delta.vector(id)) {
            return Some(Place::Memory(vector));
        }
        let slot = (self.base.ids.slot_of(id)).filter(|&slot| !self.dead.contains(slot))?;
        Some(match &self.base.vectors {
            Vectors::Resident(points) => Place::Memory(points.get(slot.0 as usize).1),
            Vectors::Oblivious(_) => Place::Oram(slot),
        })
    }

    /// The best hits of each layer that is in memory, oldest layer first. A delta that goes by
    /// hints scores so many `candidates` exactly.
    pub(crate) fn scan(&self, query: &Query, candidates: usize) -> Vec<(Score, Hit)> {
        let (metric, mut vector) = (self.base.layout().metric(), query.vector.clone());
        metric.prepare(&mut vector);
        let mut hits = Vec::new();
        let mut add = |points: &Points, found: Vec<(Score, usize)>| {
            hits.extend(found.into_iter().filter_map(|(score, row)| {
                let (id, vector) = points.get(row);
                let vector = query.with_vectors.then(|| vector.to_vec());
                Hit::new(id, score, vector)
            }));
        };
        if let Vectors::Resident(points) = &self.base.vectors {
            let is_live = |&slot: &usize| {
                points.get(slot).0 != StoredId::NONE && !self.dead.contains(NodeId(slot as u32))
            };
            let slots = (0..points.len()).filter(is_live);
            add(points, points.nearest(metric, &vector, slots, query.limit));
        }
        for delta in self.deltas() {
            let found = delta.nearest(metric, &vector, query.limit, candidates);
            add(&delta.rows.points, found);
        }
        hits
    }
}
