//! The HTTP API: a subset of Qdrant's, and sottovec's own routes.
//!
//! The host can read the logs, so no part of a request, not even a collection's name, goes there.
//! Handlers run on the network threads, so they hand disk and CPU work to others.

mod access;
mod account;
mod backup;
mod body;
mod caller;
mod ciphertext;
mod download;
mod entries;
mod export;
pub(crate) mod heads;
mod health;
pub(crate) mod import;
pub(crate) mod json;
mod metrics;
pub(crate) mod qdrant;
mod rate;
pub(crate) mod reply;
pub(crate) mod rows;
mod shares;
mod tenants;
mod tuning;

use std::sync::Arc;

use axum::Router;
use axum::extract::Path;
use axum::extract::rejection::PathRejection;
use axum::http::StatusCode;
use axum::middleware::{from_fn, from_fn_with_state};
use axum::routing::{get, post, put};
use sottovec_client::wire::TENANT_PATH;
use sottovec_collection::{Database, Ticket};
use sottovec_gpu::Gpu;
use tokio::sync::watch;

pub(crate) use self::access::{AdminKey, presented_key};
use self::account::Accounts;
pub(crate) use self::body::RequestBody;
use self::caller::Caller;
pub(crate) use self::caller::PointBytes;
pub(crate) use self::metrics::METRICS_FORMAT;
use self::reply::Refusal;
pub(crate) use self::shares::BLOCKING_THREADS_MAX;
pub(crate) use self::shares::Resources;
pub(crate) use self::tenants::{api_key, parse_new_key};
pub(crate) use self::tuning::parse_effort;

/// What the handlers share.
struct Daemon {
    database: Arc<Database>,
    /// With none, everyone is the admin.
    admin_key: Option<AdminKey>,
    accounts: Accounts,
    readiness: health::Readiness,
    requests: metrics::Requests,
    scoring: ciphertext::Scoring,
    /// Turns true when the daemon is told to stop.
    stopping: watch::Receiver<bool>,
    is_shard: bool,
}

/// What the routes need of the server that they run on.
#[derive(Clone)]
pub(crate) struct Hosting {
    /// All the shards of a node draw on the same.
    pub(crate) resources: Arc<Resources>,
    /// Turns true when it is told to stop.
    pub(crate) stopping: watch::Receiver<bool>,
    /// For scoring ciphertext, and nothing else.
    pub(crate) gpu: Option<Gpu>,
    /// Whether the database is a shard of a cluster, whose client is a proxy.
    pub(crate) is_shard: bool,
}

pub(crate) fn router(
    database: Arc<Database>,
    admin_key: Option<AdminKey>,
    hosting: Hosting,
) -> Router {
    database.preload::<ciphertext::Served>();
    let daemon = Arc::new(Daemon {
        database,
        admin_key,
        accounts: Accounts::new(hosting.resources),
        readiness: health::Readiness::default(),
        requests: metrics::Requests::default(),
        scoring: ciphertext::Scoring::new(hosting.gpu),
        stopping: hosting.stopping,
        is_shard: hosting.is_shard,
    });
    let of_shard = match hosting.is_shard {
        true => entries::routes().merge(tenants::shard_routes()),
        false => Router::new(),
    };
    let open = (health::routes().merge(qdrant::open_routes()))
        .method_not_allowed_fallback(qdrant::no_route);
    let behind_key = (own_routes().merge(qdrant::routes()).merge(of_shard))
        .fallback(qdrant::no_route)
        .method_not_allowed_fallback(qdrant::no_route)
        .layer(from_fn(heads::check_log))
        .layer(from_fn_with_state(Arc::clone(&daemon), access::admit));
    (behind_key.merge(open))
        .layer(from_fn_with_state(
            Arc::clone(&daemon),
            access::refuse_web_pages,
        ))
        .layer(from_fn_with_state(Arc::clone(&daemon), metrics::measure))
        .with_state(daemon)
}

fn own_routes() -> Router<Arc<Daemon>> {
    let import = put(import::import).get(import::progress);
    Router::new()
        .route("/collections/{name}/compact", post(tuning::compact))
        .route("/collections/{name}/effort", put(tuning::set_effort))
        .route("/collections/{name}/import", import)
        .route("/collections/{name}/export", get(export::export))
        .route("/metrics", get(metrics::show))
        .route("/backup", get(backup::backup))
        .route("/restore", put(backup::restore))
        .route(TENANT_PATH, get(heads::tenant_number))
        .merge(ciphertext::routes())
        .merge(tenants::routes())
}

/// The `{name}` of a route, decoded.
type NameInPath = Result<Path<String>, PathRejection>;

fn collection_name(name: NameInPath) -> Result<String, Refusal> {
    name.map(|Path(name)| name).map_err(|_| undecodable_name())
}

pub(crate) fn undecodable_name() -> Refusal {
    Refusal::out_of_range("a collection's name must be UTF-8 text, percent-encoded")
}

/// Starts work that blocks, off the network threads. It goes on if its client goes away.
fn blocking<T: Send + 'static>(
    action: &'static str,
    work: impl FnOnce() -> Result<T, Refusal> + Send + 'static,
) -> impl Future<Output = Result<T, Refusal>> {
    let work = move || work().inspect_err(|refusal| log_fault(action, refusal));
    let running = Caller::current().map(|caller| caller.spawn_blocking(work));
    async { running?.await.ok().flatten().ok_or_else(Refusal::bug)? }
}

/// Only the daemon's own faults are logged. Messages of other kinds may quote the request.
fn log_fault(action: &str, refusal: &Refusal) {
    if refusal.status == StatusCode::INTERNAL_SERVER_ERROR {
        tracing::error!("{action} failed: {}", refusal.message);
    }
}

/// A handler is dropped when its client goes away. Otherwise clients that time out and retry would
/// pile up reads that nobody waits for.
struct Withdrawing(Ticket);

impl Drop for Withdrawing {
    fn drop(&mut self) {
        self.0.withdraw();
    }
}
