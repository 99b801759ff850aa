//! Writes. Each is checked whole, and then every part gets a body of one size.
//!
//! That size follows from the number of points named, and from the power of two of all the request's
//! payloads together, which a single daemon's host sees too.

use std::collections::BTreeMap;

use axum::http::Method;
use bytes::Bytes;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use sottovec_client::wire::{self, BODY_BYTES_MAX, PaddedTo};
use sottovec_collection::{Document, Point, PointId, VectorUpdate, rules};

use super::collection::Collection;
use super::reads::distinct;
use super::{Call, work};
use crate::cluster::Effect;
use crate::proxy::route::Write;
use crate::routes::json::Id;
use crate::routes::qdrant::COMPONENT_BYTES;
use crate::routes::qdrant::write_request::Extent::Whole;
use crate::routes::qdrant::write_request::{self, Action, Selection};
use crate::routes::reply::Refusal;

/// Holds a point's id, keys and punctuation.
const POINT_BYTES: usize = 96;

/// What a write says about one point, as JSON.
struct Item {
    id: PointId,
    text: String,
}

/// What is the same in all of a write's bodies.
struct Shape<'a> {
    route: (Method, &'a str),
    /// For each point that the client named, repeats included, its payload and sparse vectors.
    document_bytes: Vec<usize>,
    has_vectors: bool,
    /// The members beside `points`, each with a comma after it.
    members: String,
}

