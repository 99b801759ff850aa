//! The routes that upsert, delete, retrieve and count points.
//!
//! A write is parsed on the thread that then waits for its sync. It is durable before its reply,
//! whatever `wait` says.

use axum::response::Response;
use bytes::Bytes;
use serde::Serialize;
use serde_json::json;
use sottovec_client::api;
use sottovec_collection::{Collection, Point};
use tokio::sync::oneshot;

use super::points_request::{self, Parts, Selection};
use super::reply::{Refusal, Stopwatch, respond, respond_with};
use super::{Caller, NameInPath, RequestBody, Withdrawing, blocking, json};

#[derive(Serialize)]
struct Update {
    operation_id: u64,
    status: &'static str,
}

impl Update {
    fn completed(caller: &Caller) -> Self {
        Self {
            operation_id: caller.next_operation_id(),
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

pub(super) async fn upsert(caller: Caller, name: NameInPath, body: RequestBody) -> Response {
    let upsert = |collection: &Collection, body: Bytes| {
        let points = points_request::upsert(&body)?;
        // The write may wait its turn, and the text is the larger part.
        drop(body);
        Ok(collection.upsert(&points)?)
    };
    respond(write(&caller, name, body, "an upsert", upsert)).await
}

pub(super) async fn delete(caller: Caller, name: NameInPath, body: RequestBody) -> Response {
    let delete = |collection: &Collection, body: Bytes| match points_request::delete(&body)? {
        Selection::Ids(ids) => Ok(collection.delete(&ids)?),
        Selection::All => Ok(collection.clear()?),
    };
    respond(write(&caller, name, body, "a delete", delete)).await
}

async fn write(
    caller: &Caller,
    name: NameInPath,
    body: RequestBody,
    action: &'static str,
    apply: fn(&Collection, Bytes) -> Result<(), Refusal>,
) -> Result<Update, Refusal> {
    let collection = caller.collection(name)?;
    let body = body.whole().await?;
    blocking(action, move || apply(&collection, body)).await?;
    Ok(Update::completed(caller))
}

pub(super) async fn count(caller: Caller, name: NameInPath, body: RequestBody) -> Response {
    respond(async {
        let (collection, body) = (caller.collection(name)?, body.whole().await?);
        json::work(body.len(), move || points_request::count(&body)).await??;
        Ok(json!({"count": collection.info()?.points}))
    })
    .await
}

pub(super) async fn retrieve(caller: Caller, name: NameInPath, body: RequestBody) -> Response {
    respond_with(|stopwatch| records(&caller, name, body, stopwatch)).await
}

async fn records(
    caller: &Caller,
    name: NameInPath,
    body: RequestBody,
    stopwatch: Stopwatch,
) -> Result<Response, Refusal> {
    let (collection, body) = (caller.collection(name)?, body.whole().await?);
    let (ids, parts) = json::work(body.len(), move || points_request::retrieve(&body)).await??;

    let (done, retrieved) = oneshot::channel();
    let _ticket = Withdrawing(
        collection.retrieve_then(sottovec_collection::Retrieval::new(ids), move |found| {
            drop(done.send(found))
        }),
    );
    let points = retrieved.await.map_err(|_| Refusal::bug())??;

    let components = usize::from(parts.vector) * collection.settings().dimension;
    json::work(json::points_bytes(points.len(), components), move || {
        let records = points.into_iter().map(|point| Record::new(point, parts));
        stopwatch.reply(records.collect::<Result<Vec<_>, _>>())
    })
    .await
}
