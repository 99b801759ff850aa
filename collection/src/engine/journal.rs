//! The durable side of a collection: its snapshot, its log, and the room booked for them.

use std::sync::Arc;

use sottovec_disk::{Change, LogWriter, PAGE_BYTES};

use crate::budget::{Booking, Cost};
use crate::error::Cause;
use crate::plan::{Tally, peak_cost};
use crate::storage::Storage;
use crate::stored::{Descriptor, Edit, Form, Segment, Snapshot, Stored};

/// The log may grow to this share of the snapshot's points. A merge rewrites them all, so this sets
/// the bytes written for each byte stored.
const LOG_SHARE: u64 = 4;
/// A smaller log is not worth a merge.
const LOG_LIMIT_MIN: u64 = 4 << 20;
/// Two deltas and the merge of one take about five times the limit, and must leave room for more.
const BUDGET_SHARE: u64 = 16;

/// Each new segment costs a commit. Segments double in size between these two.
const SEGMENT_BYTES_MIN: u64 = 64 << 10;
const SEGMENT_BYTES_MAX: u64 = 8 << 20;

/// A stream's entry in two generations of both catalogues, with room for it to be scattered.
pub(crate) const LISTING_COST: Cost = Cost {
    memory: 4 << 10,
    disk: 8 << 10,
};
/// A thread, its queue, a log's ring and the first pages of a delta.
const FIXED_COST: Cost = Cost {
    memory: 128 << 10,
    disk: 0,
};

pub(crate) struct Journal {
    storage: Arc<Storage>,
    stored: Stored,
    /// Appends to the last segment, which has so many records, if this process started it.
    writer: Option<(LogWriter, u32)>,
    /// The writes that are being merged, and the number of segments that hold them.
    frozen: Option<(Tally, usize)>,
    active: Tally,
    booking: Booking,
    state: State,
}

#[derive(Clone, Copy, Eq, PartialEq)]
enum State {
    Open,
    /// An append failed, so only reopening can tell what the log holds.
    InDoubt,
    Dropped,
}

/// How far the merges are behind the writes.
#[derive(Clone, Copy)]
pub(crate) struct Backlog {
    /// The writes that no merge has taken yet, as a share of the limit.
    pub(crate) fill: f32,
    pub(crate) is_frozen: bool,
    pub(crate) wants_merge: bool,
}

impl Journal {
    /// Takes over a listed collection. Its disk is booked whether there is room or not.
    pub(crate) fn new(
        storage: Arc<Storage>,
        stored: Stored,
        booking: Booking,
    ) -> Result<Self, Cause> {
        let mut journal = Self {
            storage,
            stored,
            writer: None,
            frozen: None,
            active: Tally::default(),
            booking,
            state: State::Open,
        };
        let cost = journal.resting_cost()?;
        if journal.booking.resize(cost).is_err() {
            journal.booking.set(Cost::of_disk(cost.disk));
        }
        Ok(journal)
    }

    /// What a collection takes before it has a log.
    pub(crate) fn cost_of(descriptor: &Descriptor, storage: &Storage) -> Result<Cost, Cause> {
        Ok(peak_cost(descriptor, [].iter(), &storage.options)? + LISTING_COST + FIXED_COST)
    }

    pub(crate) fn snapshot(&self) -> &Snapshot {
        &self.stored.snapshot
    }

    fn descriptor(&self) -> &Descriptor {
        &self.stored.snapshot.descriptor
    }

    /// The collection as of now. Later appends do not show in it.
    pub(crate) fn pin(&self) -> Result<Stored, Cause> {
        self.check_listed()?;
        let mut stored = self.stored.clone();
        if let Some((last, (_, records))) = stored.segments.last_mut().zip(self.writer.as_ref()) {
            last.records = Some(*records);
        }
        Ok(stored)
    }

    pub(crate) fn book_for_loading(&mut self) -> Result<(), Cause> {
        let cost = self.resting_cost()?;
        self.booking.resize(cost)
    }

    /// Takes note of what the log was found to hold. The `counts` of its segments' records go into
    /// the catalogue, so that no later opening can find more or fewer.
    pub(crate) fn replayed(&mut self, log: Tally, counts: &[u32]) -> Result<(), Cause> {
        self.check_listed()?;
        let mut stored = self.stored.clone();
        if stored
            .segments
            .iter()
            .any(|segment| segment.records.is_none())
        {
            for (segment, &records) in stored.segments.iter_mut().zip(counts) {
                segment.records = Some(records);
            }
            self.commit(stored, Change::default())?;
        }
        self.active = log;
        // With less room than before the restart, it can still be read.
        let (resting, merging) = (self.resting_cost()?, self.cost(&log, !log.is_empty())?);
        if self.booking.resize(merging).is_err() {
            self.booking.set(resting);
        }
        Ok(())
    }

