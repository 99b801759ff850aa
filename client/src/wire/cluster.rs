//! What is said to the nodes of a cluster, beside all that is said to any daemon.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use hyper::header::{HeaderName, HeaderValue};
use serde::{Deserialize, Serialize};

/// `GET` a [`ClusterMap`]. It needs no API key.
pub const CLUSTER_PATH: &str = "/channel/cluster";
/// On shard 0, what says where each collection's parts are: `GET` their names, and `GET`, `PUT` or
/// `DELETE` one under its name.
pub const ENTRIES_PATH: &str = "/channel/entries";
/// `PUT` a tenant under its name, with the API key that it has on every shard.
pub const TENANTS_PATH: &str = "/channel/tenants";

/// Carries the [`Shard`] that a request is for, or that a reply is from.
pub const SHARD_HEADER: HeaderName = HeaderName::from_static("sottovec-shard");
/// Carries a write's [`PaddedTo`].
pub const PADDED_TO_HEADER: HeaderName = HeaderName::from_static("sottovec-padded-to");

/// The most shards of a cluster.
pub const SHARDS_MAX: u32 = 256;
/// The most nodes that a map lists.
pub const NODES_MAX: usize = 1024;

/// Who serves what. The number of shards is from the sealed catalogue. All else is etcd's word,
/// and only says where to ask.
#[derive(Clone, Deserialize, Serialize)]
pub struct ClusterMap {
    /// The addresses of those that hold a lease, locked or not.
    pub nodes: Vec<String>,
    /// For each shard, the address of its node.
    pub holders: Vec<Option<String>>,
}

/// As an extension of a request that is relayed, it is set once the daemon may have got that.
#[derive(Clone, Default)]
pub struct Departure(pub Arc<AtomicBool>);

/// One shard of so many. As an extension of a request that is relayed, it addresses that.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Shard {
    /// From 0.
    pub index: u32,
    /// How many the cluster has.
    pub count: u32,
}

/// What a shard's part of a write must look like to the host. As an extension of a request that is
/// relayed, it also says that the body has been padded already.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct PaddedTo {
    /// The points that it names.
    pub points: u32,
    /// The largest payload of the whole write.
    pub payload_bytes: u32,
}

impl Shard {
    /// The inverse of its conversion to a header.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let (index, count) = pair(text)?;
        (index < count).then_some(Self { index, count })
    }
}

impl PaddedTo {
    /// The inverse of its conversion to a header.
    pub fn parse(text: &[u8]) -> Option<Self> {
        pair(text).map(|(points, payload_bytes)| Self {
            points,
            payload_bytes,
        })
    }
}

impl From<Shard> for HeaderValue {
    fn from(shard: Shard) -> Self {
        header(shard.index, shard.count)
    }
}

impl From<PaddedTo> for HeaderValue {
    fn from(padded: PaddedTo) -> Self {
        header(padded.points, padded.payload_bytes)
    }
}

fn header(first: u32, second: u32) -> HeaderValue {
    HeaderValue::try_from(format!("{first}.{second}")).expect("it is digits and a dot")
}

fn pair(text: &[u8]) -> Option<(u32, u32)> {
    let (first, second) = str::from_utf8(text).ok()?.split_once('.')?;
    Some((first.parse().ok()?, second.parse().ok()?))
}
