//! The proximity graph: Vamana (Subramanya et al., DiskANN, NeurIPS 2019), built in parallel.
//!
//! Linking waits mostly for memory, so it works on compact copies of the vectors, renumbered so
//! that each region's points lie together. In this module a *point* is such a new number.

pub(crate) mod points;
pub(crate) mod prune;
mod vamana;

use rayon::prelude::*;

use self::points::Points;
use self::vamana::{Edges, Scratch, Vamana};
use crate::progress::{BuildStage, Observer, Progress};
use crate::{Layout, Start};

/// The number of points that a thread handles between two reports of progress.
const POINTS_PER_TASK: usize = 64;
/// Trimming a point's edges takes about this fraction of the time of inserting it.
const INSERTION_WORK: usize = 16;

pub(crate) struct Graph {
    medoid: u32,
    point_of_node: Vec<u32>,
    /// For each point, its neighbours as nodes.
    edges: Vec<Edges>,
}

impl Graph {
    /// Links the rows of `vectors`. `shuffled` holds every row's number, in random order, and rows
    /// with the same entry in `regions` are near each other.
    pub(crate) fn build(
        layout: &Layout,
        vectors: &[&[f32]],
        shuffled: &[u32],
        regions: &[u16],
        observer: Observer<'_>,
    ) -> Option<Self> {
        let work = shuffled.len() * (INSERTION_WORK + 1);
        let progress = Progress::new(observer, BuildStage::Linking, work);
        let mut node_of_point = shuffled.to_vec();
        node_of_point.par_sort_by_key(|&node| regions[node as usize]);
        let mut point_of_node = vec![0; shuffled.len()];
        for (point, &node) in (0..).zip(&node_of_point) {
            point_of_node[node as usize] = point;
        }
        let points = Points::new(layout, vectors, shuffled, &node_of_point, &progress)?;
        let medoid = points.medoid();
        let vamana = Vamana::new(&points, medoid, layout.degree(), beam_width(layout));

        // Long edges come from inserting in random order, and speed from inserting neighbours one
        // after another. Waves get both: each is a random sample as large as the graph so far,
        // inserted region by region.
        let mut order: Vec<u32> = shuffled
            .iter()
            .map(|&node| point_of_node[node as usize])
            .collect();
        order.retain(|&point| point != medoid);
        let mut inserted = 0;
        while inserted < order.len() {
            let end = (2 * inserted + 1).min(order.len());
            let wave = &mut order[inserted..end];
            wave.par_sort_unstable();
            wave.par_chunks(POINTS_PER_TASK).try_for_each_init(
                || Scratch::new(points.len()),
                |scratch, task| {
                    task.iter().for_each(|&point| vamana.insert(point, scratch));
                    progress.advance(task.len() * INSERTION_WORK)
                },
            )?;
            inserted = end;
        }

        let edges = vamana.finish(&node_of_point, &progress)?;
        progress.finish()?;
        let medoid = node_of_point.get(medoid as usize).copied().unwrap_or(0);
        Some(Self {
            medoid,
            point_of_node,
            edges,
        })
    }

    pub(crate) fn build_bytes_per_point(layout: &Layout) -> usize {
        Points::bytes_per_point(layout) + Vamana::BYTES_PER_POINT + 3 * size_of::<u32>()
    }

    /// The node from which every insertion started.
    pub(crate) fn medoid(&self) -> u32 {
        self.medoid
    }

    pub(crate) fn neighbours(&self, node: u32) -> &[u32] {
        self.edges[self.point_of_node[node as usize] as usize].as_slice()
    }
}

/// The number of candidates that an insertion keeps.
fn beam_width(layout: &Layout) -> usize {
    match layout.start() {
        // A seeded search starts among the answers, and asks less of the graph.
        Start::Seeded => 64,
        // As in the Onyx paper.
        Start::Medoid => 128,
    }
}
