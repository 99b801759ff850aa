//! `POST /collections/{name}/points/query`.
//!
//! A usual search changes threads twice: to the collection's own thread, and back.

use axum::response::Response;
use serde::Serialize;
use sottovec_client::api;
use sottovec_collection::{Hit, Metric};
use tokio::sync::oneshot;

use super::query_request::{Page, QueryRequest};
use super::reply::{Refusal, Stopwatch, respond_with};
use super::{Caller, NameInPath, RequestBody, Withdrawing, json};

#[derive(Serialize)]
struct Found {
    points: Vec<api::Hit>,
}

pub(super) async fn query(caller: Caller, name: NameInPath, body: RequestBody) -> Response {
    respond_with(|stopwatch| answer(&caller, name, body, stopwatch)).await
}

async fn answer(
    caller: &Caller,
    name: NameInPath,
    body: RequestBody,
    stopwatch: Stopwatch,
) -> Result<Response, Refusal> {
    let (collection, body) = (caller.collection(name)?, body.whole().await?);
    let QueryRequest { search, page } =
        json::work(body.len(), move || QueryRequest::parse(&body)).await??;
    let components = usize::from(search.with_vectors) * search.vector.len();

    let (done, searched) = oneshot::channel();
    let _ticket = Withdrawing(collection.search_then(search, move |hits| drop(done.send(hits))));
    let hits = searched.await.map_err(|_| Refusal::bug())??;

    let metric = collection.metric();
    json::work(json::points_bytes(hits.len(), components), move || {
        stopwatch.reply(select(hits, &page, metric))
    })
    .await
}

fn select(hits: Vec<Hit>, page: &Page, metric: Metric) -> Result<Found, Refusal> {
    let passes = |hit: &Hit| match (page.score_threshold, metric) {
        (None, _) => true,
        (Some(threshold), Metric::Euclid) => hit.score < threshold,
        (Some(threshold), _) => hit.score > threshold,
    };
    let wanted = hits.into_iter().skip(page.offset).take_while(passes);
    let points = wanted.map(|hit| {
        let mut point = api::Hit::new(json::id_in_reply(hit.id)?, hit.score);
        point.vector = hit.vector.map(api::Vector::Dense);
        // No payloads are stored, so each point has the empty one.
        point.payload = page.with_payload.then(serde_json::Map::new);
        Ok(point)
    });
    let points = points.collect::<Result<_, Refusal>>()?;
    Ok(Found { points })
}
