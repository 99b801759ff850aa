//! d-ary Ring ORAM on a scratch extent, after "Onyx: Cost-Efficient Disk-Oblivious ANN Search"
//! (arXiv:2604.20401), with the top of the tree kept in memory.
//!
//! The host sees the time, offset and length of every I/O, and so the [`Shape`] and the number and
//! batching of accesses. Each access reads one slot in each bucket of a uniformly random path, and
//! evictions follow a fixed schedule. The host does not learn which block was wanted, whether it
//! was read or written, or whether the access was padding. Timing is not hidden.
//!
//! An [`Oram`] is disposable: its keys and positions exist only in memory, it never syncs, and any
//! failure ends it. A [`Loader`] makes a new one.
//!
//! ```
//! use sottovec_disk::{SimDisk, Volume, VolumeKey};
//! use sottovec_oram::{Access, BlockId, Loader, Shape};
//!
//! let volume = Volume::format(SimDisk::new(1 << 22, 512, 0).device(), &VolumeKey::generate())?;
//! let mut loader = Loader::new(Shape::plan(5_000, 4, None)?, &volume)?;
//! for value in 0..5_000_u32 {
//!     loader.push(&value.to_le_bytes())?;
//! }
//! let mut oram = loader.finish(|_| {})?;
//!
//! let mut found = [0; 8];
//! oram.access(&[Access::Read(BlockId(42)), Access::Padding], &mut found)?;
//! assert_eq!(found[..4], 42_u32.to_le_bytes());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! This crate is internal to sottovec. Only what `sottovec-collection` or `sottovec-client` re-exports
//! is kept from release to release.

#![cfg_attr(doc, doc(hidden))]
#![forbid(unsafe_code)]

mod access;
mod bins;
mod bounds;
mod bucket;
mod error;
mod evict;
mod keyring;
mod load;
mod planner;
mod pool;
mod position;
mod rewrite;
mod shape;
#[cfg(test)]
mod tests;
mod tree;

pub use access::{Access, Oram};
pub use error::OramError;
pub use load::Loader;
pub use position::BlockId;
pub use shape::Shape;
