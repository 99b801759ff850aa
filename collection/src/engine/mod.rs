//! One collection's whole logic, with no clock and no thread that outlives a call. Loading, parking
//! and merging are here, and reading is in [`Reader`]. Reads, writes and a merge may run at once.
//! `live` gives them threads, and the simulation interleaves them under a seed.

mod filtering;
mod footprint;
mod journal;
mod lookup;
pub(crate) mod mmr;
mod reader;
mod search;
mod writing;

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockWriteGuard};

use sottovec_annsearch::Layout;
use sottovec_disk::Change;

pub(crate) use self::filtering::MAX_INDEXES;
pub(crate) use self::footprint::{
    LISTING_COST, PARKABLE_BYTES_MAX, loaded_cost, new_collection_cost, segment_cost, stored_cost,
    streams_cost,
};
pub(crate) use self::journal::Backlog;
use self::journal::Journal;
pub(crate) use self::reader::{Reader, Reply, Task};
use crate::budget::{Booking, InUse, Parkable, Usage};
use crate::contents::{Base, Contents, Origins};
use crate::error::Cause;
use crate::heads::Published;
use crate::merge::Merge;
use crate::plan::{Plan, Tally};
use crate::progress::Report;
use crate::storage::Storage;
use crate::stored::{Descriptor, Edit, Manifest, Snapshot, Stored};
use crate::{FieldPath, lock, try_lock};

pub(crate) struct Engine {
    pub(crate) number: u32,
    /// The collection's settings. Its capacity and lists may have changed since.
    pub(crate) layout: Layout,
    pub(crate) notes: Arc<str>,
    pub(crate) storage: Arc<Storage>,
    /// Held by everything that changes `contents`, also across its I/O. It is locked first.
    turn: Mutex<Turn>,
    /// Held across appends and commits. It is locked second.
    journal: Mutex<Journal>,
    /// The journal's, so that writers can join the next sync while this one runs.
    pub(crate) backlog: Arc<Mutex<Backlog>>,
    pub(crate) history: Arc<Published>,
    /// `None` until the collection is loaded, and while it is parked.
    contents: RwLock<Option<Contents>>,
    usage: Arc<Usage>,
    /// The journal's, for readers. 0 stands for none.
    effort: AtomicU32,
    is_removed: AtomicBool,
}

/// The right to change a collection, and what it remembers of its fields while it is parked.
struct Turn {
    manifest: Manifest,
    /// Those that have columns, oldest first.
    fields: Vec<FieldPath>,
}

impl Engine {
    /// Takes over a listed collection, with the room that has been booked for it so far, and with
    /// its snapshot if that is `loaded` and there is no log.
    pub(crate) fn new(
        storage: &Arc<Storage>,
        stored: Stored,
        manifest: Manifest,
        booking: Booking,
        loaded: Option<Base>,
    ) -> Result<Arc<Self>, Cause> {
        let descriptor = stored.descriptor().clone();
        let journal = Journal::new(Arc::clone(storage), stored, booking, loaded.is_some())?;
        let engine = Arc::new(Self {
            number: descriptor.number,
            layout: descriptor.layout,
            notes: manifest.notes.as_str().into(),
            effort: descriptor.effort.unwrap_or(0).into(),
            turn: Mutex::new(Turn {
                fields: manifest.indexes.keys().cloned().collect(),
                manifest,
            }),
            is_removed: false.into(),
            backlog: Arc::new(Mutex::new(journal.backlog())),
            history: Arc::new(Published::new(journal.history())),
            journal: Mutex::new(journal),
            contents: RwLock::new(loaded.map(|base| Contents::new(base, storage.budget.pool()))),
            usage: Arc::default(),
            storage: Arc::clone(storage),
        });
        Ok(engine)
    }

    /// Makes an empty collection.
    pub(crate) fn create(
        storage: &Arc<Storage>,
        descriptor: Descriptor,
        manifest: Manifest,
    ) -> Result<Arc<Self>, Cause> {
        let mut booking = Booking::new(&storage.budget);
        booking.resize(new_collection_cost(&descriptor, &storage.options)?)?;
        let snapshot = Snapshot::empty(descriptor, storage)?;
        let base = Base::load(snapshot, storage, &|_, _| Ok(()))?;
        Self::list(storage, base, manifest, booking)
    }

