//! The routes that upsert, delete, retrieve and count points.
//!
//! A write is parsed on the thread that then waits for its sync. It is durable before its reply,
//! whatever `wait` says.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use axum::extract::State;
use axum::response::Response;
use bytes::Bytes;
use serde::Serialize;
use serde_json::json;
use sottovec_client::api;
use sottovec_collection::{Collection, Point};
use tokio::sync::oneshot;

use super::points_request::{self, Parts, Selection};
use super::reply::{Refusal, Stopwatch, respond};
use super::{Daemon, NameInPath, RequestBody, Withdrawing, blocking, json};

#[derive(Serialize)]
struct Update {
    operation_id: u64,
    status: &'static str,
}

impl Update {
    fn completed(daemon: &Daemon) -> Self {
        Self {
            operation_id: daemon.writes.fetch_add(1, Ordering::Relaxed),
            status: "completed",
        }
    }
}

#[derive(Serialize)]
struct Record {
    id: api::PointId,
    #[serde(skip_serializing_if = "Option::is_none")]
    payload: Option<serde_json::Map<String, serde_json::Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    vector: Option<Vec<f32>>,
}

impl Record {
    fn new(point: Point, parts: Parts) -> Result<Self, Refusal> {
        Ok(Self {
            id: json::id_in_reply(point.id)?,
            payload: parts.payload.then(serde_json::Map::new),
            vector: parts.vector.then_some(point.vector),
        })
    }
}

pub(super) async fn upsert(
    State(daemon): State<Arc<Daemon>>,
    name: NameInPath,
    body: RequestBody,
) -> Response {
    let upsert = |collection: &Collection, body: Bytes| {
        let points = points_request::upsert(&body)?;
        // The write may wait its turn, and the text is the larger part.
        drop(body);
        Ok(collection.upsert(&points)?)
    };
    respond(write(&daemon, name, body, "an upsert", upsert)).await
}

pub(super) async fn delete(
    State(daemon): State<Arc<Daemon>>,
    name: NameInPath,
    body: RequestBody,
) -> Response {
    let delete = |collection: &Collection, body: Bytes| match points_request::delete(&body)? {
        Selection::Ids(ids) => Ok(collection.delete(&ids)?),
        Selection::All => Ok(collection.clear()?),
    };
    respond(write(&daemon, name, body, "a delete", delete)).await
}

async fn write(
    daemon: &Daemon,
    name: NameInPath,
    body: RequestBody,
    action: &'static str,
    apply: fn(&Collection, Bytes) -> Result<(), Refusal>,
) -> Result<Update, Refusal> {
    let collection = daemon.collection(name)?;
    let (body, room) = body.whole_within(&daemon.write_bytes).await?;
    // The room goes with the work, which outlives a client that goes away.
    blocking(action, move || {
        apply(&collection, body).map(|()| drop(room))
    })
    .await?;
    Ok(Update::completed(daemon))
}

pub(super) async fn count(
    State(daemon): State<Arc<Daemon>>,
    name: NameInPath,
    body: RequestBody,
) -> Response {
    respond(async {
        let (collection, body) = (daemon.collection(name)?, body.whole().await?);
        json::work(body.len(), move || points_request::count(&body)).await??;
        Ok(json!({"count": collection.info()?.points}))
    })
    .await
}

pub(super) async fn retrieve(
    State(daemon): State<Arc<Daemon>>,
    name: NameInPath,
    body: RequestBody,
) -> Response {
    let stopwatch = Stopwatch::start();
    let answered = records(&daemon, name, body, stopwatch).await;
    answered.unwrap_or_else(|refusal| stopwatch.failure(&refusal))
}

async fn records(
    daemon: &Daemon,
    name: NameInPath,
    body: RequestBody,
    stopwatch: Stopwatch,
) -> Result<Response, Refusal> {
    let (collection, body) = (daemon.collection(name)?, body.whole().await?);
    let (ids, parts) = json::work(body.len(), move || points_request::retrieve(&body)).await??;

    let (done, retrieved) = oneshot::channel();
    let _ticket = Withdrawing(collection.retrieve_then(ids, move |found| drop(done.send(found))));
    let points = retrieved.await.map_err(|_| Refusal::bug())??;

    let components = usize::from(parts.vector) * collection.settings().dimension;
    json::work(json::points_bytes(points.len(), components), move || {
        let records = points.into_iter().map(|point| Record::new(point, parts));
        stopwatch.reply(records.collect::<Result<Vec<_>, _>>())
    })
    .await
}
