//! The result that describes a collection.

use serde_json::{Value, json};
use sottovec_client::api::{self, Distance};
use sottovec_collection::{Collection, Metric, Profile};
use sottovec_cryptoschemes as schemes;

use super::names::Names;
use crate::routes::reply::Refusal;

pub(super) fn of_oblivious(collection: &Collection) -> Result<Value, Refusal> {
    let (info, settings) = (collection.info()?, collection.settings());
    let profile = match settings.profile {
        Profile::Default => api::Profile::Default,
        Profile::Paper => api::Profile::Paper,
        _ => return Err(Refusal::bug()),
    };
    let indexes = info.indexes.iter().map(|index| {
        let facts = json!({"data_type": index.kind, "points": index.points});
        (index.field.to_string(), facts)
    });
    let params = params(&Names::of(collection), settings.dimension, settings.metric)?;
    let own = json!({
        "capacity": info.capacity,
        "payload_class": info.payload_class,
        "resident": info.is_resident,
        "effort": info.effort,
        "profile": profile,
        "hint_bytes": settings.hint_bytes,
    });
    Ok(description(
        info.points,
        Value::from_iter(indexes),
        params,
        own,
    ))
}

pub(crate) fn of_encrypted(
    settings: &schemes::Settings,
    status: schemes::Status,
) -> Result<Value, Refusal> {
    let profile = match settings.profile {
        schemes::Profile::Hardened => api::Profile::Default,
        schemes::Profile::Paper => api::Profile::Paper,
        _ => return Err(Refusal::bug()),
    };
    let names = Names::from_notes(&settings.notes);
    let params = params(&names, settings.dimension, settings.metric)?;
    let own = json!({
        "backend": settings.backend.name(),
        "beta": settings.beta,
        "insecure": settings.insecure,
        "clusters": status.clusters,
        "capacity": status.rows,
        "effort": status.probes,
        "profile": profile,
        // Clients require these, which mean something only under the oblivious backend.
        "payload_class": 0,
        "resident": false,
        "hint_bytes": null,
    });
    Ok(description(status.points, json!({}), params, own))
}

fn params(names: &Names, dimension: usize, metric: Metric) -> Result<Value, Refusal> {
    let distance = match metric {
        Metric::Cosine => Distance::Cosine,
        Metric::Dot => Distance::Dot,
        Metric::Euclid => Distance::Euclid,
        Metric::Manhattan => Distance::Manhattan,
        _ => return Err(Refusal::bug()),
    };
    let vector = json!({"size": dimension, "distance": distance});
    let mut params = match &names.dense[..] {
        "" => json!({"vectors": vector}),
        name => json!({"vectors": {name: vector}}),
    };
    if !names.sparse.is_empty() {
        params["sparse_vectors"] = json!(names.sparse);
    }
    Ok(params)
}

fn description(points: usize, indexes: Value, params: Value, own: Value) -> Value {
    json!({
        "status": "green",
        "optimizer_status": "ok",
        "segments_count": 1,
        "points_count": points,
        "payload_schema": indexes,
        "config": {
            "params": params,
            // Qdrant's clients require these two. The values are Qdrant's defaults.
            "hnsw_config": {"m": 16, "ef_construct": 100, "full_scan_threshold": 10_000},
            "optimizer_config": {"default_segment_number": 0, "flush_interval_sec": 5},
            "sottovec": own,
        },
    })
}
