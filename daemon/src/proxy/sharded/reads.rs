//! Retrieving, scrolling through and counting the points of all parts.

use std::collections::{HashMap, HashSet};

use axum::http::Method;
use axum::response::Response;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use sottovec_collection::{Document, Point, PointId};

use super::collection::Collection;
use super::{Call, result, work};
use crate::cluster::{Effect, malformed};
use crate::routes::json::Id;
use crate::routes::qdrant::names::Names;
use crate::routes::qdrant::read_request;
use crate::routes::qdrant::records::{Parts, Records};
use crate::routes::qdrant::results::{Count, Page};
use crate::routes::qdrant::vectors::Vectors;
use crate::routes::reply::{Refusal, Stopwatch};

/// What a shard is to send with each id. Payloads come whole, and are cut down here.
#[derive(Serialize)]
pub(super) struct Wanted<'a> {
    pub(super) with_payload: bool,
    pub(super) with_vector: Vec<&'a str>,
}

impl<'a> Wanted<'a> {
    pub(super) fn of(parts: &'a Parts) -> Self {
        Self {
            with_payload: parts.needs_payloads(),
            with_vector: parts.vector_names(),
        }
    }
}

/// The filter of a request that has been checked, as its client wrote it.
#[derive(Default, Deserialize, Serialize)]
pub(super) struct Filtered<'a> {
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    pub(super) filter: Option<&'a RawValue>,
}

impl<'a> Filtered<'a> {
    /// Reads the request's body again only if that has a filter.
    pub(super) fn of(body: &'a [u8], has_filter: bool) -> Result<Self, Refusal> {
        match has_filter {
            true => serde_json::from_slice(body).map_err(|_| Refusal::bug()),
            false => Ok(Self::default()),
        }
    }
}

/// A point in a shard's reply.
#[derive(Deserialize)]
pub(super) struct Shown<'a> {
    pub(super) id: Id,
    pub(super) score: Option<f32>,
    #[serde(borrow)]
    payload: Option<&'a RawValue>,
    vector: Option<&'a RawValue>,
}

impl Shown<'_> {
    pub(super) fn point(&self, names: &Names) -> Result<Point, Refusal> {
        let vectors = self.vector.map(|text| Vectors::parse(text, names));
        let vectors = vectors.transpose()?.unwrap_or_default();
        let sparse_vectors = vectors.sparse()?;
        let mut point = Point::new(self.id.0, vectors.dense.unwrap_or_default());
        point.sparse_vectors = sparse_vectors;
        if let Some(payload) = self.payload {
            point.payload = Document::from_json(payload.get())?;
        }
        Ok(point)
    }
}

