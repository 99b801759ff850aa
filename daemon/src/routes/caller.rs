//! Who is asking: which collections a request may reach, and whose shares it uses.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::response::Response;
use sottovec_client::ClientError;
use sottovec_collection::{AnyCollection, Collection, Namespace, Tenant};
use tokio::sync::{OwnedSemaphorePermit, watch};
use tokio::task::{self, JoinHandle};

use super::account::Account;
use super::ciphertext::{Scoring, holds_records};
use super::reply::{Refusal, Stopwatch};
use super::shares::{Held, SMALL_BYTES_MAX, Shares};
use super::{Daemon, NameInPath, collection_name, import, log_fault};
use crate::server::{Activity, Busy};

/// Above what any one read can come to, and any batch that is not refused.
const POINT_BYTES_MAX: usize = 768 << 20;

tokio::task_local! {
    /// So that no handler can use a thread or memory without its caller being charged.
    static CURRENT: Caller;
}

/// An admitted request, and a handler's only way to data. It is cheap to clone, and may move to
/// another thread. What the request holds goes back with the last clone.
#[derive(Clone)]
pub(super) struct Caller(Arc<Admission>);

/// The most that the points of a reply could have taken. A reply that reads points carries this as
/// an extension, whatever it found.
#[derive(Clone, Copy)]
pub(crate) struct PointBytes(pub(crate) usize);

struct Admission {
    daemon: Arc<Daemon>,
    tenant: Option<Tenant>,
    namespace: Namespace,
    account: Arc<Account>,
    body_room: OnceLock<Held>,
    reply_room: OnceLock<Held>,
    point_bytes: AtomicUsize,
    _request: OwnedSemaphorePermit,
    _connection: Option<Busy>,
}

impl<S: Sync> FromRequestParts<S> for Caller {
    type Rejection = Response;

    async fn from_request_parts(_: &mut Parts, _: &S) -> Result<Self, Response> {
        Self::current().map_err(|refusal| Stopwatch::start().failure(&refusal))
    }
}

impl Caller {
    /// With no tenant, the caller is the admin.
    pub(super) async fn admit(
        daemon: Arc<Daemon>,
        tenant: Option<Tenant>,
        connection: Option<Arc<Activity>>,
    ) -> Result<Self, Refusal> {
        let account = daemon.accounts.of(tenant.as_ref());
        if let Some(tenant) = &tenant {
            (account.rate).take(tenant.quota().requests_per_second, Instant::now())?;
        }
        Ok(Self(Arc::new(Admission {
            _request: account.shares.request()?,
            _connection: connection.map(Activity::busy),
            namespace: match &tenant {
                Some(tenant) => open(tenant, &account.shares).await?,
                None => Namespace::clone(&daemon.database),
            },
            tenant,
            daemon,
            account,
            body_room: OnceLock::new(),
            reply_room: OnceLock::new(),
            point_bytes: AtomicUsize::new(0),
        })))
    }

    /// Runs a handler, for which this is the [current](Self::current) caller.
    pub(super) fn serve<T>(self, handler: impl Future<Output = T>) -> impl Future<Output = T> {
        CURRENT.scope(self, handler)
    }

    /// Fails in the handler of a route that needs no key.
    pub(super) fn current() -> Result<Self, Refusal> {
        CURRENT.try_with(Self::clone).map_err(|_| Refusal::bug())
    }

    pub(super) fn namespace(&self) -> &Namespace {
        &self.0.namespace
    }

    pub(super) fn collection(&self, name: NameInPath) -> Result<Collection, Refusal> {
        let (namespace, name) = (self.namespace(), collection_name(name)?);
        (namespace.collection(&name)).map_err(|error| match namespace.find(&name) {
            Ok(AnyCollection::Opaque(opaque)) if holds_records(&opaque) => {
                Refusal::invalid(ClientError::HoldsRecords.to_string())
            }
            _ => error.into(),
        })
    }

    pub(super) fn any_collection(&self, name: NameInPath) -> Result<AnyCollection, Refusal> {
        Ok(self.namespace().find(&collection_name(name)?)?)
    }

