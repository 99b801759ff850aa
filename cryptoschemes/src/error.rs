//! What can go wrong, on either side.

use sottovec_annsearch::MAX_DIMENSION;

use crate::index::{FETCHED_BYTES_MAX, LIMIT_MAX, NORM_MAX};
use crate::message::{CLUSTER_ROWS_MAX, REPLY_BYTES_MAX};
use crate::settings::PAPER_LENGTH;
use crate::{Backend, PirScheme};

type External = Box<dyn std::error::Error + Send + Sync>;

/// Why something failed. Its message holds no key and no content.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(#[from] pub(crate) Cause);

/// What the caller can do about an [`Error`].
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The settings, the input or the request's bytes are wrong.
    Invalid,
    /// The settings are weak, and were not asked for as insecure.
    Insecure,
    /// The request names rows that the table does not hold, or another epoch than its own.
    Stale,
    /// The write does not follow the table's last.
    Conflict,
    /// The server's reply is malformed or wrong.
    Cheated,
    /// A key or a journal record cannot be read.
    Damaged,
    /// A [`Link`](crate::Link), a [`Journal`](crate::Journal) or the caller's own code failed.
    External,
}

impl Error {
    /// Carries a failure of the caller's own through this crate.
    #[doc(hidden)]
    pub fn external(cause: impl Into<External>) -> Self {
        Cause::External(cause.into()).into()
    }

    /// Gives back what [`external`](Self::external) was given, if it is of this type.
    #[doc(hidden)]
    pub fn downcast<E: std::error::Error + 'static>(self) -> Result<E, Self> {
        match self.0 {
            Cause::External(cause) => cause.downcast().map(|own| *own).map_err(Self::external),
            cause => Err(cause.into()),
        }
    }

    /// What kind it is.
    pub fn kind(&self) -> ErrorKind {
        match self.0 {
            Cause::Insecure(_) => ErrorKind::Insecure,
            Cause::Stale | Cause::StaleEpoch => ErrorKind::Stale,
            Cause::Conflict => ErrorKind::Conflict,
            Cause::MalformedReply | Cause::WrongAnswer => ErrorKind::Cheated,
            Cause::Damaged | Cause::TooNew => ErrorKind::Damaged,
            Cause::External(_) | Cause::JournalFailed => ErrorKind::External,
            _ => ErrorKind::Invalid,
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Cause {
    #[error("there is no such backend; name one of {}", Backend::names())]
    UnknownBackend,
    #[error(
        "the Manhattan distance is not supported by the `{0}` backend; use Cosine, Dot or Euclid"
    )]
    Metric(Backend),
    #[error("a vector's size must be from 1 to {MAX_DIMENSION}, not {0}")]
    DimensionRange(usize),
    #[error("the `paper` profile of `{0}` takes up to {PAPER_LENGTH} dimensions; use the default")]
    PaperDimension(Backend),
    #[error("{0} does not apply to the `{1}` backend; leave it out")]
    Inapplicable(&'static str, Backend),
    #[error("{0}")]
    Parameter(&'static str),
    #[error("{0} is insecure; for comparisons only, ask for it as insecure (`--insecure`)")]
    Insecure(&'static str),

    #[error("{0} has {found} components, but the collection takes {expected}", found = .1, expected = .2)]
    Dimension(Culprit, usize, usize),
    #[error("{0} must have finite components and a length below {NORM_MAX:e}; scale it down")]
    TooLong(Culprit),
    #[error("{0} is zero, which the `sap` backend cannot rank by cosine; leave that point out")]
    ZeroVector(Culprit),
    #[error("a point's payload may take {0} bytes; shorten it")]
    AttachmentSize(usize),
    #[error("`limit` must be at least 1, and with `offset` at most {LIMIT_MAX}")]
    Limit,
    #[error("the effort is the number of clusters to probe, and must be at least 1")]
    NoProbes,
    #[error("an import needs an empty collection; create a new one")]
    NotEmpty,
    #[error(
        "a cluster may hold {CLUSTER_ROWS_MAX} rows; compact the collection, or import it anew"
    )]
    ClusterFull,
    #[error(
        "the reply would pass the limit of {} MiB; ask for fewer hits, or compact the collection",
        REPLY_BYTES_MAX >> 20
    )]
    ReplySize,
    #[error(
        "the points come to more than {} MiB; name fewer at once, or leave out their vectors or \
         payloads",
        FETCHED_BYTES_MAX >> 20
    )]
    FetchSize,
    #[error(
        "the collection's matrix would pass the limits of its scheme; split the points among \
         several collections, or use the `oblivious` backend"
    )]
    MatrixSize,
    #[error(
        "the `paillier` backend holds up to {0} rows, deleted ones included; compact the collection, \
         or use another backend"
    )]
    PaillierRows(usize),

    #[error("a record under `{0}` must have from 1 to {1} bytes; pick another size or scheme")]
    RecordSize(PirScheme, usize),
    #[error(
        "the file has {0} bytes, which is not one or more whole records of {1}; pad it, or correct \
         the record size"
    )]
    PartialRecord(u64, usize),
    #[error("a table of {1} bytes in such records is more than `{0}` serves; split the file")]
    FileSize(PirScheme, u64),
    #[error(
        "there is no memory for a hint of {0} bytes; store the table under `ypir`, which has none"
    )]
    HintSize(usize),
    #[error("there is no such record; the table has {0}, numbered from 0")]
    NoSuchRecord(u64),

    #[error("the message is malformed; send it with a sottovec client of this release")]
    MalformedRequest,
    #[error(
        "the daemon lacks rows that the client's manifest lists, so one of the two is an older \
         copy; restore the volume and SOTTOVEC_HOME from the same moment"
    )]
    Stale,
    #[error(
        "the daemon is in another epoch than the client; try again, and if that fails, restore the \
         volume and SOTTOVEC_HOME from the same moment"
    )]
    StaleEpoch,
    #[error(
        "the collection's last write is not the last in the client's manifest, so another client \
         writes to it or one side is an older copy; write from one SOTTOVEC_HOME, and restore that \
         and the volume from the same moment"
    )]
    Conflict,
    #[error("the daemon's reply is malformed; it is faulty or cheating, so do not ask it again")]
    MalformedReply,
    #[error(
        "the daemon's reply failed verification; it is faulty or cheating, so do not ask it again"
    )]
    WrongAnswer,

    #[error("the collection's key or manifest is damaged; restore SOTTOVEC_HOME from a backup")]
    Damaged,
    #[error("the collection was made by a later release; upgrade sottovec")]
    TooNew,
    #[error("an earlier write to the collection's manifest failed; open the collection again")]
    JournalFailed,
    #[error(transparent)]
    External(External),
}

impl Cause {
    pub(crate) const PAPER_PROFILE: Self = Self::Insecure("the `paper` profile");
}

/// Which vector is at fault.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(crate) enum Culprit {
    #[error("the query")]
    Query,
    #[error("the vector of point {0}, counting from 0,")]
    Point(usize),
}
