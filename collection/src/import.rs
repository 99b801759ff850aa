//! Makes a collection from vectors: builds the index in memory, then writes the snapshot and
//! loads the ORAMs in one pass, and commits.

use std::ops::ControlFlow;
use std::sync::atomic::Ordering;

use sottovec_annsearch::{BuildStage, Built, NodeId, build};
use sottovec_disk::StreamWriter;

use crate::database::Admission;
use crate::error::Cause;
use crate::load::{Load, Reserved, Room, Shapes};
use crate::snapshot::{self, Label, Record};
use crate::{Collection, Error, ImportMonitor, PointId, Stage, lock, memory};

const SLOTS_PER_REPORT: u32 = 4096;

/// A collection in the making. It appears whole or not at all, and dropping it stores nothing.
pub struct Import {
    label: Label,
    vectors: Vec<f32>,
    components: usize,
    snapshot: Box<dyn StreamWriter>,
    room: Room,
    orams: Reserved,
    /// Last, so that the room above is free again before the next import is admitted.
    tracker: Tracker,
}

struct Tracker {
    monitor: ImportMonitor,
    admission: Admission,
}

impl Tracker {
    fn report(&self, stage: Stage, fraction: f32) -> Result<(), Cause> {
        let closing = self.admission.storage().closing.load(Ordering::Relaxed);
        (self.monitor.report(stage, fraction) && !closing)
            .then_some(())
            .ok_or(Cause::Cancelled)
    }
}

impl Import {
    /// `reload_bytes` is the disk that must stay free for the other collections' loads.
    pub(crate) fn new(
        admission: Admission,
        label: Label,
        points: usize,
        reload_bytes: u64,
    ) -> Result<Self, Cause> {
        let (layout, storage) = (&label.layout, admission.storage());
        let shapes = Shapes::new(layout)?;
        let components = points * layout.dimension();
        let needed = (components * size_of::<f32>()) as u64
            + layout.build_memory_bytes()
            + shapes.queue_bytes();
        let available = memory::available_bytes().unwrap_or(needed);
        let mut vectors = Vec::new();
        if needed > available || vectors.try_reserve_exact(components).is_err() {
            return Err(Cause::Memory {
                needed_mib: needed.div_ceil(1 << 20),
                available_mib: available >> 20,
            });
        }

        // A load in progress would be counted twice, or be starved by an import that is refused.
        let turn = lock(&storage.turn_to_load);
        let snapshot = storage
            .streams
            .create(&label.encode(), snapshot::snapshot_bytes(layout))?;
        let room = shapes.allocate(&*storage.scratch)?;
        let orams = room.reserve(&*storage.scratch)?;
        drop(storage.scratch.allocate(reload_bytes)?);
        drop(turn);
        let monitor = ImportMonitor::new();
        Ok(Self {
            label,
            vectors,
            components,
            snapshot,
            room,
            orams,
            tracker: Tracker { monitor, admission },
        })
    }

    /// Takes more components, row after row. They need not be whole rows. A call that fails takes
    /// none of them.
    pub fn push(&mut self, components: &[f32]) -> Result<(), Error> {
        let (expected, found) = (self.components, self.vectors.len() + components.len());
        if found > expected {
            return Err(Cause::ComponentCount { expected, found }.into());
        }
        if let Some(index) = components
            .iter()
            .position(|component| !component.is_finite())
        {
            let row = (self.vectors.len() + index) / self.label.layout.dimension();
            return Err(Cause::RowNotFinite { row }.into());
        }
        self.tracker
            .report(Stage::Receiving, found as f32 / expected.max(1) as f32)?;
        self.vectors.extend_from_slice(components);
        Ok(())
    }

    /// A way to watch or cancel this import while [`finish`](Self::finish) runs.
    pub fn monitor(&self) -> ImportMonitor {
        self.tracker.monitor.clone()
    }

    /// Builds the index on all cores, and returns the collection, durable and searchable.
    pub fn finish(mut self) -> Result<Collection, Error> {
        let built = self.build()?;
        Ok(self.store(built)?)
    }

    fn build(&mut self) -> Result<Built, Cause> {
        let (expected, found) = (self.components, self.vectors.len());
        if found != expected {
            return Err(Cause::ComponentCount { expected, found });
        }
        let (layout, tracker) = (&self.label.layout, &self.tracker);
        for vector in self.vectors.chunks_mut(layout.dimension()) {
            layout.metric().prepare(vector);
        }
        let progress = |stage, fraction| {
            let stage = match stage {
                BuildStage::Training => Stage::Training,
                BuildStage::Encoding => Stage::Encoding,
                _ => Stage::Linking,
            };
            tracker
                .report(stage, fraction)
                .map_or(ControlFlow::Break(()), ControlFlow::Continue)
        };
        build(layout, &self.vectors, rand::random(), &progress).ok_or(Cause::Cancelled)
    }

    fn store(mut self, built: Built) -> Result<Collection, Cause> {
        let (layout, model) = (self.label.layout, built.model());
        self.snapshot.write(&model)?;
        let mut load = Load::start(self.orams, &layout, &model)?;
        let mut vectors = self.vectors.chunks(layout.dimension());
        let mut record = Record::empty(&layout);
        for slot in 0..layout.capacity() {
            if slot.is_multiple_of(SLOTS_PER_REPORT) {
                self.tracker
                    .report(Stage::Writing, slot as f32 / layout.capacity() as f32)?;
            }
            if let Some(vector) = vectors.next() {
                let parts = record.parts();
                built.write_hint_record(NodeId(slot), parts.hint);
                built.write_traversal_block(NodeId(slot), parts.traversal);
                snapshot::write_point(PointId::Integer(slot.into()), vector, parts.point);
            } else {
                record.bytes.fill(0);
            }
            self.snapshot.write(&record.bytes)?;
            load.push(&mut record)?;
        }
        drop((built, self.vectors));

        let searcher =
            load.finish(|fraction| drop(self.tracker.report(Stage::Loading, fraction)))?;
        self.tracker.report(Stage::Loading, 1.0)?;
        let snapshot = self.snapshot.commit()?;
        self.tracker
            .admission
            .register(self.label, snapshot, self.room, searcher)
    }
}
