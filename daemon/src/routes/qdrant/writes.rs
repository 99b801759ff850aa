//! The routes that change points.
//!
//! A write is parsed on the thread that then waits for its sync. It is durable before its reply,
//! whatever `wait` says. The text of its body is freed first, since it may wait its turn.

use axum::extract::Request;
use axum::response::Response;
use bytes::Bytes;
use sottovec_client::wire::{PADDED_TO_HEADER, PaddedTo};
use sottovec_collection::{Collection, Padding};

use super::index_request;
use super::names::Names;
use super::results::Update;
use super::write_request::{self, Action, Extent, Selection};
use crate::routes::reply::{Refusal, respond};
use crate::routes::{Caller, NameInPath, RequestBody, blocking};

pub(super) async fn upsert(caller: Caller, name: NameInPath, request: Request) -> Response {
    let apply = |collection: &Collection, body: Bytes, extent| {
        let points = write_request::upsert(&body, &Names::of(collection), extent)?;
        drop(body);
        Ok(collection.upsert(&points)?)
    };
    write(caller, name, request, "an upsert", apply).await
}

pub(super) async fn update_vectors(caller: Caller, name: NameInPath, request: Request) -> Response {
    let apply = |collection: &Collection, body: Bytes, extent| {
        let updates = write_request::update_vectors(&body, &Names::of(collection), extent)?;
        drop(body);
        Ok(collection.update_vectors(&updates)?)
    };
    write(caller, name, request, "an update of vectors", apply).await
}

pub(super) async fn index_field(caller: Caller, name: NameInPath, request: Request) -> Response {
    let apply = |collection: &Collection, body: Bytes, _| {
        let (path, data_type) = index_request::parse(&body)?;
        Ok(collection.index_field(&path, data_type)?)
    };
    write(caller, name, request, "indexing a field", apply).await
}

pub(super) async fn delete(caller: Caller, name: NameInPath, request: Request) -> Response {
    write_selected(caller, name, request, Action::Delete).await
}

pub(super) async fn set_payload(caller: Caller, name: NameInPath, request: Request) -> Response {
    write_selected(caller, name, request, Action::SetPayload).await
}

pub(super) async fn replace_payload(
    caller: Caller,
    name: NameInPath,
    request: Request,
) -> Response {
    write_selected(caller, name, request, Action::ReplacePayload).await
}

pub(super) async fn delete_keys(caller: Caller, name: NameInPath, request: Request) -> Response {
    write_selected(caller, name, request, Action::DeleteKeys).await
}

pub(super) async fn clear_payload(caller: Caller, name: NameInPath, request: Request) -> Response {
    write_selected(caller, name, request, Action::ClearPayload).await
}

async fn write_selected(
    caller: Caller,
    name: NameInPath,
    request: Request,
    action: Action,
) -> Response {
    let apply = move |collection: &Collection, body: Bytes, extent| {
        let parsed = write_request::selecting(&body, action, extent)?;
        drop(body);
        Ok(match parsed {
            (Selection::Ids(ids), None) => collection.delete(&ids),
            (Selection::Ids(ids), Some(patch)) => collection.patch(&ids, &patch),
            (Selection::Matching(filter), None) => collection.delete_matching(&filter),
            (Selection::Matching(filter), Some(patch)) => {
                collection.patch_matching(&filter, &patch)
            }
        }?)
    };
    write(caller, name, request, "a delete or a patch", apply).await
}

async fn write(
    caller: Caller,
    name: NameInPath,
    request: Request,
    action: &'static str,
    apply: impl FnOnce(&Collection, Bytes, Extent) -> Result<(), Refusal> + Send + 'static,
) -> Response {
    let (padding, body) = (padding(&caller, &request), RequestBody::of(request));
    respond(async {
        let (collection, body) = (caller.collection(name)?, body.whole().await?);
        let (collection, extent) = match padding? {
            Some(padding) => (collection.padded(padding), Extent::Part),
            None => (collection, Extent::Whole),
        };
        blocking(action, move || apply(&collection, body, extent)).await?;
        Ok(Update::completed(caller.next_operation_id()))
    })
    .await
}

/// What the proxy asks of a shard's part of a write.
fn padding(caller: &Caller, request: &Request) -> Result<Option<Padding>, Refusal> {
    let header = (request.headers().get(PADDED_TO_HEADER)).filter(|_| caller.is_on_shard());
    let parse = |text: &[u8]| {
        let padded = PaddedTo::parse(text).map(|padded| Padding {
            points: padded.points as usize,
            payload_bytes: padded.payload_bytes as usize,
        });
        padded.ok_or_else(|| Refusal::invalid(format!("`{PADDED_TO_HEADER}` is malformed")))
    };
    header.map(|text| parse(text.as_bytes())).transpose()
}