impl Collection<'_> {
    pub(super) async fn retrieve(
        &self,
        body: &[u8],
        stopwatch: Stopwatch,
    ) -> Result<Response, Refusal> {
        let (retrieval, parts) = work(body.len(), || {
            read_request::retrieve(body, &self.entry.names)
        })?;
        let mut found = self.fetch(&retrieval.ids, &Wanted::of(&parts)).await?;
        let in_order = Vec::from_iter(retrieval.ids.iter().filter_map(|id| found.remove(id)));
        let records = Records::new(in_order, parts);
        Ok(work(records.bytes(), || stopwatch.success(&records)))
    }

    pub(super) async fn one_point(
        &self,
        id: &str,
        stopwatch: Stopwatch,
    ) -> Result<Response, Refusal> {
        let (id, parts) = (
            read_request::id_in_path(id.into())?,
            Parts::everything(&self.entry.names),
        );
        let found = self.fetch(&[id], &Wanted::of(&parts)).await?;
        let records = Records::new(found.into_values().collect::<Vec<_>>(), parts);
        Ok(stopwatch.success(&records.only(id)?))
    }

    pub(super) async fn fetch(
        &self,
        ids: &[PointId],
        wanted: &Wanted<'_>,
    ) -> Result<HashMap<PointId, Point>, Refusal> {
        #[derive(Serialize)]
        struct Request<'a> {
            ids: Vec<Id>,
            #[serde(flatten)]
            wanted: &'a Wanted<'a>,
        }

        let calls = self
            .padded_ids(ids)
            .map(|ids| self.read("/points", &Request { ids, wanted }));
        let replies = self.ask_each(calls.collect()).await?;
        work(bytes_of(&replies), || {
            let mut found = HashMap::new();
            for reply in &replies {
                for shown in result::<Vec<Shown>>(reply)? {
                    found.insert(shown.id.0, shown.point(&self.entry.names)?);
                }
            }
            Ok(found)
        })
    }

    /// Each part's ids, for a retrieval or a delete. Those show the host the same for an id that
    /// repeats or is not there, so any of the request's own can be the padding.
    pub(super) fn padded_ids(&self, ids: &[PointId]) -> impl Iterator<Item = Vec<Id>> {
        let (parts, padded) = self
            .entry
            .placement
            .split(distinct(ids), |&id| id, ids.len());
        let padding = ids.iter().take(1).copied().cycle();
        let pad = move |own: Vec<_>| own.into_iter().chain(padding.clone()).take(padded).map(Id);
        parts.into_iter().map(move |own| pad(own).collect())
    }

    pub(super) async fn scroll(
        &self,
        body: &[u8],
        stopwatch: Stopwatch,
    ) -> Result<Response, Refusal> {
        #[derive(Serialize)]
        struct Request<'a> {
            limit: usize,
            offset: Option<Id>,
            #[serde(flatten)]
            filter: Filtered<'a>,
            #[serde(flatten)]
            wanted: Wanted<'a>,
        }
        #[derive(Deserialize)]
        struct OfPart<'a> {
            #[serde(borrow)]
            points: Vec<Shown<'a>>,
            next_page_offset: Option<Id>,
        }

        let names = &self.entry.names;
        let (scroll, parts) = work(body.len(), || read_request::scroll(body, names))?;
        let request = Request {
            limit: scroll.limit,
            offset: scroll.offset.map(Id),
            filter: Filtered::of(body, scroll.filter.is_some())?,
            wanted: Wanted::of(&parts),
        };
        let replies = self.ask_all(self.read("/points/scroll", &request)).await?;
        work(bytes_of(&replies), || {
            let (mut found, mut later) = (Vec::new(), Vec::new());
            for reply in &replies {
                let page: OfPart = result(reply)?;
                found.extend(page.points);
                later.extend(page.next_page_offset.map(|Id(id)| id));
            }
            found.sort_unstable_by_key(|shown| shown.id.0);
            later.extend(found.get(scroll.limit).map(|shown| shown.id.0));
            let page = found
                .iter()
                .take(scroll.limit)
                .map(|shown| shown.point(names));
            let records = Records::new(page.collect::<Result<Vec<_>, _>>()?, parts);
            Ok(stopwatch.success(&Page::new(records, later.into_iter().min())))
        })
    }

    pub(super) async fn count(&self, body: &Bytes) -> Result<Count, Refusal> {
        let call = self.call(Method::POST, "/points/count", body.clone(), Effect::None);
        let mut count = 0_usize;
        for reply in self.ask_all(call).await? {
            count = (count.checked_add(result::<Count>(&reply)?.count)).ok_or_else(malformed)?;
        }
        Ok(Count { count })
    }

    pub(super) fn read(&self, route: &str, request: &impl Serialize) -> Call {
        let body = serde_json::to_vec(request).expect("requests have only string keys");
        self.call(Method::POST, route, body, Effect::None)
    }
}

/// A repeat would go to the same part, and could make that overflow its padding.
pub(super) fn distinct(ids: &[PointId]) -> impl Iterator<Item = PointId> {
    let mut seen = HashSet::new();
    ids.iter().copied().filter(move |&id| seen.insert(id))
}

pub(super) fn bytes_of(replies: &[Bytes]) -> usize {
    replies.iter().map(Bytes::len).sum()
}
