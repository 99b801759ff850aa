//! A cluster as the proxy and the owner see it: requests to shards, wherever those are just now.
//!
//! Where a shard is comes from etcd, which may lie. So each node is attested, each reply names its
//! shard, and a shard that cannot be reached is an error.

mod nodes;
#[cfg(any(test, feature = "cluster"))]
pub(crate) mod spread;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use axum::body::HttpBody;
use axum::extract::Request;
use axum::http::{Response, StatusCode};
use bytes::Bytes;
use http_body_util::BodyExt;
use serde_json::Value;
use sottovec_client::wire::{ClusterMap, Departure, Shard};
use sottovec_client::{ClientError, RelayedBody, Upstream};
use tokio::time::sleep;

use self::nodes::Nodes;
use crate::routes::reply::Refusal;

/// A map is used for this long, or after a setback for the shorter time.
const MAP_LIFE: Duration = Duration::from_secs(2);
const RETRY_INTERVAL: Duration = Duration::from_millis(50);

/// A request that takes longer may be with a node that is frozen or cut off.
const SUSPICION_INTERVAL: Duration = Duration::from_millis(500);
const SILENCE_MAX: Duration = Duration::from_secs(30);

pub(crate) struct Cluster {
    nodes: Nodes,
    /// How long a request waits for a shard that is moving or loading.
    patience: Duration,
}

/// What it would do to send a request twice.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Effect {
    /// Nothing: it is a read.
    None,
    /// The same as sending it once.
    Repeatable,
    /// It could undo a write that came between.
    Once,
}

/// Why one attempt failed.
#[derive(Clone)]
enum Setback {
    /// A node has said that it did nothing, and another attempt may succeed.
    Declined(String),
    /// Nothing was sent.
    Unreached(String),
    /// The request may have been carried out.
    BrokenOff(String),
    Final(Refusal),
}

impl Cluster {
    /// `first` is any of the nodes at `seeds`.
    pub(crate) fn new(first: Upstream, seeds: Vec<String>, patience: Duration) -> Self {
        let nodes = Nodes::new(first, seeds);
        Self { nodes, patience }
    }

    pub(crate) fn upstream(&self, address: &str) -> Result<Upstream, ClientError> {
        self.nodes.upstream(address)
    }

    /// Who serves what, as of a moment ago. It waits for a node that can tell.
    pub(crate) async fn map(&self) -> Result<Arc<ClusterMap>, Refusal> {
        let map = self
            .patiently(Effect::None, |age| self.nodes.map(age))
            .await;
        map.map_err(|setback| setback.refusal("the cluster"))
    }

    /// The same, without waiting for the cluster to recover.
    pub(crate) async fn map_now(&self) -> Result<Arc<ClusterMap>, Refusal> {
        (self.nodes.map(RETRY_INTERVAL).await).map_err(|setback| setback.refusal("the cluster"))
    }

    /// Sends a request until the shard has answered it. Any reply but a success is an error.
    pub(crate) async fn send(
        &self,
        shard: u32,
        effect: Effect,
        request: impl Fn() -> Request,
    ) -> Result<Response<RelayedBody>, Refusal> {
        let attempt = |map_age| self.attempt(shard, effect, request(), map_age);
        let reply = self.patiently(effect, attempt).await;
        reply.map_err(|setback| setback.refusal(&format!("shard {shard}")))
    }

    /// The same with one attempt, for a probe or for a body that cannot be sent again.
    pub(crate) async fn send_once(
        &self,
        shard: u32,
        request: Request,
    ) -> Result<Response<RelayedBody>, Refusal> {
        let reply = self
            .attempt(shard, Effect::None, request, RETRY_INTERVAL)
            .await;
        reply.map_err(|setback| setback.refusal(&format!("shard {shard}")))
    }

    async fn patiently<T, Attempt: Future<Output = Result<T, Setback>>>(
        &self,
        effect: Effect,
        attempt: impl Fn(Duration) -> Attempt,
    ) -> Result<T, Setback> {
        let (started, mut map_age) = (Instant::now(), MAP_LIFE);
        loop {
            match attempt(map_age).await {
                Err(setback) if setback.may_pass(effect) && started.elapsed() < self.patience => {}
                outcome => return outcome,
            }
            sleep(RETRY_INTERVAL).await;
            map_age = RETRY_INTERVAL;
        }
    }

