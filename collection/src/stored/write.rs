//! Writes, as the log holds them. A write's size follows from its kind and the number of points
//! that it names, whether they exist or not.

use sottovec_annsearch::Layout;

use crate::error::Cause;
use crate::point::{StoredId, encode_point, point_bytes, point_id};
use crate::{Point, PointId};

/// Above what the largest HTTP request comes to.
pub(crate) const MAX_WRITE_BYTES: usize = 128 << 20;

const UPSERT: u8 = 1;
const DELETE: u8 = 2;
const CLEAR: u8 = 3;

/// One request's changes, checked and encoded. A log record is any number of these, end to end.
pub(crate) struct Write(pub(crate) Vec<u8>);

impl Write {
    pub(crate) fn upsert(layout: &Layout, points: &[Point]) -> Result<Self, Cause> {
        let expected = layout.dimension();
        let mut write = Self::start(UPSERT, points.len(), point_bytes(expected))?;
        let mut prepared = Vec::new();
        for (index, Point { id, vector }) in points.iter().enumerate() {
            if vector.len() != expected {
                let found = vector.len();
                return Err(Cause::PointDimension {
                    index,
                    expected,
                    found,
                });
            }
            if !vector.iter().all(|component| component.is_finite()) {
                return Err(Cause::PointNotFinite { index });
            }
            prepared.clone_from(vector);
            layout.metric().prepare(&mut prepared);
            encode_point((*id).into(), &prepared, &mut write.0);
        }
        Ok(write)
    }

    pub(crate) fn delete(ids: &[PointId]) -> Result<Self, Cause> {
        let mut write = Self::start(DELETE, ids.len(), StoredId::BYTES)?;
        (write.0).extend(ids.iter().flat_map(|&id| StoredId::from(id).0));
        Ok(write)
    }

    pub(crate) fn clear() -> Self {
        Self(vec![CLEAR, 0, 0, 0, 0])
    }

    fn start(kind: u8, entries: usize, entry_bytes: usize) -> Result<Self, Cause> {
        let most = MAX_WRITE_BYTES / entry_bytes;
        if !(1..=most).contains(&entries) {
            return Err(Cause::WriteSize { entries, most });
        }
        let mut bytes = Vec::with_capacity(5 + entries * entry_bytes);
        bytes.push(kind);
        bytes.extend((entries as u32).to_le_bytes());
        Ok(Self(bytes))
    }
}

/// One step of a write.
#[derive(Clone, Copy)]
pub(crate) enum Edit<'a> {
    /// Stores this point, in place of any with its id.
    Upsert(&'a [u8]),
    Delete(StoredId),
    /// Deletes every point.
    Clear,
}

impl<'a> Edit<'a> {
    /// The steps of a log record, in order.
    pub(crate) fn decode(mut record: &'a [u8], dimension: usize) -> Result<Vec<Self>, Cause> {
        let mut edits = Vec::new();
        while !record.is_empty() {
            let write = Self::decode_write(record, dimension, &mut edits);
            record = write.ok_or(Cause::UnknownFormat)?;
        }
        Ok(edits)
    }

    /// Returns what follows the write.
    fn decode_write(bytes: &'a [u8], dimension: usize, edits: &mut Vec<Self>) -> Option<&'a [u8]> {
        let (&[kind, count @ ..], rest) = bytes.split_first_chunk::<5>()?;
        let (entry_bytes, edit): (_, fn(&'a [u8]) -> Self) = match kind {
            UPSERT => (point_bytes(dimension), Self::Upsert),
            DELETE => (StoredId::BYTES, |entry| Self::Delete(point_id(entry))),
            CLEAR => {
                edits.push(Self::Clear);
                return Some(rest);
            }
            _ => return None,
        };
        let (entries, rest) =
            rest.split_at_checked(u32::from_le_bytes(count) as usize * entry_bytes)?;
        for entry in entries.chunks(entry_bytes) {
            point_id(entry).get()?;
            edits.push(edit(entry));
        }
        Some(rest)
    }
}
