//! Qdrant's routes.
//!
//! The proxy serves the same routes for encrypted and for sharded collections, with the parsers and results here.

mod bound;
mod collections;
pub(crate) mod create_request;
pub(crate) mod description;
mod fields;
pub(crate) mod index_request;
pub(crate) mod names;
mod query;
pub(crate) mod query_request;
pub(crate) mod read_request;
mod reads;
pub(crate) mod records;
pub(crate) mod results;
mod tree;
pub(crate) mod unsupported;
pub(crate) mod vectors;
pub(crate) mod write_request;
mod writes;

use std::sync::Arc;

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::{get, post, put};
use sottovec_collection::{Error, Ticket};
use tokio::sync::oneshot;

pub(crate) use self::bound::COMPONENT_BYTES;
pub(super) use self::create_request::parse as parse_settings;
pub(super) use self::unsupported::no_route;
pub(super) use self::vectors::Sparse;
use super::reply::Refusal;
use super::{Daemon, Withdrawing};

const OPENAPI: &str = include_str!("../../openapi.json");

/// The routes that reach a caller's collections.
#[rustfmt::skip]
pub(super) fn routes() -> Router<Arc<Daemon>> {
    let collection = get(collections::describe).put(collections::create).delete(collections::remove);
    let payload = post(writes::set_payload).put(writes::replace_payload);
    Router::new()
        .route("/collections", get(collections::list))
        .route("/collections/{name}", collection)
        .route("/collections/{name}/exists", get(collections::exists))
        .route("/collections/{name}/index", put(writes::index_field))
        .route("/collections/{name}/points", put(writes::upsert).post(reads::retrieve))
        .route("/collections/{name}/points/{id}", get(reads::one_point))
        .route("/collections/{name}/points/count", post(reads::count))
        .route("/collections/{name}/points/delete", post(writes::delete))
        .route("/collections/{name}/points/payload", payload)
        .route("/collections/{name}/points/payload/clear", post(writes::clear_payload))
        .route("/collections/{name}/points/payload/delete", post(writes::delete_keys))
        .route("/collections/{name}/points/query", post(query::query))
        .route("/collections/{name}/points/query/batch", post(query::query_batch))
        .route("/collections/{name}/points/scroll", post(reads::scroll))
        .route("/collections/{name}/points/search", post(query::search))
        .route("/collections/{name}/points/search/batch", post(query::search_batch))
        .route("/collections/{name}/points/vectors", put(writes::update_vectors))
}

/// The routes that need no key, beside those of `health`. They cannot take a `Caller`.
pub(super) fn open_routes() -> Router<Arc<Daemon>> {
    let openapi = async || ([(CONTENT_TYPE, "application/json")], OPENAPI);
    Router::new().route("/openapi.json", get(openapi))
}

/// Hands a read to the engine at once. Dropping the future withdraws it, unless it has started.
fn submit<T: Send + 'static, Start>(
    start: Start,
) -> impl Future<Output = Result<T, Refusal>> + use<T, Start>
where
    Start: FnOnce(Box<dyn FnOnce(Result<T, Error>) + Send>) -> Ticket,
{
    let (done, outcome) = oneshot::channel();
    let ticket = Withdrawing(start(Box::new(move |found| drop(done.send(found)))));
    async move {
        let _ticket = ticket;
        Ok(outcome.await.map_err(|_| Refusal::bug())??)
    }
}
