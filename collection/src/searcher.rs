//! Drives searches through a collection's ORAMs, a round at a time, in shared batches.
//!
//! A search's rounds follow from its limit and effort, so the batches follow from those and from
//! when the searches arrived.

use sottovec_annsearch::{Index, Layout, NodeId, Search, Step};
use sottovec_oram::{Access, BlockId, Oram, OramError};

use crate::{Error, Hit, Query, snapshot};

/// Searches join a round until their refinements together pass this, which bounds its memory.
const REFINEMENTS_AT_ONCE: usize = 1024;

/// Takes a search's outcome.
pub(crate) type Reply = Box<dyn FnOnce(Result<Vec<Hit>, Error>) + Send>;

/// A loaded collection, and the searches that are under way in it.
pub(crate) struct Searcher {
    layout: Layout,
    index: Index,
    traversal: Oram,
    refinement: Oram,
    running: Vec<Running>,
}

/// It has no way to be cancelled: a search that ended early would show where it had got to.
struct Running {
    search: Search,
    refinements: usize,
    with_vectors: bool,
    reply: Reply,
}

impl Searcher {
    pub(crate) fn new(layout: Layout, index: Index, traversal: Oram, refinement: Oram) -> Self {
        Self {
            layout,
            index,
            traversal,
            refinement,
            running: Vec::new(),
        }
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.running.is_empty()
    }

    pub(crate) fn has_room(&self) -> bool {
        self.running
            .iter()
            .map(|running| running.refinements)
            .sum::<usize>()
            < REFINEMENTS_AT_ONCE
    }

    /// Seeds a search for a query that has been checked.
    pub(crate) fn start(&mut self, query: &Query, reply: Reply) {
        self.running.push(Running {
            search: Search::new(&self.index, &query.vector, query.limit, query.effort),
            refinements: self
                .layout
                .schedule(query.limit, query.effort)
                .refinement_accesses(),
            with_vectors: query.with_vectors,
            reply,
        });
    }

    /// Takes every search a round further, and answers those that end.
    pub(crate) fn advance(&mut self) -> Result<(), OramError> {
        self.traverse()?;
        self.refine()
    }

    /// Discards the ORAMs, and returns the searches that they leave unanswered.
    pub(crate) fn discard(self) -> Vec<Reply> {
        self.running
            .into_iter()
            .map(|running| running.reply)
            .collect()
    }

    fn traverse(&mut self) -> Result<(), OramError> {
        let block_bytes = self.layout.traversal_block_bytes();
        let wanted = self.running.iter().flat_map(Running::traversal_round);
        let blocks = fetch(&mut self.traversal, wanted, block_bytes)?;
        let mut rest = &blocks[..];
        for running in &mut self.running {
            let own;
            (own, rest) = rest.split_at(running.traversal_round().len() * block_bytes);
            if !own.is_empty() {
                running.search.traversed(&self.index, own);
            }
        }
        Ok(())
    }

    fn refine(&mut self) -> Result<(), OramError> {
        let point_bytes = snapshot::point_bytes(&self.layout);
        let wanted = self.running.iter().flat_map(Running::refinement_round);
        let points = fetch(&mut self.refinement, wanted, point_bytes)?;
        let mut rest = &points[..];
        for running in self
            .running
            .extract_if(.., |running| !running.refinement_round().is_empty())
        {
            let own;
            (own, rest) = rest.split_at(running.refinement_round().len() * point_bytes);
            running.answer(own, point_bytes);
        }
        Ok(())
    }
}

impl Running {
    fn traversal_round(&self) -> &[Option<NodeId>] {
        match self.search.step() {
            Step::Traverse(nodes) => nodes,
            _ => &[],
        }
    }

    fn refinement_round(&self) -> &[Option<NodeId>] {
        match self.search.step() {
            Step::Refine(nodes) => nodes,
            _ => &[],
        }
    }

    fn answer(mut self, points: &[u8], point_bytes: usize) {
        let mut vectors = Vec::with_capacity(points.len() / size_of::<f32>());
        for point in points.chunks(point_bytes) {
            vectors.extend(snapshot::point_vector(point));
        }
        self.search.refined(&vectors);
        let hits = self.search.into_hits().into_iter().filter_map(|hit| {
            let point = &points[hit.refinement * point_bytes..][..point_bytes];
            Some(Hit {
                // The load has checked every id, and the index names no empty slot.
                id: snapshot::point_id(point).ok()??,
                score: hit.score,
                vector: self
                    .with_vectors
                    .then(|| snapshot::point_vector(point).collect()),
            })
        });
        (self.reply)(Ok(hits.collect()));
    }
}

fn fetch<'a>(
    oram: &mut Oram,
    wanted: impl Iterator<Item = &'a Option<NodeId>>,
    block_bytes: usize,
) -> Result<Vec<u8>, OramError> {
    let access =
        |node: &Option<NodeId>| node.map_or(Access::Padding, |node| Access::Read(BlockId(node.0)));
    let accesses: Vec<_> = wanted.map(access).collect();
    let mut blocks = vec![0; accesses.len() * block_bytes];
    oram.access(&accesses, &mut blocks)?;
    Ok(blocks)
}
