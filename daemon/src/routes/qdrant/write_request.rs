//! The JSON bodies that change points. Each is checked whole before anything changes.

use serde::Deserialize;
use serde_json::value::RawValue;
use sottovec_collection::{Document, Filter, Patch, Point, PointId, VectorUpdate};

use super::fields;
use super::names::Names;
use super::vectors::{self, Vectors};
use crate::routes::json::{self, Field, Id, List};
use crate::routes::reply::Refusal;

/// The most points that one write names. A point takes many times the room of its shortest text.
const POINTS_MAX: usize = 250_000;

type PerPoint<T> = List<T, POINTS_MAX>;

/// Whether a body must name a point.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Extent {
    Whole,
    /// One shard's part of a write, which may be all padding.
    Part,
}

impl Extent {
    fn check<T>(self, points: &[T]) -> Result<(), Refusal> {
        match points.is_empty() && self == Self::Whole {
            true => Err(Refusal::invalid("`points` is empty; name at least one")),
            false => Ok(()),
        }
    }
}

pub(crate) fn upsert(body: &[u8], names: &Names, extent: Extent) -> Result<Vec<Point>, Refusal> {
    #[derive(Default, Deserialize)]
    #[serde(default, deny_unknown_fields, bound(deserialize = "'de: 'a"))]
    struct Fields<'a> {
        points: Option<PerPoint<PointFields<'a>>>,
        batch: Option<Batch<'a>>,
        update_mode: Field<'a>,
        update_filter: Field<'a>,
        shard_key: Field<'a>,
    }

    #[derive(Deserialize)]
    #[serde(
        deny_unknown_fields,
        expecting = "a point",
        bound(deserialize = "'de: 'a")
    )]
    struct PointFields<'a> {
        id: Id,
        vector: &'a RawValue,
        payload: Option<&'a RawValue>,
    }

    let fields: Fields = json::object(body, r#"{"points": [{"id": 1, "vector": [0.1, 0.2]}]}"#)?;
    json::refuse_used([
        ("`update_mode`", fields.update_mode.is_other_than("upsert")),
        ("`update_filter`", fields.update_filter.is_given()),
        ("`shard_key`", fields.shard_key.is_given()),
    ])?;
    match (fields.points, fields.batch) {
        (Some(List(points)), None) => {
            extent.check(&points)?;
            for_each_point(points, |given| {
                let vectors = Vectors::parse(given.vector, names)?;
                point(given.id, vectors, given.payload, names)
            })
        }
        (None, Some(batch)) => batch.into_points(names),
        _ => Err(Refusal::invalid("give either `points` or `batch`")),
    }
}

/// Says in a refusal which point caused it.
fn for_each_point<T, U>(
    points: impl IntoIterator<Item = T>,
    mut parse: impl FnMut(T) -> Result<U, Refusal>,
) -> Result<Vec<U>, Refusal> {
    let numbered = |(index, point)| {
        parse(point).map_err(|mut refusal| {
            refusal
                .message
                .insert_str(0, &format!("point {index} of the request: "));
            refusal
        })
    };
    points.into_iter().enumerate().map(numbered).collect()
}

fn point(
    Id(id): Id,
    vectors: Vectors,
    payload: Option<&RawValue>,
    names: &Names,
) -> Result<Point, Refusal> {
    let sparse_vectors = vectors.sparse()?;
    let mut point = Point::new(id, vectors.dense.ok_or_else(|| names.missing_dense())?);
    point.sparse_vectors = sparse_vectors;
    Ok(point.with_payload(fields::payload(payload)?))
}

#[derive(Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "a batch",
    bound(deserialize = "'de: 'a")
)]
struct Batch<'a> {
    ids: PerPoint<Id>,
    vectors: &'a RawValue,
    payloads: Option<PerPoint<Option<&'a RawValue>>>,
}

impl Batch<'_> {
    fn into_points(self, names: &Names) -> Result<Vec<Point>, Refusal> {
        let List(ids) = self.ids;
        if ids.is_empty() {
            return Err(Refusal::invalid("`ids` is empty; name at least one"));
        }
        let check_length = |list: &str, length: usize| {
            (length == ids.len()).then_some(()).ok_or_else(|| {
                Refusal::invalid(format!(
                    "`batch` has {} `ids` and {length} `{list}`; the lists must be equally long",
                    ids.len()
                ))
            })
        };
        let payloads = (self.payloads).map_or_else(|| vec![None; ids.len()], |list| list.0);
        check_length("payloads", payloads.len())?;

        let mut all_vectors: Vec<_> = ids.iter().map(|_| Vectors::default()).collect();
        for (name, column) in vectors::by_name(self.vectors)? {
            let List(column): PerPoint<&RawValue> = json::part(column, "`vectors`")?;
            check_length("vectors", column.len())?;
            for_each_point(all_vectors.iter_mut().zip(column), |(vectors, one)| {
                vectors.add(&name, one, names)
            })?;
        }
        let points = ids.into_iter().zip(all_vectors).zip(payloads);
        for_each_point(points, |((id, vectors), payload)| {
            point(id, vectors, payload, names)
        })
    }
}

