//! The durable side of an opaque collection, and the room booked for it and for its replica.

use std::ops::RangeInclusive;
use std::sync::Arc;

use sottovec_disk::{LogWriter, PAGE_BYTES, Stream};

use crate::budget::{Booking, Cost};
use crate::engine::{LISTING_COST, PARKABLE_BYTES_MAX, loaded_cost, segment_cost, streams_cost};
use crate::error::Cause;
use crate::listed::{Listed, SEGMENT_BYTES_MAX, SEGMENT_BYTES_MIN};
use crate::storage::Storage;
use crate::stored::{OpaqueDescriptor, Snapshot, Stored};

/// What only adds must leave this share of the collection's disk and memory free, within these bounds.
/// Otherwise a collection could become too full to be made smaller.
const HEADROOM_SHARE: u64 = 8;
const HEADROOM_BYTES: RangeInclusive<u64> = 2 * SEGMENT_BYTES_MIN..=32 << 20;

pub(super) struct Journal {
    pub(super) listed: Listed<OpaqueDescriptor>,
    booking: Booking,
    is_awake: bool,
}

impl Journal {
    /// Takes over a listed collection. Its disk is booked whether there is room or not.
    pub(super) fn new(
        storage: &Arc<Storage>,
        stored: Stored<OpaqueDescriptor>,
        mut booking: Booking,
    ) -> Self {
        booking.resize_or_keep_disk(stored_cost(&stored));
        Self {
            listed: Listed::new(storage, stored),
            booking,
            is_awake: false,
        }
    }

    pub(super) fn descriptor(&self) -> OpaqueDescriptor {
        *self.listed.stored().descriptor()
    }

    pub(super) fn stored_bytes(&self) -> u64 {
        self.listed.stored().room_bytes()
    }

    pub(super) fn is_parkable(&self) -> bool {
        Footprint::of(self.listed.stored()).is_parkable()
    }

    /// Counts the records that an earlier process left in the last segment, unless that is done.
    pub(super) fn count_log(&mut self) -> Result<(), Cause> {
        let last = self.listed.stored().segments.last();
        let Some(last) = last.filter(|_| self.listed.history().is_none()) else {
            return Ok(());
        };
        let records = last.stream.read_log(None)?.len();
        self.listed.count_log(records as u32)
    }

    /// Books a replica of this size, or of the size that it last had if that is more.
    pub(super) fn book_replica(&mut self, memory_bytes: u64) -> Result<(), Cause> {
        self.book(memory_bytes, Cost::default())?;
        self.is_awake = true;
        Ok(())
    }

    /// Takes note of a replica's size, and gives back what was booked beyond it. Until the next
    /// snapshot it is never taken for smaller, since a load would pass through this size again.
    pub(super) fn settle(&mut self, memory_bytes: u64) {
        let descriptor = self.listed.descriptor_mut();
        descriptor.memory_bytes = descriptor.memory_bytes.max(memory_bytes);
        let footprint = Footprint::of(self.listed.stored());
        self.booking.set(footprint.cost(self.is_awake));
    }

    pub(super) fn note_parked(&mut self) {
        self.is_awake = false;
        self.booking.set(self.booking.cost().parked());
    }

    /// Makes a framed record durable, if there is room for it and for a replica of this size.
    pub(super) fn append(
        &mut self,
        framed: &[u8],
        memory_bytes: u64,
        only_adds: bool,
    ) -> Result<(), Cause> {
        let headroom = |bytes: u64| {
            let (least, most) = HEADROOM_BYTES.into_inner();
            u64::from(only_adds) * (bytes / HEADROOM_SHARE).clamp(least, most)
        };
        let spare = Cost::of_disk(headroom(self.stored_bytes() + framed.len() as u64));
        let memory_bytes = memory_bytes + headroom(memory_bytes);
        if self.listed.fits(framed.len()) {
            self.book(memory_bytes, spare)?;
        } else {
            let room_bytes = self.next_segment_bytes(framed.len());
            self.book(memory_bytes, spare + segment_cost(room_bytes))?;
            self.listed.start_segment(room_bytes)?;
        }
        self.listed.append(framed)
    }

    /// Room for twice as many records as the last took, and for a whole number of this size. So
    /// small records share a commit, and large ones leave no room unused.
    fn next_segment_bytes(&self, record_bytes: usize) -> u64 {
        let bytes = LogWriter::record_bytes(record_bytes);
        let doubled = 2 * u64::from(self.listed.open_records().unwrap_or(0)) * bytes;
        let records = doubled.clamp(SEGMENT_BYTES_MIN, SEGMENT_BYTES_MAX) / bytes;
        PAGE_BYTES as u64 + records.max(1) * bytes
    }

    /// Puts `snapshot` in the place of all records. Returns those, which take a while to free.
    pub(super) fn install(
        &mut self,
        snapshot: Snapshot<OpaqueDescriptor>,
    ) -> Result<Stored<OpaqueDescriptor>, Cause> {
        let segments = self.listed.end_segment();
        self.listed.install(snapshot, segments)
    }

    fn book(&mut self, memory_bytes: u64, more_streams: Cost) -> Result<(), Cause> {
        let mut footprint = Footprint::of(self.listed.stored());
        footprint.memory_bytes = footprint.memory_bytes.max(memory_bytes);
        footprint.streams = footprint.streams + more_streams;
        self.booking.resize(footprint.cost(true))
    }
}

struct Footprint {
    streams: Cost,
    memory_bytes: u64,
}

impl Footprint {
    fn of(stored: &Stored<OpaqueDescriptor>) -> Self {
        Self::new(stored.descriptor(), streams_cost(stored))
    }

    fn new(descriptor: &OpaqueDescriptor, other_streams: Cost) -> Self {
        let snapshot = Cost::of_disk(Stream::sealed_bytes(descriptor.snapshot_bytes));
        Self {
            streams: snapshot + other_streams,
            memory_bytes: descriptor.memory_bytes,
        }
    }

    fn is_parkable(&self) -> bool {
        self.streams.disk.max(self.memory_bytes) <= PARKABLE_BYTES_MAX
    }

    fn cost(&self, is_awake: bool) -> Cost {
        let replica = Cost::of_memory(self.memory_bytes);
        self.streams + loaded_cost(self.is_parkable(), replica, is_awake)
    }
}

/// What a parked collection takes before it has a log.
pub(crate) fn logless_cost(descriptor: &OpaqueDescriptor) -> Cost {
    Footprint::new(descriptor, LISTING_COST + segment_cost(PAGE_BYTES as u64)).cost(false)
}

/// What a collection needs in order to be loaded.
pub(crate) fn stored_cost(stored: &Stored<OpaqueDescriptor>) -> Cost {
    Footprint::of(stored).cost(false)
}
