//! What the next merge does, and the room that it takes. Only public facts come in here, and the
//! capacity class that the merge has found.

use sottovec_annsearch::{Start, merge};
use sottovec_disk::LogWriter;

use crate::Options;
use crate::budget::Cost;
use crate::contents::{Base, Points, Row};
use crate::error::Cause;
use crate::payload::PayloadClass;
use crate::settings::{MAX_POINTS, Settings, capacity_class};
use crate::stored::{Descriptor, Edit, Form};

/// What a delta takes for each entry, besides the point and its hint: its place in the map of ids,
/// whose nodes may be half empty.
const DELTA_ENTRY_BYTES: usize = 48;
/// A model is trained anew once the upserts come to this share of the points that it was trained
/// for. How well it fits them is secret, so that cannot decide.
const TRAINING_SHARE: u32 = 2;
/// A sample for training takes at most this share of a memory budget that the operator has set.
const SAMPLE_SHARE: u64 = 4;
/// How many points a delete by filter leaves dead is secret. A merge has room to repair the graph
/// around this share of them.
const REPAIRED_SHARE: u32 = 16;
/// A log is full after so many deletes by filter, each of which costs a restart a walk over the ids,
/// or after so many patches by filter, which every pass over the payloads must apply.
const FILTER_DELETES_MAX: f32 = 256.0;
const FILTER_PATCHES_MAX: f32 = 16.0;
/// The buffers of a pass that reads one snapshot and writes another.
const PASS_MEMORY_BYTES: u64 = 8 << 20;

/// The public facts about some writes.
#[derive(Clone, Copy, Default)]
pub(crate) struct Tally {
    pub(crate) log_bytes: u64,
    /// Points that were named, to upsert or to delete.
    pub(crate) entries: u64,
    /// Points that were named to upsert, since the last clearing if there was one.
    pub(crate) upserts: u64,
    pub(crate) has_cleared: bool,
    pub(crate) payload_class: PayloadClass,
    /// The padded attachments, and the patches by filter with their sets of points.
    payload_bytes: u64,
    filter_deletes: u32,
    filter_patches: u32,
}

impl Tally {
    pub(crate) fn of_upserts(upserts: u64, payload_class: PayloadClass) -> Self {
        Self {
            entries: upserts,
            upserts,
            payload_class,
            payload_bytes: upserts * payload_class.record_bytes() as u64,
            ..Self::default()
        }
    }

