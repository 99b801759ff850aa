//! What is kept on the volume, byte by byte as `docs/format.md` gives it.

mod descriptor;
mod fields;
mod history;
mod kind;
mod label;
mod manifest;
mod opaque;
mod snapshot;
mod tenant;
mod write;

use std::collections::BTreeMap;

use sottovec_disk::{Change, DiskError, LogWriter, PAGE_BYTES, Stream, VolumeKey};

pub(crate) use self::descriptor::{Descriptor, Form};
pub(crate) use self::fields::{Fields, put_text};
pub(crate) use self::history::{History, MAX_WRITING_EPOCHS};
pub(crate) use self::kind::AnyDescriptor;
pub(crate) use self::label::Label;
pub(crate) use self::manifest::Manifest;
pub(crate) use self::opaque::{OpaqueDescriptor, frame, framed_bytes, unframe, visit_framed};
pub(crate) use self::snapshot::{Record, Snapshot};
pub(crate) use self::tenant::{KeyId, TenantRecord};
pub(crate) use self::write::{Edit, MAX_WRITE_BYTES, Ranks, Write};
use crate::error::Cause;
use crate::storage::Storage;

const PIECE_BYTES: usize = 256 << 10;

/// Lends `transfer` a buffer for each piece of so many bytes in turn, until `storage` closes.
pub(crate) fn copy_in_pieces(
    storage: &Storage,
    bytes: u64,
    mut transfer: impl FnMut(&mut [u8]) -> Result<(), DiskError>,
) -> Result<(), Cause> {
    let mut buffer = vec![0; PIECE_BYTES];
    for start in (0..bytes).step_by(PIECE_BYTES) {
        storage.check_open()?;
        transfer(&mut buffer[..(bytes - start).min(PIECE_BYTES as u64) as usize])?;
    }
    Ok(())
}

/// A part of a collection's log.
#[derive(Clone)]
pub(crate) struct Segment {
    pub(crate) stream: Stream,
    /// Its number of records, if the catalogue gives it. Otherwise the log's own mark does.
    pub(crate) records: Option<u32>,
}

impl Segment {
    /// The room of a segment with one record of this length.
    pub(crate) fn room_for(record_bytes: usize) -> u64 {
        LogWriter::record_bytes(record_bytes) + PAGE_BYTES as u64
    }

    /// A segment that holds just these writes, and is not listed yet.
    pub(crate) fn of(writes: &[u8], storage: &Storage) -> Result<Self, Cause> {
        let mut log = storage.create_log(Self::room_for(writes.len()))?;
        log.append(writes)?;
        Ok(Self {
            stream: log.stream().clone(),
            records: Some(1),
        })
    }

    /// The writes of all its records, end to end.
    pub(crate) fn writes(&self) -> Result<Vec<u8>, Cause> {
        Ok(self.stream.read_log(self.records)?.concat())
    }
}

/// A collection's truth: a manifest, a snapshot, and the log of the writes since.
#[derive(Clone)]
pub(crate) struct Stored<D = Descriptor> {
    pub(crate) manifest: Stream,
    pub(crate) snapshot: Snapshot<D>,
    pub(crate) segments: Vec<Segment>,
    pub(crate) history: History,
}

pub(crate) type AnyStored = Stored<AnyDescriptor>;

impl<D: Clone + Into<AnyDescriptor>> Stored<D> {
    /// A collection that is new to this volume.
    pub(crate) fn new(manifest: Stream, snapshot: Snapshot<D>, segments: Vec<Segment>) -> Self {
        Self {
            manifest,
            snapshot,
            segments,
            history: History::default(),
        }
    }

    /// Whether the last segment lacks a count. Each of the others got one when the next began.
    pub(crate) fn is_open_ended(&self) -> bool {
        (self.segments.last()).is_some_and(|last| last.records.is_none())
    }

    /// Gives the last segment its count, if it lacks one.
    pub(crate) fn close_log(&mut self, records: u32) {
        if let Some(last @ Segment { records: None, .. }) = self.segments.last_mut() {
            last.records = Some(records);
            self.history.add(records);
        }
    }

