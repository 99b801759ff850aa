//! The HTTP API: a subset of Qdrant's, and sottovec's own routes.
//!
//! The host can read the logs, so no part of a request, not even a collection's name, goes there.
//! Handlers run on the network threads, so they hand disk and CPU work to others.

mod backup;
mod body;
mod collections;
mod create_request;
mod download;
mod export;
mod import;
mod json;
mod points;
mod points_request;
mod query;
mod query_request;
mod reply;
mod rows;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use axum::Router;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use axum::http::{Method, StatusCode, Uri};
use axum::response::Response;
use axum::routing::{get, post, put};
use sottovec_collection::{Collection, Database, Ticket};
use tokio::sync::{Semaphore, watch};

use self::body::RequestBody;
pub(crate) use self::body::STALL_LIMIT;
use self::reply::{Refusal, Stopwatch};

/// The level of Qdrant's API. Its clients warn unless this is close to their own version.
const QDRANT_API_VERSION: &str = "1.21.0";

/// What the handlers share.
struct Daemon {
    database: Arc<Database>,
    imports: import::Running,
    /// The writes that this process has completed.
    writes: AtomicU64,
    /// A permit for each byte of JSON in the writes that are parsed, which take far more.
    write_bytes: Arc<Semaphore>,
    /// Turns true when the daemon is told to stop.
    stopping: watch::Receiver<bool>,
}

impl Daemon {
    fn collection(&self, name: NameInPath) -> Result<Collection, Refusal> {
        Ok(self.database.collection(&collection_name(name)?)?)
    }
}

pub(crate) fn router(database: Arc<Database>, stopping: watch::Receiver<bool>) -> Router {
    let daemon = Daemon {
        database,
        imports: import::Running::default(),
        writes: AtomicU64::new(0),
        write_bytes: Arc::new(Semaphore::new(body::WHOLE_BYTES_MAX)),
        stopping,
    };
    let import = put(import::import).get(import::progress);
    let collection = get(collections::describe)
        .put(collections::create)
        .delete(collections::remove);
    let points = put(points::upsert).post(points::retrieve);
    Router::new()
        .route("/", get(handshake))
        .route("/readyz", get(readiness))
        .route("/collections", get(collections::list))
        .route("/collections/{name}", collection)
        .route("/collections/{name}/exists", get(collections::exists))
        .route("/collections/{name}/compact", post(collections::compact))
        .route("/collections/{name}/effort", put(collections::set_effort))
        .route("/collections/{name}/points", points)
        .route("/collections/{name}/points/count", post(points::count))
        .route("/collections/{name}/points/delete", post(points::delete))
        .route("/collections/{name}/points/query", post(query::query))
        .route("/collections/{name}/import", import)
        .route("/collections/{name}/export", get(export::export))
        .route("/backup", get(backup::backup))
        .route("/restore", put(backup::restore))
        .fallback(no_route)
        .method_not_allowed_fallback(no_route)
        .with_state(Arc::new(daemon))
}

/// The `{name}` of a route, decoded.
type NameInPath = Result<Path<String>, PathRejection>;

fn collection_name(name: NameInPath) -> Result<String, Refusal> {
    let Path(name) = name.map_err(|_| {
        Refusal::out_of_range("a collection's name must be UTF-8 text, percent-encoded")
    })?;
    Ok(name)
}

/// Starts work that blocks, off the network threads. It goes on if its client goes away.
fn blocking<T: Send + 'static>(
    action: &'static str,
    work: impl FnOnce() -> Result<T, Refusal> + Send + 'static,
) -> impl Future<Output = Result<T, Refusal>> {
    let running = tokio::task::spawn_blocking(move || {
        // Messages of other kinds may quote the request.
        work().inspect_err(|refusal| {
            if refusal.status == StatusCode::INTERNAL_SERVER_ERROR {
                tracing::error!("{action} failed: {}", refusal.message);
            }
        })
    });
    async { running.await.map_err(|_| Refusal::bug())? }
}

/// A handler is dropped when its client goes away. Otherwise clients that time out and retry would
/// pile up reads that nobody waits for.
struct Withdrawing(Ticket);

impl Drop for Withdrawing {
    fn drop(&mut self) {
        self.0.withdraw();
    }
}

async fn handshake() -> Response {
    let greeting = serde_json::json!({
        "title": concat!("sottovec ", env!("CARGO_PKG_VERSION")),
        "version": QDRANT_API_VERSION,
    });
    reply::json(StatusCode::OK, &greeting)
}

async fn readiness(State(daemon): State<Arc<Daemon>>) -> Response {
    let stopwatch = Stopwatch::start();
    if daemon.database.is_ready() {
        return stopwatch.success(&true);
    }
    let loading = Refusal::unavailable("collections are still loading; try again shortly");
    stopwatch.failure(&loading)
}

async fn no_route(method: Method, uri: Uri, _discarded: RequestBody) -> Response {
    let path = uri.path();
    let segments: Vec<_> = path.split('/').skip(1).take(4).collect();
    Stopwatch::start().failure(&match segments[..] {
        ["collections", _, "points", "scroll"] => Refusal::invalid(
            "`scroll` is not supported; retrieve points by id, or export the collection",
        ),
        ["collections", _, "points", "payload"] | ["collections", _, "index", ..] => {
            Refusal::unsupported("a `payload`, or an `index` of one,")
        }
        _ => Refusal::not_found(format!(
            "sottovec has no route {method} {path}; docs/http-api.md lists those that it has"
        )),
    })
}
