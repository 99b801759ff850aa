//! The JSON body that creates a collection.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use sottovec_annsearch::MAX_DIMENSION;
use sottovec_client::api::{self, Backend, Distance};
use sottovec_collection::{Metric, Profile, Settings};
use sottovec_cryptoschemes as schemes;

use super::names::{Names, SPARSE_NAMES_MAX, SparseSettings};
use crate::routes::json::{self, Entries, Field};
use crate::routes::reply::Refusal;

const NAME_BYTES_MAX: usize = 200;

const OBLIVIOUS: &str = "oblivious";

const VECTORS_EXAMPLE: &str = r#"{"size": 384, "distance": "Cosine"}"#;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, bound(deserialize = "'de: 'a"))]
struct Fields<'a> {
    vectors: Field<'a>,
    backend: Field<'a>,
    profile: Field<'a>,
    beta: Field<'a>,
    verify: Field<'a>,
    hint_bytes: Field<'a>,
    payload_bytes: Field<'a>,
    sparse_vectors: Field<'a>,
    sharding_method: Field<'a>,
    strict_mode_config: Field<'a>,
    init_from: Field<'a>,
    metadata: Field<'a>,
    /// Only a cluster's proxy acts on it.
    shard_number: Field<'a>,
    // These tune Qdrant's own storage, and change no result.
    on_disk: IgnoredAny,
    on_disk_payload: IgnoredAny,
    payload: IgnoredAny,
    id_tracker: IgnoredAny,
    rescoring_strategy: IgnoredAny,
    memory: IgnoredAny,
    hnsw_config: IgnoredAny,
    wal_config: IgnoredAny,
    optimizers_config: IgnoredAny,
    quantization_config: IgnoredAny,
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

/// Who hides a new collection.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum BackendChoice {
    Oblivious,
    Encrypted(Backend),
}

/// The backend that the body names, if it does.
pub(crate) fn backend(body: &[u8]) -> Result<Option<BackendChoice>, Refusal> {
    let name: Option<String> = fields(body)?.backend.read("backend", "a backend's name")?;
    Ok(match name.as_deref() {
        None => None,
        Some(OBLIVIOUS) => Some(BackendChoice::Oblivious),
        Some(name) => Some(BackendChoice::Encrypted(name.parse()?)),
    })
}

pub(crate) fn shard_number(body: &[u8]) -> Result<Option<u32>, Refusal> {
    (fields(body)?.shard_number).read("shard_number", "a whole number")
}

/// For an oblivious collection.
pub(crate) fn parse(body: &[u8]) -> Result<Settings, Refusal> {
    let fields = fields(body)?;
    if fields.backend.is_other_than(OBLIVIOUS) {
        return Err(Refusal::invalid(
            "any `backend` but \"oblivious\" is encrypted by the client; create the collection \
             through `sottovec proxy`, or with `sottovec import --backend`",
        ));
    }
    refuse_given(
        OBLIVIOUS,
        [("`beta`", &fields.beta), ("`verify`", &fields.verify)],
    )?;
    common_settings(&fields)
}

pub(crate) fn parse_encrypted(body: &[u8], backend: Backend) -> Result<schemes::Settings, Refusal> {
    let fields = fields(body)?;
    refuse_given(
        backend.name(),
        [
            ("`hint_bytes`", &fields.hint_bytes),
            ("`payload_bytes`", &fields.payload_bytes),
        ],
    )?;
    let common = common_settings(&fields)?;
    if !(1..=MAX_DIMENSION).contains(&common.dimension) {
        return Err(Refusal::out_of_range(format!(
            "`size` must be from 1 to {MAX_DIMENSION}"
        )));
    }
    let mut settings = schemes::Settings::new(backend, common.metric, common.dimension);
    if common.profile == Profile::Paper {
        settings.profile = schemes::Profile::Paper;
    }
    settings.beta = fields.beta.read("beta", "a number")?;
    settings.verify = fields.verify.read("verify", "true or false")? != Some(false);
    settings.notes = common.notes;
    Ok(settings)
}

