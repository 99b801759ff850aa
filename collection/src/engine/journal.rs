//! The durable side of a collection: its snapshot, its log, and the room booked for them.

use std::sync::Arc;

use super::footprint::{Footprint, is_parkable, segment_cost};
use crate::budget::{Booking, Cost};
use crate::error::Cause;
use crate::listed::{Listed, SEGMENT_BYTES_MAX, SEGMENT_BYTES_MIN};
use crate::payload::PayloadClass;
use crate::plan::Tally;
use crate::settings::check_points;
use crate::storage::Storage;
use crate::stored::{Descriptor, Edit, Form, History, Manifest, Segment, Snapshot, Stored};

/// The log may grow to this share of the snapshot's points. A merge rewrites them all, so this sets
/// the bytes written for each byte stored.
const LOG_SHARE: u64 = 4;
/// A smaller log is not worth a merge.
const LOG_LIMIT_MIN: u64 = 4 << 20;
/// Except that a resident snapshot is cheap to merge, and wakes sooner with a short log.
const RESIDENT_LOG_LIMIT_MIN: u64 = 256 << 10;
/// Two deltas and the merge of one take about five times the limit, and must leave room for more.
const BUDGET_SHARE: u64 = 16;

/// One collection's columns take at most this share of the memory.
const COLUMN_SHARE: u64 = 8;

pub(super) struct Journal {
    storage: Arc<Storage>,
    listed: Listed<Descriptor>,
    /// The writes that are being merged, and the number of segments that hold them.
    frozen: Option<(Tally, usize)>,
    active: Tally,
    /// Whether the log has been read, so that the tallies are right.
    is_replayed: bool,
    is_awake: bool,
    columns: usize,
    booking: Booking,
}

/// How far the merges are behind the writes, and what else a writer must know before its turn.
#[derive(Clone, Copy)]
pub(crate) struct Backlog {
    /// The writes that no merge has taken yet, as a share of the limit.
    pub(crate) fill: f32,
    pub(crate) is_frozen: bool,
    pub(crate) wants_merge: bool,
    /// What has been booked for the next merge.
    pub(crate) merge_memory: u64,
    pub(crate) payload_class: PayloadClass,
    /// The capacity class, or more if the requests since the last merge could have outgrown it.
    pub(crate) points_max: u64,
    /// Whether the log has been read since the volume was opened, which a write needs.
    pub(crate) is_known: bool,
}

impl Journal {
    /// Takes over a listed collection. Its disk is booked whether there is room or not.
    pub(crate) fn new(
        storage: Arc<Storage>,
        stored: Stored,
        booking: Booking,
        is_new: bool,
    ) -> Result<Self, Cause> {
        let mut journal = Self {
            listed: Listed::new(&storage, stored),
            storage,
            frozen: None,
            active: Tally::default(),
            is_replayed: is_new,
            is_awake: is_new,
            columns: 0,
            booking,
        };
        let cost = journal.resting_cost()?;
        match is_new {
            true => journal.booking.set(cost),
            false => journal.booking.resize_or_keep_disk(cost),
        }
        Ok(journal)
    }

    pub(crate) fn is_parkable(&self) -> bool {
        is_parkable(self.descriptor())
    }

    fn payload_class(&self) -> PayloadClass {
        let tallies = self.frozen().into_iter().chain([self.active]);
        tallies.fold(self.descriptor().payload_class, |class, tally| {
            class.max(tally.payload_class)
        })
    }

    fn points_max(&self, active: &Tally) -> u64 {
        active.points_max(self.descriptor()) + self.frozen().map_or(0, |tally| tally.upserts)
    }

    pub(crate) fn snapshot(&self) -> &Snapshot {
        &self.listed.stored().snapshot
    }

    fn descriptor(&self) -> &Descriptor {
        self.listed.stored().descriptor()
    }

    /// The collection as of now. Later appends do not show in it.
    pub(crate) fn pin(&self) -> Result<Stored, Cause> {
        self.listed.pin()
    }

    pub(crate) fn history(&self) -> Option<History> {
        self.listed.history()
    }

    pub(crate) fn book_for_waking(&mut self, columns: usize) -> Result<(), Cause> {
        self.is_awake = true;
        (self.book_columns(columns)).inspect_err(|_| self.is_awake = false)
    }

    /// Books so many columns if they are a small part of the memory.
    pub(crate) fn admit_columns(&mut self, columns: usize) -> bool {
        let (budget, mut footprint) = (&self.storage.budget, self.footprint(&self.active));
        footprint.columns = columns;
        footprint.column_bytes() <= budget.memory_limit() / COLUMN_SHARE
            && self.book_columns(columns).is_ok()
    }

    pub(crate) fn book_columns(&mut self, columns: usize) -> Result<(), Cause> {
        let earlier = std::mem::replace(&mut self.columns, columns);
        // A merge that has been promised keeps its room.
        let merges = self.booking.cost().merge_memory > 0 && !self.active.is_empty();
        let cost = self.cost(&self.active, merges);
        (cost.and_then(|cost| self.booking.resize(cost))).inspect_err(|_| self.columns = earlier)
    }

