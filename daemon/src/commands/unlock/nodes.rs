//! Unlocking the nodes of a cluster. etcd names them, and each must still prove what it is.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::{Result, ensure};
use axum::body::Body;
use axum::extract::Request;
use futures_util::future::join_all;
use sottovec_client::UnlockOptions;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::{Daemon, LOOK_INTERVAL, LOOK_WAIT_MAX, Owner};
use crate::cluster::{Cluster, Effect};
use crate::terminal::{Troubles, printable};

/// One that fails does not keep the others locked. Then every shard must hold its head.
pub(super) async fn unlock_rest(
    owner: &Owner,
    cluster: &Cluster,
    seeds: &[String],
    first: &str,
) -> Result<()> {
    let map = cluster.map().await?;
    // A node that has only just started may not be listed yet.
    let mut addresses = BTreeSet::from_iter(map.nodes.iter().chain(seeds).map(String::as_str));
    addresses.remove(first);
    let unlock = |address| async move {
        let mut node = Daemon::new(address, cluster.upstream(address)?);
        owner.unlock(&mut node, UnlockOptions::default()).await
    };
    let outcomes = join_all(addresses.iter().copied().map(unlock)).await;
    let mut locked = 0;
    for (address, error) in addresses
        .into_iter()
        .zip(outcomes)
        .filter_map(|(a, o)| Some((a, o.err()?)))
    {
        tracing::warn!("{}", printable(&format!("{error:#}")));
        locked += usize::from(map.nodes.iter().any(|listed| listed == address));
    }
    let looks =
        (0..map.holders.len() as u32).map(|shard| cluster.send(shard, Effect::None, liveness));
    join_all(looks)
        .await
        .into_iter()
        .try_for_each(|looked| looked.map(drop))?;
    ensure!(
        locked == 0,
        "{locked} of the nodes that etcd lists could not be unlocked; see above"
    );
    Ok(())
}

/// Presents a shard's head, and has its latest stored. It needs no API key.
fn liveness() -> Request {
    Request::get("/livez")
        .body(Body::empty())
        .expect("the path is valid")
}

/// Watches each node that there is or will be, and takes every shard's head.
pub(super) async fn watch(
    owner: &Arc<Owner>,
    cluster: &Cluster,
    seeds: &[String],
    first: Daemon,
) -> Result<()> {
    let start = |node: Daemon| {
        let owner = Arc::clone(owner);
        Watcher(tokio::spawn(async move { owner.watch(node).await }))
    };
    let mut watchers = HashMap::from([(first.address.clone(), start(first))]);
    let (mut wanted, mut troubles) = (seeds.to_vec(), Troubles::default());
    loop {
        let map = cluster.map_now().await;
        // If no node can tell, they may all have restarted, and those known last are needed.
        if let Ok(map) = &map {
            wanted = [&map.nodes, seeds].concat();
        }
        watchers.retain(|address, _| wanted.contains(address));
        for address in &wanted {
            if !watchers.contains_key(address)
                && let Ok(upstream) = cluster.upstream(address)
            {
                watchers.insert(address.clone(), start(Daemon::new(address, upstream)));
            }
        }
        let witnessed = match map {
            Ok(map) => witness(cluster, map.holders.len() as u32).await,
            Err(refusal) => Err(refusal.message),
        };
        match witnessed {
            Ok(()) => troubles.clear(),
            Err(trouble) => troubles.warn(&trouble),
        }
        sleep(LOOK_INTERVAL).await;
    }
}

async fn witness(cluster: &Cluster, shards: u32) -> Result<(), String> {
    let look = |shard| async move {
        match timeout(LOOK_WAIT_MAX, cluster.send_once(shard, liveness())).await {
            Ok(looked) => looked.err().map(|refusal| refusal.message),
            Err(_) => Some(format!("shard {shard} does not answer")),
        }
    };
    let troubles = Vec::from_iter(join_all((0..shards).map(look)).await.into_iter().flatten());
    troubles
        .is_empty()
        .then_some(())
        .ok_or_else(|| troubles.join(". "))
}

/// Dropping it ends the watch.
struct Watcher(JoinHandle<anyhow::Error>);

impl Drop for Watcher {
    fn drop(&mut self) {
        self.0.abort();
    }
}
