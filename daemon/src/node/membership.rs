//! Keeping a lease, and taking and giving up shards under it.
//!
//! Each round renews the lease and reads all of the cluster's keys. There is no watch, so nothing is
//! missed when etcd compacts its history or restarts.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use sottovec_client::wire::{ClusterMap, NODES_MAX};
use sottovec_disk::ShardId;
use tokio::runtime::Runtime;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::etcd::{Etcd, Member, Roster};
use super::reach::Gauge;
use super::{Holding, Node, Unlocked, View, lock};
use crate::cluster::spread::{self, NodeId};
use crate::terminal::Troubles;

const ROUND_INTERVAL: Duration = Duration::from_millis(250);
/// While a shard changes hands, nobody can use it.
const HANDOVER_INTERVAL: Duration = Duration::from_millis(10);

/// A node that has not joined its cluster yet.
pub(crate) struct Runner {
    seat: Seat,
    runtime: Runtime,
}

/// A node's place in its cluster.
pub(crate) struct Membership {
    stop: oneshot::Sender<()>,
    rounds: JoinHandle<()>,
    runtime: Runtime,
}

struct Seat {
    node: Arc<Node>,
    etcd: Etcd,
    gauge: Gauge,
    lease: Option<NodeId>,
    lease_life: Duration,
}

impl Runner {
    pub(super) fn new(
        node: Arc<Node>,
        etcd: Etcd,
        lease_seconds: u32,
        runtime: Runtime,
    ) -> Result<Self> {
        let lease_life = Duration::from_secs(lease_seconds.into());
        let seat = Seat {
            gauge: Gauge::start(node.store(), lease_life).context("cannot start a thread")?,
            node,
            etcd,
            lease: None,
            lease_life,
        };
        Ok(Self { seat, runtime })
    }

    /// An owner has one cluster, so that names it in etcd. If etcd is down, it keeps trying.
    pub(crate) fn join(mut self, owner: &[u8; 32]) -> Membership {
        self.seat.etcd.enter(&hex::encode(owner));
        let (stop, stopped) = oneshot::channel();
        Membership {
            stop,
            rounds: self.runtime.spawn(self.seat.run(stopped)),
            runtime: self.runtime,
        }
    }
}

impl Membership {
    /// Closes its shards and ends its lease, so that the other nodes need not wait for that.
    pub(crate) fn leave(self) {
        drop(self.stop);
        let _ = self.runtime.block_on(self.rounds);
        self.runtime.shutdown_background();
    }
}

impl Seat {
    async fn run(mut self, mut stopped: oneshot::Receiver<()>) {
        // One member of etcd that hangs must leave time to try another.
        let (round_max, mut troubles) = (self.lease_life / 3, Troubles::default());
        let mut interval = Duration::ZERO;
        while timeout(interval, &mut stopped).await.is_err() {
            let round = timeout(round_max, self.round()).await;
            interval = match round.context("it took too long").flatten() {
                Ok(is_settled) => {
                    troubles.clear();
                    if is_settled {
                        ROUND_INTERVAL
                    } else {
                        HANDOVER_INTERVAL
                    }
                }
                Err(error) => {
                    troubles.warn(&format!("etcd failed: {}", error.root_cause()));
                    self.etcd.try_another_member();
                    ROUND_INTERVAL
                }
            };
        }
        // A shard that is slow to close is fenced off by its next holder.
        let closed = async {
            while !self.keep_only(&BTreeSet::new()).is_empty() {
                sleep(HANDOVER_INTERVAL).await;
            }
        };
        let _ = timeout(round_max, closed).await;
        if let Some(lease) = self.lease {
            let _ = timeout(round_max, self.etcd.revoke(lease)).await;
        }
    }

    /// Says whether this node has the shards that it should, and no others.
    async fn round(&mut self) -> Result<bool> {
        // Taken before etcd is asked, so this node's clock ends the lease no later than etcd's.
        let ends = Instant::now() + self.lease_life;
        let (lease, node) = (self.renew().await?, Arc::clone(&self.node));
        let (mut roster, unlocked) = (self.etcd.read().await?, node.unlocked.get());
        let own = Member {
            address: node.address.clone(),
            is_locked: unlocked.is_none(),
            store: self.gauge.reach(),
        };
        if roster.members.get(&lease) != Some(&own) {
            self.etcd.announce(lease, &own).await?;
            roster.members.insert(lease, own);
        }
        let Some(Unlocked { key, shards: count }) = unlocked else {
            return Ok(true);
        };

        let holder = |index| roster.shards.get(&index).map(|claim| claim.lease);
        let holders = Vec::from_iter((0..*count).map(holder));
        let wanted = spread::wanted(lease, &roster.able(), &holders);
        let leased = BTreeSet::from_iter((0..*count).filter(|&index| holder(index) == Some(lease)));
        let kept = &leased & &wanted;
        // Before the view is renewed, which lets requests reach whatever is still held.
        let held = self.keep_only(&kept);
        let map = Arc::new(map_of(&roster, *count));
        *lock(&node.view) = Some(View { map, ends });

        for &index in kept.difference(&held) {
            let holding = Holding::start(
                &node,
                ShardId {
                    index,
                    count: *count,
                },
                key,
            )?;
            lock(&node.holdings).insert(index, holding);
        }
        for &index in leased
            .difference(&wanted)
            .filter(|index| !held.contains(index))
        {
            self.etcd.give_up(lease, index).await?;
        }
        for &index in wanted.difference(&leased) {
            self.etcd.take(lease, index, &node.address).await?;
        }
        Ok(leased == wanted)
    }

    async fn renew(&mut self) -> Result<NodeId> {
        if let Some(lease) = self.lease {
            if self.etcd.renew(lease).await? {
                return Ok(lease);
            }
            tracing::warn!("the node's lease has ended, so its shards go to whoever takes them");
            (self.lease, *lock(&self.node.view)) = (None, None);
            self.keep_only(&BTreeSet::new());
        }
        Ok(*self.lease.insert(self.etcd.grant(self.lease_life).await?))
    }

    /// Releases all other shards, and returns those that are not closed yet.
    fn keep_only(&self, kept: &BTreeSet<u32>) -> BTreeSet<u32> {
        let mut holdings = lock(&self.node.holdings);
        holdings.retain(|index, holding| {
            if !kept.contains(index) {
                holding.release();
            }
            !holding.is_closed()
        });
        holdings.keys().copied().collect()
    }
}

fn map_of(roster: &Roster, shards: u32) -> ClusterMap {
    let address = |index| roster.shards.get(&index).map(|claim| claim.address.clone());
    // A node that has restarted is a member twice, until its first lease ends.
    let nodes = BTreeSet::from_iter(roster.members.values().map(|member| &member.address));
    ClusterMap {
        nodes: nodes.into_iter().take(NODES_MAX).cloned().collect(),
        holders: (0..shards).map(address).collect(),
    }
}
