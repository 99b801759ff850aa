//! The HTTP API: a subset of Qdrant's, and sottovec's own import.
//!
//! The host can read the logs, so no part of a request, not even a collection's name, goes there.
//! Handlers run on the network threads, so they hand disk and CPU work to others.

mod body;
mod import;
mod query;
mod query_request;
mod reply;

use std::sync::Arc;

use axum::Router;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use axum::http::{Method, StatusCode, Uri};
use axum::response::Response;
use axum::routing::{get, post, put};
use sottovec_collection::Database;
use tokio::sync::watch;

use self::body::RequestBody;
pub(crate) use self::body::STALL_LIMIT;
use self::reply::{Refusal, Stopwatch};

/// The level of Qdrant's API. Its clients warn unless this is close to their own version.
const QDRANT_API_VERSION: &str = "1.21.0";

/// What the handlers share.
struct Daemon {
    database: Arc<Database>,
    imports: import::Running,
    /// Turns true when the daemon is told to stop.
    stopping: watch::Receiver<bool>,
}

pub(crate) fn router(database: Arc<Database>, stopping: watch::Receiver<bool>) -> Router {
    let daemon = Daemon {
        database,
        imports: import::Running::default(),
        stopping,
    };
    let import = put(import::import).get(import::progress);
    Router::new()
        .route("/", get(handshake))
        .route("/readyz", get(readiness))
        .route("/collections/{name}/points/query", post(query::query))
        .route("/collections/{name}/import", import)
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
    Stopwatch::start().failure(&Refusal::not_found(format!(
        "sottovec has no route {method} {path}; docs/http-api.md lists those that it has"
    )))
}
