//! Keeping the best of many scored points.

use std::collections::BinaryHeap;

use sottovec_annsearch::{NodeId, Score};

pub(crate) struct Best {
    limit: usize,
    heap: BinaryHeap<(Score, NodeId)>,
}

impl Best {
    pub(crate) fn new(limit: usize) -> Self {
        let heap = BinaryHeap::new();
        Self { limit, heap }
    }

    pub(crate) fn offer(&mut self, score: Score, position: NodeId) {
        let scored = (score, position);
        if self.heap.len() < self.limit {
            self.heap.push(scored);
        } else if let Some(mut worst) = self.heap.peek_mut().filter(|worst| scored < **worst) {
            *worst = scored;
        }
    }

    /// Best first, and ties by position.
    pub(crate) fn into_sorted(self) -> Vec<(Score, NodeId)> {
        self.heap.into_sorted_vec()
    }
}
