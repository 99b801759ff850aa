//! Hints for points that came after an index was written, so that a search need not score them all.

use std::sync::Arc;

use crate::Index;
use crate::format::HintRecord;
use crate::kernels::TILE_POINTS;
use crate::model::Model;
use crate::ranked::{self, Ranked};
use crate::search::estimator::Estimator;

/// No graph makes up for what the scan misses, so it covers this share of the points...
const SCANNED_SHARE: usize = 16;
/// ...and at least this many for each that it returns.
const SCANNED_PER_RESULT: usize = 32;

/// The hints of points 0, 1, 2 and so on, by the model of some index, and sorted into its lists.
pub struct Sketches {
    model: Arc<Model>,
    /// For each list, its points and their hint records.
    lists: Vec<(Vec<u32>, Vec<u8>)>,
    list_gains: Vec<f32>,
    points: u32,
}

/// Hints that are ready to be added.
pub struct Sketched(Vec<u8>);

impl Sketches {
    /// Sketching fewer points than this at once takes no less time.
    pub const BATCH_POINTS: usize = TILE_POINTS;

    /// No points yet. It keeps the index's model, but not the index.
    pub fn new(index: &Index) -> Self {
        let lists = index.model.layout.lists();
        Self {
            model: Arc::clone(&index.model),
            lists: vec![Default::default(); lists],
            list_gains: vec![0.0; lists],
            points: 0,
        }
    }

    /// The number of points that have been added.
    pub fn points(&self) -> usize {
        self.points as usize
    }

    /// The slow half of adding prepared vectors, which can run beside searches.
    pub fn sketch(&self, vectors: &[&[f32]]) -> Sketched {
        let tiles = vectors.chunks(TILE_POINTS);
        Sketched(
            tiles
                .flat_map(|tile| self.model.hint_records(tile))
                .collect(),
        )
    }

    /// Adds the next points, which this same object has sketched.
    pub fn add(&mut self, sketched: &Sketched) {
        for bytes in sketched.0.chunks(self.model.layout.hint_record_bytes()) {
            let HintRecord { list, hint } = HintRecord::trusted(bytes);
            let (points, records) = &mut self.lists[usize::from(list)];
            points.push(self.points);
            records.extend(bytes);
            let gain = &mut self.list_gains[usize::from(list)];
            *gain = gain.max(hint.gain.value());
            self.points += 1;
        }
    }

    /// The `count` live points that look best for a prepared query, or all if there are fewer, in
    /// no particular order.
    pub fn shortlist(
        &self,
        query: &[f32],
        count: usize,
        is_live: impl Fn(u32) -> bool,
    ) -> Vec<u32> {
        let estimator = Estimator::new(&self.model, query);
        let record_bytes = self.model.layout.hint_record_bytes();
        let enough = (self.points() / SCANNED_SHARE).max(count * SCANNED_PER_RESULT);
        let mut scanned = Vec::new();
        for list in estimator.rank_lists(&self.list_gains) {
            let (points, records) = &self.lists[list];
            for (&point, record) in points.iter().zip(records.chunks_exact(record_bytes)) {
                if is_live(point) {
                    let cost = estimator.traversal_cost(list, HintRecord::trusted(record).hint);
                    scanned.push(Ranked::new(cost, point));
                }
            }
            if scanned.len() >= enough {
                break;
            }
        }
        ranked::keep_lowest(&mut scanned, count);
        scanned.into_iter().map(Ranked::id).collect()
    }
}
