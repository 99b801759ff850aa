use std::sync::Arc;

use sottovec_annsearch::{CorruptIndex, LayoutError};
use sottovec_disk::DiskError;
use sottovec_oram::OramError;

use crate::settings::{MAX_NAME_CHARS, MAX_POINTS};
use crate::{MAX_EFFORT, MAX_LIMIT};

/// Why an operation failed. The message names the cause and the remedy.
///
/// Only a message of kind [`ErrorKind::Internal`] is free of the caller's data, and fit for a log.
#[derive(Clone, Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(Arc<Cause>);

/// What a caller can do about an [`Error`].
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A vector is malformed.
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
    /// The import or search was cancelled, or the database closed.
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
    #[error(
        "a collection cannot have {0} points; split them into collections of up to {MAX_POINTS}"
    )]
    Points(usize),
    #[error(transparent)]
    Settings(LayoutError),
    #[error("collection {0:?} does not exist; check the name, or import it first")]
    NotFound(String),
    #[error("a collection of that name already exists; choose another name than {0:?}")]
    AlreadyExists(String),
    #[error("another import is running; try again when it has finished")]
    ImportRunning,
    #[error("too many searches are waiting; try again, with fewer at a time")]
    TooManySearches,
    #[error("the collection is still loading; try again shortly")]
    Loading,
    #[error(
        "the import needs about {needed_mib} MiB of memory and {available_mib} MiB are available; \
         import fewer points, or add memory"
    )]
    Memory { needed_mib: u64, available_mib: u64 },
    #[error("the import was cancelled, and nothing was stored")]
    Cancelled,
    #[error("the search was withdrawn before it started")]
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
    Storage(#[from] OramError),
    #[error("the search failed, and the collection is being loaded anew: {0}")]
    SearchFailed(OramError),
    #[error("the collection could not be loaded: {0}")]
    LoadFailed(Error),
    #[error("cannot start a thread: {0}; raise the limit on processes")]
    Thread(std::io::Error),
}

impl Error {
    /// The class of the failure.
    pub fn kind(&self) -> ErrorKind {
        match &*self.0 {
            Cause::Dimension { .. }
            | Cause::QueryNotFinite
            | Cause::RowNotFinite { .. }
            | Cause::ComponentCount { .. } => ErrorKind::Invalid,
            Cause::Limit(_)
            | Cause::Effort(_)
            | Cause::Name
            | Cause::Points(_)
            | Cause::Settings(_) => ErrorKind::OutOfRange,
            Cause::NotFound(_) => ErrorKind::NotFound,
            Cause::AlreadyExists(_) => ErrorKind::AlreadyExists,
            Cause::ImportRunning | Cause::TooManySearches => ErrorKind::Busy,
            Cause::Loading => ErrorKind::Loading,
            Cause::Memory { .. } | Cause::Storage(OramError::OutOfMemory(_)) => ErrorKind::NoRoom,
            Cause::Storage(OramError::Disk(error)) if error.is_out_of_room() => ErrorKind::NoRoom,
            Cause::Cancelled | Cause::Withdrawn | Cause::Closed => ErrorKind::Cancelled,
            Cause::UnknownFormat
            | Cause::StoredLayout(_)
            | Cause::Index(_)
            | Cause::Storage(_)
            | Cause::SearchFailed(_)
            | Cause::LoadFailed(_)
            | Cause::Thread(_) => ErrorKind::Internal,
        }
    }
}

impl From<DiskError> for Cause {
    fn from(error: DiskError) -> Self {
        Self::Storage(error.into())
    }
}

impl From<Cause> for Error {
    fn from(cause: Cause) -> Self {
        Self(Arc::new(cause))
    }
}
