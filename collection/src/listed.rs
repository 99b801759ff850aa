//! A collection of either kind as the catalogue lists it, and the changes that are made durable to
//! its streams. Its user books their room.

use std::sync::Arc;

use sottovec_disk::{Change, DiskError, LogWriter};

use crate::error::Cause;
use crate::storage::Storage;
use crate::stored::{AnyDescriptor, History, Manifest, Segment, Snapshot, Stored};

/// Each new segment costs a commit. Segments double in size between these two.
pub(crate) const SEGMENT_BYTES_MIN: u64 = 64 << 10;
pub(crate) const SEGMENT_BYTES_MAX: u64 = 8 << 20;

pub(crate) struct Listed<D> {
    storage: Arc<Storage>,
    stored: Stored<D>,
    /// Appends to the last segment, which has so many records, if this process started it.
    writer: Option<(LogWriter, u32)>,
    state: State,
}

#[derive(Clone, Copy, Eq, PartialEq)]
enum State {
    Open,
    /// An append failed, so only reopening can tell what the log holds.
    InDoubt,
    Dropped,
}

impl<D: Clone + Into<AnyDescriptor>> Listed<D> {
    pub(crate) fn new(storage: &Arc<Storage>, stored: Stored<D>) -> Self {
        Self {
            storage: Arc::clone(storage),
            stored,
            writer: None,
            state: State::Open,
        }
    }

    pub(crate) fn stored(&self) -> &Stored<D> {
        &self.stored
    }

    /// A change to it is durable with the next commit.
    pub(crate) fn descriptor_mut(&mut self) -> &mut D {
        &mut self.stored.snapshot.descriptor
    }

    /// The collection as of now. Later appends do not show in it.
    pub(crate) fn pin(&self) -> Result<Stored<D>, Cause> {
        self.check_listed()?;
        let mut stored = self.stored.clone();
        if let Some(records) = self.open_records() {
            stored.close_log(records);
        }
        Ok(stored)
    }

    /// The records of the segment that is being appended to.
    pub(crate) fn open_records(&self) -> Option<u32> {
        self.writer.as_ref().map(|&(_, records)| records)
    }

    /// With every record so far, unless those of an earlier process are yet to be counted.
    pub(crate) fn history(&self) -> Option<History> {
        let mut history = self.stored.history.clone();
        match self.open_records() {
            Some(records) => history.add(records),
            None if self.stored.is_open_ended() => return None,
            None => {}
        }
        Some(history)
    }

    /// The number of records that an earlier process left in the last segment goes into the
    /// catalogue, so that no later opening can find more or fewer.
    pub(crate) fn count_log(&mut self, last_records: u32) -> Result<(), Cause> {
        self.check_listed()?;
        if !self.stored.is_open_ended() {
            return Ok(());
        }
        let mut stored = self.stored.clone();
        stored.close_log(last_records);
        self.commit(stored, Change::default())
    }

    /// Whether a record of this length can do without a new segment.
    pub(crate) fn fits(&self, record_bytes: usize) -> bool {
        let bytes = LogWriter::record_bytes(record_bytes);
        (self.writer.as_ref()).is_some_and(|(writer, _)| bytes <= writer.free_bytes())
    }

    pub(crate) fn start_segment(&mut self, room_bytes: u64) -> Result<(), Cause> {
        let writer = self.storage.create_log(room_bytes)?;
        let mut stored = self.pin()?;
        stored.history.enter(self.storage.streams().epoch());
        stored.segments.push(Segment {
            stream: writer.stream().clone(),
            records: None,
        });
        self.commit(stored, Change::default())?;
        self.writer = Some((writer, 0));
        Ok(())
    }

    /// Makes a record durable. It must [fit](Self::fits).
    pub(crate) fn append(&mut self, record: &[u8]) -> Result<(), Cause> {
        let (writer, records) = self.writer.as_mut().expect("a segment has been started");
        if let Err(error) = self.storage.unless_fenced(|| writer.append(record))? {
            self.state = State::InDoubt;
            return Err(error.into());
        }
        *records += 1;
        Ok(())
    }

    /// The next record starts a segment. Returns the number that there are.
    pub(crate) fn end_segment(&mut self) -> usize {
        if let Some((_, records)) = self.writer.take() {
            self.stored.close_log(records);
        }
        self.stored.segments.len()
    }

    /// Puts `snapshot` in the place of the old one and of so many segments, in one commit. Returns
    /// what it replaced, which takes a while to free.
    pub(crate) fn install(
        &mut self,
        snapshot: Snapshot<D>,
        segments: usize,
    ) -> Result<Stored<D>, Cause> {
        self.check_writable()?;
        let mut replaced = self.stored.clone();
        let stored = Stored {
            manifest: self.stored.manifest.clone(),
            snapshot,
            segments: replaced.segments.split_off(segments),
            history: self.stored.history.clone(),
        };
        let mut change = Change::default();
        change.remove(&replaced.snapshot.stream);
        (replaced.segments.iter()).for_each(|segment| change.remove(&segment.stream));
        self.commit(stored, change).map(|()| replaced)
    }

    pub(crate) fn set_descriptor(&mut self, descriptor: D) -> Result<(), Cause> {
        self.check_writable()?;
        self.commit(self.stored.clone().with(descriptor), Change::default())
    }

    pub(crate) fn set_manifest(&mut self, manifest: &Manifest) -> Result<(), Cause> {
        let (mut stored, mut change) = (self.stored.clone(), Change::default());
        change.remove(&stored.manifest);
        stored.manifest = manifest.store(&self.storage)?;
        self.commit(stored, change)
    }

    /// Takes the whole collection off the volume.
    pub(crate) fn remove(&mut self) -> Result<(), Cause> {
        self.check_listed()?;
        let mut change = Change::default();
        self.stored.unlist(&mut change);
        self.storage.commit(change)?;
        self.state = State::Dropped;
        Ok(())
    }

    fn commit(&mut self, stored: Stored<D>, mut change: Change) -> Result<(), Cause> {
        stored.list(&mut change);
        self.storage.commit(change)?;
        self.stored = stored;
        Ok(())
    }

    pub(crate) fn check_listed(&self) -> Result<(), Cause> {
        (self.state != State::Dropped)
            .then_some(())
            .ok_or(Cause::Dropped)
    }

    pub(crate) fn check_writable(&self) -> Result<(), Cause> {
        self.check_listed()?;
        (self.state != State::InDoubt)
            .then_some(())
            .ok_or(DiskError::ReadOnly.into())
    }
}
