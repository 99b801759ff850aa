//! Drives searches and retrievals through a collection's ORAMs, a round at a time, in shared batches.
//!
//! A read sees the collection as it was when the read started. Its rounds follow from its limit and
//! effort, or from the number of ids that it names, wherever its points turn out to be. So the
//! batches follow from those and from when the reads arrived.

use std::collections::HashSet;
use std::sync::Arc;

use sottovec_annsearch::{Index, Layout, NodeId, Score, Search, Step};
use sottovec_oram::{Access, BlockId, Oram, OramError};

use super::Engine;
use crate::contents::{Base, Contents, Orams, Place};
use crate::error::Cause;
use crate::point::{point_bytes, point_id, point_vector};
use crate::query::MAX_EFFORT;
use crate::{Error, Hit, Point, PointId, Query, lock};

/// Reads join a round until their refinements together pass this, which bounds its memory.
const REFINEMENTS_AT_ONCE: usize = 1024;
/// A delta scores this many points exactly for each traversal access. They cost no I/O.
const DELTA_CANDIDATES_PER_ACCESS: usize = 3;

/// Takes a read's outcome.
type Reply<T> = Box<dyn FnOnce(Result<Vec<T>, Error>) + Send>;

/// A read that has been checked.
pub(crate) enum Task {
    Search(Query, Reply<Hit>),
    Retrieve(Vec<PointId>, Reply<Point>),
}

impl Task {
    pub(crate) fn refuse(self, error: impl Into<Error>) {
        match self {
            Self::Search(_, reply) => reply(Err(error.into())),
            Self::Retrieve(_, reply) => reply(Err(error.into())),
        }
    }
}

/// The reads that are under way. None can be cancelled: one that ended early would show where it
/// had got to.
#[derive(Default)]
pub(crate) struct Reader {
    running: Vec<Running>,
}

struct Running {
    task: Task,
    /// What it started on, which a merge may have replaced since.
    base: Arc<Base>,
    refinements: usize,
    state: State,
}

enum State {
    Search {
        /// `None` if the snapshot is resident.
        walk: Option<Box<Search>>,
        in_memory: Vec<(Score, Hit)>,
    },
    /// Each has an entry for every id that was named.
    Retrieve {
        wanted: Vec<Option<NodeId>>,
        in_memory: Vec<Option<Vec<f32>>>,
    },
}

impl Reader {
    pub(crate) fn is_idle(&self) -> bool {
        self.running.is_empty()
    }

    pub(crate) fn has_room(&self) -> bool {
        let refinements = self.running.iter().map(|running| running.refinements);
        refinements.sum::<usize>() < REFINEMENTS_AT_ONCE
    }

    /// Does all of a read that needs no disk.
    pub(crate) fn start(&mut self, engine: &Engine, task: Task) {
        let started = engine.view(|contents| {
            let (state, refinements) = match &task {
                Task::Search(query, _) => start_search(contents, query, engine.effort()),
                Task::Retrieve(ids, _) => (start_retrieval(contents, ids), ids.len()),
            };
            (Arc::clone(&contents.base), state, refinements)
        });
        let (base, state, refinements) = match started {
            Ok(started) => started,
            Err(cause) => return task.refuse(cause),
        };
        let running = Running {
            task,
            base,
            refinements,
            state,
        };
        match running.base.oblivious() {
            Some(_) => self.running.push(running),
            None => running.answer(&[]),
        }
    }

    /// Takes the reads of the oldest snapshot a round further, and answers those that end.
    ///
    /// A failure discards its ORAMs, and the caller must [fail](Self::fail_all) the reads.
    pub(crate) fn advance(&mut self) -> Result<(), Cause> {
        let Some(base) = self.running.first().map(|first| Arc::clone(&first.base)) else {
            return Ok(());
        };
        let oblivious = base.oblivious().expect("other reads end as they start");
        let mut orams = lock(&oblivious.orams);
        let outcome = (orams.as_mut().ok_or(OramError::Discarded)).and_then(|orams| {
            let Orams {
                traversal,
                refinement,
            } = orams;
            self.traverse(&base, &oblivious.index, traversal)?;
            self.refine(&base, refinement)
        });
        outcome.map_err(|cause| {
            *orams = None;
            Cause::SearchFailed(cause)
        })
    }

    pub(crate) fn fail_all(&mut self, error: &Error) {
        (self.running.drain(..)).for_each(|running| running.task.refuse(error.clone()));
    }

    fn on<'a>(&'a mut self, base: &'a Arc<Base>) -> impl Iterator<Item = &'a mut Running> {
        (self.running.iter_mut()).filter(|running| Arc::ptr_eq(&running.base, base))
    }

    fn traverse(
        &mut self,
        base: &Arc<Base>,
        index: &Index,
        oram: &mut Oram,
    ) -> Result<(), OramError> {
        let block_bytes = base.layout().traversal_block_bytes();
        let wanted = self.on(base).flat_map(|running| running.traversal_round());
        let blocks = fetch(oram, wanted, block_bytes)?;
        let mut rest = &blocks[..];
        for running in self.on(base) {
            let own;
            (own, rest) = rest.split_at(running.traversal_round().len() * block_bytes);
            if let State::Search {
                walk: Some(walk), ..
            } = &mut running.state
                && !own.is_empty()
            {
                walk.traversed(index, own);
            }
        }
        Ok(())
    }

