//! A daemon as a node of a cluster: it serves the shards that it holds a lease on.
//!
//! etcd decides who serves what, and is trusted for nothing else. If it gives a shard to two nodes,
//! the store's conditional writes stop one of them, and if the store lies too, clients' heads do.

mod etcd;
mod holding;
mod membership;
mod reach;
mod s3;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use axum::extract::Request;
use axum::http::{HeaderValue, StatusCode};
use axum::response::Response;
use futures_util::future::BoxFuture;
use sottovec_client::wire::{self, ClusterMap, SHARD_HEADER, SHARDS_MAX, UnlockOutcome};
use sottovec_collection::Machine;
use sottovec_disk::{Bucket, Head, Shard, Store, VolumeKey};
use tokio::runtime;

use self::etcd::Etcd;
use self::holding::Holding;
use self::membership::Runner;
use crate::commands::NodeArguments;
use crate::routes::Hosting;
use crate::routes::reply::{Refusal, Stopwatch};
use crate::tee::{Keeper, Opened, Terms, check_key, locked, refuse, stamp};

/// How long a start or an unlock waits for a store that fails.
const START_PATIENCE: Duration = Duration::from_secs(15);

pub(crate) struct Node {
    /// As clients are told.
    address: String,
    bucket: Arc<dyn Bucket>,
    machine: Machine,
    hosting: Hosting,
    unlocked: OnceLock<Unlocked>,
    holdings: Mutex<BTreeMap<u32, Arc<Holding>>>,
    view: Mutex<Option<View>>,
}

struct Unlocked {
    key: VolumeKey,
    shards: u32,
}

/// What etcd last said.
struct View {
    map: Arc<ClusterMap>,
    /// etcd gives this node's shards to no other before then.
    ends: Instant,
}

impl Node {
    /// Checks the store. The node is in no cluster until its runner joins one.
    pub(crate) fn new(
        arguments: &NodeArguments,
        address: String,
        machine: Machine,
        hosting: Hosting,
    ) -> Result<(Arc<Self>, Runner)> {
        // Of its own, so that neither a burst of requests nor a stop delays the lease.
        let mut runtime = runtime::Builder::new_multi_thread();
        let runtime = runtime
            .worker_threads(2)
            .thread_name("cluster")
            .enable_all();
        let runtime = runtime
            .build()
            .context("cannot start the cluster's threads")?;
        let etcd = runtime.block_on(Etcd::new(arguments))?;
        let node = Arc::new(Self {
            address,
            bucket: Arc::new(s3::S3::new(arguments, runtime.handle().clone())?),
            machine,
            hosting: Hosting {
                is_shard: true,
                ..hosting
            },
            unlocked: OnceLock::new(),
            holdings: Mutex::default(),
            view: Mutex::default(),
        });
        node.store().check()?;
        let runner = Runner::new(Arc::clone(&node), etcd, arguments.lease_seconds, runtime)?;
        Ok((node, runner))
    }

    fn store(&self) -> Store {
        Store::new(Arc::clone(&self.bucket), |waited| waited < START_PATIENCE)
    }

    /// Fails if the lease may have ended, as after a freeze. Another node may then have newer data.
    fn current_map(&self) -> Result<Arc<ClusterMap>, Refusal> {
        self.unlocked.get().ok_or_else(locked)?;
        let view = lock(&self.view);
        let current = view.as_ref().filter(|view| Instant::now() < view.ends);
        current.map(|view| Arc::clone(&view.map)).ok_or_else(|| {
            Refusal::unavailable("the node has no lease just now; check that it reaches etcd")
        })
    }

    fn shard(&self, asked: &HeaderValue) -> Result<(wire::Shard, Arc<Opened>), Refusal> {
        let count = self.current_map()?.holders.len() as u32;
        let asked = wire::Shard::parse(asked.as_bytes())
            .ok_or_else(|| Refusal::invalid(format!("`{SHARD_HEADER}` is malformed")))?;
        if asked.count != count {
            return Err(Refusal::rolled_back(format_args!(
                "the cluster was replaced: it had {} shards, and has {count}",
                asked.count
            )));
        }
        let holding = lock(&self.holdings).get(&asked.index).cloned();
        Ok((asked, holding.ok_or_else(not_held)?.opened()?))
    }

