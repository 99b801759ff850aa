//! Makes a collection from a known number of points, as a run of merges with no log.
//!
//! The points are cut into as few equal runs as memory allows. The cuts follow from the capacity
//! class, not from the number of points. Only the last snapshot is loaded, and one commit lists it.

use std::collections::VecDeque;

use sottovec_annsearch::Layout;
use sottovec_disk::Stream;

use crate::budget::{Booking, Cost};
use crate::contents::{Base, Delta, Overlay};
use crate::engine::{Engine, new_collection_cost};
use crate::error::Cause;
use crate::merge::Merge;
use crate::payload::{Attachment, PayloadClass};
use crate::plan::{Plan, Tally};
use crate::point::StoredId;
use crate::registry::Claim;
use crate::settings::SMALLEST_CLASS;
use crate::storage::{OWNER, Storage};
use crate::stored::{Descriptor, Manifest, Snapshot};
use crate::{Collection, Error, ImportMonitor, Point, PointId, Settings, Stage};

/// Each run rewrites all that came before, so more would take too long.
const RUNS_MAX: usize = 64;

/// A collection in the making. It appears whole or not at all, and dropping it stores nothing.
pub struct Import {
    /// What the runs so far have made. `None` after one has failed.
    snapshot: Option<Snapshot>,
    runs: Runs,
    delta: Delta,
    /// The start of a row that the last [`push`](Self::push) cut.
    partial_row: Vec<f32>,
    layout: Layout,
    payload_class: PayloadClass,
    manifest: Manifest,
    points: usize,
    received: usize,
    monitor: ImportMonitor,
    booking: Booking,
    /// Last, so that the room above is free again before the next import is admitted.
    claim: Claim,
}

/// The merges that are still to come.
struct Runs {
    plans: VecDeque<Plan>,
    points_each: usize,
    /// The most that any of them takes.
    cost: Cost,
}

impl Runs {
    /// The fewest that leave an eighth of the free memory to the other collections. A tenant
    /// leaves three quarters, since it may take as long as it likes.
    fn fewest(empty: &Descriptor, capacity: usize, storage: &Storage) -> Result<Self, Cause> {
        let eighths = if storage.tenant == OWNER { 7 } else { 2 };
        let memory = storage.budget.free_memory() / 8 * eighths;
        let mut cheapest = Self::new(empty, capacity, 1, storage)?;
        for count in 2..=RUNS_MAX.min(capacity / SMALLEST_CLASS) {
            if cheapest.cost.memory <= memory {
                break;
            }
            let runs = Self::new(empty, capacity, count, storage)?;
            if runs.cost.memory < cheapest.cost.memory {
                cheapest = runs;
            }
        }
        Ok(cheapest)
    }

    fn new(
        empty: &Descriptor,
        capacity: usize,
        count: usize,
        storage: &Storage,
    ) -> Result<Self, Cause> {
        let (points_each, mut options) = (capacity.div_ceil(count), storage.options.clone());
        let mut whole = empty.clone();
        whole.layout = empty.layout.grown_to(capacity as u32);
        if !options.is_small(&whole) {
            options.resident_limit_bytes = 0;
        }
        let tally = Tally::of_upserts(points_each as u64, empty.payload_class);
        let (mut plans, mut cost, mut old) = (VecDeque::new(), Cost::default(), empty.clone());
        for run in 1..=count {
            let points = capacity.min(run * points_each) as u64;
            let mut plan = Plan::new(&old, &tally, points, &options)?;
            if capacity == SMALLEST_CLASS {
                // This class may be all but empty, and its model good for nothing.
                plan.next.upserts_until_training = 0;
            }
            let snapshots = [&old, &plan.next].map(|d| Stream::sealed_bytes(d.snapshot_bytes()));
            let disk = Cost::of_disk(snapshots.iter().sum());
            cost = cost.max(tally.delta_cost(&old) + plan.work_cost(&old) + disk);
            old = plan.next.clone();
            plans.push_back(plan);
        }
        Ok(Self {
            plans,
            points_each,
            cost,
        })
    }
}

impl Import {
    pub(crate) fn new(claim: Claim, settings: &Settings, points: usize) -> Result<Self, Cause> {
        let (layout, payload_class) = (settings.layout(points)?, settings.payload_class()?);
        let (storage, capacity) = (&claim.registry.storage, layout.capacity() as usize);
        let descriptor = claim.descriptor(settings)?;
        let runs = Runs::fewest(&descriptor, capacity, storage)?;
        let last = &runs.plans.back().expect("there is at least one run").next;
        let mut booking = Booking::new(&storage.budget);
        let loaded = new_collection_cost(last, &storage.options)?;
        // Until it is listed it cannot be parked.
        let loaded = Cost::new(loaded.memory + loaded.awake_memory, loaded.disk);
        booking.resize(runs.cost.max(loaded))?;
        Ok(Self {
            snapshot: Some(Snapshot::empty(descriptor, storage)?),
            runs,
            delta: Delta::new(layout.dimension(), 0, None),
            partial_row: Vec::new(),
            layout,
            payload_class,
            manifest: Manifest::new(&claim.name, &settings.notes),
            points,
            received: 0,
            monitor: ImportMonitor::new(),
            booking,
            claim,
        })
    }

