//! Snapshots, and whole passes over them.

use sottovec_annsearch::NodeId;
use sottovec_disk::{Stream, StreamReader};

use super::Descriptor;
use crate::error::Cause;
use crate::payload::Attachment;
use crate::point::{StoredId, point_id};
use crate::storage::Storage;

/// A pass handles about this much at once: enough to share among cores, and little to hold.
const BATCH_BYTES: usize = 1 << 20;

/// A collection as of its last merge.
#[derive(Clone)]
pub(crate) struct Snapshot<D = Descriptor> {
    pub(crate) descriptor: D,
    pub(crate) stream: Stream,
}

impl<D> Snapshot<D> {
    /// That of a new collection. It takes no room.
    pub(crate) fn empty(descriptor: D, storage: &Storage) -> Result<Self, Cause> {
        let stream = storage.create_stream(0)?.finish()?;
        Ok(Self { descriptor, stream })
    }
}

impl Snapshot {
    pub(crate) fn read_model(&self) -> Result<Vec<u8>, Cause> {
        let mut model = vec![0; self.descriptor.model_bytes()];
        let mut reader = self.stream.read_range(0..model.len() as u64)?;
        reader.read_exact(&mut model)?;
        Ok(model)
    }

    pub(crate) fn read_records(&self) -> Result<SnapshotReader<'_>, Cause> {
        Ok(SnapshotReader {
            descriptor: &self.descriptor,
            stream: self.stream.read_range(self.descriptor.records())?,
            unread_slots: self.descriptor.slots() as usize,
            batch: Vec::new(),
        })
    }

    /// Visits every slot in turn.
    pub(crate) fn visit_records(
        &self,
        mut visit: impl FnMut(NodeId, &Record<'_>) -> Result<(), Cause>,
    ) -> Result<(), Cause> {
        let mut slots = (0..).map(NodeId);
        self.read_records()?.visit_all(|records, _| {
            (records.iter().zip(&mut slots)).try_for_each(|(record, slot)| visit(slot, record))
        })
    }

    pub(crate) fn read_attachments(&self) -> Result<AttachmentReader, Cause> {
        Ok(AttachmentReader {
            stream: self.stream.read_range(self.descriptor.attachments())?,
            record: vec![0; self.descriptor.payload_class.record_bytes()],
        })
    }
}

/// Gives the attachment of each slot in turn.
pub(crate) struct AttachmentReader {
    stream: StreamReader,
    record: Vec<u8>,
}

impl AttachmentReader {
    pub(crate) fn next_record(&mut self) -> Result<&[u8], Cause> {
        self.stream.read_exact(&mut self.record)?;
        Ok(&self.record)
    }

    pub(crate) fn next(&mut self) -> Result<Attachment, Cause> {
        Attachment::decode(self.next_record()?)
    }
}

impl Descriptor {
    /// The number of slots that a pass handles at once.
    pub(crate) fn batch_slots(&self) -> usize {
        BATCH_BYTES.div_ceil(self.record_bytes())
    }
}

/// One slot's part of a snapshot, less its attachment. Without an index, the first two are empty.
#[derive(Clone, Copy)]
pub(crate) struct Record<'a> {
    pub(crate) hint_record: &'a [u8],
    pub(crate) traversal_block: &'a [u8],
    pub(crate) point: &'a [u8],
    pub(crate) id: StoredId,
}

pub(crate) struct SnapshotReader<'a> {
    descriptor: &'a Descriptor,
    stream: StreamReader,
    unread_slots: usize,
    batch: Vec<u8>,
}

impl SnapshotReader<'_> {
    /// The next `slots` records, or as many as are left.
    pub(crate) fn next(&mut self, slots: usize) -> Result<Vec<Record<'_>>, Cause> {
        let (descriptor, slots) = (self.descriptor, slots.min(self.unread_slots));
        self.unread_slots -= slots;
        self.batch.resize(slots * descriptor.record_bytes(), 0);
        self.stream.read_exact(&mut self.batch)?;
        let records = self.batch.chunks(descriptor.record_bytes()).map(|bytes| {
            let (node, point) = bytes.split_at(bytes.len() - descriptor.point_bytes());
            let (hint_record, traversal_block) = node.split_at(descriptor.hint_record_bytes());
            let record = Record {
                hint_record,
                traversal_block,
                point,
                id: point_id(point),
            };
            record.id.is_known().then_some(record)
        });
        records.collect::<Option<_>>().ok_or(Cause::UnknownFormat)
    }

    /// Visits every record, a batch at a time, with the fraction that came before the batch.
    pub(crate) fn visit_all(
        mut self,
        mut visit: impl FnMut(&[Record<'_>], f32) -> Result<(), Cause>,
    ) -> Result<(), Cause> {
        let (slots, batch_slots) = (self.unread_slots, self.descriptor.batch_slots());
        for first in (0..slots).step_by(batch_slots) {
            visit(&self.next(batch_slots)?, first as f32 / slots as f32)?;
        }
        Ok(())
    }
}
