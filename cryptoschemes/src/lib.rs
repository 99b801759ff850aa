//! Vector search and private lookup on a server that holds no key.
//!
//! The client's [`Index`] has the keys and a manifest. It routes each row and each query through
//! centroids of its own, and encrypts them. The server's [`Table`] stores the clusters and scores
//! them. A [`PirTable`] is a file whose records are looked up by number.
//!
//! Under every backend the server learns the dimension, the sizes of the clusters, the cluster of
//! each insert, and the size class of each attachment. Unless the backend
//! [hides them](Backend::hides_access), it also learns the clusters that each query probes, and the
//! rows whose attachments are fetched. `docs/backends.md` says what more it learns under each. Timing
//! and the client's memory accesses are not hidden, and all security levels are estimates.
//!
//! This crate does no I/O. An index reaches its table through a [`Link`], and makes its manifest
//! durable through a [`Journal`].
//!
//! ```
//! use sottovec_cryptoschemes::{Backend, Index, Local, Metric, Point, Search, Settings, Table};
//!
//! let index = Index::create(&Settings::new(Backend::Emvp, Metric::Euclid, 2))?;
//! let server = Local::new(Table::new(&index.header())?);
//! let mut journal = Vec::new();
//!
//! let town = |id, x, y| Ok(Point::new([id; 17], vec![x, y]));
//! let towns = [town(1, 0.0, 0.0), town(2, 3.0, 4.0)];
//! index.writer(&server, &mut journal)?.upsert(towns)?;
//!
//! let (hits, _costs) = index.search(&server, &Search::new(vec![3.0, 5.0], 1))?;
//! assert_eq!(hits[0].point.id, [2; 17]);
//! assert!((hits[0].score - 1.0).abs() < 1e-3);
//! # Ok::<(), sottovec_cryptoschemes::Error>(())
//! ```
//!
//! This crate is internal to sottovec. Only what `sottovec-collection` or `sottovec-client` re-exports
//! is kept from release to release.

#![cfg_attr(doc, doc(hidden))]

#[doc(hidden)]
pub mod accelerator;
mod best;
mod codec;
mod codes;
mod costs;
mod error;
mod index;
mod keys;
mod lattice;
mod link;
mod math;
mod message;
mod paillier;
mod pir;
mod schemes;
mod server;
mod settings;
mod slots;
mod upload;

pub use codes::{BntmCode, EmvpCode};
pub use costs::Costs;
pub use error::{Error, ErrorKind};
pub use index::{Hit, Index, Journal, Parts, Point, PointId, Search, Status, Writer};
pub use keys::IndexId;
pub use lattice::Hint;
pub use link::{Link, Local, Reply, Route};
pub use message::MESSAGE_BYTES_MAX;
pub use pir::{PirScheme, PirSettings, PirTable};
pub use server::{CheckedWrite, Table};
pub use settings::{Backend, Profile, Settings};
pub use sottovec_annsearch::Metric;
