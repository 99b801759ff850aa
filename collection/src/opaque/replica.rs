//! What the user of an opaque collection makes of its records.

use crate::Error;

/// The most that an opaque collection's header may have.
pub const MAX_HEADER_BYTES: usize = 1 << 10;

/// The most that one of its records may have.
pub const MAX_RECORD_BYTES: usize = 32 << 20;

/// The state in memory of an [`OpaqueCollection`](crate::OpaqueCollection). It must follow from the
/// header and the stored records alone, since it is built anew from those after a restart, and
/// after it has been parked.
pub trait Replica: Sized + Send + Sync + 'static {
    /// A record that has passed its check.
    type Change;
    /// Why a record is refused, by the replica or by the collection.
    type Error: From<Error>;

    /// The state before the first record.
    fn new(header: &[u8]) -> Result<Self, Self::Error>;

    /// Validates a record, and changes nothing.
    fn check(&self, record: &[u8]) -> Result<Checked<Self::Change>, Self::Error>;

    /// Makes the change that was checked last, and returns the reply to its writer.
    fn apply(&mut self, change: Self::Change) -> Vec<u8>;

    /// The memory that it holds.
    fn memory_bytes(&self) -> u64;

    /// Records that lead to the present state, or `None` if there are none just now.
    fn snapshot(&self) -> Option<impl Iterator<Item = Vec<u8>>>;

    /// Forgets any records that wait for others and keep it from having a snapshot. This is called when
    /// a write finds no room. Whatever it accepts afterwards must also load with those records stored.
    fn drop_unfinished(&mut self) {}

    /// The exact number of those records, and their bytes together. It is asked after every write.
    fn snapshot_size(&self) -> (u64, u64);
}

/// What [`Replica::check`] has found.
#[non_exhaustive]
pub struct Checked<Change> {
    /// What [`Replica::apply`] will get.
    pub change: Change,
    /// The most that [`Replica::memory_bytes`] will grow by.
    pub memory_bytes: u64,
    /// False for a record that the state does not depend on, such as one that was sent twice.
    pub must_be_stored: bool,
    /// False for a record that only deletes or compacts. It may use the room that others must leave.
    pub only_adds: bool,
}

impl<Change> Checked<Change> {
    /// For a record that must be stored.
    pub fn new(change: Change, memory_bytes: u64) -> Self {
        Self {
            change,
            memory_bytes,
            must_be_stored: true,
            only_adds: false,
        }
    }
}