    /// Commits a new collection that consists of this snapshot.
    pub(crate) fn list(
        storage: &Arc<Storage>,
        base: Base,
        manifest: Manifest,
        booking: Booking,
    ) -> Result<Arc<Self>, Cause> {
        let stored = Stored::new(manifest.store(storage)?, base.snapshot.clone(), Vec::new());
        let mut change = Change::default();
        stored.list(&mut change);
        let engine = Self::new(storage, stored, manifest, booking, Some(base))?;
        storage.commit(change)?;
        engine.offer_to_park();
        Ok(engine)
    }

    pub(crate) fn is_loaded(&self) -> bool {
        self.view(|_| ()).is_ok()
    }

    /// Whether it loads so fast that a request can wait for that.
    pub(crate) fn is_parkable(&self) -> bool {
        lock(&self.journal).is_parkable()
    }

    /// Keeps it from being parked, though it may be parked already.
    pub(crate) fn hold(&self) -> InUse {
        self.storage.budget.parking().start_using(&self.usage)
    }

    /// Loads the snapshot and replays the log, unless that has been done.
    pub(crate) fn load(self: &Arc<Self>, report: Report<'_>) -> Result<(), Cause> {
        let mut turn = lock(&self.turn);
        if self.is_loaded() {
            return Ok(());
        }
        let book = |columns| self.with_journal(|journal| journal.book_for_waking(columns));
        if book(turn.fields.len()).is_err() {
            // Filters do without columns.
            book(0)?;
            turn.fields.clear();
        }
        let contents = self.read_contents(&turn.fields, report);
        let contents = contents.inspect_err(|_| self.with_journal(Journal::note_parked))?;
        *self.contents_mut() = Some(contents);
        self.offer_to_park();
        Ok(())
    }

    fn read_contents(&self, fields: &[FieldPath], report: Report<'_>) -> Result<Contents, Cause> {
        let stored = self.pin()?;
        let base = Base::load(stored.snapshot, &self.storage, report)?;
        let mut contents = Contents::new(base, self.storage.budget.pool());
        let (mut tally, mut last_records) = (Tally::default(), 0);
        for segment in &stored.segments {
            let records = segment.stream.read_log(segment.records)?;
            for record in &records {
                let edits = Edit::decode(record, self.layout.dimension())?;
                tally = tally.with(record, &edits);
                contents.apply(edits);
            }
            last_records = records.len() as u32;
        }
        while let Some(sketched) = contents.active.sketch() {
            contents.active.add_sketches(&sketched);
        }
        contents.columns = contents.make_columns(fields, &|| self.check_wanted())?;
        self.with_journal(|journal| journal.replayed(tally, last_records))?;
        Ok(contents)
    }

    fn offer_to_park(self: &Arc<Self>) {
        let (parking, this) = (self.storage.budget.parking(), Arc::downgrade(self));
        parking.enter(&self.usage, this);
    }

    /// Loads the ORAMs anew, if they have been discarded.
    pub(crate) fn heal(&self, report: Report<'_>) -> Result<(), Cause> {
        self.base()?.heal(&self.storage, report)
    }

    /// Must follow a thread's last read, before the thread ends.
    pub(crate) fn settle(&self) {
        self.base().iter().for_each(|base| base.settle());
    }

    fn base(&self) -> Result<Arc<Base>, Cause> {
        self.view(|contents| Arc::clone(&contents.base))
    }

    /// Merges the writes so far into a new snapshot, or those of a merge that failed. Only one
    /// call may run at a time. After an error the collection is as it was.
    pub(crate) fn merge(&self, report: Report<'_>) -> Result<(), Cause> {
        let mut turn = lock(&self.turn);
        if !self.has_work_to_merge() {
            return Ok(());
        }
        let tally = self.freeze(&mut turn)?;
        let old = lock(&self.journal).snapshot().clone();
        let (rows, dead, overlay, points) = self.view(|contents| {
            let frozen = contents.frozen.as_ref().expect("frozen with the journal");
            let (rows, dead) = (frozen.delta.points.clone(), Arc::clone(&frozen.dead));
            (rows, dead, frozen.overlay.clone(), frozen.points as u64)
        })?;
        drop(turn);

        let new_points = rows.rows().filter(|row| !dead.contains(row.position));
        let merge = Merge {
            old: &old,
            is_dead: &|slot, _| dead.contains(slot),
            new_points: new_points.collect(),
            overlay: &overlay,
            plan: Plan::new(&old.descriptor, &tally, points, &self.storage.options)?,
            storage: &self.storage,
            report,
        };
        let (merged, origins) = merge.run()?;
        drop((old, rows));
        self.install(Base::load(merged, &self.storage, report)?, origins)
    }

