//! The bytes of a snapshot and of its label, as `docs/format.md` gives them.
//!
//! A snapshot is the index's model, then one record for each slot of the capacity class. A record
//! is a hint record, a traversal block and a point. An empty slot's is all zeros.

use sottovec_annsearch::Layout;

use crate::PointId;
use crate::error::Cause;

/// The first byte of a snapshot's label.
const SNAPSHOT_V1: u8 = 1;
/// A point starts with the kind of its id, and 16 bytes of id.
const ID_BYTES: usize = 17;
const NO_ID: u8 = 0;
const INTEGER_ID: u8 = 1;

/// What the volume's catalogue holds about a collection.
pub(crate) struct Label {
    /// Stands for the collection in logs.
    pub(crate) number: u32,
    pub(crate) layout: Layout,
    pub(crate) name: String,
}

impl Label {
    pub(crate) fn encode(&self) -> Vec<u8> {
        let (number, layout) = (self.number.to_le_bytes(), self.layout.to_bytes());
        [&[SNAPSHOT_V1], &number[..], &layout, self.name.as_bytes()].concat()
    }

    pub(crate) fn decode(bytes: &[u8]) -> Result<Self, Cause> {
        let fields = || {
            let (number, rest) = bytes.strip_prefix(&[SNAPSHOT_V1])?.split_first_chunk()?;
            let (layout, name) = rest.split_first_chunk()?;
            Some((
                u32::from_le_bytes(*number),
                layout,
                str::from_utf8(name).ok()?,
            ))
        };
        let (number, layout, name) = fields().ok_or(Cause::UnknownFormat)?;
        Ok(Self {
            number,
            layout: Layout::from_bytes(layout).map_err(Cause::StoredLayout)?,
            name: name.into(),
        })
    }
}

pub(crate) fn snapshot_bytes(layout: &Layout) -> u64 {
    layout.model_bytes() as u64 + u64::from(layout.capacity()) * record_bytes(layout) as u64
}

fn record_bytes(layout: &Layout) -> usize {
    layout.hint_record_bytes() + layout.traversal_block_bytes() + point_bytes(layout)
}

/// The size of an id and a vector, which is a block of the refinement ORAM.
pub(crate) fn point_bytes(layout: &Layout) -> usize {
    ID_BYTES + layout.dimension() * size_of::<f32>()
}

/// One slot's part of a snapshot.
pub(crate) struct Record {
    pub(crate) bytes: Vec<u8>,
    hint_bytes: usize,
    traversal_bytes: usize,
}

pub(crate) struct RecordParts<'a> {
    pub(crate) hint: &'a mut [u8],
    pub(crate) traversal: &'a mut [u8],
    pub(crate) point: &'a mut [u8],
}

impl Record {
    pub(crate) fn empty(layout: &Layout) -> Self {
        Self {
            bytes: vec![0; record_bytes(layout)],
            hint_bytes: layout.hint_record_bytes(),
            traversal_bytes: layout.traversal_block_bytes(),
        }
    }

    pub(crate) fn parts(&mut self) -> RecordParts<'_> {
        let (hint, rest) = self.bytes.split_at_mut(self.hint_bytes);
        let (traversal, point) = rest.split_at_mut(self.traversal_bytes);
        RecordParts {
            hint,
            traversal,
            point,
        }
    }
}

pub(crate) fn write_point(id: PointId, vector: &[f32], point: &mut [u8]) {
    let PointId::Integer(id) = id;
    point[0] = INTEGER_ID;
    point[1..ID_BYTES].copy_from_slice(&u128::from(id).to_le_bytes());
    for (place, component) in point[ID_BYTES..].as_chunks_mut().0.iter_mut().zip(vector) {
        *place = component.to_le_bytes();
    }
}

/// A point's id, or `None` for an empty slot.
pub(crate) fn point_id(point: &[u8]) -> Result<Option<PointId>, Cause> {
    match (point[0], point[1..].first_chunk()) {
        (NO_ID, _) => Ok(None),
        (INTEGER_ID, Some(id)) => Ok(Some(PointId::Integer(u64::from_le_bytes(*id)))),
        _ => Err(Cause::UnknownFormat),
    }
}

pub(crate) fn point_vector(point: &[u8]) -> impl Iterator<Item = f32> {
    point[ID_BYTES..]
        .as_chunks()
        .0
        .iter()
        .map(|bytes| f32::from_le_bytes(*bytes))
}
