//! The two kinds of storage that the rest of sottovec is written against.

use crate::{DiskError, Extent};

/// The most that a stream's label may hold. Every label takes this much on the disk.
pub const MAX_LABEL_BYTES: usize = 1088;

/// Only this crate implements the traits below, so they can gain methods.
pub(crate) mod private {
    pub trait Sealed {}
}

/// Names a committed stream. It is never used for another.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct StreamId(pub(crate) u64);

/// Durable, immutable, sealed streams. The host learns their number and lengths.
pub trait Streams: private::Sealed + Send + Sync {
    /// Every committed stream and its label, oldest first.
    fn list(&self) -> Vec<(StreamId, Vec<u8>)>;

    /// Reserves room for a stream of exactly `bytes`. It exists only once it is committed.
    fn create(&self, label: &[u8], bytes: u64) -> Result<Box<dyn StreamWriter>, DiskError>;

    /// Starts to read a stream from its first byte.
    fn read(&self, id: StreamId) -> Result<Box<dyn StreamReader>, DiskError>;
}

/// A stream being written. Dropping it frees its room.
pub trait StreamWriter: private::Sealed + Send {
    /// Appends `bytes`. Passing the declared length is a bug, and panics.
    fn write(&mut self, bytes: &[u8]) -> Result<(), DiskError>;

    /// Makes the whole stream durable and lists it, atomically.
    fn commit(self: Box<Self>) -> Result<StreamId, DiskError>;
}

/// A stream being read. It yields only bytes that have been verified.
pub trait StreamReader: private::Sealed + Send {
    /// Fills `bytes` with what comes next.
    fn read_exact(&mut self, bytes: &mut [u8]) -> Result<(), DiskError>;
}

/// Fast space that is forgotten at a restart. Nothing here is sealed or synced for its user.
pub trait Scratch: private::Sealed + Send + Sync {
    /// Reserves at least `bytes`, with unspecified contents.
    fn allocate(&self, bytes: u64) -> Result<Extent, DiskError>;
}