    /// Returns the writes that are set aside, which a merge that failed may have done already.
    fn freeze(&self, turn: &mut Turn) -> Result<Tally, Cause> {
        self.view(|_| ())?;
        if let Some(tally) = lock(&self.journal).frozen() {
            return Ok(tally);
        }
        let tally = self.making_room(turn, Journal::freeze)?;
        self.edit(Contents::freeze).map(|()| tally)
    }

    fn install(&self, merged: Base, origins: Origins) -> Result<(), Cause> {
        let turn = lock(&self.turn);
        let rebased = self.view(|contents| contents.rebase(origins))?;
        let replaced = self.with_journal(|journal| journal.install(merged.snapshot.clone()))?;
        let unloaded = self.edit(|contents| contents.install(merged, rebased))?;
        // Freeing gigabytes takes a while, and must not hold up the writes.
        drop(turn);
        drop((replaced, unloaded));
        self.with_journal(Journal::settle)
    }

    pub(crate) fn backlog(&self) -> Backlog {
        *lock(&self.backlog)
    }

    pub(crate) fn has_work_to_merge(&self) -> bool {
        lock(&self.journal).has_work_to_merge()
    }

    /// The collection as of now.
    pub(crate) fn pin(&self) -> Result<Stored, Cause> {
        lock(&self.journal).pin()
    }

    pub(crate) fn remove(&self) -> Result<(), Cause> {
        lock(&self.journal).remove()?;
        self.is_removed.store(true, Ordering::Relaxed);
        Ok(())
    }

    fn check_wanted(&self) -> Result<(), Cause> {
        match self.is_removed.load(Ordering::Relaxed) {
            true => Err(Cause::Dropped),
            false => self.storage.check_open(),
        }
    }

    /// For whatever may change the backlog or the history.
    fn with_journal<T>(&self, change: impl FnOnce(&mut Journal) -> T) -> T {
        let mut journal = lock(&self.journal);
        let outcome = change(&mut journal);
        *lock(&self.backlog) = journal.backlog();
        self.history.set(journal.history());
        outcome
    }

    /// The same, for a change that columns make way for if memory is short.
    fn making_room<T>(
        &self,
        turn: &mut Turn,
        change: impl Fn(&mut Journal) -> Result<T, Cause>,
    ) -> Result<T, Cause> {
        match self.with_journal(&change) {
            Err(cause) if cause.is_lack_of_memory() && self.shed_columns(turn)? => {
                self.with_journal(change)
            }
            outcome => outcome,
        }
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

    /// Looks at the collection between two writes. Unless the caller has the turn, writes wait for
    /// `look`, and reads for them, so it must be brief.
    pub(crate) fn view<T>(&self, look: impl FnOnce(&Contents) -> T) -> Result<T, Cause> {
        let contents = self.contents.read().unwrap_or_else(PoisonError::into_inner);
        contents.as_ref().map(look).ok_or(Cause::Loading)
    }

    fn edit<T>(&self, change: impl FnOnce(&mut Contents) -> T) -> Result<T, Cause> {
        (self.contents_mut().as_mut().map(change)).ok_or(Cause::Loading)
    }

    fn contents_mut(&self) -> RwLockWriteGuard<'_, Option<Contents>> {
        (self.contents.write()).unwrap_or_else(PoisonError::into_inner)
    }
}

impl Parkable for Engine {
    fn park(&self) -> bool {
        let Some(_turn) = try_lock(&self.turn) else {
            return false;
        };
        if !try_lock(&self.journal).is_some_and(|journal| journal.is_parkable()) {
            return false;
        }
        // A user announces itself first and looks for the contents then, so one of us sees the other.
        let contents = self.contents_mut().take_if(|_| self.usage.is_idle());
        let Some(contents) = contents else {
            return false;
        };
        drop(contents);
        self.with_journal(Journal::note_parked);
        self.storage.budget.parking().leave(&self.usage);
        tracing::debug!("collection {} parked", self.number);
        true
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.storage.budget.parking().leave(&self.usage);
    }
}
