//! Keeping the best of many scored points.

use std::collections::BinaryHeap;

use sottovec_annsearch::{NodeId, Score};

use crate::point::StoredId;

/// How points of equal score are ordered.
#[derive(Clone, Copy)]
pub(crate) enum Ties {
    /// An order that no merge changes.
    ById,
    /// The order in which a walk through the graph meets equal points, so that its pages fit together.
    ByPosition,
}

/// Sorts the better point first.
pub(crate) type Rank = (Score, StoredId, NodeId);

impl Ties {
    pub(crate) fn rank(self, score: Score, id: StoredId, position: NodeId) -> Rank {
        match self {
            Self::ById => (score, id, position),
            Self::ByPosition => (score, StoredId::NONE, position),
        }
    }
}

pub(crate) struct Best {
    limit: usize,
    ties: Ties,
    heap: BinaryHeap<Rank>,
}

impl Best {
    pub(crate) fn new(limit: usize, ties: Ties) -> Self {
        let heap = BinaryHeap::new();
        Self { limit, ties, heap }
    }

    pub(crate) fn offer(&mut self, score: Score, id: StoredId, position: NodeId) {
        let rank = self.ties.rank(score, id, position);
        if self.heap.len() < self.limit {
            self.heap.push(rank);
        } else if let Some(mut worst) = self.heap.peek_mut().filter(|worst| rank < **worst) {
            *worst = rank;
        }
    }

    /// In no particular order.
    pub(crate) fn into_scored(self) -> impl Iterator<Item = (Score, NodeId)> {
        (self.heap.into_iter()).map(|(score, _, position)| (score, position))
    }
}
