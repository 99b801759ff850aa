//! Points in memory, and their exact search.

use std::collections::BinaryHeap;
use std::sync::Arc;

use sottovec_annsearch::{Metric, Score};

use crate::point::StoredId;

const CHUNK_COMPONENTS: usize = 1 << 15;

/// A list of points that only grows. Clones share all but their last chunks, so one is a cheap,
/// fixed view for a merge or an export, and growing never moves what is there.
#[derive(Clone)]
pub(crate) struct Points {
    dimension: usize,
    /// A chunk holds two to this power of rows.
    shift: u32,
    chunks: Vec<Arc<Chunk>>,
    len: usize,
}

#[derive(Clone, Default)]
struct Chunk {
    ids: Vec<StoredId>,
    components: Vec<f32>,
}

impl Points {
    pub(crate) fn new(dimension: usize) -> Self {
        Self {
            dimension,
            shift: (CHUNK_COMPONENTS / dimension).ilog2(),
            chunks: Vec::new(),
            len: 0,
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn vector_bytes(&self) -> usize {
        self.len * self.dimension * size_of::<f32>()
    }

    pub(crate) fn push(&mut self, id: StoredId, vector: impl Iterator<Item = f32>) {
        let rows = 1 << self.shift;
        if self.len.is_multiple_of(rows) {
            // The first grows as it fills, since most collections are small.
            let room = rows.min(self.len);
            self.chunks.push(Arc::new(Chunk {
                ids: Vec::with_capacity(room),
                components: Vec::with_capacity(room * self.dimension),
            }));
        }
        let chunk = Arc::make_mut(&mut self.chunks[self.len >> self.shift]);
        chunk.ids.push(id);
        chunk.components.extend(vector);
        self.len += 1;
    }

    pub(crate) fn get(&self, row: usize) -> (StoredId, &[f32]) {
        let (chunk, place) = (&self.chunks[row >> self.shift], row % (1 << self.shift));
        let vector = &chunk.components[place * self.dimension..][..self.dimension];
        (chunk.ids[place], vector)
    }

    /// The best `limit` of `rows` for a prepared query: best first, and ties by row.
    pub(crate) fn nearest(
        &self,
        metric: Metric,
        query: &[f32],
        rows: impl Iterator<Item = usize>,
        limit: usize,
    ) -> Vec<(Score, usize)> {
        let mut best = BinaryHeap::new();
        for row in rows {
            let scored = (metric.score(query, self.get(row).1), row);
            if best.len() < limit {
                best.push(scored);
            } else if let Some(mut worst) = best.peek_mut().filter(|worst| scored < **worst) {
                *worst = scored;
            }
        }
        best.into_sorted_vec()
    }
}
