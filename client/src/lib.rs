//! The client of a sottovec daemon, the types of its HTTP API, and readers of vector files.
//!
//! With an `http://` URL, whoever can watch the connection sees every request and reply, so use
//! that on loopback only. With `https://`, they still see the sizes. A daemon in a TEE is reached
//! through an [`Upstream`], which attests it, pads every message and detects rollbacks.
//!
//! With a [`Keyring`], a client also makes and uses collections that it encrypts itself, under one of
//! the [cryptographic backends](api::Backend). Those need no TEE, and neither do
//! [tables of records](Client::put_records), whose lookups are private.
//!
//! ```no_run
//! use sottovec_client::api::{Distance, CollectionOptions, Query};
//! use sottovec_client::{Client, FileOptions, PointFile, Vectors};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let client = Client::new("http://127.0.0.1:6333")?;
//! let points = PointFile::open("notes.parquet", &FileOptions::default())?;
//! client.import("notes", &points, &CollectionOptions::new(Distance::Cosine)).await?;
//!
//! let queries = Vectors::open("queries.npy")?;
//! for hit in client.query("notes", &Query::new(queries.row(0), 10)).await? {
//!     println!("{} {}", hit.id, hit.score);
//! }
//! # Ok(())
//! # }
//! ```

pub mod api;
mod attested;
mod client;
mod connection;
#[doc(hidden)]
pub mod encrypted;
mod endpoint;
mod error;
mod files;
mod link;
mod recall;
mod records;
pub mod rows;
mod trust;
mod upload;
#[doc(hidden)]
pub mod wire;

pub use attested::{RelayedBody, UnlockOptions, Upstream};
pub use client::{Client, Quota, TenantInfo};
pub use encrypted::{KeptKey, Keyring};
pub use error::ClientError;
pub use files::{FileError, FileOptions, PointFile, Truth, Vectors};
pub use recall::recall;
pub use records::LookupOptions;
pub use sottovec_attestation::{
    Claims, Cpu, Endorsements, Policy, PolicyError, Product, Signer, Tcb, UnknownProduct,
    VerifyError,
};
pub use sottovec_cryptoschemes::{Error as SchemeError, ErrorKind as SchemeErrorKind};
pub use wire::UnlockOutcome;
