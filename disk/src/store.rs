//! The two kinds of storage that the rest of sottovec is written against.

use std::io::Read;

use crate::{
    ArchiveReader, DiskError, Extent, Head, HistoryError, LogWriter, Stream, StreamWriter,
    VolumeKey,
};

/// The most that a stream's label may hold. Every label takes this much on the disk.
pub const MAX_LABEL_BYTES: usize = 256;

/// Only this crate implements the traits below, so they can gain methods.
pub(crate) mod private {
    pub trait Sealed {}
}

/// Durable, sealed streams and logs. The host learns their number and lengths.
///
/// A new one outlives a restart only once a [`commit`](Self::commit) has listed it.
#[doc(hidden)]
pub trait Streams: private::Sealed + Send + Sync {
    /// Every listed stream and its label, oldest first. Each comes with the volume's key, whatever
    /// sealed it: see [`Stream::under`].
    fn list(&self) -> Vec<(Stream, Vec<u8>)>;

    /// Reserves room for a stream of exactly `bytes`.
    fn create(&self, bytes: u64) -> Result<StreamWriter, DiskError>;

    /// Makes an empty log that takes `room_bytes`, of which records get all but a page.
    fn create_log(&self, room_bytes: u64) -> Result<LogWriter, DiskError>;

    /// Like [`create`](Self::create), but sealed with `key` instead of the volume's.
    fn create_under(&self, key: &VolumeKey, bytes: u64) -> Result<StreamWriter, DiskError>;

    /// Like [`create_log`](Self::create_log), but sealed with `key` instead of the volume's.
    fn create_log_under(&self, key: &VolumeKey, room_bytes: u64) -> Result<LogWriter, DiskError>;

    /// Stores what [`Stream::copy_sealed_to`] wrote. It opens with the key that first sealed it.
    fn adopt(&self, archive: &mut ArchiveReader<&mut dyn Read>) -> Result<Stream, DiskError>;

    /// Makes the whole change, durably, or none of it. After an error other than a lack of room or
    /// [`DiskError::AlreadyListed`], only reopening tells which.
    fn commit(&self, change: Change) -> Result<(), DiskError>;

    /// Makes the marks of the logs durable, which otherwise waits for the next append or commit.
    fn sync(&self) -> Result<(), DiskError>;

    /// The number of the epoch that this opening's commits belong to.
    fn epoch(&self) -> u32;

    /// Names the last commit. This never waits for the disk.
    fn head(&self) -> Head;

    /// Whether the present state descends from `head`. This never waits for the disk.
    fn check_head(&self, head: &Head) -> Result<(), HistoryError>;
}

/// Edits to the list of streams.
#[derive(Default)]
pub struct Change(pub(crate) Vec<(Stream, Option<Vec<u8>>)>);

impl Change {
    /// Lists a stream, or gives a listed one a new label. An adopted copy of a listed stream fails
    /// the commit, unless this change has removed the original first.
    ///
    /// The label that it already has is not written again, so the host can tell whether it changed.
    ///
    /// # Panics
    /// If the label is longer than [`MAX_LABEL_BYTES`].
    pub fn put(&mut self, stream: &Stream, label: Vec<u8>) {
        assert!(label.len() <= MAX_LABEL_BYTES, "the label is too long");
        self.0.push((stream.clone(), Some(label)));
    }

    /// Takes a stream off the list. It stays readable until its last clone is dropped.
    pub fn remove(&mut self, stream: &Stream) {
        self.0.push((stream.clone(), None));
    }
}

/// Fast space that is forgotten at a restart. Nothing here is sealed or synced for its user.
#[doc(hidden)]
pub trait Scratch: private::Sealed + Send + Sync {
    /// Reserves at least `bytes`, with unspecified contents.
    fn allocate(&self, bytes: u64) -> Result<Extent, DiskError>;

    /// A secret seed for choices that show in I/O. It comes from the operating system, except on a
    /// [`SimDisk`](crate::SimDisk) that was told to fix it.
    fn random_seed(&self) -> [u8; 32];
}
