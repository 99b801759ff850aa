//! A cluster's keys in etcd. Each is under its node's lease, and so goes when that node does.
//!
//! | Key | Value |
//! | --- | --- |
//! | `/sottovec/OWNER/nodes/LEASE` | a [`Member`], as JSON |
//! | `/sottovec/OWNER/shards/INDEX` | the address of the node that holds it |

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use etcd_client::{
    Certificate, Client, Compare, CompareOp, ConnectOptions, GetOptions, Identity, PutOptions,
    TlsOptions, Txn, TxnOp,
};
use serde::{Deserialize, Serialize};

use super::reach::Reach;
use crate::cluster::spread::NodeId;
use crate::commands::NodeArguments;

/// A longer value is no node's.
const VALUE_BYTES_MAX: usize = 512;

/// Finds out that a connection is dead, which would otherwise fail every request for minutes.
const PING_INTERVAL: Duration = Duration::from_secs(10);
const CONNECT_WAIT_MAX: Duration = Duration::from_secs(5);

pub(super) struct Etcd {
    /// One for each member, the first of which is in use. A client of several would keep sending a
    /// share of its requests to one that is dead.
    clients: Vec<Client>,
    prefix: String,
}

/// The cluster's keys at one moment.
#[derive(Default)]
pub(super) struct Roster {
    pub(super) members: BTreeMap<NodeId, Member>,
    pub(super) shards: BTreeMap<u32, Claim>,
}

/// A node, as it describes itself.
#[derive(Deserialize, PartialEq, Serialize)]
pub(super) struct Member {
    /// Where clients reach it.
    pub(super) address: String,
    pub(super) is_locked: bool,
    pub(super) store: Reach,
}

impl Roster {
    /// The nodes that should hold shards. If none is sure of the store, no move would help.
    pub(super) fn able(&self) -> Vec<NodeId> {
        let unlocked = self.members.iter().filter(|(_, member)| !member.is_locked);
        let is_any_fine = unlocked
            .clone()
            .any(|(_, member)| member.store == Reach::Fine);
        let able = unlocked.filter(|(_, member)| !is_any_fine || member.store != Reach::CutOff);
        able.map(|(&lease, _)| lease).collect()
    }
}

pub(super) struct Claim {
    pub(super) lease: NodeId,
    pub(super) address: String,
}

impl Etcd {
    /// It connects on first use.
    pub(super) async fn new(arguments: &NodeArguments) -> Result<Self> {
        let mut options = (ConnectOptions::new().with_require_leader(true))
            .with_connect_timeout(CONNECT_WAIT_MAX)
            .with_keep_alive(PING_INTERVAL, CONNECT_WAIT_MAX);
        let read = |path: &Path| fs::read(path).with_context(|| format!("cannot read {path:?}"));
        if let Some(authority) = &arguments.etcd_ca {
            let mut tls = TlsOptions::new().ca_certificate(Certificate::from_pem(read(authority)?));
            if let Some((cert, key)) = arguments
                .etcd_cert
                .as_ref()
                .zip(arguments.etcd_key.as_ref())
            {
                tls = tls.identity(Identity::from_pem(read(cert)?, read(key)?));
            }
            options = options.with_tls(tls);
        }
        let mut clients = Vec::new();
        for url in &arguments.etcd {
            let client = Client::connect([url], Some(options.clone())).await;
            clients.push(client.with_context(|| {
                format!("cannot use {url:?}, so write http://HOST:PORT, or https:// with --etcd-ca")
            })?);
        }
        let prefix = String::new();
        Ok(Self { clients, prefix })
    }

    pub(super) fn enter(&mut self, cluster: &str) {
        self.prefix = format!("/sottovec/{cluster}/");
    }

    pub(super) fn try_another_member(&mut self) {
        self.clients.rotate_left(1);
    }

    pub(super) async fn grant(&mut self, life: Duration) -> Result<NodeId> {
        let granted = self.clients[0].lease_grant(life.as_secs() as i64, None);
        Ok(granted.await?.id())
    }

    /// Says whether the lease still exists.
    pub(super) async fn renew(&mut self, lease: NodeId) -> Result<bool> {
        // Opening the stream sends one keep-alive, and waits for its answer.
        match self.clients[0].lease_keep_alive(lease).await {
            Err(etcd_client::Error::LeaseKeepAliveError(_)) => Ok(false),
            renewed => Ok(renewed.map(|_| true)?),
        }
    }

    pub(super) async fn revoke(&mut self, lease: NodeId) -> Result<()> {
        Ok(self.clients[0].lease_revoke(lease).await.map(drop)?)
    }

    /// The read is linearizable. Keys that it does not understand are passed over.
    pub(super) async fn read(&mut self) -> Result<Roster> {
        let all = Some(GetOptions::new().with_prefix());
        let (found, mut roster) = (
            self.clients[0].get(&*self.prefix, all).await?,
            Roster::default(),
        );
        for pair in found
            .kvs()
            .iter()
            .filter(|pair| pair.value().len() <= VALUE_BYTES_MAX)
        {
            let key = pair
                .key_str()
                .ok()
                .and_then(|key| key.strip_prefix(&self.prefix));
            let (lease, value) = (pair.lease(), String::from_utf8_lossy(pair.value()));
            match key.and_then(|key| key.split_once('/')) {
                Some(("nodes", _)) => {
                    let member = serde_json::from_str(&value).ok();
                    roster.members.extend(member.map(|member| (lease, member)));
                }
                Some(("shards", index)) => {
                    let claim = Claim {
                        lease,
                        address: value.into(),
                    };
                    roster
                        .shards
                        .extend(index.parse().ok().map(|index: u32| (index, claim)));
                }
                _ => {}
            }
        }
        Ok(roster)
    }

    pub(super) async fn announce(&mut self, lease: NodeId, own: &Member) -> Result<()> {
        let (key, value) = (
            format!("{}nodes/{lease:x}", self.prefix),
            serde_json::to_vec(own)?,
        );
        Ok(self.clients[0]
            .put(key, value, under(lease))
            .await
            .map(drop)?)
    }

    /// Does nothing if another node was first.
    pub(super) async fn take(&mut self, lease: NodeId, shard: u32, address: &str) -> Result<()> {
        let key = self.shard_key(shard);
        let is_free = Compare::create_revision(&*key, CompareOp::Equal, 0);
        self.when(is_free, TxnOp::put(key, address, under(lease)))
            .await
    }

    pub(super) async fn give_up(&mut self, lease: NodeId, shard: u32) -> Result<()> {
        let key = self.shard_key(shard);
        let is_own = Compare::lease(&*key, CompareOp::Equal, lease);
        self.when(is_own, TxnOp::delete(key, None)).await
    }

    async fn when(&mut self, condition: Compare, change: TxnOp) -> Result<()> {
        let transaction = Txn::new().when([condition]).and_then([change]);
        Ok(self.clients[0].txn(transaction).await.map(drop)?)
    }

    fn shard_key(&self, shard: u32) -> String {
        format!("{}shards/{shard}", self.prefix)
    }
}

fn under(lease: NodeId) -> Option<PutOptions> {
    Some(PutOptions::new().with_lease(lease))
}
