//! Between the points of requests and replies, and those of an index.

use sottovec_client::{api, encrypted};
use sottovec_collection::{Document, Point, PointId};
use sottovec_cryptoschemes as schemes;

use crate::routes::qdrant::records::Parts;
use crate::routes::reply::Refusal;

pub(super) fn client_id(id: PointId) -> Result<api::PointId, Refusal> {
    match id {
        PointId::Integer(number) => Ok(api::PointId::Integer(number)),
        PointId::Uuid(number) => Ok(api::PointId::Uuid(number)),
        _ => Err(Refusal::bug()),
    }
}

pub(super) fn request_id(id: api::PointId) -> Result<PointId, Refusal> {
    match id {
        api::PointId::Integer(number) => Ok(PointId::Integer(number)),
        api::PointId::Uuid(number) => Ok(PointId::Uuid(number)),
        _ => Err(Refusal::bug()),
    }
}

pub(super) fn stored_id(id: PointId) -> Result<schemes::PointId, Refusal> {
    client_id(id).map(encrypted::stored_id)
}

pub(super) fn opened_id(id: schemes::PointId) -> Result<PointId, Refusal> {
    request_id(encrypted::point_id(id))
}

pub(super) fn stored_ids(ids: &[PointId]) -> Result<Vec<schemes::PointId>, Refusal> {
    ids.iter().copied().map(stored_id).collect()
}

pub(super) fn stored(point: Point) -> Result<schemes::Point, Refusal> {
    let mut stored = schemes::Point::new(stored_id(point.id)?, point.vector);
    stored.attachment = encrypted::attachment(text(&point.payload), text(&point.sparse_vectors));
    Ok(stored)
}

/// The reverse of [`stored`].
pub(super) fn opened(stored: schemes::Point) -> Result<Point, Refusal> {
    let (payload, sparse_vectors) = encrypted::attachment_parts(&stored.attachment);
    let mut point = Point::new(opened_id(stored.id)?, stored.vector);
    (point.payload, point.sparse_vectors) = (document(payload)?, document(sparse_vectors)?);
    Ok(point)
}

/// What to fetch for a reply with these parts, and no more, since the daemon sees what is fetched.
pub(super) fn fetched(parts: &Parts) -> schemes::Parts {
    schemes::Parts {
        vectors: parts.needs_vectors(),
        attachments: parts.needs_payloads(),
    }
}

fn text(document: &Document) -> &str {
    if document.is_empty() {
        ""
    } else {
        document.as_json()
    }
}

fn document(text: &str) -> Result<Document, Refusal> {
    match text {
        "" => Ok(Document::default()),
        text => Ok(Document::from_json(text)?),
    }
}
