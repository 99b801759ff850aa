//! The streaming merge: a new index from an old one, less its dead points and with new ones added,
//! in memory for the hints and the new points only. It follows FreshDiskANN (Singh et al., 2021).
//!
//! The caller makes passes over the slots of the new index, and hands each stage all of them, in
//! order and in batches of any size. No stage ends a pass early or asks for another, so the
//! caller's I/O can follow from the two layouts alone.
//!
//! | Pass | Stage | Learns |
//! | --- | --- | --- |
//! | only to train anew | [`Sampler`] | a sample, and from it a model |
//! | 1 | [`Survey`] | every point's hint, and the edges of the dead; then, from the hints, the *candidate* neighbours of each new point |
//! | 2 | [`Candidates`] | the exact distances to those |
//! | 3 | [`Rewriter`] | nothing: it writes each slot, with edges repaired and added |
//!
//! The graph suits a [seeded](crate::Start::Seeded) search. It need not be navigable from a medoid.

mod candidates;
mod geometry;
mod linker;
mod rewriter;
mod sampler;
mod survey;

pub use candidates::Candidates;
pub use rewriter::Rewriter;
pub use sampler::Sampler;
pub use survey::Survey;

use crate::Layout;
use crate::layout::DEGREE;
use crate::model::Model;

/// What a slot held, and what it will hold.
#[derive(Clone, Copy)]
pub struct Slot<'a> {
    before: Option<Stored<'a>>,
    vector: Option<&'a [f32]>,
    is_kept: bool,
}

/// A point of the old index.
#[derive(Clone, Copy)]
pub struct Stored<'a> {
    hint_record: &'a [u8],
    traversal_block: &'a [u8],
}

impl<'a> Stored<'a> {
    /// The point with these parts, as the old layout has them.
    pub fn new(hint_record: &'a [u8], traversal_block: &'a [u8]) -> Self {
        Self {
            hint_record,
            traversal_block,
        }
    }
}

impl<'a> Slot<'a> {
    /// A slot whose point stays.
    pub fn kept(point: Stored<'a>, vector: &'a [f32]) -> Self {
        Self {
            before: Some(point),
            vector: Some(vector),
            is_kept: true,
        }
    }

    /// A slot that was empty or held a `dead` point, and takes the next new point if there is one.
    pub fn free(dead: Option<Stored<'a>>, new_vector: Option<&'a [f32]>) -> Self {
        Self {
            before: dead,
            vector: new_vector,
            is_kept: false,
        }
    }

    fn kept_point(&self) -> Option<Stored<'a>> {
        self.before.filter(|_| self.is_kept)
    }
}

/// An estimate of the most memory that a merge into `layout` takes, beyond its input, for so many
/// `changes`: each a new point, a dead one, or both. `sample_bytes` is the [`Sampler`]'s, if one
/// is used.
pub fn memory_bytes(layout: &Layout, changes: u64, sample_bytes: Option<usize>) -> u64 {
    let per_slot = size_of::<f32>() + size_of::<u32>() + 1;
    let per_change = candidates::BYTES_PER_POINT + 2 * (DEGREE + 1) * size_of::<u32>();
    let linking = layout.index_memory_bytes()
        + u64::from(layout.capacity()) * per_slot as u64
        + changes * per_change as u64;
    linking.max(sample_bytes.map_or(0, |bytes| Model::training_memory_bytes(layout, bytes)))
}
