//! sottovec's embedded engine: vector search that hides data and queries from the disk.
//!
//! A collection's truth is a sealed snapshot on a volume. At every opening it is loaded into two
//! fresh ORAMs, one for the graph and one for the vectors, and searches read only those. Whoever
//! watches the disk learns a collection's settings and capacity class, and when it is searched
//! with what limit and effort. They do not learn the vectors, the query, the hits, or whether two
//! queries are alike. Timing is not hidden.
//!
//! ```
//! use sottovec_collection::{Database, Metric, PointId, Query, Settings};
//! use sottovec_disk::{Device, DeviceOptions, Volume, VolumeKey};
//!
//! # let folder = tempfile::tempdir()?;
//! let path = folder.path().join("volume");
//! let key = VolumeKey::generate();
//! let device = || Device::open(&path, &DeviceOptions::default());
//!
//! let database = Database::open(Volume::format(device()?, &key)?)?;
//! let mut import = database.import("towns", &Settings::new(2, Metric::Euclid), 3)?;
//! import.push(&[0.0, 0.0, 3.0, 4.0, 9.0, 9.0])?;
//! import.finish()?;
//! drop(database);
//!
//! let database = Database::open(Volume::open(device()?, &key)?)?;
//! database.wait_until_ready();
//! let hits = database.collection("towns")?.search(Query::new(vec![3.0, 5.0], 1))?;
//! assert_eq!((hits[0].id, hits[0].score), (PointId::Integer(1), 1.0));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod collection;
mod database;
mod error;
mod import;
mod load;
mod memory;
mod progress;
mod query;
mod searcher;
mod settings;
mod snapshot;
mod ticket;
mod worker;

pub use collection::Collection;
pub use database::Database;
pub use error::{Error, ErrorKind};
pub use import::Import;
pub use progress::{ImportMonitor, Progress, Stage};
pub use query::{Hit, MAX_EFFORT, MAX_LIMIT, PointId, Query};
pub use settings::{Profile, Settings};
pub use sottovec_annsearch::Metric;
pub use ticket::Ticket;

/// Locks a mutex whose data is valid after every single statement, so a panic cannot spoil it.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex
        .lock()
        .unwrap_or_else(std::sync::PoisonError::into_inner)
}