    async fn attempt(
        &self,
        index: u32,
        effect: Effect,
        mut request: Request,
        map_age: Duration,
    ) -> Result<Response<RelayedBody>, Setback> {
        let map = self.nodes.map(map_age).await?;
        let address = holder(&map, index).ok_or_else(|| {
            Setback::Declined("etcd names no node for it; check that enough are unlocked".into())
        })?;
        let count = map.holders.len() as u32;
        request.extensions_mut().insert(Shard { index, count });
        let departure = Departure::default();
        request.extensions_mut().insert(departure.clone());
        let client = self.nodes.upstream(address)?.client();
        // No time limit could tell that a reply will not come, since a merge may take an hour.
        let reply = tokio::select! {
            biased;
            reply = client.relay(request) => reply.map_err(Setback::from),
            () = self.moved(index, address) => {
                Err(Setback::BrokenOff(format!("{address} lost it before it answered")))
            }
            () = self.fell_silent(address) => Err(Setback::BrokenOff(format!("{address} is silent"))),
        };
        let reply = reply.map_err(|setback| match departure.0.load(Ordering::Relaxed) {
            true => setback,
            false => setback.unsent(),
        })?;
        if reply.status().is_success() {
            return Ok(reply);
        }
        let refusal = refusal_in(reply).await;
        // A write that one shard turns away would be left half done.
        match refusal.status == StatusCode::TOO_MANY_REQUESTS && effect != Effect::None {
            true => Err(Setback::Declined(refusal.message)),
            false => Err(refusal.into()),
        }
    }

    /// Returns once the shard is no longer with this node.
    async fn moved(&self, index: u32, address: &str) {
        loop {
            sleep(SUSPICION_INTERVAL).await;
            let map = self.nodes.map(SUSPICION_INTERVAL / 2).await;
            if map.is_ok_and(|map| holder(&map, index) != Some(address)) {
                return;
            }
        }
    }

    /// Returns once the node has answered nothing for long, though it may still reach etcd.
    async fn fell_silent(&self, address: &str) {
        let mut last_heard = Instant::now();
        while last_heard.elapsed() < SILENCE_MAX {
            sleep(SILENCE_MAX / 6).await;
            if !matches!(self.nodes.ask(address).await, Err(Setback::Unreached(_))) {
                last_heard = Instant::now();
            }
        }
    }
}

fn holder(map: &ClusterMap, shard: u32) -> Option<&str> {
    map.holders.get(shard as usize)?.as_deref()
}

/// The body of a reply that is not a download.
pub(crate) async fn whole(reply: Response<impl HttpBody>) -> Result<Bytes, Refusal> {
    let collected = reply.into_body().collect().await;
    collected
        .map(|body| body.to_bytes())
        .map_err(|_| malformed())
}

pub(crate) fn malformed() -> Refusal {
    let message = "a shard's reply is malformed; use a proxy of the same release as the nodes";
    Refusal::new(StatusCode::BAD_GATEWAY, message)
}

async fn refusal_in(reply: Response<RelayedBody>) -> Refusal {
    let (status, body) = (reply.status(), whole(reply).await.unwrap_or_default());
    let envelope: Value = serde_json::from_slice(&body).unwrap_or_default();
    let message = envelope["status"]["error"].as_str();
    message.map_or_else(malformed, |message| Refusal::new(status, message))
}

impl Setback {
    /// The same, for a request that is known not to have left.
    fn unsent(self) -> Self {
        match self {
            Self::BrokenOff(cause) => Self::Unreached(cause),
            other => other,
        }
    }

    fn may_pass(&self, effect: Effect) -> bool {
        match self {
            Self::Declined(_) | Self::Unreached(_) => true,
            Self::BrokenOff(_) => effect != Effect::Once,
            Self::Final(_) => false,
        }
    }

    fn refusal(self, subject: &str) -> Refusal {
        match self {
            Self::Declined(cause) | Self::Unreached(cause) => {
                Refusal::unavailable(format!("{subject} is unavailable: {cause}"))
            }
            Self::BrokenOff(cause) => Refusal::new(
                StatusCode::BAD_GATEWAY,
                format!("{subject} did not answer: {cause}"),
            ),
            Self::Final(refusal) if refusal.is_fault() => {
                Refusal::new(refusal.status, format!("{subject}: {}", refusal.message))
            }
            Self::Final(refusal) => refusal,
        }
    }
}

impl From<Refusal> for Setback {
    fn from(refusal: Refusal) -> Self {
        match refusal.status {
            StatusCode::MISDIRECTED_REQUEST
            | StatusCode::LOCKED
            | StatusCode::SERVICE_UNAVAILABLE => Self::Declined(refusal.message),
            _ => Self::Final(refusal),
        }
    }
}

impl From<ClientError> for Setback {
    fn from(error: ClientError) -> Self {
        let cause = error.to_string();
        match error {
            ClientError::Refused { status, .. } => {
                let status = StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY);
                Refusal::new(status, cause).into()
            }
            ClientError::OtherShards { .. } => {
                Self::Final(Refusal::new(StatusCode::PRECONDITION_FAILED, cause))
            }
            ClientError::Connection { .. } | ClientError::TwoDaemons => Self::BrokenOff(cause),
            // A node that has just restarted may lack its certificates until it is unlocked.
            ClientError::BadAddress
            | ClientError::Unreachable { .. }
            | ClientError::Tls { .. }
            | ClientError::NoEvidence { .. }
            | ClientError::Untrusted { .. }
            | ClientError::ServesAnotherOwner { .. } => Self::Unreached(cause),
            _ => Self::Final(Refusal::new(StatusCode::BAD_GATEWAY, cause)),
        }
    }
}
