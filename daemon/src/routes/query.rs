//! `POST /collections/{name}/points/query`.
//!
//! A usual search changes threads twice: to the collection's own thread, and back.

use std::sync::Arc;

use axum::extract::State;
use axum::response::Response;
use serde::Serialize;
use sottovec_client::api;
use sottovec_collection::{Hit, Metric, PointId, Ticket};
use tokio::sync::oneshot;

use super::query_request::{Page, QueryRequest};
use super::reply::{Refusal, Stopwatch};
use super::{Daemon, NameInPath, RequestBody, collection_name};

/// More JSON than this would hold up a network thread for longer than a change of threads takes.
const INLINE_JSON_BYTES_MAX: usize = 128 << 10;

/// About what a hit, and a component of its vector, take in JSON.
const HIT_JSON_BYTES: usize = 48;
const COMPONENT_JSON_BYTES: usize = 12;

#[derive(Serialize)]
struct Found {
    points: Vec<api::Hit>,
}

/// A handler is dropped when its client goes away. Otherwise clients that time out and retry would
/// pile up searches that nobody waits for.
struct Withdrawing(Ticket);

impl Drop for Withdrawing {
    fn drop(&mut self) {
        self.0.withdraw();
    }
}

pub(super) async fn query(
    State(daemon): State<Arc<Daemon>>,
    name: NameInPath,
    body: RequestBody,
) -> Response {
    let stopwatch = Stopwatch::start();
    let answered = answer(&daemon, name, body, stopwatch).await;
    answered.unwrap_or_else(|refusal| stopwatch.failure(&refusal))
}

async fn answer(
    daemon: &Daemon,
    name: NameInPath,
    body: RequestBody,
    stopwatch: Stopwatch,
) -> Result<Response, Refusal> {
    let collection = daemon.database.collection(&collection_name(name)?)?;
    let json = body.whole().await?;
    let QueryRequest { search, page } =
        json_work(json.len(), move || QueryRequest::parse(&json)).await??;

    let (done, searched) = oneshot::channel();
    let _ticket = Withdrawing(collection.search_then(search, move |hits| drop(done.send(hits))));
    let hits = searched.await.map_err(|_| Refusal::bug())??;

    let metric = collection.metric();
    json_work(json_bytes(&hits), move || {
        stopwatch.reply(select(hits, &page, metric))
    })
    .await
}

/// Does the work here if it is small, and otherwise off the network threads.
async fn json_work<T: Send + 'static>(
    json_bytes: usize,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Refusal> {
    if json_bytes <= INLINE_JSON_BYTES_MAX {
        return Ok(work());
    }
    let done = tokio::task::spawn_blocking(work).await;
    done.map_err(|_| Refusal::bug())
}

fn json_bytes(hits: &[Hit]) -> usize {
    let vector = hits.first().and_then(|hit| hit.vector.as_ref());
    hits.len() * (HIT_JSON_BYTES + vector.map_or(0, Vec::len) * COMPONENT_JSON_BYTES)
}

fn select(hits: Vec<Hit>, page: &Page, metric: Metric) -> Result<Found, Refusal> {
    let passes = |hit: &Hit| match (page.score_threshold, metric) {
        (None, _) => true,
        (Some(threshold), Metric::Euclid) => hit.score < threshold,
        (Some(threshold), _) => hit.score > threshold,
    };
    let wanted = hits.into_iter().skip(page.offset).take_while(passes);
    let points = wanted.map(|hit| {
        let PointId::Integer(id) = hit.id else {
            return Err(Refusal::bug());
        };
        let mut point = api::Hit::new(api::PointId::Integer(id), hit.score);
        point.vector = hit.vector.map(api::Vector::Dense);
        // An import stores no payloads, so each point has the empty one.
        point.payload = page.with_payload.then(serde_json::Map::new);
        Ok(point)
    });
    let points = points.collect::<Result<_, _>>()?;
    Ok(Found { points })
}