    fn refine(&mut self, base: &Arc<Base>, oram: &mut Oram) -> Result<(), OramError> {
        let point_bytes = point_bytes(base.layout().dimension());
        let wanted = self.on(base).flat_map(|running| running.refinement_round());
        let points = fetch(oram, wanted, point_bytes)?;
        let points: Vec<_> = points.chunks(point_bytes).collect();
        let mut rest = &points[..];
        let ends = |running: &mut Running| {
            Arc::ptr_eq(&running.base, base) && !running.refinement_round().is_empty()
        };
        for running in self.running.extract_if(.., ends) {
            let own;
            (own, rest) = rest.split_at(running.refinement_round().len());
            running.answer(own);
        }
        Ok(())
    }
}

/// Returns the number of refinements too.
fn start_search(contents: &Contents, query: &Query, tuned: Option<u32>) -> (State, usize) {
    let layout = contents.base.layout();
    let effort = (query.effort).or_else(|| Some(scaled_effort(layout, tuned?, query.limit)));
    let schedule = layout.schedule(query.limit, effort);
    let accesses = schedule.traversal_accesses().max(query.limit);
    let walk = contents.base.oblivious().map(|base| {
        let dead = Arc::clone(&contents.dead);
        Box::new(Search::new(
            &base.index,
            dead,
            &query.vector,
            query.limit,
            effort,
        ))
    });
    let in_memory = contents.scan(query, DELTA_CANDIDATES_PER_ACCESS * accesses);
    (
        State::Search { walk, in_memory },
        schedule.refinement_accesses(),
    )
}

/// An owner sets the effort for ten hits. Other limits get it in the proportion of the defaults.
fn scaled_effort(layout: &Layout, tuned: u32, limit: usize) -> usize {
    let default = |limit| layout.schedule(limit, None).traversal_accesses();
    (tuned as usize * default(limit))
        .div_ceil(default(10))
        .min(MAX_EFFORT)
}

fn start_retrieval(contents: &Contents, ids: &[PointId]) -> State {
    let mut seen = HashSet::new();
    let entry = |&id: &PointId| match seen.insert(id).then(|| contents.locate(id.into())) {
        Some(Some(Place::Oram(slot))) => (Some(slot), None),
        Some(Some(Place::Memory(vector))) => (None, Some(vector.to_vec())),
        _ => (None, None),
    };
    let (wanted, in_memory) = ids.iter().map(entry).unzip();
    State::Retrieve { wanted, in_memory }
}

impl Running {
    fn step(&self) -> Step<'_> {
        match &self.state {
            State::Search { walk, .. } => walk.as_ref().map_or(Step::Done, |walk| walk.step()),
            State::Retrieve { wanted, .. } => Step::Refine(wanted),
        }
    }

    fn traversal_round(&self) -> &[Option<NodeId>] {
        match self.step() {
            Step::Traverse(nodes) => nodes,
            _ => &[],
        }
    }

    fn refinement_round(&self) -> &[Option<NodeId>] {
        match self.step() {
            Step::Refine(nodes) => nodes,
            _ => &[],
        }
    }

    /// `points` are those of the refinement round, if there was one.
    fn answer(self, points: &[&[u8]]) {
        match (self.task, self.state) {
            (Task::Search(query, reply), State::Search { walk, in_memory }) => {
                let mut hits = walk.map_or(Vec::new(), |walk| refined_hits(*walk, &query, points));
                hits.extend(in_memory);
                // It is stable, so equal scores stay in the order of their layers and slots.
                hits.sort_by_key(|&(score, _)| score);
                reply(Ok(
                    (hits.into_iter().take(query.limit).map(|hit| hit.1)).collect()
                ));
            }
            (Task::Retrieve(ids, reply), State::Retrieve { wanted, in_memory }) => {
                let found =
                    (ids.into_iter().zip(in_memory).enumerate()).filter_map(|(i, (id, vector))| {
                        let fetched = || wanted[i].map(|_| point_vector(points[i]).collect());
                        Some(Point::new(id, vector.or_else(fetched)?))
                    });
                reply(Ok(found.collect()));
            }
            _ => unreachable!("a task starts with its own kind of state"),
        }
    }
}

fn refined_hits(mut walk: Search, query: &Query, points: &[&[u8]]) -> Vec<(Score, Hit)> {
    let mut vectors = Vec::with_capacity(points.len() * query.vector.len());
    (points.iter()).for_each(|point| vectors.extend(point_vector(point)));
    walk.refined(&vectors);
    let hits = walk.into_hits().into_iter().filter_map(|hit| {
        let point = points[hit.refinement];
        let vector = query.with_vectors.then(|| point_vector(point).collect());
        Hit::new(point_id(point), hit.score, vector)
    });
    hits.collect()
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
