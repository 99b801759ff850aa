//! The heads of a request and of its reply. That of the catalogue is checked before a request gets
//! to these routes; that of a collection's log needs the caller's key.

use axum::extract::rejection::RawPathParamsRejection;
use axum::extract::{RawPathParams, Request};
use axum::http::{HeaderMap, HeaderName};
use axum::middleware::Next;
use axum::response::Response;
use sottovec_client::wire::{self, HEAD_HEADER, LOG_HEAD_HEADER, TENANT_HEADER};
use sottovec_collection::{AnyCollection, LogHead, Tenant};
use sottovec_disk::Head;

use super::reply::{Refusal, Stopwatch};
use super::{Caller, RequestBody, blocking};

/// The catalogue's head in a request. With none, a client has seen nothing.
pub(crate) fn presented(headers: &HeaderMap) -> Result<Head, Refusal> {
    let head = parse(headers, HEAD_HEADER, wire::Head::parse)?.unwrap_or_default();
    Ok(Head {
        epoch: head.epoch,
        epoch_id: head.epoch_id,
        generation: head.generation,
    })
}

pub(crate) fn on_wire(head: Head) -> wire::Head {
    wire::Head {
        epoch: head.epoch,
        epoch_id: head.epoch_id,
        generation: head.generation,
    }
}

/// The number that a client keeps the caller's heads under.
pub(super) async fn tenant_number(caller: Caller) -> Response {
    Stopwatch::start().success(&number_of(&caller))
}

fn number_of(caller: &Caller) -> u32 {
    caller.as_tenant().map_or(0, Tenant::number)
}

/// Stands before every route that needs a key, and acts for a client that keeps heads.
pub(super) async fn check_log(
    caller: Caller,
    parameters: Result<RawPathParams, RawPathParamsRejection>,
    request: Request,
    next: Next,
) -> Response {
    let is_concerned = request.headers().contains_key(HEAD_HEADER)
        && request.uri().path().starts_with("/collections/");
    let name = parameters.iter().flatten().next().filter(|_| is_concerned);
    let find = || caller.namespace().find(name?.1).ok();
    let before = find();
    if let Some(collection) = &before
        && let Err(refusal) = check(collection, request.headers()).await
    {
        drop(RequestBody::of(request));
        return Stopwatch::start().failure(&refusal);
    }
    let mut response = next.run(request).await;
    // A rotation may have closed the collection since it took the write.
    if let Some(head) = find().or(before).and_then(|collection| collection.head()) {
        let head = wire::LogHead {
            epoch: head.epoch,
            collection: head.collection,
            records: head.records,
        };
        let headers = response.headers_mut();
        headers.insert(LOG_HEAD_HEADER, head.into());
        headers.insert(TENANT_HEADER, number_of(&caller).into());
    }
    response
}

async fn check(collection: &AnyCollection, headers: &HeaderMap) -> Result<(), Refusal> {
    let Some(seen) = parse(headers, LOG_HEAD_HEADER, wire::LogHead::parse)? else {
        return Ok(());
    };
    let seen = LogHead {
        epoch: seen.epoch,
        collection: seen.collection,
        records: seen.records,
    };
    // Once it has a head, its log has been read, and the check does not wait.
    if collection.head().is_some() {
        return Ok(collection.check_head(&seen)?);
    }
    let collection = collection.clone();
    blocking("checking a head", move || Ok(collection.check_head(&seen)?)).await
}

fn parse<T>(
    headers: &HeaderMap,
    name: HeaderName,
    parse: fn(&[u8]) -> Option<T>,
) -> Result<Option<T>, Refusal> {
    let malformed = || Refusal::invalid(format!("`{name}` is malformed; send it as it was given"));
    let parsed = (headers.get(&name)).map(|value| parse(value.as_bytes()).ok_or_else(malformed));
    parsed.transpose()
}
