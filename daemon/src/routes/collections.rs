//! The routes that list, create, describe, drop, compact and tune collections.

use axum::response::Response;
use serde::Deserialize;
use serde_json::{Value, json};
use sottovec_client::api::{self, Distance};
use sottovec_collection::{Collection, ErrorKind, Metric, Profile};

use super::reply::{Refusal, respond};
use super::{Caller, NameInPath, RequestBody, blocking, collection_name, create_request, json};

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
        match caller.namespace().collection(&collection_name(name)?) {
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
    respond(async { description(&caller.collection(name)?) }).await
}

pub(super) async fn remove(caller: Caller, name: NameInPath, _discarded: RequestBody) -> Response {
    respond(async {
        let name = collection_name(name)?;
        let remove = move || Ok(caller.namespace().drop_collection(&name)?);
        blocking("dropping a collection", remove).await
    })
    .await
}

pub(super) async fn compact(caller: Caller, name: NameInPath, _discarded: RequestBody) -> Response {
    respond(async {
        let collection = caller.collection(name)?;
        blocking("compacting", move || Ok(collection.compact()?)).await?;
        Ok(true)
    })
    .await
}

pub(super) async fn set_effort(caller: Caller, name: NameInPath, body: RequestBody) -> Response {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Fields {
        effort: Option<usize>,
    }

    respond(async {
        let (collection, body) = (caller.collection(name)?, body.whole().await?);
        blocking("setting an effort", move || {
            let Fields { effort } = json::object(&body, r#"{"effort": 64}"#)?;
            collection.set_effort(effort)?;
            Ok(true)
        })
        .await
    })
    .await
}

fn description(collection: &Collection) -> Result<Value, Refusal> {
    let (info, settings) = (collection.info()?, collection.settings());
    let distance = match settings.metric {
        Metric::Cosine => Distance::Cosine,
        Metric::Dot => Distance::Dot,
        Metric::Euclid => Distance::Euclid,
        _ => return Err(Refusal::bug()),
    };
    let profile = match settings.profile {
        Profile::Default => api::Profile::Default,
        Profile::Paper => api::Profile::Paper,
        _ => return Err(Refusal::bug()),
    };
    Ok(json!({
        "status": "green",
        "optimizer_status": "ok",
        "segments_count": 1,
        "points_count": info.points,
        "payload_schema": {},
        "config": {
            "params": {"vectors": {"size": settings.dimension, "distance": distance}},
            // Qdrant's clients require these two. The values are Qdrant's defaults.
            "hnsw_config": {"m": 16, "ef_construct": 100, "full_scan_threshold": 10_000},
            "optimizer_config": {"default_segment_number": 0, "flush_interval_sec": 5},
            "sottovec": {
                "capacity": info.capacity,
                "resident": info.is_resident,
                "effort": info.effort,
                "profile": profile,
                "hint_bytes": settings.hint_bytes,
            },
        },
    }))
}
