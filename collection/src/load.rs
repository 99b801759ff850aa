//! Turns a snapshot into what searches use: hints in memory, and two fresh ORAMs.
//!
//! Every slot is loaded, empty or not, so the I/O follows from the layout alone.

use std::sync::atomic::{AtomicBool, Ordering};

use sottovec_annsearch::{IndexLoader, Layout, Start};
use sottovec_disk::{Extent, Scratch, StreamReader};
use sottovec_oram::{Loader, OramError, Shape};

use crate::error::Cause;
use crate::searcher::Searcher;
use crate::snapshot::{self, Record};

/// The shapes of a collection's ORAMs. They are not stored, so a release may plan better ones.
pub(crate) struct Shapes {
    traversal: Shape,
    refinement: Shape,
}

impl Shapes {
    pub(crate) fn new(layout: &Layout) -> Result<Self, OramError> {
        let shape = |block_bytes| match layout.start() {
            Start::Medoid => Shape::paper(layout.capacity(), block_bytes),
            _ => Shape::plan(layout.capacity(), block_bytes, None),
        };
        Ok(Self {
            traversal: shape(layout.traversal_block_bytes())?,
            refinement: shape(snapshot::point_bytes(layout))?,
        })
    }

    pub(crate) fn queue_bytes(&self) -> u64 {
        self.traversal.queue_bytes() + self.refinement.queue_bytes()
    }

    pub(crate) fn allocate(self, scratch: &dyn Scratch) -> Result<Room, OramError> {
        Ok(Room {
            traversal: scratch.allocate(self.traversal.disk_bytes())?,
            refinement: scratch.allocate(self.refinement.disk_bytes())?,
            shapes: self,
        })
    }
}

/// Where a collection's ORAMs lie. It is held while they are discarded or waiting to be loaded too,
/// or an import could take it, and leave the volume with more than it can load.
pub(crate) struct Room {
    shapes: Shapes,
    traversal: Extent,
    refinement: Extent,
}

impl Room {
    /// The further disk that a load needs, and then gives back.
    pub(crate) fn load_disk_bytes(&self) -> u64 {
        self.shapes.traversal.load_disk_bytes() + self.shapes.refinement.load_disk_bytes()
    }

    /// Takes that disk.
    pub(crate) fn reserve(&self, scratch: &dyn Scratch) -> Result<Reserved, OramError> {
        let loader = |extent: &Extent, shape: &Shape| {
            Loader::with_extent(extent.clone(), shape.clone(), scratch)
        };
        Ok(Reserved {
            traversal: loader(&self.traversal, &self.shapes.traversal)?,
            refinement: loader(&self.refinement, &self.shapes.refinement)?,
        })
    }
}

/// A load that has its room.
pub(crate) struct Reserved {
    traversal: Loader,
    refinement: Loader,
}

/// A load that is taking records.
pub(crate) struct Load {
    layout: Layout,
    index: IndexLoader,
    orams: Reserved,
}

impl Load {
    pub(crate) fn start(orams: Reserved, layout: &Layout, model: &[u8]) -> Result<Self, Cause> {
        Ok(Self {
            layout: *layout,
            index: IndexLoader::new(layout, model)?,
            orams,
        })
    }

    pub(crate) fn push(&mut self, record: &mut Record) -> Result<(), Cause> {
        let parts = record.parts();
        let live = snapshot::point_id(parts.point)?.is_some();
        self.index.push(live.then_some(parts.hint))?;
        self.orams.traversal.push(parts.traversal)?;
        Ok(self.orams.refinement.push(parts.point)?)
    }

    pub(crate) fn finish(self, progress: impl Fn(f32)) -> Result<Searcher, Cause> {
        let traversal = self.orams.traversal.finish(|done| progress(done / 2.0))?;
        let refinement = self
            .orams
            .refinement
            .finish(|done| progress(0.5 + done / 2.0))?;
        Ok(Searcher::new(
            self.layout,
            self.index.finish(),
            traversal,
            refinement,
        ))
    }
}

/// Loads a stored snapshot, unless `closing` is set meanwhile.
pub(crate) fn load_snapshot(
    orams: Reserved,
    layout: &Layout,
    mut snapshot: Box<dyn StreamReader>,
    closing: &AtomicBool,
) -> Result<Searcher, Cause> {
    let mut model = vec![0; layout.model_bytes()];
    snapshot.read_exact(&mut model)?;
    let mut load = Load::start(orams, layout, &model)?;
    let mut record = Record::empty(layout);
    for _ in 0..layout.capacity() {
        if closing.load(Ordering::Relaxed) {
            return Err(Cause::Closed);
        }
        snapshot.read_exact(&mut record.bytes)?;
        load.push(&mut record)?;
    }
    drop((model, snapshot));
    load.finish(|_| {})
}
