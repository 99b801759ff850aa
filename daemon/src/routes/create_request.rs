//! The JSON body that creates a collection.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use sottovec_client::api::{self, Distance};
use sottovec_collection::{Metric, Profile, Settings};

use super::json::{self, Field};
use super::reply::Refusal;

const VECTORS_EXAMPLE: &str = r#"{"size": 384, "distance": "Cosine"}"#;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, bound(deserialize = "'de: 'a"))]
struct Fields<'a> {
    vectors: Field<'a>,
    profile: Field<'a>,
    hint_bytes: Field<'a>,
    sparse_vectors: Field<'a>,
    sharding_method: Field<'a>,
    strict_mode_config: Field<'a>,
    init_from: Field<'a>,
    metadata: Field<'a>,
    // These tune Qdrant's own storage, and change no result.
    on_disk: IgnoredAny,
    on_disk_payload: IgnoredAny,
    memory: IgnoredAny,
    hnsw_config: IgnoredAny,
    wal_config: IgnoredAny,
    optimizers_config: IgnoredAny,
    quantization_config: IgnoredAny,
    shard_number: IgnoredAny,
    replication_factor: IgnoredAny,
    write_consistency_factor: IgnoredAny,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, bound(deserialize = "'de: 'a"))]
struct VectorFields<'a> {
    size: Field<'a>,
    distance: Field<'a>,
    datatype: Field<'a>,
    multivector_config: Field<'a>,
    // As above.
    on_disk: IgnoredAny,
    memory: IgnoredAny,
    hnsw_config: IgnoredAny,
    quantization_config: IgnoredAny,
}

pub(super) fn parse(body: &[u8]) -> Result<Settings, Refusal> {
    let fields: Fields = json::object(body, &format!(r#"{{"vectors": {VECTORS_EXAMPLE}}}"#))?;
    let is_custom = fields.sharding_method.is_other_than("auto");
    json::refuse_used([
        ("`sparse_vectors`", fields.sparse_vectors.has_content()),
        ("a custom `sharding_method`", is_custom),
        (
            "`strict_mode_config`",
            fields.strict_mode_config.has_content(),
        ),
        ("`init_from`", fields.init_from.is_given()),
        ("`metadata`", fields.metadata.has_content()),
    ])?;

    let vector = unnamed_vector(&fields.vectors)?;
    let is_converted = vector.datatype.is_other_than("float32");
    json::refuse_used([
        ("a `datatype` other than float32", is_converted),
        ("`multivector_config`", vector.multivector_config.is_given()),
    ])?;
    let size = vector.size.read("size", "a whole number")?;
    let names = "Cosine, Dot or Euclid (Manhattan is not supported)";
    let (size, distance) =
        (size.zip(vector.distance.read("distance", names)?)).ok_or_else(no_vector)?;

    let profile = fields.profile.read("profile", "default or paper")?;
    let hint_bytes = fields.hint_bytes.read("hint_bytes", "a whole number")?;
    settings(size, distance, profile.unwrap_or_default(), hint_bytes)
}

/// `vectors` describes one vector, or maps names to such descriptions.
fn unnamed_vector<'a>(vectors: &Field<'a>) -> Result<VectorFields<'a>, Refusal> {
    let entries: Option<BTreeMap<String, Field>> = vectors.read("vectors", "an object")?;
    let entries = entries.unwrap_or_default();
    let is_by_name = entries.values().all(Field::is_object);
    if let Some(name) = entries.keys().find(|name| is_by_name && !name.is_empty()) {
        return Err(Refusal::invalid(format!(
            "the named vector `{name:.64}` is not supported; give `vectors` as {VECTORS_EXAMPLE}"
        )));
    }
    let vector = if is_by_name {
        entries.get("")
    } else {
        Some(vectors)
    };
    let text = vector.and_then(Field::text).ok_or_else(no_vector)?;
    serde_json::from_str(text).map_err(|error| Refusal::invalid(format!("bad `vectors`: {error}")))
}

fn no_vector() -> Refusal {
    Refusal::invalid(format!(
        "`vectors` needs a `size` and a `distance`, such as {VECTORS_EXAMPLE}"
    ))
}

pub(super) fn settings(
    dimension: usize,
    distance: Distance,
    profile: api::Profile,
    hint_bytes: Option<usize>,
) -> Result<Settings, Refusal> {
    let metric = match distance {
        Distance::Cosine => Metric::Cosine,
        Distance::Dot => Metric::Dot,
        Distance::Euclid => Metric::Euclid,
        _ => return Err(Refusal::unsupported("this `distance`")),
    };
    let mut settings = Settings::new(dimension, metric);
    settings.hint_bytes = hint_bytes;
    settings.profile = match profile {
        api::Profile::Default => Profile::Default,
        api::Profile::Paper => Profile::Paper,
        _ => return Err(Refusal::unsupported("this `profile`")),
    };
    Ok(settings)
}