    /// The whole daemon, which only the admin may reach.
    pub(super) fn as_admin(&self) -> Result<&Arc<Daemon>, Refusal> {
        match self.0.tenant {
            None => Ok(&self.0.daemon),
            Some(_) => Err(Refusal::forbidden(
                "this takes the admin's key, and not a tenant's",
            )),
        }
    }

    pub(super) fn as_tenant(&self) -> Result<&Tenant, Refusal> {
        self.0.tenant.as_ref().ok_or_else(|| {
            Refusal::forbidden(
                "this takes a tenant's own key; to change the admin's, restart the daemon with \
                 another SOTTOVEC_ADMIN_KEY, or in a TEE restore a backup under a new owner's key",
            )
        })
    }

    /// Counts this request as so many more against a tenant's rate.
    pub(super) fn charge_requests(&self, requests: usize) -> Result<(), Refusal> {
        let Some(tenant) = &self.0.tenant else {
            return Ok(());
        };
        let requests = u32::try_from(requests).unwrap_or(u32::MAX);
        let per_second = tenant.quota().requests_per_second;
        (self.0.account.rate).borrow(requests, per_second, Instant::now())
    }

    /// Numbers the caller's writes, from the start of this process.
    pub(super) fn next_operation_id(&self) -> u64 {
        self.0.account.writes.fetch_add(1, Ordering::Relaxed)
    }

    pub(super) fn is_on_shard(&self) -> bool {
        self.0.daemon.is_shard
    }

    pub(super) fn imports(&self) -> &import::Running {
        &self.0.account.imports
    }

    pub(super) fn scoring(&self) -> &Scoring {
        &self.0.daemon.scoring
    }

    /// Turns true when the daemon is told to stop.
    pub(super) fn stopping(&self) -> watch::Receiver<bool> {
        self.0.daemon.stopping.clone()
    }

    pub(super) fn shares(&self) -> &Shares {
        &self.0.account.shares
    }

    /// What is parsed from a body takes its place, so its room is held to the request's end.
    pub(super) fn keep_body_room(&self, room: Held) {
        let _ = self.0.body_room.set(room);
    }

    /// Waits for memory for a reply of about this size. A request waits at most once, or those
    /// that hold some could wait for each other.
    pub(super) async fn make_room_for_reply(&self, bytes: usize) -> Result<(), Refusal> {
        if bytes > SMALL_BYTES_MAX && self.0.reply_room.get().is_none() {
            let _ = self.0.reply_room.set(self.shares().reply(bytes).await?);
        }
        Ok(())
    }

    /// Each read of a batch adds its own.
    pub(super) fn expect_point_bytes(&self, bytes: usize) {
        self.0.point_bytes.fetch_add(bytes, Ordering::Relaxed);
    }

    pub(super) fn point_bytes(&self) -> Option<PointBytes> {
        let bytes = self.0.point_bytes.load(Ordering::Relaxed);
        (bytes > 0).then_some(PointBytes(bytes.min(POINT_BYTES_MAX)))
    }

    /// Runs `work` as soon as one of the caller's threads is free. The request counts as in flight
    /// until that ends, so a client gains nothing by going away.
    pub(super) fn spawn_blocking<T: Send + 'static>(
        self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> JoinHandle<Option<T>> {
        let start = |caller: Self, thread: Held| {
            task::spawn_blocking(move || {
                let _charged = (caller, thread);
                Some(work())
            })
        };
        match self.shares().idle_thread() {
            Some(thread) => start(self, thread),
            None => tokio::spawn(async move {
                let thread = self.shares().thread().await;
                start(self, thread).await.ok()?
            }),
        }
    }
}

/// A tenant's first request reads its collections' names from the disk.
async fn open(tenant: &Tenant, shares: &Shares) -> Result<Namespace, Refusal> {
    if let Some(namespace) = tenant.try_namespace() {
        return Ok(namespace);
    }
    let (tenant, thread) = (tenant.clone(), shares.thread().await);
    let opened = task::spawn_blocking(move || {
        let _charged = thread;
        Ok(tenant.namespace()?)
    });
    let opened = opened.await.map_err(|_| Refusal::bug())?;
    opened.inspect_err(|refusal| log_fault("opening a tenant", refusal))
}
