use std::fmt;
use std::sync::Arc;

use sottovec_annsearch::{CorruptIndex, LayoutError};
use sottovec_disk::{DiskError, HistoryError};
use sottovec_oram::OramError;

use crate::contents::MAX_REPLY_BYTES;
use crate::engine::MAX_INDEXES;
use crate::payload::MAX_REMOVED_PATHS;
use crate::query::MAX_MMR_WORK;
use crate::registry::MAX_TENANT_COLLECTIONS;
use crate::settings::{MAX_NAME_CHARS, MAX_NOTES_BYTES, MAX_POINTS};
use crate::stored::MAX_WRITING_EPOCHS;
use crate::tenants::MAX_TENANT_NAME_BYTES;
use crate::{
    MAX_EFFORT, MAX_HEADER_BYTES, MAX_LIMIT, MAX_PAYLOAD_BYTES, MAX_PAYLOAD_DEPTH,
    MAX_RECORD_BYTES, MAX_SCROLL_LIMIT, PointId,
};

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
    /// A vector, a payload, a filter or a backup is malformed, or too large.
    Invalid,
    /// A name or a setting is outside its limits.
    OutOfRange,
    /// There is no such collection or point.
    NotFound,
    /// No tenant has the API key.
    UnknownKey,
    /// The name is taken.
    AlreadyExists,
    /// Too much is under way. Try again.
    Busy,
    /// The collection is being loaded. Try again.
    Loading,
    /// The volume, the memory or the tenant's quota is too small.
    NoRoom,
    /// The work was cancelled, or the database closed.
    Cancelled,
    /// The volume lacks something that a head stood for, or cannot tell whether it does.
    RolledBack,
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
    #[error("a retrieval or an update cannot name {0} ids; name up to {MAX_LIMIT} at once")]
    IdCount(usize),
    #[error("row {row} holds NaN or infinity; repair or remove it, and import again")]
    RowNotFinite { row: usize },
    #[error(
        "the import announced {expected} components but got {found}; check that the data is whole, \
         and import again"
    )]
    ComponentCount { expected: usize, found: usize },
    #[error(
        "row {row} has a larger payload than the import announced; check that the file did not \
         change, and import again"
    )]
    RowPayload { row: usize },
    #[error(
        "a payload is too large: the limit is {MAX_PAYLOAD_BYTES} bytes of compact JSON for each \
         point, sparse vectors included; keep large content elsewhere, or split it among points"
    )]
    PayloadSize,
    #[error(
        "a payload nests more than {MAX_PAYLOAD_DEPTH} deep; flatten it, or store it as a string"
    )]
    PayloadDepth,
    #[error(
        "a request cannot remove more than {MAX_REMOVED_PATHS} keys; replace the payload instead"
    )]
    RemovedPaths,
    #[error("a payload must be a JSON object: {0}")]
    NotAnObject(serde_json::Error),
    #[error("bad path {path:?}: {fault}; write it like a.b, a[].b, a[0].b or \"a key\".b")]
    Path { path: String, fault: &'static str },
    #[error("bad filter: {0}")]
    Filter(String),
    #[error("no point has the id {0}; store it first")]
    NoSuchPoint(PointId),
    #[error(
        "the points come to more than {} MiB; ask for fewer points or MMR candidates at once, or \
         leave out their vectors or payloads",
        MAX_REPLY_BYTES >> 20
    )]
    ReplySize,
    /// Whether this happened is a secret.
    #[error(transparent)]
    ByStoredData(Error),
    #[error("a search cannot return {0} hits, offset included; ask for 1 to {MAX_LIMIT}")]
    Limit(usize),
    #[error(
        "a page cannot hold {0} points; ask for 1 to {MAX_SCROLL_LIMIT}, and go on from its end"
    )]
    ScrollLimit(usize),
    #[error(
        "MMR takes a diversity from 0 to 1, and 1 to {MAX_LIMIT} candidates; picks times candidates \
         times dimension must not pass {MAX_MMR_WORK}"
    )]
    Mmr,
    #[error(
        "a collection can index {MAX_INDEXES} fields, each of a kind with a short name; filters \
         work on other fields too"
    )]
    Indexes,
    #[error(
        "a collection's notes take more than {MAX_NOTES_BYTES} bytes; use fewer and shorter names"
    )]
    Notes,
    #[error(
        "the collection is encrypted by its client; reach it through `sottovec proxy` or the \
         commands, with its keys"
    )]
    Opaque,
    #[error("a collection's header takes more than {MAX_HEADER_BYTES} bytes; shorten it")]
    HeaderSize,
    #[error("a record takes more than {} MiB; split it", MAX_RECORD_BYTES >> 20)]
    RecordSize,
    #[error("a write of several parts is under way; try again when it has finished")]
    NoSnapshotNow,
    #[error("a snapshot did not have the size that was announced; report this bug")]
    SnapshotSize,
    #[error("a tenant can have {MAX_TENANT_COLLECTIONS} collections; drop one first")]
    TooManyCollections,
    #[error("bad tenant name: use 1 to {MAX_TENANT_NAME_BYTES} ASCII letters, digits and . _ - @")]
    TenantName,
    #[error("a tenant's quota must allow some space and at least one request a second")]
    Quota,
    #[error(
        "a tenant of that name or with that key already exists; remove {0:?}, or choose another"
    )]
    TenantExists(String),
    #[error("that API key is in use; make a new one")]
    KeyInUse,
    #[error("no tenant has this API key; it may have been rotated or removed")]
    UnknownKey,
    #[error(
        "the name of collection number {0} is damaged, so it could be this one; repair the volume, \
         or drop the collection \"damaged:{0}\""
    )]
    Nameless(u32),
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
    #[error(
        "the tenant's space is full: {needed} more are needed and {free} are free; drop or compact \
         other collections, or ask the admin for more"
    )]
    QuotaFull { needed: Size, free: Size },
    #[error(
        "the tenant's memory is full: {needed} more are needed and {free} are free of the half of \
         the server's that one tenant may take; drop or compact collections, or send less at once"
    )]
    TenantMemoryFull { needed: Size, free: Size },
    /// With no figures, from which a tenant could watch the others grow.
    #[error(
        "the server has no more space or memory; drop or compact collections, or tell its admin"
    )]
    ServerFull,
    #[error("the memory is taken by other collections that are in use; try again shortly")]
    MemoryInUse,
    #[error("the work was cancelled, and nothing was stored")]
    Cancelled,
    #[error("the request was withdrawn before it started")]
    Withdrawn,
    #[error("the database is closed; open it again")]
    Closed,
    #[error(transparent)]
    History(#[from] HistoryError),
    #[error(
        "the collection was rolled back: its log took {seen} records in start {epoch}, and this \
         copy has {found} of them"
    )]
    LogCut { epoch: u32, seen: u64, found: u64 },
    #[error(
        "a rollback cannot be ruled out: the collection was last seen in start {epoch}, and \
         remembers only the last {MAX_WRITING_EPOCHS} that wrote to it"
    )]
    LogForgotten { epoch: u32 },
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
    OramsFailed(OramError),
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
    /// Whether it came from what is stored, such as a point that does not exist. The disk saw the
    /// same as for a success, so a log or a metric must show the same too.
    #[doc(hidden)]
    pub fn depends_on_data(&self) -> bool {
        matches!(*self.0, Cause::ByStoredData(_))
    }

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
            | Cause::RowPayload { .. }
            | Cause::PayloadSize
            | Cause::PayloadDepth
            | Cause::RemovedPaths
            | Cause::NotAnObject(_)
            | Cause::Path { .. }
            | Cause::Filter(_)
            | Cause::ReplySize
            | Cause::Opaque
            | Cause::HeaderSize
            | Cause::RecordSize
            | Cause::Disk(
                DiskError::BadArchive(_) | DiskError::ArchiveKey | DiskError::Archive(_),
            ) => ErrorKind::Invalid,
            Cause::Limit(_)
            | Cause::ScrollLimit(_)
            | Cause::Mmr
            | Cause::Indexes
            | Cause::Notes
            | Cause::TooManyCollections
            | Cause::TenantName
            | Cause::Quota
            | Cause::IdCount(_)
            | Cause::Effort(_)
            | Cause::Name
            | Cause::Points
            | Cause::Settings(_) => ErrorKind::OutOfRange,
            Cause::NotFound(_) | Cause::NoSuchPoint(_) | Cause::Dropped => ErrorKind::NotFound,
            Cause::ByStoredData(error) => error.kind(),
            Cause::UnknownKey => ErrorKind::UnknownKey,
            Cause::AlreadyExists(_)
            | Cause::RestoredNameTaken(_)
            | Cause::TenantExists(_)
            | Cause::KeyInUse => ErrorKind::AlreadyExists,
            Cause::ImportRunning
            | Cause::NoSnapshotNow
            | Cause::TooManyRequests
            | Cause::MemoryInUse => ErrorKind::Busy,
            Cause::Loading => ErrorKind::Loading,
            Cause::VolumeFull { .. }
            | Cause::MemoryFull { .. }
            | Cause::QuotaFull { .. }
            | Cause::TenantMemoryFull { .. }
            | Cause::ServerFull
            | Cause::Oram(OramError::OutOfMemory(_)) => ErrorKind::NoRoom,
            Cause::Disk(error) if error.is_out_of_room() => ErrorKind::NoRoom,
            Cause::LoadFailed(error) | Cause::MergeFailed(error)
                if matches!(error.kind(), ErrorKind::NoRoom | ErrorKind::Busy) =>
            {
                error.kind()
            }
            Cause::Cancelled | Cause::Withdrawn | Cause::Closed => ErrorKind::Cancelled,
            Cause::History(_) | Cause::LogCut { .. } | Cause::LogForgotten { .. } => {
                ErrorKind::RolledBack
            }
            Cause::UnknownFormat
            | Cause::StoredLayout(_)
            | Cause::Index(_)
            | Cause::Disk(_)
            | Cause::Oram(_)
            | Cause::OramsFailed(_)
            | Cause::Nameless(_)
            | Cause::SnapshotSize
            | Cause::LoadFailed(_)
            | Cause::MergeFailed(_)
            | Cause::BackupOfDamaged(_)
            | Cause::Thread(_) => ErrorKind::Internal,
        }
    }
}

impl Cause {
    pub(crate) fn is_lack_of_memory(&self) -> bool {
        matches!(
            self,
            Self::MemoryFull { .. } | Self::TenantMemoryFull { .. } | Self::ServerFull
        )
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
