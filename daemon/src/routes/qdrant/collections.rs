//! The routes that list, create, describe and drop collections.

use axum::response::Response;
use serde_json::{Value, json};
use sottovec_client::api::{self, Distance};
use sottovec_collection::{Collection, ErrorKind, Metric, Profile};

use super::create_request;
use super::names::Names;
use crate::routes::reply::{Refusal, respond};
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
        blocking("describing a collection", move || description(&collection)).await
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

fn description(collection: &Collection) -> Result<Value, Refusal> {
    let (info, settings) = (collection.info()?, collection.settings());
    let distance = match settings.metric {
        Metric::Cosine => Distance::Cosine,
        Metric::Dot => Distance::Dot,
        Metric::Euclid => Distance::Euclid,
        Metric::Manhattan => Distance::Manhattan,
        _ => return Err(Refusal::bug()),
    };
    let profile = match settings.profile {
        Profile::Default => api::Profile::Default,
        Profile::Paper => api::Profile::Paper,
        _ => return Err(Refusal::bug()),
    };
    let names = Names::of(collection);
    let vector = json!({"size": settings.dimension, "distance": distance});
    let mut params = match &names.dense[..] {
        "" => json!({"vectors": vector}),
        name => json!({"vectors": {name: vector}}),
    };
    if !names.sparse.is_empty() {
        params["sparse_vectors"] = json!(names.sparse);
    }
    let indexes = info.indexes.iter().map(|index| {
        let facts = json!({"data_type": index.kind, "points": index.points});
        (index.field.to_string(), facts)
    });
    Ok(json!({
        "status": "green",
        "optimizer_status": "ok",
        "segments_count": 1,
        "points_count": info.points,
        "payload_schema": Value::from_iter(indexes),
        "config": {
            "params": params,
            // Qdrant's clients require these two. The values are Qdrant's defaults.
            "hnsw_config": {"m": 16, "ef_construct": 100, "full_scan_threshold": 10_000},
            "optimizer_config": {"default_segment_number": 0, "flush_interval_sec": 5},
            "sottovec": {
                "capacity": info.capacity,
                "payload_class": info.payload_class,
                "resident": info.is_resident,
                "effort": info.effort,
                "profile": profile,
                "hint_bytes": settings.hint_bytes,
            },
        },
    }))
}
