//! Between the engine's points and the binary rows of an import and an export.

use std::collections::BTreeMap;
use std::fmt::Display;

use serde_json::value::RawValue;
use sottovec_client::api::{self, Payload};
use sottovec_client::rows::{Row, RowDecoder, RowError, RowLayout};
use sottovec_collection::{Document, Point, PointId};

use super::json::Id;
use super::qdrant::Sparse;
use super::reply::Refusal;

/// `None` for a kind of id that rows cannot hold.
pub(crate) fn row_of(point: &Point, with_payload: bool) -> Option<Row<'_>> {
    let id = match point.id {
        PointId::Integer(number) => api::PointId::Integer(number),
        PointId::Uuid(number) => api::PointId::Uuid(number),
        _ => return None,
    };
    let documents = [&point.payload, &point.sparse_vectors];
    let texts = documents.map(|document| {
        let is_sent = with_payload && !document.is_empty();
        if is_sent { document.as_json() } else { "" }
    });
    Some(Row::new(id, &point.vector, texts))
}

/// Turns pieces of any length into the points of an import.
pub(crate) struct Decoder {
    decoder: RowDecoder,
    /// The settings of the collection's sparse vectors, by name.
    declared: Payload,
    takes_padding: bool,
    rows: usize,
}

impl Decoder {
    pub(crate) fn new(layout: RowLayout, declared: Payload, takes_padding: bool) -> Self {
        Self {
            decoder: RowDecoder::new(layout),
            declared,
            takes_padding,
            rows: 0,
        }
    }

    /// Gives `take` each row that is now whole, or `None` for padding.
    pub(crate) fn push(
        &mut self,
        piece: &[u8],
        mut take: impl FnMut(Option<Point>) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        self.decoder.push(piece);
        while let Some(row) = self.decoder.next_row() {
            let refuse =
                |cause: &dyn Display| Refusal::invalid(format!("row {}: {cause}", self.rows));
            take(match row.map_err(|error| refuse(&error))? {
                Some(row) => Some(point_of(row, &self.declared).map_err(|cause| refuse(&cause))?),
                None if self.takes_padding => None,
                None => return Err(refuse(&RowError::Id)),
            })?;
            self.rows += 1;
        }
        Ok(())
    }
}

fn point_of(row: Row<'_>, declared: &Payload) -> Result<Point, String> {
    let document = |text| match text {
        "" => Ok(Document::default()),
        text => Document::from_json(text).map_err(|error| error.to_string()),
    };
    let Id(id) = row.id.try_into()?;
    let mut point = Point::new(id, row.vector.into()).with_payload(document(row.payload)?);
    if !row.sparse_vectors.is_empty() {
        let text = sparse_vectors(row.sparse_vectors, declared)?;
        point.sparse_vectors = Document::from_json(&text).map_err(|error| error.to_string())?;
    }
    Ok(point)
}

/// Checks and sorts them as an upsert does.
fn sparse_vectors(text: &str, declared: &Payload) -> Result<String, String> {
    let members: BTreeMap<String, &RawValue> =
        serde_json::from_str(text).map_err(|_| "the sparse vectors must be a JSON object")?;
    let mut checked = BTreeMap::new();
    for (name, vector) in members {
        if !declared.contains_key(&name) {
            return Err(format!(
                "the sparse vector `{name:.64}` is not among `sparse_vectors`"
            ));
        }
        checked.insert(
            name,
            Sparse::parse(vector).map_err(|refusal| refusal.message)?,
        );
    }
    serde_json::to_string(&checked).map_err(|error| error.to_string())
}
