//! The proxy of a cluster.
//!
//! A collection has a *part* on each of its shards. Every operation goes to every part, with a size
//! that does not depend on where its ids belong, and fails unless all of them answer. Nothing that is
//! sent depends on what a shard has found.

mod collection;
mod directory;
mod export;
mod import;
mod lifecycle;
mod placement;
mod reads;
mod search;
mod service;
mod tenants;
mod writes;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use axum::body::Body;
use axum::extract::Request;
use axum::http::request::Parts;
use axum::http::{HeaderValue, Method, StatusCode};
use axum::response::Response;
use bytes::Bytes;
use futures_util::future::join_all;
use serde::Deserialize;
use sottovec_client::wire::PaddedTo;

use self::directory::Entries;
use super::route::{Operation, Route, collection_name};
use super::to_the_end;
use crate::cluster::{self, Cluster, Effect};
use crate::routes::json::INLINE_BYTES_MAX;
use crate::routes::reply::{Refusal, Stopwatch};
use crate::routes::{RequestBody, presented_key};

pub(super) struct Sharded {
    cluster: Cluster,
    entries: Entries,
    imports: import::Running,
    /// Numbers the writes, from the start of this process.
    writes: AtomicU64,
}

/// The cluster, as one API key reaches it.
#[derive(Clone)]
struct Caller {
    proxy: Arc<Sharded>,
    key: Option<HeaderValue>,
}

/// A request to a shard.
#[derive(Clone)]
struct Call {
    method: Method,
    path: String,
    body: Bytes,
    effect: Effect,
    padded_to: Option<PaddedTo>,
}

impl Sharded {
    pub(super) fn new(cluster: Cluster) -> Arc<Self> {
        Arc::new(Self {
            cluster,
            entries: Entries::default(),
            imports: import::Running::default(),
            writes: AtomicU64::new(0),
        })
    }

    pub(super) async fn answer(
        self: &Arc<Self>,
        route: Route,
        head: Parts,
        body: RequestBody,
        stopwatch: Stopwatch,
    ) -> Result<Response, Refusal> {
        let caller = Caller {
            proxy: Arc::clone(self),
            key: presented_key(&head.headers).and_then(|key| HeaderValue::from_bytes(key).ok()),
        };
        let query = head.uri.query().unwrap_or_default();
        match &route {
            Route::Content(name, Operation::Import) if head.method == Method::PUT => {
                caller.import(name, query, body).await?;
                return Ok(stopwatch.success(&true));
            }
            Route::Restore => return Err(no_backups()),
            _ => {}
        }
        let is_read = matches!(&route, Route::Content(_, operation) if operation.is_read());
        let body = body.whole_uncharged().await?;
        let answer = async move { caller.answer(route, &head, body, stopwatch).await };
        match is_read {
            true => answer.await,
            false => to_the_end(answer).await,
        }
    }
}

impl Caller {
    async fn answer(
        &self,
        route: Route,
        head: &Parts,
        body: Bytes,
        stopwatch: Stopwatch,
    ) -> Result<Response, Refusal> {
        let done = |outcome: Result<(), Refusal>| outcome.map(|()| stopwatch.success(&true));
        let (path, query) = (head.uri.path(), head.uri.query().unwrap_or_default());
        match route {
            Route::Create(name) => return done(self.create(&name, body).await),
            Route::Drop(name) => return Ok(stopwatch.success(&self.drop_collection(&name).await?)),
            Route::RotateKey => return done(self.rotate_key(body).await),
            Route::Content(name, Operation::Import) => return self.import_progress(&name).await,
            Route::Content(name, operation) => {
                return self
                    .operate(&name, (&operation, query), &body, stopwatch)
                    .await;
            }
            Route::Bare | Route::Opaque | Route::Restore => {}
        }
        match Vec::from_iter(path.split('/').skip(1))[..] {
            ["collections"] => Ok(stopwatch.success(&self.list().await?)),
            ["collections", name, "exists"] => {
                Ok(stopwatch.success(&self.exists(&collection_name(name)?).await?))
            }
            ["collections", ..] => Err(no_ciphertext()),
            ["tenants"] => Ok(stopwatch.success(&self.tenants().await?)),
            ["tenants", _, "quota"] => done(self.set_quota(path, body).await),
            ["tenants", _] if head.method == Method::DELETE => done(self.remove_tenant(path).await),
            ["tenants", name] => Ok(stopwatch.success(&self.add_tenant(name, body).await?)),
            ["readyz"] => done(self.check_ready().await),
            ["healthz" | "livez"] => done(self.proxy.cluster.map_now().await.map(drop)),
            ["metrics"] => self.metrics().await,
            ["backup"] => Err(no_backups()),
            _ => self.relay(0, &Call::get(path)).await,
        }
    }

