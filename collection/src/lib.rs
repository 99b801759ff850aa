//! sottovec's embedded engine: vector search that hides data and queries from the disk.
//!
//! A collection's truth is a sealed snapshot and a sealed log on a volume. A write returns once its
//! log record is durable, and merges fold the log into a new snapshot. A small snapshot is held in
//! memory. A large one is loaded into three fresh ORAMs, for the graph, the vectors and the
//! payloads, and searches read only those.
//!
//! Whoever watches the disk learns a collection's settings, capacity class and payload class, and
//! when it gets what kind of request, with what limit, effort or number of points. They do not learn
//! the vectors, ids or payloads, the query, the hits, what a filter says or how many points it
//! matches, whether two queries are alike, or whether an id exists. Timing is not hidden.
//!
//! A [`Database`] has a [`Namespace`] of its own, and one for each [`Tenant`].
//!
//! ```
//! use sottovec_collection::{Database, Metric, Point, PointId, Query, Settings};
//! use sottovec_collection::{Device, DeviceOptions, Volume, VolumeKey};
//!
//! # let folder = tempfile::tempdir()?;
//! let path = folder.path().join("volume");
//! let key = VolumeKey::generate();
//! let device = || Device::open(&path, &DeviceOptions::default());
//!
//! let database = Database::open(Volume::format(device()?, &key)?)?;
//! let towns = database.create("towns", &Settings::new(2, Metric::Euclid))?;
//! let town = |id, x, y| Point::new(PointId::Integer(id), vec![x, y]);
//! towns.upsert(&[town(1, 0.0, 0.0), town(2, 3.0, 4.0), town(3, 3.0, 5.0)])?;
//! towns.delete(&[PointId::Integer(3)])?;
//! drop(database);
//!
//! let database = Database::open(Volume::open(device()?, &key)?)?;
//! database.wait_until_ready();
//! let hits = database.collection("towns")?.search(Query::new(vec![3.0, 5.0], 1))?;
//! assert_eq!((hits[0].id, hits[0].score), (PointId::Integer(2), 1.0));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod backup;
mod budget;
mod collection;
mod contents;
mod database;
mod engine;
mod error;
mod export;
mod filter;
#[cfg(fuzzing)]
pub mod fuzzing;
mod heads;
mod import;
mod listed;
mod live;
mod machine;
mod member;
mod merge;
mod namespace;
mod opaque;
mod options;
mod payload;
mod plan;
mod point;
mod progress;
mod query;
mod reading;
mod registry;
#[doc(hidden)]
pub mod rules;
mod settings;
#[cfg(test)]
mod simulation;
mod storage;
mod stored;
mod tenants;
mod ticket;

use std::sync::{Mutex, MutexGuard, PoisonError, TryLockError};

pub use collection::{Collection, FieldIndex, Info};
pub use contents::MAX_REPLY_BYTES;
pub use database::Database;
pub use error::{Error, ErrorKind};
pub use export::Export;
pub use filter::Filter;
pub use heads::LogHead;
pub use import::Import;
pub use namespace::Namespace;
pub use options::Options;
pub use payload::{Document, FieldPath, MAX_PAYLOAD_BYTES, MAX_PAYLOAD_DEPTH, Patch, Selector};
pub use point::{Point, PointId, VectorUpdate};
pub use progress::{ImportMonitor, Progress, Stage};
pub use query::{Hit, MAX_EFFORT, MAX_LIMIT, Mmr, Query};
pub use reading::{MAX_SCROLL_LIMIT, Page, Retrieval, Scroll};
pub use settings::{Profile, Settings};
pub use sottovec_annsearch::Metric;
pub use sottovec_disk::{Contents, Device, DeviceOptions, DiskError, Head, Volume, VolumeKey};
pub use tenants::{ApiKey, Quota, Tenant, TenantInfo};
pub use ticket::Ticket;

// For the daemon. Applications need none of these.
#[doc(hidden)]
pub use {
    collection::{Bounds, Padding},
    machine::Machine,
    namespace::AnyCollection,
    opaque::{Checked, Loaded, MAX_HEADER_BYTES, MAX_RECORD_BYTES, OpaqueCollection, Replica},
};

/// Locks a mutex whose data is valid after every single statement, so a panic cannot spoil it.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The same, unless it is locked.
fn try_lock<T>(mutex: &Mutex<T>) -> Option<MutexGuard<'_, T>> {
    match mutex.try_lock() {
        Ok(guard) => Some(guard),
        Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
        Err(TryLockError::WouldBlock) => None,
    }
}