impl Collection<'_> {
    pub(super) async fn write(&self, write: Write, body: &Bytes) -> Result<(), Refusal> {
        let calls = work(body.len(), || match write {
            Write::Upsert => self.upsert(body),
            Write::UpdateVectors => self.update_vectors(body),
            Write::Selected(action) => self.write_selected(body, action),
            Write::IndexField => {
                Ok(self.unsplit((Method::PUT, "/index"), body, Effect::Repeatable))
            }
        });
        self.ask_each(calls?).await.map(drop)
    }

    fn upsert(&self, body: &[u8]) -> Result<Vec<Call>, Refusal> {
        let points = write_request::upsert(body, &self.entry.names, Whole)?;
        let bytes = |point: &Point| point.payload.bytes() + point.sparse_vectors.bytes();
        let shape = Shape::of_vectors("/points", points.iter().map(bytes).collect());
        let mut latest = BTreeMap::new();
        for (number, point) in points.into_iter().enumerate() {
            rules::check_point(&point, self.entry.dimension, number)?;
            let item = self.item(
                point.id,
                Some(&point.vector),
                &point.sparse_vectors,
                Some(&point.payload),
            );
            latest.insert(point.id, item);
        }
        self.split(shape, latest.into_values().collect())
    }

    fn update_vectors(&self, body: &[u8]) -> Result<Vec<Call>, Refusal> {
        let updates = write_request::update_vectors(body, &self.entry.names, Whole)?;
        rules::check_id_count(updates.len())?;
        let bytes = updates.iter().map(|update| update.sparse_vectors.bytes());
        let (shape, dimension) = (
            Shape::of_vectors("/points/vectors", bytes.collect()),
            self.entry.dimension,
        );
        // What they make of a point that has nothing, and whether one of them gives its dense vector.
        let mut merged = BTreeMap::new();
        for (number, update) in updates.iter().enumerate() {
            let VectorUpdate { id, vector, .. } = update;
            let blank = || (Point::new(*id, vec![0.0; dimension]), false);
            let (point, is_dense) = merged.entry(*id).or_insert_with(blank);
            rules::update_vectors(point, update)?;
            rules::check_point(point, dimension, number)?;
            *is_dense |= vector.is_some();
        }
        let item = |(point, is_dense): (Point, bool)| {
            let vector = is_dense.then_some(&point.vector[..]);
            self.item(point.id, vector, &point.sparse_vectors, None)
        };
        self.split(shape, merged.into_values().map(item).collect())
    }

    fn write_selected(&self, body: &Bytes, action: Action) -> Result<Vec<Call>, Refusal> {
        let route = match action {
            Action::Delete => (Method::POST, "/points/delete"),
            Action::SetPayload => (Method::POST, "/points/payload"),
            Action::ReplacePayload => (Method::PUT, "/points/payload"),
            Action::DeleteKeys => (Method::POST, "/points/payload/delete"),
            Action::ClearPayload => (Method::POST, "/points/payload/clear"),
        };
        match write_request::selecting(body, action, Whole)? {
            (Selection::Matching(_), _) => Ok(self.unsplit(route, body, Effect::Once)),
            (Selection::Ids(ids), None) => {
                let body = |ids| json!({"points": ids}).to_string();
                let call = |ids| self.call(route.0.clone(), route.1, body(ids), Effect::Once);
                Ok(self.padded_ids(&ids).map(call).collect())
            }
            (Selection::Ids(ids), Some(_)) => {
                rules::check_id_count(ids.len())?;
                let mut members: BTreeMap<String, &RawValue> =
                    serde_json::from_slice(body).map_err(|_| Refusal::bug())?;
                members.remove("points");
                let member = |(name, value)| format!("{}:{value},", Value::String(name));
                let shape = Shape {
                    route,
                    document_bytes: vec![0; ids.len()],
                    has_vectors: false,
                    members: members.into_iter().map(member).collect(),
                };
                let item = |id| Item {
                    id,
                    text: json!(Id(id)).to_string(),
                };
                self.split(shape, distinct(&ids).map(item).collect())
            }
        }
    }

    fn item(
        &self,
        id: PointId,
        dense: Option<&[f32]>,
        sparse: &Document,
        payload: Option<&Document>,
    ) -> Item {
        let dense = dense.map(|vector| {
            let components = serde_json::to_string(vector).expect("they are numbers");
            format!("{}:{components}", json!(self.entry.names.dense))
        });
        let members = sparse
            .as_json()
            .strip_prefix('{')
            .and_then(|rest| rest.strip_suffix('}'));
        let vectors = dense
            .as_deref()
            .into_iter()
            .chain(members.filter(|text| !text.is_empty()));
        let vectors = Vec::from_iter(vectors).join(",");
        let last = payload.map_or(String::new(), |payload| {
            format!(r#","payload":{}"#, payload.as_json())
        });
        Item {
            id,
            text: format!(r#"{{"id":{},"vector":{{{vectors}}}{last}}}"#, json!(Id(id))),
        }
    }

    fn unsplit(&self, (method, route): (Method, &str), body: &Bytes, effect: Effect) -> Vec<Call> {
        vec![self.call(method, route, body.clone(), effect); self.entry.shards.len()]
    }

    fn split(&self, shape: Shape<'_>, items: Vec<Item>) -> Result<Vec<Call>, Refusal> {
        let documents = shape.document_bytes.iter().copied();
        // One part may get all the payloads, and every part's class must rise with the largest.
        let (document_bytes, largest) = (documents.clone().sum::<usize>(), documents.max());
        let (parts, points) =
            self.entry
                .placement
                .split(items, |item| item.id, shape.document_bytes.len());
        let padded_to = Some(PaddedTo {
            points: points as u32,
            payload_bytes: largest.unwrap_or(0) as u32,
        });
        let vectors = usize::from(shape.has_vectors) * points;
        let other_bytes = (shape.members.len() + document_bytes + (points + 1) * POINT_BYTES)
            + vectors * json!(self.entry.names.dense).to_string().len();
        let bytes = wire::padded_bytes(
            vectors * self.entry.dimension * COMPONENT_BYTES,
            other_bytes,
        );

        let call = |own: Vec<Item>| {
            let own = Vec::from_iter(own.iter().map(|item| &item.text[..])).join(",");
            let mut body = format!(r#"{{{}"points":[{own}]}}"#, shape.members).into_bytes();
            if body.len() > BODY_BYTES_MAX {
                return Err(Refusal::invalid(format!(
                    "a shard's part of the write passes the limit of {} MiB; send less at once",
                    BODY_BYTES_MAX >> 20
                )));
            }
            body.resize(bytes.clamp(body.len(), BODY_BYTES_MAX), b' ');
            let call = self.call(shape.route.0.clone(), shape.route.1, body, Effect::Once);
            Ok(Call { padded_to, ..call })
        };
        parts.into_iter().map(call).collect()
    }
}

impl<'a> Shape<'a> {
    fn of_vectors(route: &'a str, document_bytes: Vec<usize>) -> Self {
        Self {
            route: (Method::PUT, route),
            document_bytes,
            has_vectors: true,
            members: String::new(),
        }
    }
}
