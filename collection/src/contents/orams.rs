//! A snapshot's two ORAMs, and their shapes.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex};

use sottovec_annsearch::{Layout, Start};
use sottovec_disk::Scratch;
use sottovec_oram::{Loader, Oram, OramError, Shape};

use crate::budget::Cost;
use crate::lock;
use crate::point::point_bytes;
use crate::stored::Record;

const REMEMBERED_SHAPES_MAX: usize = 4096;

pub(crate) struct Orams {
    pub(crate) traversal: Oram,
    pub(crate) refinement: Oram,
}

impl Orams {
    /// What they take at their most, which is while they are loaded.
    pub(crate) fn cost(layout: &Layout) -> Result<Cost, OramError> {
        let [traversal, refinement] = shapes(layout)?.map(|shape| Cost {
            memory: shape.memory_bytes() + shape.load_memory_bytes(),
            disk: shape.disk_bytes() + shape.load_disk_bytes(),
        });
        Ok(traversal + refinement)
    }
}

/// Takes every slot, empty or not, so its I/O follows from the layout alone.
pub(crate) struct OramsLoader {
    traversal: Loader,
    refinement: Loader,
}

impl OramsLoader {
    pub(crate) fn new(layout: &Layout, scratch: &dyn Scratch) -> Result<Self, OramError> {
        let [traversal, refinement] = shapes(layout)?;
        Ok(Self {
            traversal: Loader::new(traversal, scratch)?,
            refinement: Loader::new(refinement, scratch)?,
        })
    }

    pub(crate) fn push(&mut self, record: &Record<'_>) -> Result<(), OramError> {
        self.traversal.push(record.traversal_block)?;
        self.refinement.push(record.point)
    }

    pub(crate) fn finish(self, progress: impl Fn(f32)) -> Result<Orams, OramError> {
        Ok(Orams {
            traversal: self.traversal.finish(|done| progress(done / 3.0))?,
            refinement: (self.refinement).finish(|done| progress((1.0 + 2.0 * done) / 3.0))?,
        })
    }
}

/// Shapes are not stored, so a release may plan better ones. They are remembered, as every write
/// asks what the next merge would take, and planning takes milliseconds.
fn shapes(layout: &Layout) -> Result<[Shape; 2], OramError> {
    type Facts = (bool, u32, usize);
    static PLANNED: LazyLock<Mutex<HashMap<Facts, Shape>>> = LazyLock::new(Mutex::default);

    let shape = |block_bytes| {
        let (is_paper, blocks) = (layout.start() == Start::Medoid, layout.capacity());
        if let Some(shape) = lock(&PLANNED).get(&(is_paper, blocks, block_bytes)) {
            return Ok(shape.clone());
        }
        let shape = match is_paper {
            true => Shape::paper(blocks, block_bytes)?,
            false => Shape::plan(blocks, block_bytes, None)?,
        };
        let mut planned = lock(&PLANNED);
        if planned.len() == REMEMBERED_SHAPES_MAX {
            planned.clear();
        }
        planned.insert((is_paper, blocks, block_bytes), shape.clone());
        Ok::<_, OramError>(shape)
    };
    Ok([
        shape(layout.traversal_block_bytes())?,
        shape(point_bytes(layout.dimension()))?,
    ])
}