    /// Takes more components, row after row. They need not be whole rows. A point's id is its
    /// row's number, from 0. A call that is refused for its input takes none of it.
    ///
    /// When a run is complete, this merges it before it returns.
    pub fn push(&mut self, components: &[f32]) -> Result<(), Error> {
        self.check(components)?;
        let mut pending = std::mem::take(&mut self.partial_row);
        pending.extend(components);
        let mut rows = pending.chunks_exact_mut(self.layout.dimension());
        for row in &mut rows {
            let id = PointId::Integer(self.received as u64);
            self.take(id.into(), row, Attachment::default())?;
        }
        self.partial_row = rows.into_remainder().to_vec();
        Ok(())
    }

    /// Like [`push`](Self::push), for one whole row with an id and a payload of its own. If an id
    /// repeats, its last row counts.
    pub fn push_point(&mut self, point: &Point) -> Result<(), Error> {
        let (vector, attachment) = (&point.vector, point.attachment());
        let (index, expected) = (self.received, self.layout.dimension());
        let found = self.partial_row.len() + vector.len();
        if found != expected || !self.partial_row.is_empty() {
            let cause = Cause::PointDimension {
                index,
                expected,
                found,
            };
            return Err(cause.into());
        }
        if attachment.bytes() > self.payload_class.bytes() {
            return Err(Cause::RowPayload { row: index }.into());
        }
        self.check(vector)?;
        Ok(self.take(point.id.into(), &mut vector.clone(), attachment)?)
    }

    /// Takes a row that counts as one of the points announced, and stores nothing.
    #[doc(hidden)]
    pub fn push_padding(&mut self) -> Result<(), Error> {
        let mut zeros = vec![0.0; self.layout.dimension()];
        self.check(&zeros)?;
        Ok(self.take(StoredId::NONE, &mut zeros, Attachment::default())?)
    }

    /// A way to watch or cancel this import from another thread.
    pub fn monitor(&self) -> ImportMonitor {
        self.monitor.clone()
    }

    /// Merges what is left, on all cores, and returns the collection, durable and searchable.
    pub fn finish(mut self) -> Result<Collection, Error> {
        if self.received != self.points {
            return Err(self.miscount(0).into());
        }
        while !self.runs.plans.is_empty() {
            self.merge_run()?;
        }
        let (registry, snapshot) = (&self.claim.registry, self.snapshot.take());
        let report = |stage, done| self.report(stage, done);
        let base = Base::load(
            snapshot.ok_or(Cause::Cancelled)?,
            &registry.storage,
            &report,
        )?;
        let engine = Engine::list(&registry.storage, base, self.manifest, self.booking)?;
        Ok(self.claim.serve(engine)?)
    }

    fn check(&self, components: &[f32]) -> Result<(), Cause> {
        let dimension = self.layout.dimension();
        let before = self.received * dimension + self.partial_row.len();
        if before + components.len() > self.points * dimension {
            return Err(self.miscount(components.len()));
        }
        if let Some(index) = components.iter().position(|value| !value.is_finite()) {
            let row = (before + index) / dimension;
            return Err(Cause::RowNotFinite { row });
        }
        self.report(
            Stage::Receiving,
            self.received as f32 / self.points.max(1) as f32,
        )
    }

    fn miscount(&self, more_components: usize) -> Cause {
        let dimension = self.layout.dimension();
        Cause::ComponentCount {
            expected: self.points * dimension,
            found: self.received * dimension + self.partial_row.len() + more_components,
        }
    }

    fn take(
        &mut self,
        id: StoredId,
        vector: &mut [f32],
        attachment: Attachment,
    ) -> Result<(), Cause> {
        if self.delta.points.len() == self.runs.points_each {
            self.merge_run()?;
        }
        self.layout.metric().prepare(vector);
        self.delta.push(id, vector.iter().copied(), attachment);
        self.received += 1;
        Ok(())
    }

    fn merge_run(&mut self) -> Result<(), Cause> {
        let old = self.snapshot.take().ok_or(Cause::Cancelled)?;
        let plan = (self.runs.plans.pop_front()).expect("the runs have room for every point");
        let next = Delta::new(self.layout.dimension(), plan.next.slots(), None);
        let delta = std::mem::replace(&mut self.delta, next);
        let merge = Merge {
            old: &old,
            is_dead: &|_, id| id != StoredId::NONE && delta.position_of(id).is_some(),
            new_points: (delta.latest_rows().filter(|row| row.id != StoredId::NONE)).collect(),
            overlay: &Overlay::default(),
            plan,
            storage: &self.claim.registry.storage,
            report: &|stage, done| self.report(stage, done),
        };
        self.snapshot = Some(merge.run()?.0);
        Ok(())
    }

    fn report(&self, stage: Stage, fraction: f32) -> Result<(), Cause> {
        let is_wanted = self.monitor.report(stage, fraction);
        (is_wanted && self.claim.registry.storage.check_open().is_ok())
            .then_some(())
            .ok_or(Cause::Cancelled)
    }
}
