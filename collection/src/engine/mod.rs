//! One collection's whole logic, with no clock and no thread that outlives a call: loading, writing and merging here,
//! and reading in [`Reader`]. The three may run at once. `live` gives them threads, and the
//! simulation interleaves them under a seed.

mod journal;
mod reader;

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use sottovec_annsearch::Layout;
use sottovec_disk::Change;

pub(crate) use self::journal::{Backlog, Journal, segment_cost};
pub(crate) use self::reader::{Reader, Task};
use crate::budget::Booking;
use crate::contents::{Base, Contents};
use crate::error::Cause;
use crate::lock;
use crate::merge::Merge;
use crate::plan::{Plan, Tally};
use crate::progress::Report;
use crate::settings::check_points;
use crate::storage::Storage;
use crate::stored::{Descriptor, Edit, Snapshot, Stored};

pub(crate) struct Engine {
    pub(crate) number: u32,
    /// The collection's settings. Its capacity and lists may have changed since.
    pub(crate) layout: Layout,
    pub(crate) storage: Arc<Storage>,
    /// Held across I/O, and by everything that changes `contents`. It is locked first.
    journal: Mutex<Journal>,
    /// Never held across I/O. `None` until the collection is loaded.
    contents: RwLock<Option<Contents>>,
    /// The journal's, for readers. 0 stands for none.
    effort: AtomicU32,
}

impl Engine {
    /// Takes over a listed collection, with the room that has been booked for it so far, and with
    /// its snapshot if that is `loaded` and there is no log.
    pub(crate) fn new(
        storage: &Arc<Storage>,
        stored: Stored,
        booking: Booking,
        loaded: Option<Base>,
    ) -> Result<Self, Cause> {
        let descriptor = &stored.snapshot.descriptor;
        Ok(Self {
            number: descriptor.number,
            layout: descriptor.layout,
            effort: descriptor.effort.unwrap_or(0).into(),
            journal: Mutex::new(Journal::new(Arc::clone(storage), stored, booking)?),
            contents: RwLock::new(loaded.map(Contents::new)),
            storage: Arc::clone(storage),
        })
    }

    /// Makes an empty collection.
    pub(crate) fn create(storage: &Arc<Storage>, descriptor: Descriptor) -> Result<Self, Cause> {
        let mut booking = Booking::new(&storage.budget);
        booking.resize(Journal::cost_of(&descriptor, storage)?)?;
        let base = Base::load(Snapshot::empty(descriptor, storage)?, storage, &|_, _| {
            Ok(())
        })?;
        Self::list(storage, base, booking)
    }

    /// Commits a new collection that consists of this snapshot.
    pub(crate) fn list(
        storage: &Arc<Storage>,
        base: Base,
        booking: Booking,
    ) -> Result<Self, Cause> {
        let stored = Stored {
            snapshot: base.snapshot.clone(),
            segments: Vec::new(),
        };
        let mut change = Change::default();
        stored.list(&mut change);
        let engine = Self::new(storage, stored, booking, Some(base))?;
        storage.streams.commit(change)?;
        Ok(engine)
    }

    pub(crate) fn is_loaded(&self) -> bool {
        self.view(|_| ()).is_ok()
    }

    /// Loads the snapshot and replays the log, or else only ORAMs that have been discarded.
    pub(crate) fn load(&self, report: Report<'_>) -> Result<(), Cause> {
        if let Ok(base) = self.view(|contents| Arc::clone(&contents.base)) {
            return base.heal(&self.storage, report);
        }
        lock(&self.journal).book_for_loading()?;
        let Stored { snapshot, segments } = self.pin()?;
        let mut contents = Contents::new(Base::load(snapshot, &self.storage, report)?);
        let (mut tally, mut counts) = (Tally::default(), Vec::new());
        for segment in &segments {
            let records = segment.stream.read_log(segment.records)?;
            for record in &records {
                let edits = Edit::decode(record, self.layout.dimension())?;
                tally = tally.with(record, &edits);
                contents.apply(&edits);
            }
            counts.push(records.len() as u32);
        }
        while let Some(sketched) = contents.active.sketch() {
            contents.active.add_sketches(&sketched);
        }
        let mut journal = lock(&self.journal);
        journal.replayed(tally, &counts)?;
        *(self.contents.write()).unwrap_or_else(PoisonError::into_inner) = Some(contents);
        Ok(())
    }

