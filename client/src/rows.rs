//! Points as binary rows: a byte for the kind of id, the id as a big-endian u128, and then the
//! components as little-endian f32.

use crate::api::{Point, PointId};

pub(crate) const ID_BYTES: usize = 17;

const PADDING: u8 = 0;
const INTEGER: u8 = 1;
const UUID: u8 = 2;

pub(crate) struct MalformedRow;

pub(crate) fn encode_id(id: PointId, out: &mut Vec<u8>) {
    let (kind, number) = match id {
        PointId::Integer(number) => (INTEGER, number.into()),
        PointId::Uuid(number) => (UUID, number),
    };
    out.push(kind);
    out.extend(number.to_be_bytes());
}

/// `None` for padding.
pub(crate) fn decode(row: &[u8]) -> Result<Option<Point>, MalformedRow> {
    let (&[kind, number @ ..], components) =
        row.split_first_chunk::<ID_BYTES>().ok_or(MalformedRow)?;
    let number = u128::from_be_bytes(number);
    let id = match kind {
        PADDING => return Ok(None),
        INTEGER => PointId::Integer(number.try_into().map_err(|_| MalformedRow)?),
        UUID => PointId::Uuid(number),
        _ => return Err(MalformedRow),
    };
    let vector = components.as_chunks().0.iter().copied();
    Ok(Some(Point::new(
        id,
        vector.map(f32::from_le_bytes).collect(),
    )))
}
