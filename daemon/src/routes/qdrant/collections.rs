//! The routes that list, create, describe and drop collections.

use axum::response::Response;
use serde_json::json;
use sottovec_collection::ErrorKind;

use super::{create_request, description};
use crate::routes::reply::respond;
use crate::routes::{Caller, NameInPath, RequestBody, blocking, collection_name};

pub(super) async fn list(caller: Caller) -> Response {
    respond(async {
        let names = caller.namespace().names().into_iter();
        let collections: Vec<_> = names.map(|name| json!({"name": name})).collect();
        Ok(json!({"collections": collections}))
    })
    .await
}

pub(super) async fn exists(caller: Caller, name: NameInPath) -> Response {
    respond(async {
        match caller.namespace().find(&collection_name(name)?) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error.into()),
            found => Ok(json!({"exists": found.is_ok()})),
        }
    })
    .await
}

pub(super) async fn create(caller: Caller, name: NameInPath, body: RequestBody) -> Response {
    respond(async {
        let (name, body) = (collection_name(name)?, body.whole().await?);
        blocking("creating a collection", move || {
            let settings = create_request::parse(&body)?;
            let collection = caller.namespace().create(&name, &settings)?;
            tracing::info!("collection {} created", collection.number());
            Ok(true)
        })
        .await
    })
    .await
}

pub(super) async fn describe(caller: Caller, name: NameInPath) -> Response {
    respond(async {
        let collection = caller.collection(name)?;
        blocking("describing a collection", move || {
            description::of_oblivious(&collection)
        })
        .await
    })
    .await
}

pub(super) async fn remove(caller: Caller, name: NameInPath, _discarded: RequestBody) -> Response {
    respond(async {
        let name = collection_name(name)?;
        let remove = move || Ok(caller.namespace().drop_collection(&name)?);
        blocking("dropping a collection", remove).await
    })
    .await
}
