//! Building one write: its parts go to the server as they fill, and its edit waits for the last.

use std::collections::{BTreeMap, HashMap};

use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rayon::prelude::*;

use super::attachments::{Sealer, sealed_bytes};
use super::edit::Edit;
use super::manifest::{Entry, Manifest, Place};
use super::point::Item;
use super::{Index, PointId};
use crate::codec::{Malformed, require};
use crate::error::Cause;
use crate::keys::random;
use crate::message::{
    CLUSTER_ROWS_MAX, Change, MESSAGE_BYTES_MAX, PART_CHANGES_MAX, Part, SEGMENT_ROWS_MAX, Stamp,
};
use crate::schemes::{Encrypted, Segment};
use crate::{Error, Link, Route};

/// A segment ends once it has this much, so with one more row it still fits a message.
const SEGMENT_BYTES: usize = MESSAGE_BYTES_MAX / 2;
/// The most that is encrypted at once.
const WAVE_BYTES: usize = 4 * MESSAGE_BYTES_MAX;

pub(super) struct Transaction<'a> {
    pub(super) index: &'a Index,
    /// As it was before this.
    pub(super) manifest: &'a Manifest,
    pub(super) link: &'a dyn Link,
    pub(super) edit: Edit,
    part: Part,
    changes: Vec<Change>,
    change_bytes: usize,
    /// The rows of the clusters that this has changed.
    rows: HashMap<usize, usize>,
    /// What has been appended to each cluster, and is not in the edit yet. A note for each segment of
    /// a large import would take gigabytes.
    added: BTreeMap<usize, Added>,
}

struct Added {
    first_row: usize,
    segments: Vec<Segment>,
    entries: Vec<Entry>,
    note: Vec<u8>,
}

/// A write that lacks only its last message, if it has any.
pub(super) struct Finished {
    pub(super) edit: Edit,
    pub(super) last_part: Option<Vec<u8>>,
}

struct Sealed {
    segment: Segment,
    encrypted: Encrypted,
    attachments: Vec<u8>,
}

impl<'a> Transaction<'a> {
    pub(super) fn new(
        index: &'a Index,
        manifest: &'a Manifest,
        link: &'a dyn Link,
        stamp: Stamp,
    ) -> Self {
        Self {
            index,
            manifest,
            link,
            edit: Edit::default(),
            part: Part {
                follows: manifest.stamp,
                stamp,
                number: 0,
                is_last: false,
            },
            changes: Vec::new(),
            change_bytes: 0,
            rows: HashMap::new(),
            added: BTreeMap::new(),
        }
    }

    /// Starts the next generation of a cluster, or a new one after the last.
    pub(super) fn reset(&mut self, cluster: usize, centroid: &[f32]) -> Result<(), Error> {
        let generation = u64::from_le_bytes(random());
        self.record_added();
        self.edit.reset(cluster, generation, centroid);
        self.rows.insert(cluster, 0);
        self.push(Change::Reset {
            cluster,
            generation,
        })
    }

    pub(super) fn truncate(&mut self, clusters: usize) -> Result<(), Error> {
        self.record_added();
        self.edit.truncate(clusters);
        self.push(Change::Truncate { clusters })
    }

    pub(super) fn set_trained(&mut self) {
        self.record_added();
        self.edit.set_trained();
    }

    fn record_added(&mut self) {
        for (cluster, added) in std::mem::take(&mut self.added) {
            (self.edit).extend(cluster, &added.segments, &added.entries, &added.note);
        }
    }

    /// Encrypts each item under a new salt, appends it to the cluster that comes with it, and says
    /// where it went.
    pub(super) fn append(
        &mut self,
        mut items: Vec<(u32, Item)>,
    ) -> Result<Vec<(PointId, Place)>, Error> {
        // Their order would tell the server their ids, or which rows they were before.
        items.shuffle(&mut StdRng::from_seed(random()));
        items.sort_by_key(|&(cluster, _)| cluster);
        let (index, manifest, mut placed) = (self.index, self.manifest, Vec::new());
        let row_bytes = manifest.half.segment_bytes(1);
        let bytes = |(_, item): &(u32, Item)| row_bytes + sealed_bytes(&item.attachment);
        let clusters = items.chunk_by(|a, b| a.0 == b.0);
        let segments = clusters.flat_map(|items| cut(items, SEGMENT_BYTES, bytes));
        let segments = Vec::from_iter(segments.flat_map(|items| items.chunks(SEGMENT_ROWS_MAX)));
        for wave in cut(&segments, WAVE_BYTES, |items| items.iter().map(bytes).sum()) {
            let sealed: Vec<_> = wave
                .par_iter()
                .map(|items| seal(index, manifest, items))
                .collect();
            for (items, sealed) in wave.iter().zip(sealed) {
                let cluster = items[0].0 as usize;
                let first = self.push_segment(cluster, items, sealed)?;
                placed.extend(
                    (first..)
                        .zip(*items)
                        .map(|(row, (_, item))| (item.id, Place::new(cluster, row))),
                );
            }
        }
        Ok(placed)
    }

