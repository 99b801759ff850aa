//! Unlocking the nodes of a cluster. etcd names them, and each must still prove what it is.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Result, ensure};
use axum::body::Body;
use axum::extract::Request;
use futures_util::future::join_all;
use sottovec_client::UnlockOptions;
use sottovec_client::wire::ClusterMap;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::{Daemon, LOOK_INTERVAL, LOOK_WAIT_MAX, Owner};
use crate::cluster::Cluster;
use crate::terminal::{self, Troubles};

/// One that fails does not keep the others locked.
pub(super) async fn unlock_rest(owner: &Owner, cluster: &Cluster, first: &str) -> Result<()> {
    let mut addresses = addresses(&*cluster.map().await?);
    addresses.retain(|address| address != first);
    let unlock = |address| async move {
        let mut node = Daemon::new(address, cluster.upstream(address)?);
        owner.unlock(&mut node, UnlockOptions::default()).await
    };
    let outcomes = join_all(addresses.iter().map(|address| unlock(&address[..]))).await;
    let failures = Vec::from_iter(outcomes.into_iter().filter_map(Result::err));
    failures.iter().for_each(terminal::print_error);
    ensure!(
        failures.is_empty(),
        "{} of the nodes that etcd lists could not be unlocked; see above",
        failures.len()
    );
    Ok(())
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
            wanted = [addresses(map), seeds.to_vec()].concat();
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

/// Presents each shard's head, and stores its latest.
async fn witness(cluster: &Cluster, shards: u32) -> Result<(), String> {
    let look = |shard| async move {
        let request = Request::get("/livez").body(Body::empty());
        let looked = cluster.send_once(shard, request.expect("the path is valid"));
        match timeout(LOOK_WAIT_MAX, looked).await {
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

/// A node that has restarted is listed twice, until its first lease ends.
fn addresses(map: &ClusterMap) -> Vec<String> {
    let mut addresses = Vec::from_iter(map.nodes.iter().map(|member| member.address.clone()));
    addresses.sort_unstable();
    addresses.dedup();
    addresses
}

/// Dropping it ends the watch.
struct Watcher(JoinHandle<anyhow::Error>);

impl Drop for Watcher {
    fn drop(&mut self) {
        self.0.abort();
    }
}
