//! What the volume's catalogue says about each stream.

use sottovec_annsearch::Layout;

use crate::error::Cause;
use crate::point::point_bytes;

const SNAPSHOT: u8 = 1;
const SEGMENT: u8 = 2;
const UNCOUNTED: u32 = u32::MAX;

/// How much a snapshot holds.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Form {
    /// Nothing: the collection has never been merged.
    Empty = 0,
    /// A point for each slot.
    Plain = 1,
    /// A model, and for each slot a hint record, a traversal block and a point.
    Indexed = 2,
}

/// A collection's name, and its public facts as of a snapshot.
#[derive(Clone)]
pub(crate) struct Descriptor {
    /// Stands for the collection in logs, and ties its segments to it.
    pub(crate) number: u32,
    pub(crate) name: String,
    pub(crate) layout: Layout,
    pub(crate) form: Form,
    /// The most points that the snapshot can hold, by the sizes of the requests that made it.
    pub(crate) points_max: u32,
    /// After so many more upserts, the model may no longer fit the points.
    pub(crate) upserts_until_training: u32,
    /// The effort that the owner has set, for ten hits.
    pub(crate) effort: Option<u32>,
}

impl Descriptor {
    /// Of a collection that holds nothing yet.
    pub(crate) fn new(number: u32, name: &str, layout: Layout) -> Self {
        Self {
            number,
            name: name.into(),
            layout,
            form: Form::Empty,
            points_max: 0,
            upserts_until_training: 0,
            effort: None,
        }
    }

    pub(crate) fn slots(&self) -> u32 {
        match self.form {
            Form::Empty => 0,
            _ => self.layout.capacity(),
        }
    }

    pub(crate) fn point_bytes(&self) -> usize {
        point_bytes(self.layout.dimension())
    }

    pub(crate) fn model_bytes(&self) -> usize {
        self.if_indexed(self.layout.model_bytes())
    }

    pub(crate) fn hint_record_bytes(&self) -> usize {
        self.if_indexed(self.layout.hint_record_bytes())
    }

    pub(crate) fn record_bytes(&self) -> usize {
        let block_bytes = self.if_indexed(self.layout.traversal_block_bytes());
        self.hint_record_bytes() + block_bytes + self.point_bytes()
    }

    pub(crate) fn snapshot_bytes(&self) -> u64 {
        self.model_bytes() as u64 + u64::from(self.slots()) * self.record_bytes() as u64
    }

    fn if_indexed(&self, bytes: usize) -> usize {
        if self.form == Form::Indexed { bytes } else { 0 }
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let counts = [
            self.points_max,
            self.upserts_until_training,
            self.effort.unwrap_or(0),
        ];
        let mut bytes = vec![SNAPSHOT];
        bytes.extend(self.number.to_le_bytes());
        bytes.extend(self.layout.to_bytes());
        bytes.push(self.form as u8);
        bytes.extend(counts.map(u32::to_le_bytes).as_flattened());
        bytes.extend(self.name.as_bytes());
        bytes
    }

    pub(crate) fn decode(mut bytes: &[u8]) -> Result<Self, Cause> {
        let rest = &mut bytes;
        let [SNAPSHOT] = take(rest)? else {
            return Err(Cause::UnknownFormat);
        };
        Ok(Self {
            number: take_u32(rest)?,
            layout: Layout::from_bytes(&take(rest)?).map_err(Cause::StoredLayout)?,
            form: match take(rest)? {
                [0] => Form::Empty,
                [1] => Form::Plain,
                [2] => Form::Indexed,
                _ => return Err(Cause::UnknownFormat),
            },
            points_max: take_u32(rest)?,
            upserts_until_training: take_u32(rest)?,
            effort: Some(take_u32(rest)?).filter(|&effort| effort != 0),
            name: String::from_utf8(rest.to_vec()).map_err(|_| Cause::UnknownFormat)?,
        })
    }
}

pub(super) enum Label {
    Snapshot(Descriptor),
    Segment {
        collection: u32,
        records: Option<u32>,
    },
}

impl Label {
    pub(super) fn encode(&self) -> Vec<u8> {
        match *self {
            Self::Snapshot(ref descriptor) => descriptor.encode(),
            Self::Segment {
                collection,
                records,
            } => {
                let fields = [collection, records.unwrap_or(UNCOUNTED)].map(u32::to_le_bytes);
                [&[SEGMENT], fields.as_flattened()].concat()
            }
        }
    }

    pub(super) fn decode(bytes: &[u8]) -> Result<Self, Cause> {
        let Some(mut rest) = bytes.strip_prefix(&[SEGMENT]) else {
            return Descriptor::decode(bytes).map(Self::Snapshot);
        };
        let segment = Self::Segment {
            collection: take_u32(&mut rest)?,
            records: Some(take_u32(&mut rest)?).filter(|&records| records != UNCOUNTED),
        };
        (rest.is_empty().then_some(segment)).ok_or(Cause::UnknownFormat)
    }
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N], Cause> {
    let (field, rest) = bytes.split_first_chunk().ok_or(Cause::UnknownFormat)?;
    *bytes = rest;
    Ok(*field)
}

fn take_u32(bytes: &mut &[u8]) -> Result<u32, Cause> {
    take(bytes).map(u32::from_le_bytes)
}
