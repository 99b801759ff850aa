//! From vectors to everything that an index stores.

use std::ops::ControlFlow;

use rand::prelude::*;
use rayon::prelude::*;

use crate::format::{HintRecord, TraversalBlock};
use crate::graph::Graph;
use crate::kernels::TILE_POINTS;
use crate::kmeans::{self, Centroids};
use crate::model::Model;
use crate::progress::{BuildStage, Progress};
use crate::{Layout, NodeId};

/// The number of clusters that [`find_regions`] makes.
const REGIONS: usize = 1024;

/// A finished build, ready to be written out.
pub struct Built {
    model: Model,
    hint_records: Vec<u8>,
    pruning_hints: Vec<u8>,
    graph: Graph,
}

/// Trains, encodes and links `vectors`, on the current rayon pool.
///
/// `vectors` are prepared and finite, and number `i` becomes node `i`. `seed` decides the hints,
/// and on a pool of one thread the graph too. `progress` is called often, by one thread at a time,
/// with the fraction of a stage that is done. If it breaks, the build stops and returns `None`.
///
/// Training copies a sample of about `sample_bytes` at most. Less makes slightly worse hints.
///
/// # Panics
///
/// If `vectors` has one of the wrong dimension, or more than the capacity.
pub fn build(
    layout: &Layout,
    vectors: &[&[f32]],
    sample_bytes: usize,
    seed: u64,
    progress: &(dyn Fn(BuildStage, f32) -> ControlFlow<()> + Sync),
) -> Option<Built> {
    let rows = vectors.len();
    assert!(
        (vectors.iter()).all(|vector| vector.len() == layout.dimension()),
        "a vector has the wrong dimension"
    );
    assert!(
        rows <= layout.capacity() as usize,
        "there are more vectors than slots"
    );

    let mut shuffled: Vec<u32> = (0..rows as u32).collect();
    shuffled.shuffle(&mut StdRng::seed_from_u64(seed));
    let sample = |rows| gather(vectors, &shuffled[..shuffled.len().min(rows)]);
    let mut model = Model::train(
        layout,
        sample(Model::training_rows(layout, sample_bytes)).concat(),
        progress,
    )?;

    let encoding = Progress::new(progress, BuildStage::Encoding, rows);
    let (record_bytes, pruning_bytes) = (layout.hint_record_bytes(), layout.pruning_record_bytes());
    let mut hint_records = vec![0; rows * record_bytes];
    let mut pruning_hints = vec![0; rows * pruning_bytes];
    (vectors.par_chunks(TILE_POINTS))
        .zip(hint_records.par_chunks_mut(TILE_POINTS * record_bytes))
        .zip(pruning_hints.par_chunks_mut(TILE_POINTS * pruning_bytes))
        .try_for_each(|((vectors, records), pruning_hints)| {
            records.copy_from_slice(&model.hint_records(vectors));
            let records = records.chunks_exact(record_bytes).map(HintRecord::trusted);
            pruning_hints.copy_from_slice(&model.pruning_hints(vectors, records));
            encoding.advance(vectors.len())
        })?;
    let regions = match layout.lists() {
        1 => find_regions(&model, vectors, &sample(32 * REGIONS), &encoding)?,
        _ => hint_records
            .chunks_exact(record_bytes)
            .map(|record| HintRecord::trusted(record).list)
            .collect(),
    };
    encoding.finish()?;

    let graph = Graph::build(layout, vectors, &shuffled, &regions, progress)?;
    model.medoid = graph.medoid();
    Some(Built {
        model,
        hint_records,
        pruning_hints,
        graph,
    })
}

fn gather<'a>(vectors: &[&'a [f32]], rows: &[u32]) -> Vec<&'a [f32]> {
    rows.iter().map(|&row| vectors[row as usize]).collect()
}

/// Clusters the vectors of an index with no lists, only so that linking uses the cache well.
fn find_regions(
    model: &Model,
    vectors: &[&[f32]],
    sample: &[&[f32]],
    progress: &Progress<'_>,
) -> Option<Vec<u16>> {
    let dimension = model.layout.dimension();
    let sample = model.space.project_rows(sample.iter().copied());
    let centroids = Centroids::train(&sample, dimension, REGIONS, progress)?;
    let mut regions = vec![0; vectors.len()];
    (vectors.par_chunks(TILE_POINTS))
        .zip(regions.par_chunks_mut(TILE_POINTS))
        .try_for_each(|(vectors, regions)| {
            let rows = model.space.project_rows(vectors.iter().copied());
            let tile = kmeans::tile(&rows, dimension);
            for (region, nearest) in regions.iter_mut().zip(centroids.nearest(&tile)) {
                *region = nearest as u16;
            }
            progress.advance(0)
        })?;
    Some(regions)
}

impl Built {
    /// The model, of [`Layout::model_bytes`] bytes.
    pub fn model(&self) -> Vec<u8> {
        self.model.to_bytes()
    }

    /// Writes a node's hint record, or zeros for a slot past the last row.
    ///
    /// # Panics
    ///
    /// If `out` does not have [`Layout::hint_record_bytes`] bytes.
    pub fn write_hint_record(&self, node: NodeId, out: &mut [u8]) {
        let record_bytes = self.model.layout.hint_record_bytes();
        assert_eq!(
            out.len(),
            record_bytes,
            "the buffer is not the size of a hint record"
        );
        match self
            .hint_records
            .chunks_exact(record_bytes)
            .nth(node.0 as usize)
        {
            Some(record) => out.copy_from_slice(record),
            None => out.fill(0),
        }
    }

    /// Writes a node's traversal block, or zeros for a slot past the last row.
    ///
    /// # Panics
    ///
    /// If `out` does not have [`Layout::traversal_block_bytes`] bytes.
    pub fn write_traversal_block(&self, node: NodeId, out: &mut [u8]) {
        let layout = &self.model.layout;
        assert_eq!(
            out.len(),
            layout.traversal_block_bytes(),
            "the buffer is not the size of a block"
        );
        match self
            .pruning_hints
            .chunks_exact(layout.pruning_record_bytes())
            .nth(node.0 as usize)
        {
            Some(hint) => TraversalBlock::write(layout, self.graph.neighbours(node.0), hint, out),
            None => out.fill(0),
        }
    }
}

/// The peak comes either in training, or at the end of linking.
pub(crate) fn memory_bytes(layout: &Layout, sample_bytes: usize) -> u64 {
    let points = u64::from(layout.capacity());
    let training = Model::training_memory_bytes(layout, sample_bytes);
    let hints = layout.hint_record_bytes() + layout.pruning_record_bytes() + size_of::<u16>();
    let linking = points * (hints + Graph::build_bytes_per_point(layout)) as u64;
    2 * layout.model_bytes() as u64 + points * size_of::<u32>() as u64 + training.max(linking)
}
