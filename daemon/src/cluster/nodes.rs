//! The nodes that are known, and the latest map that one of them gave.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use sottovec_client::wire::ClusterMap;
use sottovec_client::{ClientError, Upstream};
use tokio::time::timeout;

use super::Setback;

/// If a node has given no map by then, the next is asked as well.
const NEXT_NODE_WAIT: Duration = Duration::from_millis(250);
const MAP_WAIT_MAX: Duration = Duration::from_secs(10);

pub(super) struct Nodes {
    /// Has the policy and the heads.
    first: Upstream,
    /// As the user gave them. They are never forgotten.
    seeds: Vec<String>,
    /// By address. Each has its own connections and its own attestation.
    upstreams: Mutex<HashMap<String, Upstream>>,
    /// Held while a map is asked for, so that a burst of requests asks once.
    latest: tokio::sync::Mutex<Latest>,
}

struct Latest {
    outcome: Option<(Instant, Result<Arc<ClusterMap>, Setback>)>,
    /// Whom to ask, the one that last answered first.
    addresses: Vec<String>,
}

impl Nodes {
    pub(super) fn new(first: Upstream, seeds: Vec<String>) -> Self {
        let latest = Latest {
            outcome: None,
            addresses: seeds.clone(),
        };
        Self {
            first,
            seeds,
            upstreams: Mutex::default(),
            latest: latest.into(),
        }
    }

    pub(super) fn upstream(&self, address: &str) -> Result<Upstream, ClientError> {
        let mut upstreams = self.upstreams();
        if let Some(upstream) = upstreams.get(address) {
            return Ok(upstream.clone());
        }
        let upstream = self.first.at(address)?;
        upstreams.insert(address.into(), upstream.clone());
        Ok(upstream)
    }

    /// A map, or a failure to get one, that is no older than this.
    pub(super) async fn map(&self, age_max: Duration) -> Result<Arc<ClusterMap>, Setback> {
        let mut latest = self.latest.lock().await;
        if let Some((when, outcome)) = &latest.outcome
            && when.elapsed() < age_max
        {
            return outcome.clone();
        }
        let outcome = self.ask_any(&latest.addresses).await.map(|(source, map)| {
            let known = [&source].into_iter().chain(&map.nodes).chain(&self.seeds);
            latest.addresses.clear();
            for address in known {
                if !latest.addresses.contains(address) {
                    latest.addresses.push(address.clone());
                }
            }
            self.upstreams()
                .retain(|address, _| latest.addresses.contains(address));
            Arc::new(map)
        });
        latest.outcome = Some((Instant::now(), outcome.clone()));
        outcome
    }

    /// The first map that comes, and who gave it.
    async fn ask_any(&self, addresses: &[String]) -> Result<(String, ClusterMap), Setback> {
        let (mut unasked, mut asking) = (addresses.iter(), FuturesUnordered::new());
        let mut worst = None;
        loop {
            asking.extend(unasked.next().map(|address| self.ask(address)));
            match timeout(NEXT_NODE_WAIT, asking.next()).await {
                Ok(Some(Ok(found))) => return Ok(found),
                Ok(Some(Err(setback))) => {
                    worst = worst.into_iter().chain([setback]).min_by_key(rank);
                }
                Ok(None) => return Err(worst.expect("there is a seed")),
                Err(_) => {}
            }
        }
    }

    pub(super) async fn ask(&self, address: &str) -> Result<(String, ClusterMap), Setback> {
        let asked = timeout(MAP_WAIT_MAX, self.upstream(address)?.cluster_map()).await;
        let asked = asked.map_err(|_| Setback::Unreached(format!("{address} does not answer")))?;
        // Whatever request needs the map has not been sent.
        let map = asked.map_err(|error| Setback::from(error).unsent())?;
        Ok((address.into(), map))
    }

    fn upstreams(&self) -> MutexGuard<'_, HashMap<String, Upstream>> {
        self.upstreams
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}

/// What a node says tells more than that another is silent.
fn rank(setback: &Setback) -> u8 {
    match setback {
        Setback::Final(_) => 0,
        Setback::Declined(_) => 1,
        Setback::Unreached(_) | Setback::BrokenOff(_) => 2,
    }
}
