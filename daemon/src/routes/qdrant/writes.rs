//! The routes that change points.
//!
//! A write is parsed on the thread that then waits for its sync. It is durable before its reply,
//! whatever `wait` says. The text of its body is freed first, since it may wait its turn.

use axum::response::Response;
use bytes::Bytes;
use sottovec_collection::Collection;

use super::index_request;
use super::names::Names;
use super::results::Update;
use super::write_request::{self, Action, Selection};
use crate::routes::reply::{Refusal, respond};
use crate::routes::{Caller, NameInPath, RequestBody, blocking};

pub(super) async fn upsert(caller: Caller, name: NameInPath, body: RequestBody) -> Response {
    write(caller, name, body, "an upsert", |collection, body| {
        let points = write_request::upsert(&body, &Names::of(collection))?;
        drop(body);
        Ok(collection.upsert(&points)?)
    })
    .await
}

pub(super) async fn update_vectors(
    caller: Caller,
    name: NameInPath,
    body: RequestBody,
) -> Response {
    write(
        caller,
        name,
        body,
        "an update of vectors",
        |collection, body| {
            let updates = write_request::update_vectors(&body, &Names::of(collection))?;
            drop(body);
            Ok(collection.update_vectors(&updates)?)
        },
    )
    .await
}

pub(super) async fn index_field(caller: Caller, name: NameInPath, body: RequestBody) -> Response {
    write(
        caller,
        name,
        body,
        "indexing a field",
        |collection, body| {
            let (path, data_type) = index_request::parse(&body)?;
            Ok(collection.index_field(&path, data_type)?)
        },
    )
    .await
}

pub(super) async fn delete(caller: Caller, name: NameInPath, body: RequestBody) -> Response {
    write_selected(caller, name, body, Action::Delete).await
}

pub(super) async fn set_payload(caller: Caller, name: NameInPath, body: RequestBody) -> Response {
    write_selected(caller, name, body, Action::SetPayload).await
}

pub(super) async fn replace_payload(
    caller: Caller,
    name: NameInPath,
    body: RequestBody,
) -> Response {
    write_selected(caller, name, body, Action::ReplacePayload).await
}

pub(super) async fn delete_keys(caller: Caller, name: NameInPath, body: RequestBody) -> Response {
    write_selected(caller, name, body, Action::DeleteKeys).await
}

pub(super) async fn clear_payload(caller: Caller, name: NameInPath, body: RequestBody) -> Response {
    write_selected(caller, name, body, Action::ClearPayload).await
}

async fn write_selected(
    caller: Caller,
    name: NameInPath,
    body: RequestBody,
    action: Action,
) -> Response {
    write(
        caller,
        name,
        body,
        "a delete or a patch",
        move |collection, body| {
            let request = write_request::selecting(&body, action)?;
            drop(body);
            Ok(match request {
                (Selection::Ids(ids), None) => collection.delete(&ids),
                (Selection::Ids(ids), Some(patch)) => collection.patch(&ids, &patch),
                (Selection::Matching(filter), None) => collection.delete_matching(&filter),
                (Selection::Matching(filter), Some(patch)) => {
                    collection.patch_matching(&filter, &patch)
                }
            }?)
        },
    )
    .await
}

async fn write(
    caller: Caller,
    name: NameInPath,
    body: RequestBody,
    action: &'static str,
    apply: impl FnOnce(&Collection, Bytes) -> Result<(), Refusal> + Send + 'static,
) -> Response {
    respond(async {
        let (collection, body) = (caller.collection(name)?, body.whole().await?);
        blocking(action, move || apply(&collection, body)).await?;
        Ok(Update::completed(caller.next_operation_id()))
    })
    .await
}
