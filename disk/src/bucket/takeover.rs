//! Taking a shard from whoever had it, who may be dead, frozen or still at work.
//!
//! An earlier holder makes something durable in two ways, and both are conditional writes. Its
//! commits end when the catalogue is written again. Its appends end at a *stop*: an empty object in
//! the place of an open log's next record.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use super::catalogue::{Catalogue, Entry};
use super::folder::Folder;
use super::objects::{Progress, object_name, parse_name, stem};
use super::requests::side_by_side;
use super::{Condition, Listing, ShardId};
use crate::{DiskError, PAGE_BYTES, VolumeKey};

/// How long an object is kept that the catalogue does not name. It may be a stop, which a frozen
/// holder has yet to meet, or all that is left of a commit that the store has lost.
const UNUSED_LIFE: Duration = Duration::from_secs(7 * 24 * 60 * 60);

/// The earlier holder may commit between the reading and the writing of the catalogue.
const ATTEMPTS: usize = 8;

/// Returns the catalogue, with every log closed, and its version.
pub(super) fn take_over(
    folder: &Folder,
    id: ShardId,
    key: &VolumeKey,
    is_entitled: impl Fn() -> bool,
) -> Result<(Catalogue, String), DiskError> {
    let store = &folder.store;
    let read = || match Catalogue::read(store, id.index, key)? {
        Some(found) if found.0.id == id => Ok(found),
        Some(_) => Err(DiskError::Damaged("the number of shards")),
        None => Err(DiskError::ObjectMissing(Catalogue::name(id.index))),
    };
    for _ in 0..ATTEMPTS {
        let (mut catalogue, version) = read()?;
        // This comes before the write, so it holds nothing of a later holder, however long this
        // process stalls.
        let listed = store.list(&folder.name)?;
        let survey = Survey::of(&folder.name, &listed, &catalogue);
        if let Some(seen) = survey.later_generation {
            if read()?.1 != version {
                continue;
            }
            let found = catalogue.epochs.head().generation;
            return Err(DiskError::OldCatalogue { found, seen });
        }
        // Whoever becomes entitled after this must write the catalogue that was read, so of the two
        // this one either fails or comes first.
        if !is_entitled() {
            break;
        }
        let Some(version) = catalogue.write(store, key, Condition::Version(&version))? else {
            continue;
        };
        let entries = catalogue.entries.iter_mut();
        let open = Vec::from_iter(entries.filter(|entry| entry.progress.is_open));
        let counts = side_by_side(open.len(), |place| stop(folder, open[place], &survey))?;
        for (entry, count) in open.into_iter().zip(counts) {
            let is_open = false;
            entry.progress = Progress { count, is_open };
        }
        folder.discard(survey.unused);
        return Ok((catalogue, version));
    }
    Err(DiskError::Fenced)
}

/// Ends a log, and returns its number of records.
fn stop(folder: &Folder, log: &Entry, survey: &Survey<'_>) -> Result<u32, DiskError> {
    let stem = stem(&folder.name, log.born, &log.salt);
    let listed = survey.records.get(&stem[..]).copied().unwrap_or(0);
    // Each record takes a page or more, and the first page is not for records.
    for number in listed.max(log.progress.count)..(log.room_bytes / PAGE_BYTES as u64) as u32 {
        let name = object_name(&stem, number);
        // A stop that is there already has the same bytes, and so counts as this one.
        if folder.store.put(&name, &[], Condition::Absent)?.is_some() {
            return Ok(number);
        }
    }
    Err(DiskError::Damaged("a log"))
}

/// What the objects in a folder say about its catalogue.
#[derive(Default)]
struct Survey<'a> {
    /// For each listed stem, one more than the number of its last object that is not a stop.
    records: HashMap<&'a str, u32>,
    /// What no catalogue will ever name again.
    unused: Vec<String>,
    /// That of an object which was made under a later catalogue.
    later_generation: Option<u64>,
}

impl<'a> Survey<'a> {
    fn of(folder: &str, listed: &'a [Listing], catalogue: &Catalogue) -> Self {
        let stem_of = |entry: &Entry| stem(folder, entry.born, &entry.salt);
        let named: HashSet<_> = catalogue.entries.iter().map(stem_of).collect();
        let generation = catalogue.epochs.head().generation;
        let now = listed.iter().map(|object| object.written).max();
        let mut survey = Self::default();
        for object in listed {
            let Some((stem, born, number)) = parse_name(folder, &object.name) else {
                continue;
            };
            let is_stop = object.bytes == 0;
            if born > generation {
                survey.later_generation = survey.later_generation.max(Some(born));
            } else if named.contains(stem) {
                let records = survey.records.entry(stem).or_default();
                *records = (*records).max(if is_stop { 0 } else { number.saturating_add(1) });
            } else if now > Some(object.written.saturating_add(UNUSED_LIFE)) {
                survey.unused.push(object.name.clone());
            }
        }
        // An older catalogue names what a merge has deleted, and not what took its place.
        let is_gone = |entry: &Entry| {
            entry.progress.count > 0 && !survey.records.contains_key(&stem_of(entry)[..])
        };
        if catalogue.entries.iter().any(is_gone) {
            survey.unused.clear();
        }
        survey
    }
}
