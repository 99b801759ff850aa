//! Storage on a disk that belongs to the adversary.
//!
//! The host sees the time, offset and length of every I/O, and may change, replay or drop any
//! byte. A [`Volume`] divides a [`Device`] into two kinds of space:
//!
//! - [`Streams`] are durable, sealed and sequential. They hold the truth.
//! - [`Scratch`] extents are fast and forgotten at a restart. Their user seals what it writes.
//!
//! `docs/format.md` gives the byte layout and what is assumed of the disk.
//!
//! This crate is internal to sottovec. Only what `sottovec-collection` or `sottovec-client` re-exports
//! is kept from release to release.

#![cfg_attr(doc, doc(hidden))]

mod allocator;
mod archive;
mod arena;
#[cfg(feature = "nonce-audit")]
mod audit;
mod bucket;
mod cipher;
mod device;
mod error;
mod extent;
mod key;
mod log;
mod queue;
mod store;
mod stream;
mod volume;

pub use archive::{ArchiveReader, ArchiveWriter, is_archive};
#[cfg(feature = "nonce-audit")]
pub use audit::audit_nonces;
pub use bucket::{
    Bucket, BucketError, BucketFault, Condition, Listing, Object, Shard, ShardId, SimBucket, Store,
};
pub use cipher::{Cipher, Forged, Nonce, TAG_BYTES};
pub use device::recorder::{IoEvent, IoKind, Recorder};
pub use device::sim::{Fault, SimDisk};
pub use device::speed::ReadSpeed;
#[doc(hidden)]
pub use device::throttle::IoLimits;
pub use device::{Device, DeviceOptions, IoPath};
pub use error::DiskError;
pub use extent::Extent;
pub use key::{VolumeKey, WrappedKey};
pub use log::LogWriter;
pub use queue::IoQueue;
pub use store::{Change, MAX_LABEL_BYTES, Scratch, Streams};
pub use stream::{Stream, StreamReader, StreamWriter};
#[cfg(fuzzing)]
pub use volume::fuzzing;
pub use volume::{Contents, Head, HistoryError, Volume};

/// The unit of allocation, and a multiple of every supported sector size.
pub const PAGE_BYTES: usize = 4096;