    /// For a request that names no shard.
    fn answer(&self, request: &Request, seen: &Head) -> Result<Response, Refusal> {
        check_no_volume_was_seen(seen)?;
        self.unlocked.get().ok_or_else(locked)?;
        let mut response = match request.uri().path() {
            wire::CLUSTER_PATH => Stopwatch::start().success(&*self.current_map()?),
            "/livez" => Stopwatch::start().success(&true),
            _ => {
                return Err(Refusal::invalid(
                    "this daemon is a node of a cluster; start `sottovec proxy` on it, and use that",
                ));
            }
        };
        stamp(&mut response, self.head_after(seen));
        Ok(response)
    }

    fn check_ready(&self) -> Result<(), Refusal> {
        self.current_map()?;
        let holdings = Vec::from_iter(lock(&self.holdings).values().cloned());
        holdings.iter().try_for_each(|holding| {
            let is_ready = holding.opened()?.database.is_ready();
            (is_ready.then_some(())).ok_or_else(|| Refusal::unavailable("a shard is still loading"))
        })
    }
}

impl Keeper for Node {
    fn is_node(&self) -> bool {
        true
    }

    fn is_locked(&self) -> bool {
        self.unlocked.get().is_none()
    }

    fn open(&self, key: &VolumeKey, seen: &Head, terms: Terms) -> Result<UnlockOutcome, Refusal> {
        check_no_volume_was_seen(seen)?;
        let (shards, outcome) = match self.unlocked.get() {
            Some(first) => {
                check_key(key, &first.key).map(|()| (first.shards, UnlockOutcome::WasOpen))?
            }
            None => match Shard::count(&self.store(), key)? {
                Some(shards) => (shards, UnlockOutcome::Opened),
                None => (format(&self.store(), key, terms)?, UnlockOutcome::Formatted),
            },
        };
        if terms.shards.is_some_and(|wanted| wanted != shards) {
            return Err(Refusal::new(
                StatusCode::CONFLICT,
                format!("the cluster has {shards} shards, which never changes; leave out --shards"),
            ));
        }
        self.unlocked.get_or_init(|| {
            tracing::info!("unlocked, in a cluster of {shards} shards");
            let key = key.clone();
            Unlocked { key, shards }
        });
        Ok(outcome)
    }

    /// Only its shards have a history.
    fn head_after(&self, seen: &Head) -> Option<Head> {
        Some(Head::default()).filter(|none| none == seen)
    }

    fn serve(&self, request: Request, seen: Head) -> BoxFuture<'_, Response> {
        Box::pin(async move {
            let asked = request.headers().get(SHARD_HEADER);
            match asked.map(|asked| self.shard(asked)) {
                Some(Ok((shard, opened))) => {
                    let mut response = opened.serve(request, seen).await;
                    response.headers_mut().insert(SHARD_HEADER, shard.into());
                    response
                }
                Some(Err(refusal)) => refuse(request, &refusal),
                None => (self.answer(&request, &seen)).unwrap_or_else(|why| refuse(request, &why)),
            }
        })
    }

    fn probe(&self, request: Request) -> BoxFuture<'_, Response> {
        let response = match self.check_ready() {
            Ok(()) => Stopwatch::start().success(&true),
            Err(refusal) => refuse(request, &Refusal::unavailable(refusal.message)),
        };
        Box::pin(async { response })
    }
}

/// Returns the number of shards.
fn format(store: &Store, key: &VolumeKey, terms: Terms) -> Result<u32, Refusal> {
    let Some(shards) = terms.shards.filter(|_| terms.may_create) else {
        return Err(Refusal::new(
            StatusCode::CONFLICT,
            "the store holds no cluster; to make one pass --init --shards N. If one has been seen \
             from here, the host has swapped the store, and only `sottovec accept-rollback` allows that",
        ));
    };
    if !(1..=SHARDS_MAX).contains(&shards) {
        let rule = format!("a cluster has 1 to {SHARDS_MAX} shards");
        return Err(Refusal::out_of_range(rule));
    }
    Shard::format(store, shards, key)?;
    Ok(shards)
}

fn check_no_volume_was_seen(seen: &Head) -> Result<(), Refusal> {
    (*seen == Head::default()).then_some(()).ok_or_else(|| {
        Refusal::rolled_back("the volume was replaced: this daemon is a node of a cluster")
    })
}

fn not_held() -> Refusal {
    let message =
        "the node that etcd names does not hold it; check etcd, and the node's --advertise";
    Refusal::new(StatusCode::MISDIRECTED_REQUEST, message)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
