//! Durable streams in an object store, which is trusted no more than a disk.
//!
//! A [`Shard`] is to a bucket what a [`Volume`](crate::Volume) is to a device. The store learns
//! the same as a disk would: the number, lengths and times of streams and log records.
//! `docs/format.md` gives the objects' names and bytes.

mod catalogue;
mod chunks;
mod folder;
mod objects;
mod probe;
mod requests;
mod shard;
mod sim;
mod takeover;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use self::chunks::ObjectChunks;
pub(crate) use self::objects::{Appending, Objects};
pub use self::shard::Shard;
pub use self::sim::{BucketFault, SimBucket};

/// An object store. Each method makes one attempt, and waits for its outcome.
pub trait Bucket: Send + Sync {
    /// Stores an object, durably and whole, if `condition` holds at that moment. Returns its
    /// version.
    fn put(
        &self,
        name: &str,
        bytes: &[u8],
        condition: Condition<'_>,
    ) -> Result<String, BucketError>;

    /// Reads an object. It may stop once it has more than `bytes_max`.
    fn get(&self, name: &str, bytes_max: usize) -> Result<Option<Object>, BucketError>;

    /// Every object under `folder`, at any depth and in any order.
    fn list(&self, folder: &str) -> Result<Vec<Listing>, BucketError>;

    /// Deletes those of these objects that exist.
    fn delete(&self, names: &[String]) -> Result<(), BucketError>;
}

/// What must hold of an object for a write to replace it.
#[derive(Clone, Copy)]
pub enum Condition<'a> {
    /// There is none.
    Absent,
    /// It has this version.
    Version(&'a str),
}

impl Condition<'_> {
    fn holds(self, version: Option<&str>) -> bool {
        match self {
            Self::Absent => version.is_none(),
            Self::Version(wanted) => version == Some(wanted),
        }
    }
}

/// An object that has been read.
#[derive(Clone)]
pub struct Object {
    /// Its contents.
    pub bytes: Vec<u8>,
    /// Changes whenever they do.
    pub version: String,
}

/// An object that has been listed.
pub struct Listing {
    /// Its whole name.
    pub name: String,
    /// Its length.
    pub bytes: u64,
    /// When it was written, by the store's clock and from any fixed start.
    pub written: Duration,
}

/// Why an attempt failed.
#[derive(Debug)]
pub enum BucketError {
    /// A write's condition did not hold, or another write to the object was under way.
    Condition,
    /// Another attempt may succeed. A write may have happened all the same.
    Unavailable(String),
    /// No attempt will succeed until the operator has changed something.
    Denied(String),
}

/// A bucket, and the patience to outlast its faults.
#[derive(Clone)]
pub struct Store {
    bucket: Arc<dyn Bucket>,
    tries_again: Arc<dyn Fn(Duration) -> bool + Send + Sync>,
}

impl Store {
    /// After each fault, `tries_again` is told how long the request has taken so far.
    pub fn new(
        bucket: Arc<dyn Bucket>,
        tries_again: impl Fn(Duration) -> bool + Send + Sync + 'static,
    ) -> Self {
        Self {
            bucket,
            tries_again: Arc::new(tries_again),
        }
    }
}

/// One of a cluster's shards.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct ShardId {
    /// From 0.
    pub index: u32,
    /// How many the cluster has.
    pub count: u32,
}

impl fmt::Display for ShardId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "shard {} of {}", self.index, self.count)
    }
}
