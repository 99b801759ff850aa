//! One search, from its query to its hits. Its I/O follows from its limit, offset and effort, from
//! which options it has, and from the parts that it asks for.

use std::sync::Arc;

use sottovec_annsearch::{Layout, NodeId, NodeSet, Schedule, Score, Search};

use super::lookup::Lookup;
use super::{Engine, mmr};
use crate::contents::{Base, Best, Contents, Found, Overlay, Parts, Row, Ties};
use crate::error::Cause;
use crate::point::{point_id, point_vector};
use crate::{Hit, MAX_EFFORT, Query};

/// A delta scores this many points exactly for each traversal access. They cost no I/O.
const DELTA_CANDIDATES_PER_ACCESS: usize = 3;

/// A search that has started. It sees the collection as it was then.
pub(super) struct Searching {
    query: Query,
    /// What it started on, which a merge may have replaced since.
    pub(super) base: Arc<Base>,
    overlay: Overlay,
    /// `None` if the snapshot is resident or the search is exact.
    pub(super) walk: Option<Box<Search>>,
    pub(super) refinements: usize,
    ties: Ties,
    /// The best in memory, and in the end also the best behind ORAM.
    candidates: Vec<(Score, Found)>,
    /// A search by the id of a point that does not exist runs all the same, and fails at its end.
    has_vector: bool,
}

impl Searching {
    /// Does all but the walk through the ORAMs, and the fetching of payloads.
    pub(super) fn start(engine: &Engine, mut query: Query) -> Result<Self, Cause> {
        let filter = query.filter.take();
        let (mut searching, slots) = engine
            .view_matching(filter.as_ref(), |contents, matching| {
                Self::in_memory(contents, query, matching, engine)
            })??;
        if let Some(slots) = slots {
            searching.scan_snapshot(&slots)?;
        }
        Ok(searching)
    }

    /// Also returns the slots that are left to scan, if the search is exact.
    fn in_memory(
        contents: &Contents,
        mut query: Query,
        matching: Option<NodeSet>,
        engine: &Engine,
    ) -> Result<(Self, Option<NodeSet>), Cause> {
        let layout = contents.base.layout();
        let has_vector = resolve_vector(contents, &mut query)?;
        let (wanted, matching) = (query.candidates(), matching.map(Arc::new));
        let schedule = |limit, effort| match matching {
            Some(_) => layout.filtered_schedule(limit, effort),
            None => layout.schedule(limit, effort),
        };
        let scaled = |tuned| scaled_effort(layout, tuned, schedule(wanted, None));
        let effort = query.effort.or_else(|| engine.effort().map(scaled));
        let schedule = schedule(wanted, effort);

        let walked = contents.base.oblivious().filter(|_| !query.exact);
        let walk = walked.map(|base| match matching.clone() {
            Some(allowed) => Search::filtered(&base.index, allowed, &query.vector, wanted, effort),
            None => Search::new(
                &base.index,
                contents.dead.clone(),
                &query.vector,
                wanted,
                effort,
            ),
        });
        let accesses = schedule.traversal_accesses().max(wanted);
        let by_hints = (!query.exact).then_some(DELTA_CANDIDATES_PER_ACCESS * accesses);
        // A collection that is about to get an index already keeps the order that it will have then.
        let is_small = engine
            .storage
            .options
            .is_small(&contents.base.snapshot.descriptor);
        let ties = if is_small || query.exact {
            Ties::ById
        } else {
            Ties::ByPosition
        };
        let searching = Self {
            candidates: nearest_in_memory(contents, &query, matching.as_deref(), by_hints, ties),
            base: Arc::clone(&contents.base),
            overlay: contents.overlay.clone(),
            walk: walk.map(Box::new),
            refinements: schedule.refinement_accesses(),
            ties,
            has_vector,
            query,
        };
        let scans = searching.query.exact && contents.base.oblivious().is_some();
        let allowed = || matching.map_or_else(|| contents.live(), Arc::unwrap_or_clone);
        Ok((searching, scans.then(allowed)))
    }

    fn scan_snapshot(&mut self, allowed: &NodeSet) -> Result<(), Cause> {
        let (base, query, metric) = (&self.base, &self.query, self.base.layout().metric());
        let (mut best, mut vector) = (Best::new(query.candidates(), self.ties), Vec::new());
        base.snapshot.visit_records(|slot, record| {
            if allowed.contains(slot) {
                vector.clear();
                vector.extend(point_vector(record.point));
                best.offer(metric.score(&query.vector, &vector), record.id, slot);
            }
            Ok(())
        })?;
        let found = |(score, slot)| (score, Found::new(slot, base.ids.id_in(slot)));
        let (scores, mut found): (Vec<_>, Vec<_>) = best.into_scored().map(found).unzip();
        let parts = Parts::new(query.needs_vectors(), false);
        base.complete(&mut found, query.candidates(), parts, &self.overlay)?;
        self.candidates.extend(scores.into_iter().zip(found));
        Ok(())
    }

