//! A search, as a machine that names the nodes it wants and is handed their blocks.
//!
//! The size of every step comes from the [`Schedule`], in [`Search::want`] and nowhere else. The
//! submodules see the data, but decide only which nodes fill the places.

pub(crate) mod estimator;
mod frontier;
mod matches;
mod scope;
pub(crate) mod seed;
mod table;
mod traversal;

use std::iter;
use std::sync::Arc;

use self::scope::Scope;
pub(crate) use self::table::TableMaker;
use self::traversal::Traversal;
use crate::format::TraversalBlock;
use crate::{Index, Layout, NodeId, NodeSet, Schedule, Score};

/// What a search needs next. Each `None` is padding, for which the caller makes a dummy access.
#[derive(Clone, Copy)]
pub enum Step<'a> {
    /// These nodes' traversal blocks, for [`Search::traversed`].
    Traverse(&'a [Option<NodeId>]),
    /// These nodes' vectors, for [`Search::refined`].
    Refine(&'a [Option<NodeId>]),
    /// Nothing: [`Search::into_hits`] has the result.
    Done,
}

/// A point that a search found.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Hit {
    /// The point.
    pub node: NodeId,
    /// Its position in the [`Step::Refine`].
    pub refinement: usize,
    /// From the whole vector.
    pub score: Score,
}

/// One search in progress. Every call must be given the same [`Index`].
pub struct Search {
    layout: Layout,
    schedule: Schedule,
    limit: usize,
    query: Vec<f32>,
    traversal: Traversal,
    phase: Phase,
    wanted: Vec<Option<NodeId>>,
    hits: Vec<Hit>,
}

#[derive(Clone, Copy, Eq, PartialEq)]
enum Phase {
    Traverse { round: usize },
    Refine,
    Done,
}

impl Search {
    /// Starts a search for the best `limit` points that are not `dead`, by the
    /// [`Layout::schedule`] for `effort`.
    ///
    /// # Panics
    ///
    /// If `query`, which must be finite but need not be prepared, has the wrong dimension.
    pub fn new(
        index: &Index,
        dead: Arc<NodeSet>,
        query: &[f32],
        limit: usize,
        effort: Option<usize>,
    ) -> Self {
        let schedule = index.model.layout.schedule(limit, effort);
        Self::start(index, Scope::AllBut(dead), query, limit, schedule)
    }

    /// Starts a search for the best `limit` points among the `allowed`, by the
    /// [`Layout::filtered_schedule`] for `effort`. Nodes that the index lacks are ignored.
    ///
    /// # Panics
    ///
    /// As [`Self::new`] does.
    pub fn filtered(
        index: &Index,
        allowed: Arc<NodeSet>,
        query: &[f32],
        limit: usize,
        effort: Option<usize>,
    ) -> Self {
        let schedule = index.model.layout.filtered_schedule(limit, effort);
        Self::start(index, Scope::Only(allowed), query, limit, schedule)
    }

    fn start(index: &Index, scope: Scope, query: &[f32], limit: usize, schedule: Schedule) -> Self {
        let layout = index.model.layout;
        assert_eq!(
            query.len(),
            layout.dimension(),
            "the query has the wrong dimension"
        );
        let mut query = query.to_vec();
        layout.metric().prepare(&mut query);
        let mut search = Self {
            layout,
            schedule,
            limit,
            traversal: Traversal::new(index, scope, &query, limit, &schedule),
            query,
            phase: Phase::Traverse { round: 0 },
            wanted: Vec::new(),
            hits: Vec::new(),
        };
        search.want(index, 0);
        search
    }

    /// What the search needs next.
    pub fn step(&self) -> Step<'_> {
        match self.phase {
            Phase::Traverse { .. } => Step::Traverse(&self.wanted),
            Phase::Refine => Step::Refine(&self.wanted),
            Phase::Done => Step::Done,
        }
    }

    /// Answers a [`Step::Traverse`] with a block for each entry. Those for padding are ignored.
    ///
    /// # Panics
    ///
    /// If that is not the current step, or `blocks` has the wrong length.
    pub fn traversed(&mut self, index: &Index, blocks: &[u8]) {
        let Phase::Traverse { round } = self.phase else {
            panic!("the search did not ask for traversal blocks");
        };
        let block_bytes = self.layout.traversal_block_bytes();
        assert_eq!(
            blocks.len(),
            self.wanted.len() * block_bytes,
            "each entry needs one block"
        );
        let entries = self.wanted.iter().zip(blocks.chunks_exact(block_bytes));
        let visited: Vec<_> = entries
            .filter_map(|(&node, block)| Some((node?.0, TraversalBlock::read(&self.layout, block))))
            .collect();
        self.traversal.visit(index, &visited);
        if round + 1 < self.schedule.traversal_rounds() {
            self.traversal.expand(index, &visited);
        }
        self.want(index, round + 1);
    }

    /// Answers the [`Step::Refine`] with a vector for each entry. Those for padding are ignored.
    ///
    /// # Panics
    ///
    /// If that is not the current step, or `vectors` has the wrong length.
    pub fn refined(&mut self, vectors: &[f32]) {
        assert!(
            self.phase == Phase::Refine,
            "the search did not ask for vectors"
        );
        let (metric, dimension) = (self.layout.metric(), self.layout.dimension());
        assert_eq!(
            vectors.len(),
            self.wanted.len() * dimension,
            "each entry needs one vector"
        );
        let entries = self
            .wanted
            .iter()
            .zip(vectors.chunks_exact(dimension))
            .enumerate();
        let hits = entries.filter_map(|(refinement, (&node, vector))| {
            Some(Hit {
                node: node?,
                refinement,
                score: metric.score(&self.query, vector),
            })
        });
        self.hits = hits.collect();
        self.hits.sort_unstable_by_key(|hit| (hit.score, hit.node));
        self.hits.truncate(self.limit);
        self.phase = Phase::Done;
    }

    /// As many hits as the limit, or all the live or allowed points if there are fewer: best
    /// first, and ties by node.
    ///
    /// # Panics
    ///
    /// If the current step is not [`Step::Done`].
    pub fn into_hits(self) -> Vec<Hit> {
        assert!(self.phase == Phase::Done, "the search has not finished");
        self.hits
    }

    /// Sets up the step that follows `round` finished rounds, padded to its scheduled size.
    fn want(&mut self, index: &Index, round: usize) {
        self.wanted.clear();
        let accesses = if round < self.schedule.traversal_rounds() {
            self.phase = Phase::Traverse { round };
            let accesses = self.schedule.round_accesses(round);
            let nodes = iter::from_fn(|| self.traversal.next_node(index)).take(accesses);
            self.wanted.extend(nodes.map(NodeId).map(Some));
            accesses
        } else {
            self.phase = Phase::Refine;
            let accesses = self.schedule.refinement_accesses();
            self.wanted
                .extend(self.traversal.prune(accesses).map(NodeId).map(Some));
            accesses
        };
        self.wanted.resize(accesses, None);
    }
}
