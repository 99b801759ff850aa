use std::io;
use std::path::PathBuf;

/// Why a device or volume could not be used. No message holds a key or stored data.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages are the documentation")]
pub enum DiskError {
    #[error(
        "cannot open {path:?}: {cause}; check that its folder exists and that this user may read \
         and write it"
    )]
    Open { path: PathBuf, cause: io::Error },
    #[error("{path:?} is neither a regular file nor a block device; name one of those")]
    NotStorage { path: PathBuf },
    #[error(
        "{path:?} is in use by another process, or mounted; stop what uses it, or name another \
         volume"
    )]
    InUse { path: PathBuf },
    #[error("this device's volume is already open; use that one, or drop it first")]
    AlreadyOpen,
    #[error("the device has {0}-byte sectors; use one with sectors of 512 to 4096 bytes")]
    SectorSize(usize),
    #[error("this is not a sottovec volume; name the right file or device")]
    NotAVolume,
    #[error("the key does not open this volume; use the key file that it was created with")]
    WrongKey,
    #[error("the volume has format {found}, but this build reads up to {newest}; upgrade sottovec")]
    FormatTooNew { found: u32, newest: u32 },
    #[error("{0} is damaged or was tampered with; restore the volume from a copy")]
    Damaged(&'static str),
    #[error(
        "the volume needs {needed} bytes, but is limited to {capacity}; raise its size limit or \
         use a larger device"
    )]
    TooSmall { needed: u64, capacity: u64 },
    #[error(
        "the volume is full: {needed} more bytes are needed and {free} are free; raise its size \
         limit or use a larger device"
    )]
    Full { needed: u64, free: u64 },
    #[error(
        "the file system that holds the volume is full: {needed} more bytes are needed; free some \
         space, or move the volume"
    )]
    FileSystemFull { needed: u64 },
    #[error(
        "an earlier write to the volume failed, so it takes no more; check the disk, and restart \
         to open it again"
    )]
    ReadOnly,
    #[error(
        "the volume already holds a copy of this data; remove that first, or restore to another \
         volume"
    )]
    AlreadyListed,
    #[error("the backup {0}; use another file")]
    BadArchive(&'static str),
    #[error("the key does not open this backup; use the key of the volume that it was taken from")]
    ArchiveKey,
    #[error("the backup's transfer broke off: {0}; try again")]
    Archive(io::Error),
    #[error("the object store failed: {0}; check that it is up, and its address and keys")]
    Store(String),
    #[error(
        "the object store cannot fence off a node that has lost its shard: {0}; use one that \
         honours If-None-Match and If-Match"
    )]
    UnfitStore(&'static str),
    #[error(
        "the store holds objects of another cluster, or of one whose first catalogue is missing; \
         restore that, or name an empty prefix"
    )]
    StoreInUse,
    #[error("the object {0:?} is missing from the store; restore it from a copy")]
    ObjectMissing(String),
    #[error(
        "the shard was rolled back: its catalogue has {found} commits, and the store has objects \
         that were made after {seen}; restore its latest catalogue, or all its objects as of one time"
    )]
    OldCatalogue { found: u64, seen: u64 },
    #[error(
        "another node has taken the shard, or a write to the store has failed; try again once it \
         has been reopened"
    )]
    Fenced,
    #[error("a shard can list {0} streams; drop some collections, or give them fewer shards")]
    TooManyStreams(usize),
    #[error("a shard in an object store has no backups; copy its objects")]
    NotOnAVolume,
    #[error("cannot allocate {0} bytes of I/O buffers; free some memory")]
    OutOfMemory(usize),
    #[error("cannot {action} the volume: {cause}; check the disk and the kernel's log")]
    Io {
        action: &'static str,
        cause: io::Error,
    },
}

impl DiskError {
    /// Whether more disk or memory would have let the operation succeed.
    pub fn is_out_of_room(&self) -> bool {
        matches!(
            self,
            Self::Full { .. }
                | Self::FileSystemFull { .. }
                | Self::OutOfMemory(_)
                | Self::TooManyStreams(_)
        )
    }

    pub(crate) fn io(action: &'static str) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { action, cause }
    }
}
