//! sottovec's embedded engine: vector search that hides data and queries from the disk.
//!
//! A collection's truth is a sealed snapshot and a sealed log on a volume. A write returns once its
//! log record is durable, and merges fold the log into a new snapshot. A small snapshot is held in
//! memory. A large one is loaded into two fresh ORAMs, one for the graph and one for the vectors,
//! and searches read only those.
//!
//! Whoever watches the disk learns a collection's settings and capacity class, and when it gets
//! what kind of request, with what limit, effort or number of points. They do not learn the vectors
//! or ids, the query, the hits, whether two queries are alike, or whether a write made a point or
//! replaced one. Timing is not hidden.
//!
//! ```
//! use sottovec_collection::{Database, Metric, Point, PointId, Query, Settings};
//! use sottovec_disk::{Device, DeviceOptions, Volume, VolumeKey};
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
mod import;
mod live;
mod merge;
mod options;
mod plan;
mod point;
mod progress;
mod query;
mod registry;
mod settings;
#[cfg(test)]
mod simulation;
mod storage;
mod stored;
mod ticket;

pub use collection::{Collection, Info};
pub use database::Database;
pub use error::{Error, ErrorKind};
pub use import::Import;
pub use options::Options;
pub use point::{Point, PointId};
pub use progress::{ImportMonitor, Progress, Stage};
pub use query::{Hit, MAX_EFFORT, MAX_LIMIT, Query};
pub use settings::{Profile, Settings};
pub use sottovec_annsearch::Metric;
pub use ticket::Ticket;

/// Locks a mutex whose data is valid after every single statement, so a panic cannot spoil it.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex
        .lock()
        .unwrap_or_else(std::sync::PoisonError::into_inner)
}