    pub(crate) fn note_parked(&mut self) {
        self.is_awake = false;
        if self.frozen.take().is_some() {
            // A failed merge is forgotten, so waking must tally the whole log again.
            self.listed.end_segment();
            self.is_replayed = false;
        }
        self.booking.set(self.booking.cost().parked());
    }

    /// Takes note of what the log was found to hold.
    pub(crate) fn replayed(&mut self, log: Tally, last_records: u32) -> Result<(), Cause> {
        self.listed.check_listed()?;
        if self.is_replayed {
            return Ok(());
        }
        self.listed.count_log(last_records)?;
        (self.active, self.is_replayed) = (log, true);
        // With less room than before the restart, it can still be read.
        let (resting, merging) = (self.resting_cost()?, self.cost(&log, !log.is_empty())?);
        if self.booking.resize(merging).is_err() {
            self.booking.set(resting);
        }
        Ok(())
    }

    /// Makes a record durable, if there is room for it and for the merge that will take it.
    pub(crate) fn append(&mut self, record: &[u8], edits: &[Edit<'_>]) -> Result<(), Cause> {
        self.listed.check_writable()?;
        if !self.is_replayed {
            return Err(Cause::Loading);
        }
        let active = self.active.with(record, edits);
        check_points(self.points_max(&active) as usize)?;
        let fits = self.listed.fits(record.len());
        let room = (self.active.log_bytes).clamp(SEGMENT_BYTES_MIN, SEGMENT_BYTES_MAX);
        let new_segment = (!fits).then_some(room.max(Segment::room_for(record.len())));
        let cost = self.cost(&active, true)? + new_segment.map_or_else(Cost::default, segment_cost);
        self.booking.resize(cost)?;
        if let Some(room) = new_segment {
            self.listed.start_segment(room)?;
        }
        self.listed.append(record)?;
        self.active = active;
        Ok(())
    }

    pub(crate) fn backlog(&self) -> Backlog {
        let fill = self.active.fill(self.descriptor(), self.log_limit_bytes());
        Backlog {
            fill,
            is_frozen: self.frozen.is_some(),
            wants_merge: self.frozen.is_some() || fill >= 1.0 || self.lacks_index(),
            merge_memory: self.booking.cost().merge_memory,
            payload_class: self.payload_class(),
            points_max: (self.points_max(&self.active))
                .max(self.descriptor().layout.capacity().into()),
            is_known: self.is_replayed,
        }
    }

    fn log_limit_bytes(&self) -> u64 {
        let (mut descriptor, options) = (self.descriptor().clone(), &self.storage.options);
        descriptor.payload_class = self.payload_class();
        let class_bytes = u64::from(descriptor.layout.capacity()) * descriptor.whole_point_bytes();
        let least = match options.is_small(&descriptor) {
            true => RESIDENT_LOG_LIMIT_MIN
                .max(class_bytes / 2)
                .min(LOG_LIMIT_MIN),
            false => LOG_LIMIT_MIN,
        };
        (u64::from(descriptor.slots()) * descriptor.whole_point_bytes() / LOG_SHARE)
            .max(least)
            .min(self.storage.budget.memory_limit() / BUDGET_SHARE)
            .min(options.delta_limit_bytes.unwrap_or(u64::MAX))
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
        self.listed.check_writable()?;
        let cost = self.cost(&self.active, true)?;
        self.booking.resize(cost)?;
        let tally = std::mem::take(&mut self.active);
        self.frozen = Some((tally, self.listed.end_segment()));
        Ok(tally)
    }

    /// Puts `merged` in the place of the snapshot and the frozen part of the log, in one commit.
    /// Returns what it replaced, which takes a while to free.
    pub(crate) fn install(&mut self, mut merged: Snapshot) -> Result<Stored, Cause> {
        merged.descriptor.effort = self.descriptor().effort;
        let (_, frozen_segments) = self.frozen.expect("a merge starts by freezing");
        let replaced = self.listed.install(merged, frozen_segments)?;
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
        let mut descriptor = self.descriptor().clone();
        descriptor.effort = effort;
        self.listed.set_descriptor(descriptor)
    }

    pub(crate) fn set_manifest(&mut self, manifest: &Manifest) -> Result<(), Cause> {
        self.listed.check_writable()?;
        let mut booking = Booking::new(&self.storage.budget);
        booking.resize(Cost::of_disk(manifest.encode().len() as u64))?;
        self.listed.set_manifest(manifest)
    }

    pub(crate) fn remove(&mut self) -> Result<(), Cause> {
        self.listed.remove()
    }

    fn resting_cost(&self) -> Result<Cost, Cause> {
        self.cost(&self.active, false)
    }

    /// The room for the collection with these `active` writes, and if `merges`, for merging them.
    fn cost(&self, active: &Tally, merges: bool) -> Result<Cost, Cause> {
        self.footprint(active).cost(merges, &self.storage.options)
    }

    fn footprint<'a>(&'a self, active: &'a Tally) -> Footprint<'a> {
        Footprint {
            stored: self.listed.stored(),
            frozen: self.frozen.as_ref().map(|(tally, _)| tally),
            active,
            columns: self.columns,
            is_awake: self.is_awake,
        }
    }
}