    /// Makes a log record durable, and then visible, whole or not at all.
    pub(crate) fn write(&self, record: &[u8]) -> Result<(), Cause> {
        let edits = Edit::decode(record, self.layout.dimension())?;
        let mut journal = lock(&self.journal);
        let upserts = Tally::default().with(record, &edits).upserts as usize;
        self.view(|contents| check_points(contents.points + upserts))??;
        journal.append(record, &edits)?;
        self.edit(|contents| contents.apply(&edits))?;
        while let Some(sketched) = self.view(|contents| contents.active.sketch())? {
            self.edit(|contents| contents.active.add_sketches(&sketched))?;
        }
        Ok(())
    }

    /// Merges the writes so far into a new snapshot, or those of a merge that failed. Only one
    /// call may run at a time. After an error the collection is as it was.
    pub(crate) fn merge(&self, report: Report<'_>) -> Result<(), Cause> {
        let mut journal = lock(&self.journal);
        if !journal.has_work_to_merge() {
            return Ok(());
        }
        self.view(|_| ())?;
        let tally = match journal.frozen() {
            Some(tally) => tally,
            None => {
                let tally = journal.freeze()?;
                self.edit(Contents::freeze)?;
                tally
            }
        };
        let old = journal.snapshot().clone();
        // After a failure, later writes may have killed more points. Leaving those out is right
        // too, as the log keeps these writes.
        let (dead, rows, points) = self.view(|contents| {
            let frozen = contents.frozen.as_ref().expect("frozen with the journal");
            let points = contents.points - contents.active.rows.live().count();
            (Arc::clone(&contents.dead), frozen.rows.clone(), points)
        })?;
        drop(journal);

        let merge = Merge {
            old: &old,
            is_dead: &|slot, _| dead.contains(slot),
            new_points: rows.live().collect(),
            plan: Plan::new(
                &old.descriptor,
                &tally,
                points as u64,
                &self.storage.options,
            )?,
            storage: &self.storage,
            report,
        };
        let merged = Base::load(merge.run()?, &self.storage, report)?;
        drop((old, rows));
        self.install(merged)
    }

    fn install(&self, merged: Base) -> Result<(), Cause> {
        let mut journal = lock(&self.journal);
        let replaced = journal.install(merged.snapshot.clone())?;
        let dead = Arc::new(self.view(|contents| contents.dead_in(&merged))?);
        let unloaded = self.edit(|contents| {
            contents.dead = dead;
            let base = std::mem::replace(&mut contents.base, Arc::new(merged));
            (base, contents.frozen.take())
        })?;
        // Freeing gigabytes takes a while, and must not hold up the writes.
        drop(journal);
        drop((replaced, unloaded));
        lock(&self.journal).settle()
    }

    pub(crate) fn backlog(&self) -> Backlog {
        lock(&self.journal).backlog()
    }

    pub(crate) fn has_work_to_merge(&self) -> bool {
        lock(&self.journal).has_work_to_merge()
    }

    pub(crate) fn pin(&self) -> Result<Stored, Cause> {
        lock(&self.journal).pin()
    }

    pub(crate) fn remove(&self) -> Result<(), Cause> {
        lock(&self.journal).remove()
    }

    pub(crate) fn effort(&self) -> Option<u32> {
        Some(self.effort.load(Ordering::Relaxed)).filter(|&effort| effort != 0)
    }

    pub(crate) fn set_effort(&self, effort: Option<u32>) -> Result<(), Cause> {
        let mut journal = lock(&self.journal);
        journal.set_effort(effort)?;
        self.effort.store(effort.unwrap_or(0), Ordering::Relaxed);
        Ok(())
    }

    /// Looks at the collection between two writes.
    pub(crate) fn view<T>(&self, look: impl FnOnce(&Contents) -> T) -> Result<T, Cause> {
        let contents = self.contents.read().unwrap_or_else(PoisonError::into_inner);
        contents.as_ref().map(look).ok_or(Cause::Loading)
    }

    fn edit<T>(&self, change: impl FnOnce(&mut Contents) -> T) -> Result<T, Cause> {
        let mut contents = (self.contents.write()).unwrap_or_else(PoisonError::into_inner);
        contents.as_mut().map(change).ok_or(Cause::Loading)
    }
}
