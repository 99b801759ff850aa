//! Inserting a point: search for it, keep a diverse few of the points met, and link both ways.

use std::slice;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rayon::prelude::*;

use super::POINTS_PER_TASK;
use super::points::Points;
use super::prune::{Candidate, prune};
use crate::layout::DEGREE;
use crate::memory::{self, large_vec};
use crate::progress::Progress;
use crate::ranked::Ranked;

/// During the build a point may have this many edges, so that few back edges force a pruning.
const EDGE_ROOM: usize = DEGREE + 13;

#[derive(Clone, Copy)]
pub(super) struct Edges {
    len: u32,
    ends: [u32; EDGE_ROOM],
}

impl Edges {
    const NONE: Self = Self {
        len: 0,
        ends: [0; EDGE_ROOM],
    };

    pub(super) fn as_slice(&self) -> &[u32] {
        &self.ends[..self.len as usize]
    }

    fn push(&mut self, end: u32) {
        self.ends[self.len as usize] = end;
        self.len += 1;
    }
}

/// A graph under construction. A thread holds one lock at a time, so none can deadlock.
pub(super) struct Vamana<'a> {
    points: &'a Points,
    medoid: u32,
    degree: usize,
    beam_width: usize,
    edges: Vec<Mutex<Edges>>,
}

/// One thread's buffers.
#[derive(Default)]
pub(super) struct Scratch {
    /// A bit for each point, set for those in `seen`.
    seen_bits: Vec<u64>,
    seen: Vec<u32>,
    /// The nearest points so far, in order, and whether each has been expanded.
    beam: Vec<(Ranked, bool)>,
    candidates: Vec<Candidate>,
}

impl Scratch {
    pub(super) fn new(points: usize) -> Self {
        Self {
            seen_bits: vec![0; points.div_ceil(64)],
            ..Self::default()
        }
    }

    /// Appends to `seen` those of `points` that are not in it yet.
    fn see(&mut self, points: &[u32]) {
        let mut len = self.seen.len();
        self.seen.resize(len + points.len(), 0);
        // No branch: whether a point is new is too hard to predict.
        for &point in points {
            let (word, bit) = (&mut self.seen_bits[point as usize / 64], 1 << (point % 64));
            self.seen[len] = point;
            len += usize::from(*word & bit == 0);
            *word |= bit;
        }
        self.seen.truncate(len);
    }

    fn clear(&mut self) {
        for point in self.seen.drain(..) {
            self.seen_bits[point as usize / 64] = 0;
        }
        self.beam.clear();
        self.candidates.clear();
    }
}

impl<'a> Vamana<'a> {
    pub(super) const BYTES_PER_POINT: usize = size_of::<Mutex<Edges>>();

    pub(super) fn new(points: &'a Points, medoid: u32, degree: usize, beam_width: usize) -> Self {
        let mut edges = large_vec(points.len());
        edges.resize_with(points.len(), || Mutex::new(Edges::NONE));
        Self {
            points,
            medoid,
            degree: degree.min(DEGREE),
            beam_width,
            edges,
        }
    }

    /// Inserts a point other than the medoid, which is there from the start.
    pub(super) fn insert(&self, point: u32, scratch: &mut Scratch) {
        self.search(point, scratch);
        let neighbours = self.prune(&mut scratch.candidates);
        *self.lock(point) = neighbours;
        for &neighbour in neighbours.as_slice() {
            let mut edges = self.lock(neighbour);
            // Once the first back edge exists, another thread can find `point` and link to it.
            if !edges.as_slice().contains(&point) {
                edges.push(point);
            }
            if edges.as_slice().len() == EDGE_ROOM {
                self.trim(neighbour, &mut edges, &mut scratch.candidates);
            }
        }
    }

    /// Trims every point to the degree, and renames the ends of its edges.
    pub(super) fn finish(self, names: &[u32], progress: &Progress<'_>) -> Option<Vec<Edges>> {
        let points = (0..self.points.len() as u32).into_par_iter();
        points
            .chunks(POINTS_PER_TASK)
            .try_for_each_init(Vec::new, |candidates, task| {
                for &point in &task {
                    let mut edges = self.lock(point);
                    if edges.as_slice().len() > self.degree {
                        self.trim(point, &mut edges, candidates);
                    }
                    edges.ends = edges.ends.map(|end| names[end as usize]);
                }
                progress.advance(task.len())
            })?;
        let unlock =
            |edges: Mutex<Edges>| edges.into_inner().unwrap_or_else(PoisonError::into_inner);
        Some(self.edges.into_iter().map(unlock).collect())
    }

    /// Walks from the medoid towards `target`, and leaves the points it expanded as candidates.
    fn search(&self, target: u32, scratch: &mut Scratch) {
        scratch.clear();
        scratch.see(&[self.medoid]);
        scratch.beam.push((self.rank(target, self.medoid), false));
        // Everything in the beam before this place has been expanded.
        let mut cursor = 0;
        while let Some((ranked, expanded)) = scratch.beam.get_mut(cursor) {
            cursor += 1;
            if std::mem::replace(expanded, true) {
                continue;
            }
            let (ranked, first_new) = (*ranked, scratch.seen.len());
            scratch.candidates.push(Candidate::new(ranked));
            scratch.see(self.lock(ranked.id()).as_slice());
            let (new, beam) = (&scratch.seen[first_new..], &mut scratch.beam);
            new.iter().for_each(|&point| self.points.prefetch(point));
            for &point in new {
                let ranked = self.rank(target, point);
                if beam.len() == self.beam_width {
                    if ranked > beam[self.beam_width - 1].0 {
                        continue;
                    }
                    beam.pop();
                }
                let place = beam.partition_point(|&(other, _)| other < ranked);
                beam.insert(place, (ranked, false));
                cursor = cursor.min(place);
                memory::prefetch(slice::from_ref(&self.edges[point as usize]));
            }
        }
    }

    fn trim(&self, point: u32, edges: &mut Edges, candidates: &mut Vec<Candidate>) {
        edges
            .as_slice()
            .iter()
            .for_each(|&end| self.points.prefetch(end));
        candidates.clear();
        candidates.extend(
            edges
                .as_slice()
                .iter()
                .map(|&end| Candidate::new(self.rank(point, end))),
        );
        *edges = self.prune(candidates);
    }

    fn prune(&self, candidates: &mut [Candidate]) -> Edges {
        prune(candidates, self.degree, |a, b| {
            self.points.squared_distance(a, b)
        });
        let mut edges = Edges::NONE;
        let kept = candidates.iter().filter(|candidate| candidate.kept);
        kept.for_each(|candidate| edges.push(candidate.ranked.id()));
        edges
    }

    fn rank(&self, from: u32, point: u32) -> Ranked {
        Ranked::new(self.points.squared_distance(from, point), point)
    }

    fn lock(&self, point: u32) -> MutexGuard<'_, Edges> {
        self.edges[point as usize]
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}
