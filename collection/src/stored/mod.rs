//! What a collection keeps on the volume, byte by byte as `docs/format.md` gives it.

mod label;
mod snapshot;
mod write;

use std::collections::BTreeMap;

use sottovec_disk::{Change, Stream};

use self::label::Label;
pub(crate) use self::label::{Descriptor, Form};
pub(crate) use self::snapshot::{Record, Snapshot, SnapshotReader};
pub(crate) use self::write::{Edit, MAX_WRITE_BYTES, Write};
use crate::error::Cause;

/// A part of a collection's log.
#[derive(Clone)]
pub(crate) struct Segment {
    pub(crate) stream: Stream,
    /// Its number of records, if the catalogue gives it. Otherwise the log's own mark does.
    pub(crate) records: Option<u32>,
}

impl Segment {
    pub(crate) fn list(&self, collection: u32, change: &mut Change) {
        let records = self.records;
        let label = Label::Segment {
            collection,
            records,
        };
        change.put(&self.stream, label.encode());
    }
}

/// A collection's truth: a snapshot, and the log of the writes since.
#[derive(Clone)]
pub(crate) struct Stored {
    pub(crate) snapshot: Snapshot,
    pub(crate) segments: Vec<Segment>,
}

impl Stored {
    /// Sorts a volume's streams by collection.
    pub(crate) fn gather(streams: Vec<(Stream, Vec<u8>)>) -> Result<Vec<Self>, Cause> {
        let (mut snapshots, mut logs) = (BTreeMap::new(), BTreeMap::<_, Vec<_>>::new());
        for (stream, label) in streams {
            match Label::decode(&label)? {
                Label::Snapshot(descriptor) => {
                    snapshots.insert(descriptor.number, Snapshot { descriptor, stream });
                }
                Label::Segment {
                    collection,
                    records,
                } => (logs.entry(collection).or_default()).push(Segment { stream, records }),
            }
        }
        let collection = |(number, snapshot)| Self {
            snapshot,
            segments: logs.remove(&number).unwrap_or_default(),
        };
        Ok(snapshots.into_iter().map(collection).collect())
    }

    pub(crate) fn streams(&self) -> impl Iterator<Item = &Stream> {
        let segments = self.segments.iter().map(|segment| &segment.stream);
        segments.chain([&self.snapshot.stream])
    }

    pub(crate) fn list(&self, change: &mut Change) {
        self.snapshot.list(change);
        for segment in &self.segments {
            segment.list(self.snapshot.descriptor.number, change);
        }
    }
}
