//! The JSON bodies that retrieve, scroll through and count points, and the id in a path.

use serde::Deserialize;
use serde_json::json;
use sottovec_collection::{Filter, MAX_LIMIT, MAX_SCROLL_LIMIT, PointId, Retrieval, Scroll};

use super::fields;
use super::names::Names;
use super::records::Parts;
use crate::routes::json::{self, Field, Id, List};
use crate::routes::reply::Refusal;

pub(crate) fn retrieve(body: &[u8], names: &Names) -> Result<(Retrieval, Parts), Refusal> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields, bound(deserialize = "'de: 'a"))]
    struct Fields<'a> {
        ids: List<Id, MAX_LIMIT>,
        #[serde(default)]
        with_payload: Field<'a>,
        #[serde(default, alias = "with_vectors")]
        with_vector: Field<'a>,
        #[serde(default)]
        shard_key: Field<'a>,
    }

    let fields: Fields = json::object(body, r#"{"ids": [1, 2], "with_vector": true}"#)?;
    json::refuse_used([("`shard_key`", fields.shard_key.is_given())])?;
    let parts = Parts::parse(&fields.with_payload, true, &fields.with_vector, names)?;
    let mut retrieval = Retrieval::new(fields.ids.into_ids());
    retrieval.with_payloads = parts.needs_payloads();
    retrieval.with_vectors = parts.needs_vectors();
    Ok((retrieval, parts))
}

pub(crate) fn id_in_path(id: String) -> Result<PointId, Refusal> {
    // A UUID may be 32 bare digits.
    let integer = id.parse::<u64>().ok().filter(|_| id.len() < 32);
    let parsed = Id::deserialize(integer.map_or_else(|| json!(id), |integer| json!(integer)));
    Ok(parsed
        .map_err(|error| Refusal::invalid(error.to_string()))?
        .0)
}

pub(crate) fn scroll(body: &[u8], names: &Names) -> Result<(Scroll, Parts), Refusal> {
    #[derive(Default, Deserialize)]
    #[serde(default, deny_unknown_fields, bound(deserialize = "'de: 'a"))]
    struct Fields<'a> {
        filter: Field<'a>,
        limit: Field<'a>,
        offset: Option<Id>,
        with_payload: Field<'a>,
        #[serde(alias = "with_vectors")]
        with_vector: Field<'a>,
        order_by: Field<'a>,
        shard_key: Field<'a>,
    }

    let fields: Fields = json::optional_object(body, r#"{"limit": 100}"#)?;
    json::refuse_used([
        ("`order_by`", fields.order_by.is_given()),
        ("`shard_key`", fields.shard_key.is_given()),
    ])?;
    let parts = Parts::parse(&fields.with_payload, true, &fields.with_vector, names)?;
    let mut scroll = Scroll::new(fields::limit(&fields.limit, MAX_SCROLL_LIMIT)?);
    scroll.filter = fields::filter(&fields.filter)?;
    scroll.offset = fields.offset.map(|Id(id)| id);
    scroll.with_payloads = parts.needs_payloads();
    scroll.with_vectors = parts.needs_vectors();
    Ok((scroll, parts))
}

pub(crate) fn count(body: &[u8]) -> Result<Filter, Refusal> {
    #[derive(Default, Deserialize)]
    #[serde(default, deny_unknown_fields, bound(deserialize = "'de: 'a"))]
    struct Fields<'a> {
        filter: Field<'a>,
        exact: Field<'a>,
        shard_key: Field<'a>,
    }

    let fields: Fields = json::optional_object(body, r#"{"exact": true}"#)?;
    json::refuse_used([("`shard_key`", fields.shard_key.is_given())])?;
    fields.exact.read::<bool>("exact", "true or false")?;
    Ok(fields::filter(&fields.filter)?.unwrap_or_default())
}