    pub(crate) fn descriptor(&self) -> &D {
        &self.snapshot.descriptor
    }

    /// The same streams, under another descriptor.
    pub(crate) fn with<E>(self, descriptor: E) -> Stored<E> {
        let stream = self.snapshot.stream;
        Stored {
            manifest: self.manifest,
            snapshot: Snapshot { descriptor, stream },
            segments: self.segments,
            history: self.history,
        }
    }

    pub(crate) fn into_any(self) -> AnyStored {
        let descriptor = self.descriptor().clone().into();
        self.with(descriptor)
    }

    /// Its streams, to be read with its tenant's key.
    pub(crate) fn under(mut self, key: &VolumeKey) -> Self {
        let segments = self.segments.iter_mut().map(|segment| &mut segment.stream);
        for stream in segments.chain([&mut self.manifest, &mut self.snapshot.stream]) {
            *stream = stream.clone().under(key);
        }
        self
    }

    pub(crate) fn room_bytes(&self) -> u64 {
        (self.labelled().map(|(stream, _)| stream.room_bytes())).sum()
    }

    pub(crate) fn labelled(&self) -> impl Iterator<Item = (&Stream, Label)> {
        let descriptor: AnyDescriptor = self.descriptor().clone().into();
        let collection = descriptor.number();
        let segments = self.segments.iter().map(move |segment| {
            let records = segment.records;
            let label = Label::Segment {
                collection,
                records,
            };
            (&segment.stream, label)
        });
        let history = self.history.clone();
        let manifest = (
            &self.manifest,
            Label::Manifest {
                collection,
                history,
            },
        );
        let snapshot = (&self.snapshot.stream, Label::Snapshot(descriptor));
        [manifest, snapshot].into_iter().chain(segments)
    }

    pub(crate) fn list(&self, change: &mut Change) {
        (self.labelled()).for_each(|(stream, label)| change.put(stream, label.encode()));
    }

    pub(crate) fn unlist(&self, change: &mut Change) {
        (self.labelled()).for_each(|(stream, _)| change.remove(stream));
    }
}

/// All that a volume's catalogue lists.
pub(crate) struct Inventory {
    pub(crate) tenants: Vec<(TenantRecord, Stream)>,
    collections_by_tenant: BTreeMap<u32, Vec<AnyStored>>,
    /// The highest number that a collection has.
    pub(crate) last_number: u32,
}

impl Inventory {
    pub(crate) fn gather(streams: Vec<(Stream, Vec<u8>)>) -> Result<Self, Cause> {
        let (mut snapshots, mut manifests) = (BTreeMap::new(), BTreeMap::new());
        let (mut logs, mut tenants) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for (stream, label) in streams {
            match Label::decode(&label)? {
                Label::Snapshot(descriptor) => {
                    snapshots.insert(descriptor.number(), Snapshot { descriptor, stream });
                }
                Label::Segment {
                    collection,
                    records,
                } => (logs.entry(collection).or_default()).push(Segment { stream, records }),
                Label::Manifest {
                    collection,
                    history,
                } => drop(manifests.insert(collection, (stream, history))),
                Label::Tenant(record) => tenants.push((record, stream)),
            }
        }
        let last_number = snapshots.keys().copied().max().unwrap_or(0);
        let mut collections_by_tenant = BTreeMap::<_, Vec<_>>::new();
        for (number, snapshot) in snapshots {
            let collections = collections_by_tenant.entry(snapshot.descriptor.tenant());
            let (manifest, history) = manifests.remove(&number).ok_or(Cause::UnknownFormat)?;
            collections.or_default().push(Stored {
                manifest,
                history,
                snapshot,
                segments: logs.remove(&number).unwrap_or_default(),
            });
        }
        Ok(Self {
            tenants,
            collections_by_tenant,
            last_number,
        })
    }

    pub(crate) fn take_collections(&mut self, tenant: u32) -> Vec<AnyStored> {
        (self.collections_by_tenant.remove(&tenant)).unwrap_or_default()
    }
}
