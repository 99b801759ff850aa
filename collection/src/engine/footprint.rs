//! The room that a collection books. Only public facts come in here.

use std::iter;

use sottovec_disk::PAGE_BYTES;

use crate::Options;
use crate::budget::Cost;
use crate::contents::COLUMN_BYTES_PER_POSITION;
use crate::error::Cause;
use crate::plan::{Tally, peak_cost};
use crate::stored::{Descriptor, Stored};

/// A snapshot up to this size loads in about half a second, which a request can wait for.
pub(crate) const PARKABLE_BYTES_MAX: u64 = 128 << 20;

/// A stream's entry in both copies of the catalogue, and its share of the spare room.
pub(crate) const LISTING_COST: Cost = Cost::new(1 << 10, 2 << 10);
/// What is left of a parked collection besides its streams.
const PARKED_COST: Cost = Cost::new(4 << 10, 0);
/// The first pages of a delta, and of the thread that serves reads.
const AWAKE_COST: Cost = Cost::new(64 << 10, 0);

/// A collection's streams and the writes in its log.
pub(super) struct Footprint<'a> {
    pub(super) stored: &'a Stored,
    pub(super) frozen: Option<&'a Tally>,
    pub(super) active: &'a Tally,
    pub(super) columns: usize,
    pub(super) is_awake: bool,
}

impl Footprint<'_> {
    /// If it `merges`, that includes the room for merging the active writes.
    pub(super) fn cost(&self, merges: bool, options: &Options) -> Result<Cost, Cause> {
        let descriptor = self.stored.descriptor();
        let tallies = || self.frozen.into_iter().chain([self.active]);
        // One more merge must fit after these, or a collection could grow into a class in which
        // not even a delete does.
        let afterwards = Tally::of_one_delete();
        let later = [self.active, &afterwards].into_iter().filter(|_| merges);
        let (snapshots, largest) =
            peak_cost(descriptor, self.frozen.into_iter().chain(later), options)?;
        let deltas: Cost = tallies().map(|tally| tally.delta_cost(descriptor)).sum();

        let column_bytes = self.column_bytes();
        let columns = Cost {
            // A merge makes a copy of them.
            merge_memory: if merges { column_bytes } else { 0 },
            ..Cost::of_memory(column_bytes)
        };
        let contents = snapshots + deltas + columns;
        let loaded = loaded_cost(is_parkable(&largest), contents, self.is_awake);
        Ok(loaded + streams_cost(self.stored))
    }

    pub(super) fn column_bytes(&self) -> u64 {
        let rows = self.active.entries + self.frozen.map_or(0, |tally| tally.entries);
        let positions = u64::from(self.stored.descriptor().layout.capacity()) + rows;
        self.columns as u64 * positions * COLUMN_BYTES_PER_POSITION
    }
}

pub(super) fn is_parkable(descriptor: &Descriptor) -> bool {
    descriptor.snapshot_bytes() <= PARKABLE_BYTES_MAX
}

pub(crate) fn loaded_cost(is_parkable: bool, contents: Cost, is_awake: bool) -> Cost {
    let cost = contents + AWAKE_COST;
    PARKED_COST
        + match is_parkable {
            true => cost.parkable(is_awake),
            false => cost,
        }
}

/// Of all but the snapshot itself.
pub(crate) fn streams_cost<D>(stored: &Stored<D>) -> Cost {
    let segments = stored.segments.iter().map(|segment| &segment.stream);
    let streams = iter::once(&stored.manifest).chain(segments);
    LISTING_COST
        + streams
            .map(|stream| segment_cost(stream.room_bytes()))
            .sum()
}

/// That of a segment or a manifest.
pub(crate) fn segment_cost(room_bytes: u64) -> Cost {
    Cost::of_disk(room_bytes) + LISTING_COST
}

/// What a loaded collection takes before it has a log.
pub(crate) fn new_collection_cost(
    descriptor: &Descriptor,
    options: &Options,
) -> Result<Cost, Cause> {
    let (snapshot, _) = peak_cost(descriptor, iter::empty(), options)?;
    let loaded = loaded_cost(is_parkable(descriptor), snapshot, true);
    Ok(loaded + LISTING_COST + segment_cost(PAGE_BYTES as u64))
}

/// What a collection needs in order to be read, before its log is known.
pub(crate) fn stored_cost(stored: &Stored, options: &Options) -> Result<Cost, Cause> {
    let (snapshot, _) = peak_cost(stored.descriptor(), iter::empty(), options)?;
    Ok(loaded_cost(is_parkable(stored.descriptor()), snapshot, false) + streams_cost(stored))
}