fn fields(body: &[u8]) -> Result<Fields<'_>, Refusal> {
    json::object(body, &format!(r#"{{"vectors": {VECTORS_EXAMPLE}}}"#))
}

fn refuse_given(backend: &str, fields: [(&str, &Field); 2]) -> Result<(), Refusal> {
    match fields.into_iter().find(|(_, field)| field.is_given()) {
        Some((name, _)) => Err(Refusal::unsupported_by(backend, name, "leave it out")),
        None => Ok(()),
    }
}

fn common_settings(fields: &Fields) -> Result<Settings, Refusal> {
    let is_custom = fields.sharding_method.is_other_than("auto");
    json::refuse_used([
        ("a custom `sharding_method`", is_custom),
        (
            "`strict_mode_config`",
            is_strict(&fields.strict_mode_config)?,
        ),
        ("`init_from`", fields.init_from.is_given()),
        ("`metadata`", fields.metadata.has_content()),
    ])?;

    if !fields.vectors.has_content() && fields.sparse_vectors.has_content() {
        return Err(Refusal::invalid(format!(
            "a collection with only sparse vectors is not supported; give it `vectors` too, such \
             as {VECTORS_EXAMPLE}"
        )));
    }
    let (name, vector) = dense_vector(&fields.vectors)?;
    let is_converted = vector.datatype.is_other_than("float32");
    json::refuse_used([
        ("a `datatype` other than float32", is_converted),
        ("`multivector_config`", vector.multivector_config.is_given()),
    ])?;
    let size = vector.size.read("size", "a whole number")?;
    let names = "Cosine, Dot, Euclid or Manhattan";
    let (size, distance) =
        (size.zip(vector.distance.read("distance", names)?)).ok_or_else(no_vector)?;

    let profile = fields.profile.read("profile", "default or paper")?;
    let hint_bytes = fields.hint_bytes.read("hint_bytes", "a whole number")?;
    let mut settings = settings(size, distance, profile.unwrap_or_default(), hint_bytes)?;
    settings.payload_bytes = fields
        .payload_bytes
        .read("payload_bytes", "a whole number")?
        .unwrap_or(0);
    settings.notes = with_sparse_names(name, &fields.sparse_vectors)?.to_notes();
    Ok(settings)
}

/// Its other fields have no effect while it is switched off.
fn is_strict(config: &Field) -> Result<bool, Refusal> {
    #[derive(Deserialize)]
    struct Switch {
        enabled: Option<bool>,
    }

    let expected = "an object, whose `enabled` is true or false";
    let switch: Option<Switch> = config.read("strict_mode_config", expected)?;
    Ok(switch
        .and_then(|switch| switch.enabled)
        .unwrap_or_else(|| config.has_content()))
}

/// `vectors` describes the unnamed vector, or maps a name to such a description.
fn dense_vector<'a>(vectors: &Field<'a>) -> Result<(String, VectorFields<'a>), Refusal> {
    let entries: BTreeMap<String, Field> =
        vectors.read("vectors", "an object")?.unwrap_or_default();
    let (name, vector) = if entries.values().all(Field::is_object) {
        if entries.len() > 1 {
            return Err(Refusal::invalid(
                "several dense vectors for each point are not supported; give `vectors` one name, \
                 and the others collections of their own",
            ));
        }
        let (name, vector) = entries.into_iter().next().ok_or_else(no_vector)?;
        (name, vector.raw())
    } else {
        (String::new(), vectors.raw())
    };
    Ok((
        name,
        json::part(vector.ok_or_else(no_vector)?, "`vectors`")?,
    ))
}

fn with_sparse_names(dense: String, sparse_vectors: &Field) -> Result<Names, Refusal> {
    type Sparse<'a> = Entries<'a, SPARSE_NAMES_MAX>;

    let mut names = Names {
        dense,
        ..Names::default()
    };
    let entries = sparse_vectors
        .raw()
        .map(|text| json::part::<Sparse>(text, "`sparse_vectors`"));
    for (name, settings) in entries
        .transpose()?
        .into_iter()
        .flat_map(|entries| entries.0)
    {
        if name.is_empty() || name == names.dense {
            let rule = "each of the `sparse_vectors` needs a name of its own";
            return Err(Refusal::out_of_range(rule));
        }
        let settings: SparseSettings = json::part(settings, "`sparse_vectors`")?;
        json::refuse_used([(
            "a sparse `index.datatype` other than float32",
            settings.is_converted(),
        )])?;
        names.sparse.insert(name, settings);
    }
    if (names.sparse.keys().chain([&names.dense])).any(|name| name.len() > NAME_BYTES_MAX) {
        let rule = format!("a vector's name may have {NAME_BYTES_MAX} bytes; shorten it");
        return Err(Refusal::out_of_range(rule));
    }
    Ok(names)
}

fn no_vector() -> Refusal {
    Refusal::invalid(format!(
        "`vectors` needs a `size` and a `distance`, such as {VECTORS_EXAMPLE}"
    ))
}

fn settings(
    dimension: usize,
    distance: Distance,
    profile: api::Profile,
    hint_bytes: Option<usize>,
) -> Result<Settings, Refusal> {
    let mut settings = Settings::new(dimension, metric_of(distance)?);
    settings.hint_bytes = hint_bytes;
    settings.profile = match profile {
        api::Profile::Default => Profile::Default,
        api::Profile::Paper => Profile::Paper,
        _ => return Err(Refusal::unsupported("this `profile`")),
    };
    Ok(settings)
}

pub(crate) fn metric_of(distance: Distance) -> Result<Metric, Refusal> {
    Ok(match distance {
        Distance::Cosine => Metric::Cosine,
        Distance::Dot => Metric::Dot,
        Distance::Euclid => Metric::Euclid,
        Distance::Manhattan => Metric::Manhattan,
        _ => return Err(Refusal::unsupported("this `distance`")),
    })
}
