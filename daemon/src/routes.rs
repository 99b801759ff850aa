//! The HTTP API: a subset of Qdrant's, and sottovec's own routes.
//!
//! The host can read the logs, so no part of a request, not even a collection's name, goes there.
//! Handlers run on the network threads, so they hand disk and CPU work to others.

mod backup;
mod body;
mod caller;
mod collections;
mod create_request;
mod download;
mod export;
mod health;
mod import;
mod json;
mod points;
mod points_request;
mod qdrant;
mod query;
mod query_request;
mod reply;
mod rows;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use axum::Router;
use axum::extract::rejection::PathRejection;
use axum::extract::Path;
use axum::http::StatusCode;
use axum::routing::{get, post, put};
use sottovec_collection::{Database, Ticket};
use tokio::sync::watch;

use self::body::RequestBody;
pub(crate) use self::body::STALL_LIMIT;
use self::caller::Caller;
use self::reply::Refusal;

/// What the handlers share.
struct Daemon {
    database: Arc<Database>,
    imports: import::Running,
    /// The writes that this process has completed.
    writes: AtomicU64,
    /// Turns true when the daemon is told to stop.
    stopping: watch::Receiver<bool>,
}

pub(crate) fn router(database: Arc<Database>, stopping: watch::Receiver<bool>) -> Router {
    let daemon = Daemon {
        database,
        imports: import::Running::default(),
        writes: AtomicU64::new(0),
        stopping,
    };
    let import = put(import::import).get(import::progress);
    Router::new()
        .merge(health::routes())
        .merge(qdrant::open_routes())
        .merge(qdrant::routes())
        .route("/collections/{name}/compact", post(collections::compact))
        .route("/collections/{name}/effort", put(collections::set_effort))
        .route("/collections/{name}/import", import)
        .route("/collections/{name}/export", get(export::export))
        .route("/backup", get(backup::backup))
        .route("/restore", put(backup::restore))
        .fallback(qdrant::no_route)
        .method_not_allowed_fallback(qdrant::no_route)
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