    /// Makes a record durable, if there is room for it and for the merge that will take it.
    pub(crate) fn append(&mut self, record: &[u8], edits: &[Edit<'_>]) -> Result<(), Cause> {
        self.check_writable()?;
        let (active, bytes) = (
            self.active.with(record, edits),
            LogWriter::record_bytes(record.len()),
        );
        let fits = (self.writer.as_ref()).is_some_and(|(writer, _)| bytes <= writer.free_bytes());
        let room = (self.active.log_bytes).clamp(SEGMENT_BYTES_MIN, SEGMENT_BYTES_MAX);
        let new_segment = (!fits).then_some(room.max(bytes + PAGE_BYTES as u64));
        let cost = self.cost(&active, true)? + new_segment.map_or_else(Cost::default, segment_cost);
        self.booking.resize(cost)?;
        if let Some(room) = new_segment {
            self.start_segment(room)?;
        }

        let (writer, records) = self.writer.as_mut().expect("a segment has been started");
        if let Err(error) = writer.append(record) {
            self.state = State::InDoubt;
            return Err(error.into());
        }
        *records += 1;
        self.active = active;
        Ok(())
    }

    fn start_segment(&mut self, room_bytes: u64) -> Result<(), Cause> {
        let writer = self.storage.streams.create_log(room_bytes)?;
        let mut stored = self.pin()?;
        stored.segments.push(Segment {
            stream: writer.stream().clone(),
            records: None,
        });
        self.commit(stored, Change::default())?;
        self.writer = Some((writer, 0));
        Ok(())
    }

    pub(crate) fn backlog(&self) -> Backlog {
        let descriptor = self.descriptor();
        let points_bytes = u64::from(descriptor.slots()) * descriptor.point_bytes() as u64;
        let limit = (points_bytes / LOG_SHARE)
            .max(LOG_LIMIT_MIN)
            .min(self.storage.budget.limit.memory / BUDGET_SHARE)
            .min(self.storage.options.delta_limit_bytes.unwrap_or(u64::MAX));
        let fill = self.active.weight(descriptor) as f32 / limit.max(1) as f32;
        Backlog {
            fill,
            is_frozen: self.frozen.is_some(),
            wants_merge: self.frozen.is_some() || fill >= 1.0 || self.lacks_index(),
        }
    }

    /// As after a restart with a lower limit for resident collections.
    fn lacks_index(&self) -> bool {
        self.descriptor().form == Form::Plain && !self.storage.options.is_small(self.descriptor())
    }

    pub(crate) fn has_work_to_merge(&self) -> bool {
        self.frozen.is_some() || !self.active.is_empty() || self.lacks_index()
    }

    pub(crate) fn frozen(&self) -> Option<Tally> {
        self.frozen.map(|(tally, _)| tally)
    }

    /// Sets the writes so far aside for a merge. The next write starts a segment.
    pub(crate) fn freeze(&mut self) -> Result<Tally, Cause> {
        self.check_writable()?;
        let cost = self.cost(&self.active, true)?;
        self.booking.resize(cost)?;
        let tally = std::mem::take(&mut self.active);
        self.stored = self.pin()?;
        (self.frozen, self.writer) = (Some((tally, self.stored.segments.len())), None);
        Ok(tally)
    }

    /// Puts `merged` in the place of the snapshot and the frozen part of the log, in one commit.
    /// Returns what it replaced, which takes a while to free.
    pub(crate) fn install(&mut self, mut merged: Snapshot) -> Result<Stored, Cause> {
        self.check_writable()?;
        merged.descriptor.effort = self.descriptor().effort;
        let mut replaced = self.stored.clone();
        let (_, frozen_segments) = self.frozen.expect("a merge starts by freezing");
        let stored = Stored {
            snapshot: merged,
            segments: replaced.segments.split_off(frozen_segments),
        };
        self.commit(stored, removal(&replaced))?;
        self.frozen = None;
        Ok(replaced)
    }

    /// Gives back the room that the last merge needed.
    pub(crate) fn settle(&mut self) -> Result<(), Cause> {
        let cost = self.cost(&self.active, !self.active.is_empty())?;
        self.booking.set(cost);
        Ok(())
    }

    pub(crate) fn set_effort(&mut self, effort: Option<u32>) -> Result<(), Cause> {
        self.check_writable()?;
        let mut stored = self.stored.clone();
        stored.snapshot.descriptor.effort = effort;
        self.commit(stored, Change::default())
    }

    /// Takes the whole collection off the volume.
    pub(crate) fn remove(&mut self) -> Result<(), Cause> {
        self.check_listed()?;
        self.storage.streams.commit(removal(&self.stored))?;
        self.state = State::Dropped;
        Ok(())
    }

    fn commit(&mut self, stored: Stored, mut change: Change) -> Result<(), Cause> {
        stored.list(&mut change);
        self.storage.streams.commit(change)?;
        self.stored = stored;
        Ok(())
    }

    fn resting_cost(&self) -> Result<Cost, Cause> {
        self.cost(&self.active, false)
    }

    /// The room for the collection with these `active` writes, and if `merges`, for merging them.
    fn cost(&self, active: &Tally, merges: bool) -> Result<Cost, Cause> {
        let (descriptor, frozen) = (self.descriptor(), self.frozen());
        // One more merge must fit after these, or a collection could grow into a class in which
        // not even a delete does.
        let afterwards = Tally::of_one_delete();
        let merges = frozen
            .iter()
            .chain([active, &afterwards].into_iter().filter(|_| merges));
        let deltas = (frozen.iter().chain([active])).map(|tally| tally.delta_cost(descriptor));
        let segments = (self.stored.segments.iter()).map(|s| segment_cost(s.stream.room_bytes()));
        let snapshots = peak_cost(descriptor, merges, &self.storage.options)?;
        let fixed = snapshots + LISTING_COST + FIXED_COST;
        Ok(deltas.chain(segments).fold(fixed, |sum, cost| sum + cost))
    }

    fn check_listed(&self) -> Result<(), Cause> {
        (self.state != State::Dropped)
            .then_some(())
            .ok_or(Cause::Dropped)
    }

    fn check_writable(&self) -> Result<(), Cause> {
        self.check_listed()?;
        (self.state != State::InDoubt)
            .then_some(())
            .ok_or(sottovec_disk::DiskError::ReadOnly.into())
    }
}

pub(crate) fn segment_cost(room_bytes: u64) -> Cost {
    Cost::of_disk(room_bytes) + Cost::of_memory(LogWriter::buffer_bytes(room_bytes)) + LISTING_COST
}

fn removal(stored: &Stored) -> Change {
    let mut change = Change::default();
    stored.streams().for_each(|stream| change.remove(stream));
    change
}
