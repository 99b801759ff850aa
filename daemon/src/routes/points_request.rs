//! The JSON bodies that upsert, delete, retrieve and count points.

use serde::Deserialize;
use sottovec_collection::{Point, PointId};

use super::json::{self, Components, Field, Id, Unnamed};
use super::reply::Refusal;

pub(super) fn upsert(body: &[u8]) -> Result<Vec<Point>, Refusal> {
    #[derive(Default, Deserialize)]
    #[serde(default, deny_unknown_fields, bound(deserialize = "'de: 'a"))]
    struct Fields<'a> {
        points: Option<Vec<PointFields<'a>>>,
        batch: Option<Batch<'a>>,
        update_mode: Field<'a>,
        update_filter: Field<'a>,
        shard_key: Field<'a>,
    }

    let fields: Fields = json::object(body, r#"{"points": [{"id": 1, "vector": [0.1, 0.2]}]}"#)?;
    json::refuse_used([
        ("`update_mode`", fields.update_mode.is_other_than("upsert")),
        ("`update_filter`", fields.update_filter.is_given()),
        ("`shard_key`", fields.shard_key.is_given()),
    ])?;
    match (fields.points, fields.batch) {
        (Some(points), None) => points.into_iter().map(PointFields::into_point).collect(),
        (None, Some(batch)) => batch.into_points(),
        _ => Err(Refusal::invalid("give either `points` or `batch`")),
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PointFields<'a> {
    id: Id,
    vector: Unnamed<Components>,
    #[serde(default, borrow)]
    payload: Field<'a>,
}

impl PointFields<'_> {
    fn into_point(self) -> Result<Point, Refusal> {
        check_payload(&self.payload)?;
        let (Id(id), Unnamed(Components(vector))) = (self.id, self.vector);
        Ok(Point::new(id, vector))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Batch<'a> {
    ids: Vec<Id>,
    vectors: Unnamed<Vec<Components>>,
    #[serde(borrow)]
    payloads: Option<Vec<Field<'a>>>,
}

impl Batch<'_> {
    fn into_points(self) -> Result<Vec<Point>, Refusal> {
        let (ids, Unnamed(vectors)) = (self.ids, self.vectors);
        let payloads = self.payloads.as_ref().map_or(ids.len(), Vec::len);
        for (list, length) in [("vectors", vectors.len()), ("payloads", payloads)] {
            if length != ids.len() {
                return Err(Refusal::invalid(format!(
                    "`batch` has {} `ids` and {length} `{list}`; the lists must be equally long",
                    ids.len()
                )));
            }
        }
        self.payloads.iter().flatten().try_for_each(check_payload)?;
        let point = |(Id(id), Components(vector))| Point::new(id, vector);
        Ok(ids.into_iter().zip(vectors).map(point).collect())
    }
}

fn check_payload(payload: &Field) -> Result<(), Refusal> {
    json::refuse_used([("a `payload` other than {}", payload.has_content())])
}

/// Which points a delete names.
pub(super) enum Selection {
    Ids(Vec<PointId>),
    All,
}

pub(super) fn delete(body: &[u8]) -> Result<Selection, Refusal> {
    #[derive(Default, Deserialize)]
    #[serde(default, deny_unknown_fields, bound(deserialize = "'de: 'a"))]
    struct Fields<'a> {
        points: Option<Vec<Id>>,
        filter: Field<'a>,
        shard_key: Field<'a>,
    }

    let fields: Fields = json::object(body, r#"{"points": [1, 2]}"#)?;
    json::refuse_used([("`shard_key`", fields.shard_key.is_given())])?;
    fields.filter.check_filter()?;
    match (fields.points, fields.filter.is_given()) {
        (Some(ids), false) => Ok(Selection::Ids(ids.into_iter().map(|id| id.0).collect())),
        (None, true) => Ok(Selection::All),
        _ => Err(Refusal::invalid("give either `points` or `filter`")),
    }
}

/// What goes into a reply with each point's id.
#[derive(Clone, Copy)]
pub(super) struct Parts {
    pub(super) payload: bool,
    pub(super) vector: bool,
}

pub(super) fn retrieve(body: &[u8]) -> Result<(Vec<PointId>, Parts), Refusal> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields, bound(deserialize = "'de: 'a"))]
    struct Fields<'a> {
        ids: Vec<Id>,
        #[serde(default)]
        with_payload: Field<'a>,
        #[serde(default, alias = "with_vectors")]
        with_vector: Field<'a>,
        #[serde(default)]
        shard_key: Field<'a>,
    }

    let fields: Fields = json::object(body, r#"{"ids": [1, 2], "with_vector": true}"#)?;
    json::refuse_used([("`shard_key`", fields.shard_key.is_given())])?;
    let parts = Parts {
        payload: fields.with_payload.with_payload()?.unwrap_or(true),
        vector: fields.with_vector.with_vector()?,
    };
    Ok((fields.ids.into_iter().map(|id| id.0).collect(), parts))
}

/// Checks that the body asks for the number of all points, as an empty one does.
pub(super) fn count(body: &[u8]) -> Result<(), Refusal> {
    #[derive(Default, Deserialize)]
    #[serde(default, deny_unknown_fields, bound(deserialize = "'de: 'a"))]
    struct Fields<'a> {
        filter: Field<'a>,
        exact: Field<'a>,
        shard_key: Field<'a>,
    }

    if body.is_empty() {
        return Ok(());
    }
    let fields: Fields = json::object(body, r#"{"exact": true}"#)?;
    json::refuse_used([("`shard_key`", fields.shard_key.is_given())])?;
    fields.exact.read::<bool>("exact", "true or false")?;
    fields.filter.check_filter()
}
