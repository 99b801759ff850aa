//! The possible neighbours of each new point: found by their hints, then measured in a pass.

use std::ops::Range;

use rayon::prelude::*;

use super::survey::Surveyed;
use super::{Rewriter, Slot};
use crate::NodeSet;
use crate::kernels::Kernels;
use crate::progress::{BuildStage, Observer, Progress};
use crate::ranked::Ranked;
use crate::search::estimator::Estimator;
use crate::search::seed;

/// The candidates of one new point.
pub(super) const COUNT: usize = 48;
pub(super) const BYTES_PER_POINT: usize = COUNT * (size_of::<Ranked>() + size_of::<u32>()) + 48;
/// A point's scan covers this many hints for each square root of the capacity.
const SCANNED_HINTS_FACTOR: usize = 12;
const SCANNED_HINTS_MIN: usize = 4096;
const POINTS_PER_TASK: usize = 64;
/// Fills the places of a point that has too few candidates.
const NO_NODE: u32 = u32::MAX;

/// The second stage of a merge.
pub struct Candidates<'a> {
    surveyed: Surveyed,
    pairs: Pairs,
    /// In the order of `Pairs::new_nodes`.
    new_vectors: Vec<&'a [f32]>,
    next_node: u32,
}

/// Pairs of a new point and a candidate, which can be looked up from either end.
pub(super) struct Pairs {
    /// In the order of their lists, so that one scan leaves the cache ready for the next.
    new_nodes: Vec<u32>,
    /// [`COUNT`] for each new node: a candidate, and its squared distance once that is measured.
    candidates: Vec<Ranked>,
    /// Places in `candidates`, sorted by the node that is there...
    mentions: Vec<u32>,
    /// ...and where each node's start.
    first_mentions: Vec<u32>,
}

impl Pairs {
    fn new(new_nodes: Vec<u32>, candidates: Vec<Ranked>, capacity: u32) -> Self {
        let real = || (0..).zip(&candidates).filter(|(_, c)| c.id() != NO_NODE);
        // Counted two places on, so that filling in leaves each start where it belongs.
        let mut first_mentions = vec![0; capacity as usize + 2];
        real().for_each(|(_, candidate)| first_mentions[candidate.id() as usize + 2] += 1);
        for node in 2..first_mentions.len() {
            first_mentions[node] += first_mentions[node - 1];
        }
        let mut mentions = vec![0; first_mentions[capacity as usize + 1] as usize];
        for (place, candidate) in real() {
            let next = &mut first_mentions[candidate.id() as usize + 1];
            mentions[*next as usize] = place;
            *next += 1;
        }
        Self {
            new_nodes,
            candidates,
            mentions,
            first_mentions,
        }
    }

    fn mentions_of(&self, nodes: Range<u32>) -> &[u32] {
        let [start, end] = [nodes.start, nodes.end].map(|n| self.first_mentions[n as usize]);
        &self.mentions[start as usize..end as usize]
    }

    /// The candidates of a new node.
    pub(super) fn of(&self, surveyed: &Surveyed, node: u32) -> impl Iterator<Item = Ranked> {
        let row = |node: &u32| surveyed.index.row_of(*node);
        let place = self.new_nodes.partition_point(|new| row(new) < row(&node));
        let candidates = self.candidates[place * COUNT..][..COUNT].iter().copied();
        candidates.filter(|candidate| candidate.id() != NO_NODE)
    }

    /// The new nodes that have `node` among their `nearest` candidates.
    pub(super) fn admirers(&self, node: u32, nearest: usize) -> impl Iterator<Item = Ranked> {
        let places = self.mentions_of(node..node + 1).iter();
        places.filter_map(move |&place| {
            let (new, candidate) = (place as usize / COUNT, self.candidates[place as usize]);
            let rivals = self.candidates[new * COUNT..][..COUNT].iter();
            let rank = rivals.filter(|&&rival| rival < candidate).count();
            (rank < nearest).then(|| Ranked::new(candidate.cost(), self.new_nodes[new]))
        })
    }
}

impl<'a> Candidates<'a> {
    pub(super) fn find(
        surveyed: Surveyed,
        new_nodes: Vec<u32>,
        new_vectors: &[&'a [f32]],
        observer: Observer<'_>,
    ) -> Option<Self> {
        let index = &surveyed.index;
        let capacity = index.model.layout.capacity();
        let scanned = (SCANNED_HINTS_FACTOR * capacity.isqrt() as usize).max(SCANNED_HINTS_MIN);
        let mut new: Vec<_> = new_nodes
            .into_iter()
            .zip(new_vectors.iter().copied())
            .collect();
        new.par_sort_by_cached_key(|&(node, _)| index.row_of(node));

        let progress = Progress::new(observer, BuildStage::Linking, new.len());
        let mut candidates = vec![Ranked::new(f32::INFINITY, NO_NODE); new.len() * COUNT];
        (new.par_chunks(POINTS_PER_TASK))
            .zip(candidates.par_chunks_mut(POINTS_PER_TASK * COUNT))
            .try_for_each(|(new, candidates)| {
                for (&(node, vector), places) in new.iter().zip(candidates.chunks_mut(COUNT)) {
                    let estimator = Estimator::new(&index.model, vector);
                    let none = NodeSet::default();
                    let found = seed::seeds(index, &none, &estimator, COUNT + 1, scanned);
                    let others = found.into_iter().filter(|found| found.id() != node);
                    (places.iter_mut().zip(others)).for_each(|(place, other)| *place = other);
                }
                progress.advance(new.len())
            })?;
        progress.finish()?;

        let (new_nodes, new_vectors) = new.into_iter().unzip();
        Some(Self {
            pairs: Pairs::new(new_nodes, candidates, capacity),
            surveyed,
            new_vectors,
            next_node: 0,
        })
    }

    /// Takes the next slots.
    pub fn take(&mut self, slots: &[Slot<'_>]) {
        let nodes = self.next_node..self.next_node + slots.len() as u32;
        self.next_node = nodes.end;
        let (model, geometry) = (&self.surveyed.index.model, &self.surveyed.facts.geometry);
        let (pairs, dimension) = (&self.pairs, model.layout.dimension());
        let measured = pairs.mentions_of(nodes.clone()).par_iter().map_init(
            || (NO_NODE, vec![0.0; dimension], vec![0.0; dimension]),
            |(placed_node, candidate, new), &place| {
                let node = pairs.candidates[place as usize].id();
                if std::mem::replace(placed_node, node) != node {
                    let vector = slots[(node - nodes.start) as usize].vector;
                    let vector = vector.expect("every pass has the same slots");
                    geometry.place_vector(model, vector, candidate);
                }
                geometry.place_vector(model, self.new_vectors[place as usize / COUNT], new);
                let cost = Kernels::best().squared_distance(candidate, new);
                (place, Ranked::new(cost, node))
            },
        );
        for (place, candidate) in measured.collect::<Vec<_>>() {
            self.pairs.candidates[place as usize] = candidate;
        }
    }

    /// Ends the pass.
    pub fn finish(self) -> Rewriter {
        Rewriter::new(self.surveyed, self.pairs)
    }
}
