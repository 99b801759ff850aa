//! The table of Qdrant's routes, and the answer to those that sottovec lacks.

use std::sync::Arc;

use axum::Router;
use axum::http::{Method, Uri};
use axum::response::Response;
use axum::routing::{get, post, put};

use super::reply::{Refusal, Stopwatch};
use super::{Daemon, RequestBody, collections, points, query};

/// The routes that reach a caller's collections.
pub(super) fn routes() -> Router<Arc<Daemon>> {
    let collection = get(collections::describe)
        .put(collections::create)
        .delete(collections::remove);
    let points = put(points::upsert).post(points::retrieve);
    Router::new()
        .route("/collections", get(collections::list))
        .route("/collections/{name}", collection)
        .route("/collections/{name}/exists", get(collections::exists))
        .route("/collections/{name}/points", points)
        .route("/collections/{name}/points/count", post(points::count))
        .route("/collections/{name}/points/delete", post(points::delete))
        .route("/collections/{name}/points/query", post(query::query))
}

/// The routes that need no key, beside those of `health`. They cannot take a `Caller`.
pub(super) fn open_routes() -> Router<Arc<Daemon>> {
    Router::new()
}

pub(super) async fn no_route(method: Method, uri: Uri, _discarded: RequestBody) -> Response {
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