    fn request(&self, call: &Call, body: Body) -> Request {
        let mut request = Request::new(body);
        *request.method_mut() = call.method.clone();
        // Its parts come from a request's own path, or are percent-encoded.
        *request.uri_mut() = call.path.parse().unwrap_or_default();
        if let Some(key) = &self.key {
            request.headers_mut().insert("api-key", key.clone());
        }
        if let Some(padded_to) = call.padded_to {
            request.extensions_mut().insert(padded_to);
        }
        request
    }

    /// One shard's reply as it is.
    async fn relay(&self, shard: u32, call: &Call) -> Result<Response, Refusal> {
        let request = || self.request(call, call.body.clone().into());
        let reply = self.proxy.cluster.send(shard, call.effect, request).await?;
        Ok(reply.map(Body::new))
    }

    async fn ask(&self, shard: u32, call: &Call) -> Result<Bytes, Refusal> {
        cluster::whole(self.relay(shard, call).await?).await
    }

    /// Each gets its request, whatever becomes of the others.
    async fn ask_each(&self, calls: Vec<(u32, Call)>) -> Vec<Result<Bytes, Refusal>> {
        join_all(calls.iter().map(|(shard, call)| self.ask(*shard, call))).await
    }

    /// The same request for each of the cluster's shards, from the `first` on.
    async fn ask_from(
        &self,
        first: u32,
        call: &Call,
    ) -> Result<Vec<Result<Bytes, Refusal>>, Refusal> {
        let calls = (first..self.shards().await?).map(|shard| (shard, call.clone()));
        Ok(self.ask_each(calls.collect()).await)
    }

    async fn shards(&self) -> Result<u32, Refusal> {
        Ok(self.proxy.cluster.map().await?.holders.len() as u32)
    }
}

impl Call {
    fn new(
        method: Method,
        path: impl Into<String>,
        body: impl Into<Bytes>,
        effect: Effect,
    ) -> Self {
        Self {
            method,
            path: path.into(),
            body: body.into(),
            effect,
            padded_to: None,
        }
    }

    fn get(path: impl Into<String>) -> Self {
        Self::new(Method::GET, path, Bytes::new(), Effect::None)
    }

    fn delete(path: impl Into<String>) -> Self {
        Self::new(Method::DELETE, path, Bytes::new(), Effect::Repeatable)
    }
}

/// All the replies, or the gravest refusal. That a point is missing must not hide a shard's fault.
fn all<T>(outcomes: Vec<Result<T, Refusal>>) -> Result<Vec<T>, Refusal> {
    let gravity = |refusal: &&Refusal| match refusal.status {
        StatusCode::PRECONDITION_FAILED => 0,
        _ if refusal.is_fault() => 1,
        StatusCode::NOT_FOUND => 3,
        _ => 2,
    };
    let refusals = outcomes.iter().filter_map(|outcome| outcome.as_ref().err());
    match refusals.min_by_key(gravity) {
        Some(gravest) => Err(gravest.clone()),
        None => outcomes.into_iter().collect(),
    }
}

/// The same for a change that a shard refuses with `done` if it has been made already.
fn all_done(mut outcomes: Vec<Result<Bytes, Refusal>>, done: StatusCode) -> Result<(), Refusal> {
    outcomes.retain(|outcome| !matches!(outcome, Err(refusal) if refusal.status == done));
    all(outcomes).map(drop)
}

/// What is in Qdrant's envelope.
fn result<'a, T: Deserialize<'a>>(reply: &'a [u8]) -> Result<T, Refusal> {
    #[derive(Deserialize)]
    struct Envelope<T> {
        result: T,
    }

    let envelope = serde_json::from_slice::<Envelope<T>>(reply);
    envelope
        .map(|envelope| envelope.result)
        .map_err(|_| cluster::malformed())
}

/// Works on so much JSON, and keeps the other connections going if that takes long.
fn work<T>(json_bytes: usize, work: impl FnOnce() -> T) -> T {
    match json_bytes {
        ..=INLINE_BYTES_MAX => work(),
        _ => tokio::task::block_in_place(work),
    }
}

fn no_backups() -> Refusal {
    Refusal::invalid(
        "a cluster has no backup file; use `sottovec export` and `import`, or stop its nodes and \
         copy its objects",
    )
}

fn no_ciphertext() -> Refusal {
    Refusal::invalid("a cluster has only the oblivious backend; use a single daemon for the others")
}