    /// Gives its first row.
    fn push_segment(
        &mut self,
        cluster: usize,
        items: &[(u32, Item)],
        sealed: Sealed,
    ) -> Result<usize, Error> {
        let rows = (self.rows.entry(cluster))
            .or_insert_with(|| self.manifest.clusters[cluster].entries.len());
        let after = std::mem::replace(rows, *rows + items.len());
        if *rows > CLUSTER_ROWS_MAX {
            return Err(Cause::ClusterFull.into());
        }
        let entries = items.iter().map(|(_, item)| Entry {
            id: item.id,
            gauge: item.row.gauge,
            has_attachment: !item.attachment.is_empty(),
            is_deleted: false,
        });
        let added = self.added.entry(cluster).or_insert_with(|| Added {
            first_row: after,
            segments: Vec::new(),
            entries: Vec::new(),
            note: Vec::new(),
        });
        match added.segments.is_empty() {
            true => added.note = sealed.encrypted.note,
            false => (self.manifest.half).join_notes(&mut added.note, &sealed.encrypted.note),
        }
        added.segments.push(sealed.segment);
        added.entries.extend(entries);
        self.push(Change::Append {
            cluster,
            after,
            rows: items.len(),
            ciphertext: sealed.encrypted.ciphertext,
            attachments: sealed.attachments,
        })?;
        Ok(after)
    }

    /// For rows that are deleted or replaced. Only a server that ranks is told of them.
    pub(super) fn hide(&mut self, mut places: Vec<Place>) -> Result<(), Error> {
        for place in &places {
            if let Some(added) = self.added.get_mut(&(place.cluster as usize))
                && let Some(row) = (place.row as usize).checked_sub(added.first_row)
            {
                added.entries[row].is_deleted = true;
            }
        }
        if !self.index.settings.backend.is_ranked_by_server() {
            return Ok(());
        }
        places.sort_unstable();
        places.dedup();
        places
            .chunk_by(|a, b| a.cluster == b.cluster)
            .try_for_each(|places| {
                self.push(Change::Delete {
                    cluster: places[0].cluster as usize,
                    rows: places.iter().map(|place| place.row as usize).collect(),
                })
            })
    }

    fn push(&mut self, change: Change) -> Result<(), Error> {
        let bytes = Part::HEAD_BYTES + self.change_bytes + change.bytes();
        if bytes > MESSAGE_BYTES_MAX || self.changes.len() == PART_CHANGES_MAX {
            let reply = (self.link).exchange(Route::Write, self.take_part(), &mut || {})?;
            require(reply.body == self.part.follows).map_err(Malformed::reply)?;
        }
        self.change_bytes += change.bytes();
        self.changes.push(change);
        Ok(())
    }

    fn take_part(&mut self) -> Vec<u8> {
        let message = (self.part).encode(self.index.keys.id, &std::mem::take(&mut self.changes));
        (self.part.number, self.change_bytes) = (self.part.number + 1, 0);
        message
    }

    pub(super) fn has_sent_parts(&self) -> bool {
        self.part.number > 0
    }

    pub(super) fn finish(mut self) -> Finished {
        self.record_added();
        self.part.is_last = true;
        Finished {
            last_part: (!self.changes.is_empty()).then(|| self.take_part()),
            edit: self.edit,
        }
    }
}

fn seal(index: &Index, manifest: &Manifest, items: &[(u32, Item)]) -> Sealed {
    let (salt, rows) = (
        random(),
        Vec::from_iter(items.iter().map(|(_, item)| &item.row)),
    );
    let (sealer, mut attachments) = (Sealer::new(&index.keys, &salt), Vec::new());
    for (row, (_, item)) in items.iter().enumerate() {
        sealer.seal(row, &item.attachment, &mut attachments);
    }
    Sealed {
        encrypted: manifest.half.encrypt(items[0].0 as usize, &salt, &rows),
        segment: Segment {
            salt,
            rows: rows.len(),
        },
        attachments,
    }
}

/// Pieces that each end with the item that brings them to `bytes`.
fn cut<T>(mut items: &[T], bytes: usize, size: impl Fn(&T) -> usize) -> impl Iterator<Item = &[T]> {
    std::iter::from_fn(move || {
        let mut total = 0;
        let below = items.iter().take_while(|item| {
            total += size(item);
            total < bytes
        });
        let count = items.len().min(below.count() + 1);
        items.split_off(..count).filter(|piece| !piece.is_empty())
    })
}
