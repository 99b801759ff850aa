//! What the client and the daemon say to each other beside the HTTP API, mostly on an attested
//! connection. `docs/channel.md` describes it. Applications need nothing of this module.

mod cluster;
mod heads;
mod padding;
mod records;

use hyper::header::HeaderName;
use serde::{Deserialize, Serialize};
use sottovec_attestation::Endorsements;

pub use self::cluster::{
    CLUSTER_PATH, ClusterMap, Departure, ENTRIES_PATH, NODES_MAX, PADDED_TO_HEADER, PaddedTo,
    SHARD_HEADER, SHARDS_MAX, Shard, TENANTS_PATH,
};
pub use self::heads::{HEAD_HEADER, Head, LOG_HEAD_HEADER, LogHead, TENANT_HEADER};
pub use self::padding::{
    BODY_BYTES_MAX, LENGTH_HEADER, pad_reply_head, padded_bytes, padded_json_bytes,
};
pub(crate) use self::padding::{pad_request_body, pad_request_head};
pub use self::records::EvenlyCut;

/// `POST` an [`Attest`] for an [`Attestation`], once on a connection.
pub const ATTEST_PATH: &str = "/channel/attest";
/// `PUT` an [`Unlock`] for an [`UnlockOutcome`], after an [`Attest`] on the same connection.
pub const UNLOCK_PATH: &str = "/channel/unlock";
/// `GET` the number of the tenant whose key is presented. The admin's is 0.
pub const TENANT_PATH: &str = "/channel/tenant";

/// On the reply to a query of ciphertext: the microseconds that the daemon took to score it.
pub const COMPUTE_HEADER: HeaderName = HeaderName::from_static("sottovec-compute-us");

/// What `GET /collections/NAME/ciphertext` gives as the backend of a table of records.
pub const RECORDS_BACKEND: &str = "pir";

/// Above any of the messages here, with certificates and a CRL of the largest sizes.
pub const MESSAGE_BYTES_MAX: usize = 256 << 10;

/// Asks for a report over this connection.
#[derive(Deserialize, Serialize)]
pub struct Attest {
    /// Fresh from the client.
    #[serde(with = "hex")]
    pub nonce: [u8; 32],
}

/// The daemon's evidence.
#[derive(Deserialize, Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
#[non_exhaustive]
pub enum Attestation {
    /// Straight from an SEV-SNP guest's firmware, or from the simulator.
    Snp {
        /// The report.
        #[serde(with = "hex")]
        report: Vec<u8>,
        /// What the owner or else the host has supplied.
        certificates: Certificates,
        /// What the daemon says of itself, which counts once the report has vouched for it.
        #[serde(default)]
        role: Role,
    },
}

/// How a daemon was started.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Role {
    /// Whether it is a node of a cluster.
    pub is_node: bool,
    /// In hex, the only owner that can unlock it, unless that is its report's `host_data`.
    pub owner: Option<String>,
}

/// [`Endorsements`], in hex. A part that is missing is empty.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Certificates {
    #[serde(with = "hex")]
    vek: Vec<u8>,
    #[serde(with = "hex")]
    intermediate: Vec<u8>,
    #[serde(with = "hex")]
    crl: Vec<u8>,
}

impl From<Endorsements> for Certificates {
    fn from(endorsements: Endorsements) -> Self {
        Self {
            vek: endorsements.vek.unwrap_or_default(),
            intermediate: endorsements.intermediate.unwrap_or_default(),
            crl: endorsements.crl.unwrap_or_default(),
        }
    }
}

impl From<Certificates> for Endorsements {
    fn from(certificates: Certificates) -> Self {
        let given = |der: Vec<u8>| (!der.is_empty()).then_some(der);
        Self {
            vek: given(certificates.vek),
            intermediate: given(certificates.intermediate),
            crl: given(certificates.crl),
        }
    }
}

/// Hands over the volume's key. Secret, so it has no `Debug`.
#[derive(Deserialize, Serialize)]
pub struct Unlock {
    /// The owner's.
    #[serde(with = "hex")]
    pub public_key: [u8; 32],
    /// The owner's, over this connection and its nonce.
    #[serde(with = "hex")]
    pub signature: [u8; 64],
    /// The volume's.
    #[serde(with = "hex")]
    pub key: [u8; 32],
    /// Whether a blank volume may be formatted.
    pub init: bool,
    /// Whether that goes for one that holds something else, too.
    pub format: bool,
    /// The shards of a cluster that is to be made.
    #[serde(default)]
    pub shards: Option<u32>,
    /// For the daemon to pass on to other clients.
    pub certificates: Certificates,
}

impl Drop for Unlock {
    fn drop(&mut self) {
        zeroize::Zeroize::zeroize(&mut self.key);
    }
}

/// What an [`Unlock`] did.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum UnlockOutcome {
    /// It made a new volume.
    Formatted,
    /// It opened the volume.
    Opened,
    /// The volume was open already.
    WasOpen,
}
