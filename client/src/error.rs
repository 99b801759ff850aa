//! Why a request to the daemon failed.

use std::io;
use std::path::PathBuf;

use sottovec_attestation::VerifyError;
use sottovec_cryptoschemes::ErrorKind;

/// Why a request to the daemon failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ClientError {
    /// The daemon's address is not one that the client can use.
    #[error("the daemon's URL {reason}; write it like http://127.0.0.1:6333")]
    #[non_exhaustive]
    BadUrl {
        /// What is wrong with it.
        reason: &'static str,
    },
    /// The address of a daemon in a TEE is not a host and a port.
    #[error("the daemon's address must be a host and a port, like db.example.com:6333")]
    BadAddress,
    /// The name of a collection or a tenant cannot be put in a request.
    #[error("a name must have 1 to 255 characters")]
    BadName,
    /// The API key cannot be put in a request.
    #[error("an API key must be ASCII with no space or line break; copy it again, exactly")]
    BadApiKey,
    /// The file of trusted certificates cannot be used.
    #[error("cannot use {path:?}: {cause}; name a PEM file with the authority's certificate")]
    #[non_exhaustive]
    BadCaFile {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: io::Error,
    },
    /// The TLS handshake failed, so nothing was sent.
    #[error("no secure connection to {url}: {cause}; {remedy}")]
    #[non_exhaustive]
    Tls {
        /// The daemon's address.
        url: String,
        /// What went wrong.
        cause: io::Error,
        /// What usually mends that.
        remedy: &'static str,
    },
    /// The daemon's evidence does not meet the policy, so nothing was sent.
    #[error("{url} failed attestation, and was sent nothing: {cause}")]
    #[non_exhaustive]
    Untrusted {
        /// The daemon's address.
        url: String,
        /// The first check that failed.
        cause: VerifyError,
    },
    /// The daemon gave no evidence, so nothing was sent.
    #[error("{url} gave no attestation report, and was sent nothing: {cause}")]
    #[non_exhaustive]
    NoEvidence {
        /// The daemon's address.
        url: String,
        /// What happened instead.
        cause: String,
    },
    /// A volume's key is not that of the owner whom the policy names, so it was not sent.
    #[error(
        "the policy's host_data names another owner than this key's; use the two that belong together"
    )]
    AnotherOwner,
    /// The daemon runs an allowed image, but would take another owner's key, so nothing was sent.
    #[error(
        "{url} serves another owner than the policy's host_data names, and was sent nothing; have \
         it started with that value as --owner"
    )]
    #[non_exhaustive]
    ServesAnotherOwner {
        /// The daemon's address.
        url: String,
    },
    /// The daemon is not part of a cluster with the shards that have been seen from here.
    #[error(
        "the cluster was rolled back or replaced: it had {seen} shards, and {url} does not serve \
         one of those; have the host bring it back, or run `sottovec accept-rollback`"
    )]
    #[non_exhaustive]
    OtherShards {
        /// The daemon's address.
        url: String,
        /// The number of shards that is pinned.
        seen: u32,
    },
    /// Heads cannot be read or stored, so a rollback could go unnoticed.
    #[error(
        "cannot keep a head in {path:?}: {cause}; repair it, or put the heads in another folder \
         (SOTTOVEC_HOME)"
    )]
    #[non_exhaustive]
    Heads {
        /// The file or folder.
        path: PathBuf,
        /// What is wrong with it.
        cause: io::Error,
    },
    /// Two processes answered for one volume at the same time.
    #[error(
        "two daemons answered for one volume, so this reply cannot be trusted; try again, and if \
         none was restarted just now, have the owner stop the second VM"
    )]
    TwoDaemons,
    /// A cryptographic backend refused its settings or its input, or caught the daemon cheating.
    #[error("{cause}")]
    #[non_exhaustive]
    Scheme {
        /// Its kind says which.
        cause: sottovec_cryptoschemes::Error,
    },
    /// The collection's backend cannot do what was asked.
    #[error("{feature} is not supported by the `{backend}` backend; leave it out, or use another")]
    #[non_exhaustive]
    Unsupported {
        /// What was asked for.
        feature: &'static str,
        /// The backend's name.
        backend: &'static str,
    },
    /// A cryptographic backend was asked of a client that has no [`Keyring`](crate::Keyring).
    #[error("a cryptographic backend needs a folder for its keys; set SOTTOVEC_HOME")]
    NoKeyring,
    /// A file of the [`Keyring`](crate::Keyring) cannot be read or written.
    #[error("cannot use {path:?}: {cause}; repair it, or restore SOTTOVEC_HOME from a backup")]
    #[non_exhaustive]
    Keys {
        /// The file or folder.
        path: PathBuf,
        /// What is wrong with it.
        cause: io::Error,
    },
    /// The name for a new encrypted collection is taken.
    #[error("a collection of this name already exists; drop it, or choose another name")]
    Exists,
    /// The name has keys here, but the daemon's collection is not the one that is pinned for this
    /// API key.
    #[error(
        "the daemon's collection is not the one pinned here for this name, address and API key; if \
         one of those changed on purpose, run `sottovec keys adopt NAME --backend B`"
    )]
    NotPinned,
    /// The daemon's collection cannot be [adopted](crate::Client::adopt).
    #[error(
        "the daemon's collection has another backend than that, or its keys are not here; see \
         `sottovec keys list`, and use the SOTTOVEC_HOME that made it"
    )]
    NotAdopted,
    /// The daemon would get to choose whose keys are [adopted](crate::Client::adopt).
    #[error(
        "several keys here have that name and backend; find the right one with `sottovec keys \
         list`, and pass its id with --index"
    )]
    SeveralKeys,
    /// The name is that of a table of records, and a collection of vectors was wanted.
    #[error(
        "the name belongs to a table of records, which has no vectors and no keys; read it with \
         `sottovec pir get`, or use another name"
    )]
    HoldsRecords,
    /// The name is that of a collection of vectors, and a table of records was wanted.
    #[error(
        "the name belongs to a collection of vectors, not to a table of records; read it with \
         `sottovec search`, or use another name"
    )]
    HoldsVectors,
    /// No file has been put in a table of records yet.
    #[error(
        "the table has no records, since its first `sottovec pir put` has not finished; wait for \
         that, or run it again"
    )]
    EmptyTable,
    /// Another client wrote to a table of records while it was in use.
    #[error("another client changed the table meanwhile; try again once it is done")]
    TableChanged,
    /// No connection could be made.
    #[error(
        "no daemon answers at {url}: {cause}; start one with `sottovec serve`, or correct the URL"
    )]
    #[non_exhaustive]
    Unreachable {
        /// Where the client looked.
        url: String,
        /// What the operating system said.
        cause: io::Error,
    },
    /// The connection broke, or did not carry HTTP.
    #[error(
        "the connection to {url} failed: {cause}; check that a sottovec daemon still runs there"
    )]
    #[non_exhaustive]
    Connection {
        /// The daemon's address.
        url: String,
        /// What went wrong.
        cause: Box<dyn std::error::Error + Send + Sync>,
    },
    /// An export or a backup ended before it was whole.
    #[error(
        "the transfer from {url} broke off before its end; see the daemon's log, and try again"
    )]
    #[non_exhaustive]
    BrokenOff {
        /// The daemon's address.
        url: String,
    },
    /// The caller's own reader, writer or visitor failed.
    #[error("{cause}")]
    #[non_exhaustive]
    Local {
        /// What it returned.
        cause: io::Error,
    },
    /// The daemon answered with an error.
    #[error("{message}")]
    #[non_exhaustive]
    Refused {
        /// The HTTP status.
        status: u16,
        /// The daemon's own words.
        message: String,
    },
    /// The reply is HTTP, but not what a daemon sends.
    #[error(
        "the reply from {url} (HTTP status {status}) is not a sottovec daemon's; check the URL"
    )]
    #[non_exhaustive]
    UnexpectedReply {
        /// The address that answered.
        url: String,
        /// The HTTP status.
        status: u16,
    },
}

impl From<sottovec_cryptoschemes::Error> for ClientError {
    fn from(error: sottovec_cryptoschemes::Error) -> Self {
        error
            .downcast()
            .unwrap_or_else(|cause| Self::Scheme { cause })
    }
}

impl ClientError {
    /// Whether a cryptographic backend found the daemon's reply malformed or wrong.
    pub fn is_cheating(&self) -> bool {
        matches!(self, Self::Scheme { cause } if cause.kind() == ErrorKind::Cheated)
    }

    /// The HTTP status with which the daemon refused the request, if it did.
    pub fn status(&self) -> Option<u16> {
        match self {
            Self::Refused { status, .. } => Some(*status),
            _ => None,
        }
    }
}
