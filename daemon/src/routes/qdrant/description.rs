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

/// That of a sharded collection, from those of its parts.
pub(crate) fn of_parts(parts: &[Value]) -> Result<Value, Refusal> {
    let all = |pointer: &str| Vec::from_iter(parts.iter().filter_map(|part| part.pointer(pointer)));
    let numbers = |pointer| all(pointer).into_iter().filter_map(Value::as_u64);
    // An index that was made while a shard was away is listed once all have it.
    let indexes = all("/payload_schema");
    let first = indexes.first().and_then(|indexes| indexes.as_object());
    let indexes = first.into_iter().flatten().filter_map(|(field, facts)| {
        let points = indexes
            .iter()
            .map(|of_part| of_part[field]["points"].as_u64());
        let facts =
            json!({"data_type": facts["data_type"], "points": points.sum::<Option<u64>>()?});
        Some((field.clone(), facts))
    });
    let first = |pointer| {
        all(pointer)
            .first()
            .and_then(|found| found.as_object())
            .cloned()
    };
    let (mut params, mut own) =
        (first("/config/params").zip(first("/config/sottovec"))).ok_or_else(Refusal::bug)?;
    params.insert("shard_number".into(), parts.len().into());
    let is_resident = all("/config/sottovec/resident")
        .iter()
        .all(|&is| is == true);
    own.extend([
        (
            "capacity".into(),
            numbers("/config/sottovec/capacity").sum::<u64>().into(),
        ),
        (
            "payload_class".into(),
            numbers("/config/sottovec/payload_class").max().into(),
        ),
        ("resident".into(), is_resident.into()),
    ]);
    let points = numbers("/points_count").sum::<u64>() as usize;
    let indexes = Value::Object(indexes.collect());
    Ok(description(points, indexes, params.into(), own.into()))
}

pub(crate) fn distance_of(metric: Metric) -> Result<Distance, Refusal> {
    Ok(match metric {
        Metric::Cosine => Distance::Cosine,
        Metric::Dot => Distance::Dot,
        Metric::Euclid => Distance::Euclid,
        Metric::Manhattan => Distance::Manhattan,
        _ => return Err(Refusal::bug()),
    })
}

fn params(names: &Names, dimension: usize, metric: Metric) -> Result<Value, Refusal> {
    let vector = json!({"size": dimension, "distance": distance_of(metric)?});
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