pub(crate) fn update_vectors(
    body: &[u8],
    names: &Names,
    extent: Extent,
) -> Result<Vec<VectorUpdate>, Refusal> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields, bound(deserialize = "'de: 'a"))]
    struct Fields<'a> {
        points: PerPoint<PointFields<'a>>,
        #[serde(default)]
        update_filter: Field<'a>,
        #[serde(default)]
        shard_key: Field<'a>,
    }

    #[derive(Deserialize)]
    #[serde(
        deny_unknown_fields,
        expecting = "a point",
        bound(deserialize = "'de: 'a")
    )]
    struct PointFields<'a> {
        id: Id,
        vector: &'a RawValue,
    }

    let fields: Fields = json::object(body, r#"{"points": [{"id": 1, "vector": [0.1, 0.2]}]}"#)?;
    json::refuse_used([
        ("`update_filter`", fields.update_filter.is_given()),
        ("`shard_key`", fields.shard_key.is_given()),
    ])?;
    extent.check(&fields.points.0)?;
    for_each_point(fields.points.0, |given| {
        let vectors = Vectors::parse(given.vector, names)?;
        let sparse_vectors = vectors.sparse()?;
        if vectors.dense.is_none() && sparse_vectors.is_empty() {
            return Err(Refusal::invalid(
                "`vector` is empty; give a vector to update",
            ));
        }
        let mut update = VectorUpdate::new(given.id.0, vectors.dense);
        update.sparse_vectors = sparse_vectors;
        Ok(update)
    })
}

/// Which points a write is about.
pub(crate) enum Selection {
    Ids(Vec<PointId>),
    Matching(Filter),
}

/// What a write does to the points that it selects.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Action {
    Delete,
    SetPayload,
    ReplacePayload,
    DeleteKeys,
    ClearPayload,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, bound(deserialize = "'de: 'a"))]
struct SelectingFields<'a> {
    points: Option<PerPoint<Id>>,
    filter: Field<'a>,
    payload: Field<'a>,
    key: Field<'a>,
    keys: Field<'a>,
    shard_key: Field<'a>,
}

/// The points, and their patch unless they are to be deleted.
pub(crate) fn selecting(
    body: &[u8],
    action: Action,
    extent: Extent,
) -> Result<(Selection, Option<Patch>), Refusal> {
    let fields: SelectingFields = json::object(body, r#"{"points": [1, 2]}"#)?;
    let takes_payload = matches!(action, Action::SetPayload | Action::ReplacePayload);
    json::refuse_used([
        ("`shard_key`", fields.shard_key.is_given()),
        (
            "`payload` on this route",
            fields.payload.is_given() && !takes_payload,
        ),
        (
            "`key` on this route",
            fields.key.is_given() && action != Action::SetPayload,
        ),
        (
            "`keys` on this route",
            fields.keys.is_given() && action != Action::DeleteKeys,
        ),
    ])?;
    let patch = fields.patch(action)?;
    let selection = match (fields.points, fields::filter(&fields.filter)?) {
        (Some(ids), None) => extent
            .check(&ids.0)
            .map(|()| Selection::Ids(ids.into_ids()))?,
        (None, Some(filter)) => Selection::Matching(filter),
        _ => return Err(Refusal::invalid("give either `points` or `filter`")),
    };
    Ok((selection, patch))
}

impl SelectingFields<'_> {
    fn patch(&self, action: Action) -> Result<Option<Patch>, Refusal> {
        let payload = || match self.payload.raw() {
            Some(payload) => fields::document(payload.get()),
            None => Err(Refusal::invalid("`payload` is missing; give a JSON object")),
        };
        Ok(Some(match action {
            Action::Delete => return Ok(None),
            Action::SetPayload => match self.key.read::<String>("key", "a path")? {
                Some(path) => Patch::SetAt(path.parse()?, payload()?),
                None => Patch::Set(payload()?),
            },
            Action::ReplacePayload => Patch::Replace(payload()?),
            Action::DeleteKeys => {
                let keys: Option<Vec<String>> = self.keys.read("keys", "a list of paths")?;
                let missing = || Refusal::invalid("`keys` is missing; give a list of paths");
                Patch::Remove(fields::paths(&keys.ok_or_else(missing)?)?)
            }
            Action::ClearPayload => Patch::Replace(Document::default()),
        }))
    }
}
