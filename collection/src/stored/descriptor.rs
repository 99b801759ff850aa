//! A collection's public facts, and the sizes of its snapshot that follow from them.

use std::ops::Range;

use sottovec_annsearch::Layout;

use super::Fields;
use crate::error::Cause;
use crate::payload::PayloadClass;
use crate::point::point_bytes;
use crate::settings::MAX_POINTS;

/// How much a snapshot holds.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Form {
    /// Nothing: the collection has never been merged.
    Empty = 0,
    /// A point and an attachment for each slot.
    Plain = 1,
    /// Besides those, a model, and for each slot a hint record and a traversal block.
    Indexed = 2,
}

/// A collection as of a snapshot.
#[derive(Clone)]
pub(crate) struct Descriptor {
    /// Stands for the collection in logs, and ties its other streams to it.
    pub(crate) number: u32,
    /// The number of its owner.
    pub(crate) tenant: u32,
    pub(crate) layout: Layout,
    pub(crate) payload_class: PayloadClass,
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
    pub(crate) fn new(number: u32, tenant: u32, layout: Layout, class: PayloadClass) -> Self {
        Self {
            number,
            tenant,
            layout,
            payload_class: class,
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

    /// A point and its attachment.
    pub(crate) fn whole_point_bytes(&self) -> u64 {
        (self.point_bytes() + self.payload_class.record_bytes()) as u64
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

    /// Where the records lie in the snapshot, after the model.
    pub(crate) fn records(&self) -> Range<u64> {
        self.section(self.model_bytes() as u64, self.record_bytes())
    }

    /// The attachments lie apart, so that a pass over them or over the vectors reads only those.
    pub(crate) fn attachments(&self) -> Range<u64> {
        self.section(self.records().end, self.payload_class.record_bytes())
    }

    pub(crate) fn snapshot_bytes(&self) -> u64 {
        self.attachments().end
    }

    fn section(&self, start: u64, slot_bytes: usize) -> Range<u64> {
        start..start + u64::from(self.slots()) * slot_bytes as u64
    }

    fn if_indexed(&self, bytes: usize) -> usize {
        if self.form == Form::Indexed { bytes } else { 0 }
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        let counts = [
            self.points_max,
            self.upserts_until_training,
            self.effort.unwrap_or(0),
        ];
        out.extend(self.number.to_le_bytes());
        out.extend(self.tenant.to_le_bytes());
        out.extend(self.layout.to_bytes());
        out.extend(self.payload_class.encode());
        out.push(self.form as u8);
        out.extend(counts.map(u32::to_le_bytes).as_flattened());
    }

    pub(super) fn decode(fields: &mut Fields<'_>) -> Result<Self, Cause> {
        let descriptor = Self {
            number: fields.u32()?,
            tenant: fields.u32()?,
            layout: Layout::from_bytes(&fields.array()?).map_err(Cause::StoredLayout)?,
            payload_class: PayloadClass::decode(fields)?,
            form: match fields.array()? {
                [0] => Form::Empty,
                [1] => Form::Plain,
                [2] => Form::Indexed,
                _ => return Err(Cause::UnknownFormat),
            },
            points_max: fields.u32()?,
            upserts_until_training: fields.u32()?,
            effort: Some(fields.u32()?).filter(|&effort| effort != 0),
        };
        let capacity = descriptor.layout.capacity();
        let is_sound = capacity as usize <= MAX_POINTS && descriptor.points_max <= capacity;
        is_sound.then_some(descriptor).ok_or(Cause::UnknownFormat)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Metric, Settings};

    #[test]
    fn a_snapshot_cannot_claim_more_points_than_its_capacity() {
        let layout = Settings::new(2, Metric::Dot).layout(0).unwrap();
        let mut descriptor = Descriptor::new(1, 0, layout, PayloadClass::default());
        for (points_max, is_sound) in [(1024, true), (1025, false), (u32::MAX, false)] {
            descriptor.points_max = points_max;
            let mut bytes = Vec::new();
            descriptor.encode(&mut bytes);
            assert_eq!(Descriptor::decode(&mut Fields(&bytes)).is_ok(), is_sound);
        }
    }
}