    pub(crate) fn of_one_delete() -> Self {
        Self {
            entries: 1,
            ..Self::default()
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.log_bytes == 0 && self.entries == 0
    }

    /// With one more log record, which holds these edits.
    pub(crate) fn with(mut self, record: &[u8], edits: &[Edit<'_>]) -> Self {
        self.log_bytes += LogWriter::record_bytes(record.len());
        for edit in edits {
            match edit {
                Edit::Class(class) => self.payload_class = self.payload_class.max(*class),
                Edit::Upsert(..) => {
                    self.entries += 1;
                    self.upserts += 1;
                    self.payload_bytes += self.payload_class.record_bytes() as u64;
                }
                Edit::Delete(_) => self.entries += 1,
                Edit::Clear => (self.upserts, self.has_cleared) = (0, true),
                Edit::DeleteRanked(_) => self.filter_deletes += 1,
                Edit::PatchRanked {
                    ranks,
                    padded_bytes,
                    ..
                } => {
                    self.filter_patches += 1;
                    self.payload_bytes += (2 * ranks.bytes() + padded_bytes) as u64;
                }
            }
        }
        self
    }

    /// The most points that there can be after these writes.
    pub(crate) fn points_max(&self, before: &Descriptor) -> u64 {
        self.upserts
            + u64::from(if self.has_cleared {
                0
            } else {
                before.points_max
            })
    }

    /// The share of a log of `limit_bytes` that the writes count for. A delete takes few bytes, but
    /// leaves a dead point for searches to pass over, and for the merge to repair.
    pub(crate) fn fill(&self, descriptor: &Descriptor, limit_bytes: u64) -> f32 {
        let bytes = (self.entries * descriptor.point_bytes() as u64).max(self.log_bytes);
        bytes as f32 / limit_bytes.max(1) as f32
            + self.filter_deletes as f32 / FILTER_DELETES_MAX
            + self.filter_patches as f32 / FILTER_PATCHES_MAX
    }

    pub(crate) fn delta_cost(&self, descriptor: &Descriptor) -> Cost {
        let hint_bytes = 2 * descriptor.layout.hint_record_bytes();
        let entry_bytes = descriptor.point_bytes() + hint_bytes + DELTA_ENTRY_BYTES;
        let entry_bytes = entry_bytes as u64 + Points::ROW_OVERHEAD_BYTES;
        Cost::of_memory(self.entries * entry_bytes + self.payload_bytes)
    }
}

#[derive(Clone, Copy, Eq, PartialEq)]
pub(crate) enum Method {
    /// There is no index to make.
    Copy,
    /// Builds an index in memory, from all the points.
    Build,
    /// Updates the old index in passes.
    Stream { trains: bool },
}

pub(crate) struct Plan {
    pub(crate) next: Descriptor,
    pub(crate) method: Method,
    /// The most points that are new, or dead.
    pub(crate) changes: u64,
    /// The most that training may sample.
    pub(crate) sample_bytes: usize,
}

impl Plan {
    /// The merge of `tally` into `old`, which leaves so many `points`.
    pub(crate) fn new(
        old: &Descriptor,
        tally: &Tally,
        points: u64,
        options: &Options,
    ) -> Result<Self, Cause> {
        let mut next = old.clone();
        next.layout = old.layout.grown_to(capacity_class(points as usize) as u32);
        next.payload_class = old.payload_class.max(tally.payload_class);
        next.points_max = tally.points_max(old).min(next.layout.capacity().into()) as u32;
        let method = if options.is_small(&next) {
            Method::Copy
        } else if old.form != Form::Indexed || old.layout.start() == Start::Medoid {
            // A walk from the medoid needs a true Vamana graph.
            Method::Build
        } else {
            let trains = tally.has_cleared || tally.upserts >= old.upserts_until_training.into();
            Method::Stream { trains }
        };
        next.form = match method {
            Method::Copy => Form::Plain,
            _ => Form::Indexed,
        };
        if method == (Method::Stream { trains: false }) {
            next.upserts_until_training -= tally.upserts as u32;
        } else {
            // The number of lists follows from the capacity at which the model is trained.
            next.layout = Settings::of(&next.layout).layout(next.layout.capacity() as usize)?;
            next.upserts_until_training = next.points_max / TRAINING_SHARE;
        }
        Ok(Self {
            next,
            method,
            changes: tally.entries
                + u64::from(tally.filter_deletes.min(1) * (old.points_max / REPAIRED_SHARE)),
            sample_bytes: (options.memory_bytes.unwrap_or(u64::MAX) / SAMPLE_SHARE) as usize,
        })
    }

    /// The memory of the merge itself, which is free again before its result is loaded.
    pub(crate) fn work_cost(&self, old: &Descriptor) -> Cost {
        let (layout, listed) = (&self.next.layout, size_of::<Row<'_>>() as u64);
        let work = match self.method {
            Method::Copy => 0,
            Method::Build => {
                let kept = u64::from(old.slots()) * (old.whole_point_bytes() + listed);
                kept + layout.build_memory_bytes(self.sample_bytes)
            }
            Method::Stream { trains } => {
                merge::memory_bytes(layout, self.changes, trains.then_some(self.sample_bytes))
            }
        };
        let passes = PASS_MEMORY_BYTES.min(4 * self.next.snapshot_bytes());
        let origins = 2 * u64::from(self.next.slots()) * size_of::<u32>() as u64;
        Cost::of_memory(work + self.changes * listed + passes + origins)
    }
}

/// The room that a collection must hold, so that each of these merges in turn is sure to fit,
/// whichever capacity class it comes to. Its memory is the most that a snapshot takes at rest, and
/// what a merge takes beyond that is shared with other collections. Also returns the largest snapshot
/// that they can lead to.
pub(crate) fn peak_cost<'a>(
    snapshot: &Descriptor,
    merges: impl Iterator<Item = &'a Tally>,
    options: &Options,
) -> Result<(Cost, Descriptor), Cause> {
    let (mut old, mut old_cost) = (snapshot.clone(), Base::cost(snapshot, options)?);
    let (mut peak, mut at_rest) = (old_cost, old_cost.memory);
    for tally in merges {
        let (mut points, mut next_cost) = (0, Cost::default());
        let points_max = tally.points_max(&old).min(MAX_POINTS as u64);
        old = loop {
            let plan = Plan::new(&old, tally, points, options)?;
            next_cost = next_cost.max(Base::cost(&plan.next, options)?);
            peak = peak.max(old_cost + next_cost.max(plan.work_cost(&old)));
            points = u64::from(plan.next.layout.capacity()) + 1;
            if points > points_max {
                break plan.next;
            }
        };
        (old_cost, at_rest) = (next_cost, at_rest.max(next_cost.memory));
    }
    let cost = Cost {
        memory: at_rest,
        merge_memory: peak.memory - at_rest,
        ..peak
    };
    Ok((cost, old))
}
