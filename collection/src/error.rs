use std::fmt;
use std::sync::Arc;

use sottovec_annsearch::{CorruptIndex, LayoutError};
use sottovec_disk::DiskError;
use sottovec_oram::OramError;

use crate::settings::{MAX_NAME_CHARS, MAX_POINTS};
use crate::{MAX_EFFORT, MAX_LIMIT};

/// Why an operation failed. The message names the cause and the remedy.
///
/// Only messages of the kinds [`ErrorKind::Internal`] and [`ErrorKind::NoRoom`] hold nothing but
/// public facts, and are fit for a log.
#[derive(Clone, Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(Arc<Cause>);

/// What a caller can do about an [`Error`].
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A vector or a backup is malformed.
    Invalid,
    /// A name or a setting is outside its limits.
    OutOfRange,
    /// There is no such collection.
    NotFound,
    /// The name is taken.
    AlreadyExists,
    /// Too much is under way. Try again.
    Busy,
    /// The collection is being loaded. Try again.
    Loading,
    /// The volume or the memory is too small.
    NoRoom,
    /// The work was cancelled, or the database closed.
    Cancelled,
    /// The disk failed, or was tampered with.
    Internal,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Cause {
    #[error(
        "wrong vector dimension: the collection has {expected} and the query has {found}; use the \
         model that made the collection's vectors"
    )]
    Dimension { expected: usize, found: usize },
    #[error("the query holds NaN or infinity; every component must be a finite number")]
    QueryNotFinite,
    #[error(
        "wrong vector dimension: the collection has {expected} and point {index} has {found}; use \
         the model that made the collection's vectors"
    )]
    PointDimension {
        index: usize,
        expected: usize,
        found: usize,
    },
    #[error("point {index} holds NaN or infinity; every component must be a finite number")]
    PointNotFinite { index: usize },
    #[error("a write cannot name {entries} points; send from 1 to {most} at once")]
    WriteSize { entries: usize, most: usize },
    #[error("a retrieval cannot name {0} points; ask for up to {MAX_LIMIT} at once")]
    IdCount(usize),
    #[error("row {row} holds NaN or infinity; repair or remove it, and import again")]
    RowNotFinite { row: usize },
    #[error(
        "the import announced {expected} components but got {found}; check that the data is whole, \
         and import again"
    )]
    ComponentCount { expected: usize, found: usize },
    #[error("a search cannot return {0} hits; ask for 1 to {MAX_LIMIT}")]
    Limit(usize),
    #[error("a search cannot have an effort of {0}; ask for 1 to {MAX_EFFORT}")]
    Effort(usize),
    #[error(
        "bad collection name: use 1 to {MAX_NAME_CHARS} characters, and none of < > : \" / \\ | ? * \
         U+0000 U+001F"
    )]
    Name,
    #[error("a collection cannot have more than {MAX_POINTS} points; split them among several")]
    Points,
    #[error(transparent)]
    Settings(LayoutError),
    #[error("collection {0:?} does not exist; check the name, or create it first")]
    NotFound(String),
    #[error("the collection has been dropped; create it again")]
    Dropped,
    #[error("a collection of that name already exists; choose another name than {0:?}")]
    AlreadyExists(String),
    #[error(
        "a collection of the backup already exists; restore to another volume, or first drop {0:?}"
    )]
    RestoredNameTaken(String),
    #[error("another import is running; try again when it has finished")]
    ImportRunning,
    #[error("too many requests are waiting; try again, with fewer at a time")]
    TooManyRequests,
    #[error("the collection is still loading; try again shortly")]
    Loading,
    #[error(
        "the volume is full: {needed} more are needed and {free} are free; give it more space \
         (--volume-size), drop or compact other collections, or send less at once"
    )]
    VolumeFull { needed: Size, free: Size },
    #[error(
        "the memory budget is full: {needed} more are needed and {free} are free; raise it \
         (--memory), drop or compact other collections, or send less at once"
    )]
    MemoryFull { needed: Size, free: Size },
    #[error("the work was cancelled, and nothing was stored")]
    Cancelled,
    #[error("the request was withdrawn before it started")]
    Withdrawn,
    #[error("the database is closed; open it again")]
    Closed,
    #[error("the volume holds data from a later release; upgrade sottovec")]
    UnknownFormat,
    #[error(transparent)]
    StoredLayout(LayoutError),
    #[error(transparent)]
    Index(#[from] CorruptIndex),
    #[error(transparent)]
    Disk(#[from] DiskError),
    #[error(transparent)]
    Oram(OramError),
    #[error("the read failed, and the collection is being loaded anew: {0}")]
    SearchFailed(OramError),
    #[error("the collection could not be loaded: {0}")]
    LoadFailed(Error),
    #[error("the collection's writes could not be merged: {0}")]
    MergeFailed(Error),
    #[error("collection number {0} is damaged, so no backup is whole; drop or restore it first")]
    BackupOfDamaged(u32),
    #[error("cannot start a thread: {0}; raise the limit on processes")]
    Thread(std::io::Error),
}

impl Error {
    /// The class of the failure.
    pub fn kind(&self) -> ErrorKind {
        match &*self.0 {
            Cause::Dimension { .. }
            | Cause::QueryNotFinite
            | Cause::PointDimension { .. }
            | Cause::PointNotFinite { .. }
            | Cause::WriteSize { .. }
            | Cause::RowNotFinite { .. }
            | Cause::ComponentCount { .. }
            | Cause::Disk(
                DiskError::BadArchive(_) | DiskError::ArchiveKey | DiskError::Archive(_),
            ) => ErrorKind::Invalid,
            Cause::Limit(_)
            | Cause::IdCount(_)
            | Cause::Effort(_)
            | Cause::Name
            | Cause::Points
            | Cause::Settings(_) => ErrorKind::OutOfRange,
            Cause::NotFound(_) | Cause::Dropped => ErrorKind::NotFound,
            Cause::AlreadyExists(_) | Cause::RestoredNameTaken(_) => ErrorKind::AlreadyExists,
            Cause::ImportRunning | Cause::TooManyRequests => ErrorKind::Busy,
            Cause::Loading => ErrorKind::Loading,
            Cause::VolumeFull { .. }
            | Cause::MemoryFull { .. }
            | Cause::Oram(OramError::OutOfMemory(_)) => ErrorKind::NoRoom,
            Cause::Disk(error) if error.is_out_of_room() => ErrorKind::NoRoom,
            Cause::LoadFailed(error) | Cause::MergeFailed(error)
                if error.kind() == ErrorKind::NoRoom =>
            {
                ErrorKind::NoRoom
            }
            Cause::Cancelled | Cause::Withdrawn | Cause::Closed => ErrorKind::Cancelled,
            Cause::UnknownFormat
            | Cause::StoredLayout(_)
            | Cause::Index(_)
            | Cause::Disk(_)
            | Cause::Oram(_)
            | Cause::SearchFailed(_)
            | Cause::LoadFailed(_)
            | Cause::MergeFailed(_)
            | Cause::BackupOfDamaged(_)
            | Cause::Thread(_) => ErrorKind::Internal,
        }
    }
}

/// A number of bytes, for a message.
#[derive(Debug)]
pub(crate) struct Size(u64);

impl From<u64> for Size {
    fn from(bytes: u64) -> Self {
        Self(bytes)
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            bytes @ ..0x100_0000 => write!(f, "{} KiB", bytes >> 10),
            bytes => write!(f, "{} MiB", bytes >> 20),
        }
    }
}

impl From<OramError> for Cause {
    fn from(error: OramError) -> Self {
        match error {
            OramError::Disk(error) => Self::Disk(error),
            error => Self::Oram(error),
        }
    }
}

impl From<Cause> for Error {
    fn from(cause: Cause) -> Self {
        Self(Arc::new(cause))
    }
}
