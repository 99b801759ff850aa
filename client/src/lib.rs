//! The client of a sottovec daemon, the types of its HTTP API, and readers of vector files.
//!
//! The client speaks plain HTTP, so whoever can watch the connection sees every request and
//! reply. Use it on loopback, where the daemon listens.
//!
//! ```no_run
//! use sottovec_client::api::{Distance, CollectionOptions, Query};
//! use sottovec_client::{Client, Vectors};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let client = Client::new("http://127.0.0.1:6333")?;
//! let vectors = Vectors::open("embeddings.npy")?;
//! client.import("notes", &vectors, &CollectionOptions::new(Distance::Cosine)).await?;
//!
//! for hit in client.query("notes", &Query::new(vectors.row(0), 10)).await? {
//!     println!("{} {}", hit.id, hit.score);
//! }
//! # Ok(())
//! # }
//! ```

pub mod api;
mod client;
mod connection;
mod error;
mod files;
mod recall;
mod rows;
mod upload;

pub use client::Client;
pub use error::ClientError;
pub use files::{FileError, Truth, Vectors};
pub use recall::recall;