    /// Ends the walk, given the points of its refinement round.
    pub(super) fn refine(&mut self, points: &[&[u8]]) {
        let mut walk = self.walk.take().expect("only a walk refines");
        let mut vectors = Vec::with_capacity(points.len() * self.query.vector.len());
        (points.iter()).for_each(|point| vectors.extend(point_vector(point)));
        walk.refined(&vectors);
        for hit in walk.into_hits() {
            let point = points[hit.refinement];
            let mut found = Found::new(hit.node, point_id(point));
            if self.query.needs_vectors() {
                found.vector = point_vector(point).collect();
            }
            self.candidates.push((hit.score, found));
        }
    }

    pub(super) fn finish(self) -> Result<Vec<Hit>, Cause> {
        let (query, metric) = (&self.query, self.base.layout().metric());
        let passes = |score: Score| match (query.score_threshold, metric.higher_is_better()) {
            (None, _) => true,
            (Some(threshold), true) => score.value() > threshold,
            (Some(threshold), false) => score.value() < threshold,
        };
        let mut ranked = self.candidates;
        ranked.retain(|(score, found)| passes(*score) && found.id.get() != query.like);
        ranked.sort_unstable_by_key(|(score, found)| {
            self.ties.rank(*score, found.id, found.position)
        });
        if let Some(options) = &query.mmr {
            ranked.truncate(options.candidates);
            ranked = mmr::pick(
                ranked,
                |(score, found)| (score.value(), &found.vector),
                metric,
                options.diversity,
                query.offset + query.limit,
            );
        }
        let page = ranked.into_iter().skip(query.offset).take(query.limit);
        let (scores, mut found): (Vec<_>, Vec<_>) = page.unzip();
        let parts = Parts::new(false, query.with_payloads);
        (self.base).complete(&mut found, query.limit, parts, &self.overlay)?;
        if let Some(id) = query.like.filter(|_| !self.has_vector) {
            return Err(Cause::ByStoredData(Cause::NoSuchPoint(id).into()));
        }
        let hit =
            |(score, found): (Score, Found)| Hit::new(found.into(), score, query.with_vectors);
        Ok(scores.into_iter().zip(found).map(hit).collect())
    }
}

/// Leaves the query with a prepared vector, and says whether that is the one that it meant.
fn resolve_vector(contents: &Contents, query: &mut Query) -> Result<bool, Cause> {
    let layout = contents.base.layout();
    let Some(id) = query.like else {
        layout.metric().prepare(&mut query.vector);
        return Ok(true);
    };
    let point = (Lookup::of_ids(contents, &[id], Parts::new(true, false)).finish()?).pop();
    let exists = point.is_some();
    query.vector = point.map_or_else(|| vec![0.0; layout.dimension()], |point| point.vector);
    Ok(exists)
}

/// An owner sets the effort for ten hits. Other searches get it in the proportion of the defaults.
fn scaled_effort(layout: &Layout, tuned: u32, default: Schedule) -> usize {
    (tuned as usize * default.traversal_accesses())
        .div_ceil(layout.schedule(10, None).traversal_accesses())
        .min(MAX_EFFORT)
}

/// The best of the points in memory. A delta that goes `by_hints` scores so many exactly.
fn nearest_in_memory(
    contents: &Contents,
    query: &Query,
    matching: Option<&NodeSet>,
    by_hints: Option<usize>,
    ties: Ties,
) -> Vec<(Score, Found)> {
    let (metric, mut best) = (
        contents.base.layout().metric(),
        Best::new(query.candidates(), ties),
    );
    let is_allowed = |position: NodeId| match matching {
        Some(matching) => matching.contains(position),
        None => contents.is_live(position),
    };
    let mut offer = |row: Row<'_>| {
        best.offer(
            metric.score(&query.vector, row.vector),
            row.id,
            row.position,
        );
    };
    if let Some(points) = contents.base.resident() {
        let slots = points.positions().filter(|&slot| is_allowed(slot));
        slots.for_each(|slot| offer(points.get(slot)));
    }
    for delta in contents.deltas() {
        (delta.shortlist(&query.vector, by_hints, is_allowed)).for_each(&mut offer);
    }
    let parts = Parts::new(query.needs_vectors(), query.with_payloads);
    let found = |(score, position)| (score, contents.found(position, parts));
    best.into_scored().map(found).collect()
}
