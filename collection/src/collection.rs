//! The handle through which a collection is read and written.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, Weak, mpsc};

use sottovec_annsearch::{Layout, Metric};

use crate::engine::{Backlog, Engine, Reply, Task};
use crate::error::Cause;
use crate::heads::Published;
use crate::live::{Live, Status};
use crate::payload::PayloadClass;
use crate::point::prepared;
use crate::query::check_effort;
use crate::reading::check_id_count;
use crate::stored::Write;
use crate::{
    Error, Export, FieldPath, Filter, Hit, LogHead, Page, Patch, Point, PointId, Query, Retrieval,
    Scroll, Settings, Ticket, VectorUpdate, lock,
};

/// A set of points. Clones refer to the same collection, and may be used from many threads: their
/// searches share ORAM batches, and their writes share syncs.
///
/// Requests act as if they ran one at a time. A write is atomic, and returns once it is
/// durable. If it fails with [`Internal`](crate::ErrorKind::Internal), it may still turn out to
/// have happened when the volume is next opened.
///
/// Any method that can fail may wait for the disk, except those that end in `_then`. They return at
/// once, and their `done` usually runs on the collection's own thread, so it should only pass the
/// outcome on.
#[derive(Clone)]
pub struct Collection {
    number: u32,
    layout: Layout,
    notes: Arc<str>,
    status: Arc<Status>,
    /// These two outlast a drop, for the replies to the requests that it waited for.
    backlog: Arc<Mutex<Backlog>>,
    history: Arc<Published>,
    /// Weak, so that a handle that is left over keeps neither memory nor the volume.
    live: Weak<Live>,
    padding: Padding,
}

/// The least that an upsert or an update by ids shows the host, whatever it holds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Padding {
    /// The points that it names.
    pub points: usize,
    /// Its largest payload, with the sparse vectors.
    pub payload_bytes: usize,
}

/// The state of a collection.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Info {
    /// The exact number of points. The host must not learn it.
    pub points: usize,
    /// The capacity class of the snapshot.
    pub capacity: usize,
    /// The size that payloads are padded to.
    pub payload_class: usize,
    /// Whether the snapshot is in memory, and searched exactly.
    pub is_resident: bool,
    /// What [`Collection::set_effort`] has set.
    pub effort: Option<usize>,
    /// What [`Collection::index_field`] has indexed. The host must not learn this either.
    pub indexes: Vec<FieldIndex>,
}

/// The most that a collection can hold for now, going by what the host knows.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Bounds {
    /// The capacity class, or more if the writes since the last merge could have outgrown it.
    pub points: usize,
    /// The payload class.
    pub payload_bytes: usize,
}

/// A field that has been indexed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FieldIndex {
    /// Which field.
    pub field: FieldPath,
    /// The kind that it was given.
    pub kind: String,
    /// The number of points that have a value there.
    pub points: usize,
}

impl Collection {
    pub(crate) fn of(live: &Arc<Live>) -> Self {
        Self {
            number: live.engine.number,
            layout: live.engine.layout,
            notes: Arc::clone(&live.engine.notes),
            status: Arc::clone(&live.status),
            backlog: Arc::clone(&live.engine.backlog),
            history: Arc::clone(&live.engine.history),
            live: Arc::downgrade(live),
            padding: Padding::default(),
        }
    }

    /// A handle whose writes are padded, and so may name no point at all. A shard's part of a write
    /// then tells nothing of where the ids belong.
    #[doc(hidden)]
    #[must_use]
    pub fn padded(self, padding: Padding) -> Self {
        Self { padding, ..self }
    }

    /// The number that stands for this collection in logs.
    pub fn number(&self) -> u32 {
        self.number
    }

    /// How its points are scored.
    pub fn metric(&self) -> Metric {
        self.layout.metric()
    }

    /// The [notes](Settings::notes) that it was made with.
    pub fn notes(&self) -> &str {
        &self.notes
    }

    /// What it was made with, defaults filled in. For the size of payloads, see [`Info`].
    pub fn settings(&self) -> Settings {
        Settings {
            notes: self.notes().into(),
            ..Settings::of(&self.layout)
        }
    }

    /// Its state now.
    pub fn info(&self) -> Result<Info, Error> {
        self.while_awake(|engine| {
            let indexes = engine.indexes()?;
            engine.view(|contents| Info {
                points: contents.points,
                capacity: contents.base.layout().capacity() as usize,
                payload_class: contents.payload_class.bytes(),
                is_resident: contents.base.resident().is_some(),
                effort: engine.effort().map(|effort| effort as usize),
                indexes,
            })
        })
    }

    /// What a reply must be padded by. Take them after the read, which may have had to wake the
    /// collection. This does not touch the disk.
    #[doc(hidden)]
    pub fn bounds(&self) -> Bounds {
        let backlog = lock(&self.backlog);
        Bounds {
            points: backlog.points_max as usize,
            payload_bytes: backlog.payload_class.bytes(),
        }
    }

    /// Covers every write that has returned or been read. `None` if there has been none on this
    /// volume, or if the collection has not been used since it was opened.
    pub fn head(&self) -> Option<LogHead> {
        self.history.head(self.number)
    }

    /// Fails if the log lacks a record that `head` stood for. Check the database's head first.
    pub fn check_head(&self, head: &LogHead) -> Result<(), Error> {
        let check = || self.history.check(self.number, head);
        match check() {
            Some(outcome) => Ok(outcome?),
            None => self.while_awake(|_| check().unwrap_or(Err(Cause::Loading))),
        }
    }

    /// Stores the points, in place of any with their ids. If an id repeats, the last counts.
    pub fn upsert(&self, points: &[Point]) -> Result<(), Error> {
        let (count, class) = self.shown(points.len(), PayloadClass::default())?;
        let write = Write::padded_upsert(&self.layout, points, count, class)?;
        self.loaded()?.write(write)
    }

    /// Deletes the points with these ids, where there are any.
    pub fn delete(&self, ids: &[PointId]) -> Result<(), Error> {
        let write = Write::delete(ids)?;
        self.loaded()?.write(write)
    }

    /// Deletes every point. The capacity class stays.
    pub fn clear(&self) -> Result<(), Error> {
        self.loaded()?.write(Write::clear())
    }

    /// Deletes the points that match.
    pub fn delete_matching(&self, filter: &Filter) -> Result<(), Error> {
        match filter.is_empty() {
            true => self.clear(),
            false => (self.loaded()?).rewrite(|engine| engine.delete_matching(filter)),
        }
    }

    /// Changes the payloads of these points. If one does not exist, the others are changed all the
    /// same, and the error names it.
    pub fn patch(&self, ids: &[PointId], patch: &Patch) -> Result<(), Error> {
        self.update(ids, patch.class()?, |_, point| {
            point.payload = patch.apply(&point.payload)?;
            Ok(())
        })
    }

    /// Changes the payloads of the points that match. This takes a pass over all payloads, during
    /// which other writes wait.
    pub fn patch_matching(&self, filter: &Filter, patch: &Patch) -> Result<(), Error> {
        (self.loaded()?).rewrite(|engine| engine.patch_matching(filter, patch))
    }

    /// Changes the vectors of these points. A missing one is treated as in [`patch`](Self::patch).
    pub fn update_vectors(&self, updates: &[VectorUpdate]) -> Result<(), Error> {
        let mut class = PayloadClass::default();
        for (index, update) in updates.iter().enumerate() {
            (update.vector.iter()).try_for_each(|v| prepared(&self.layout, v, index).map(drop))?;
            class = class.max(PayloadClass::holding(update.sparse_vectors.bytes())?);
        }
        let ids: Vec<_> = updates.iter().map(|update| update.id).collect();
        self.update(&ids, class, |index, point| updates[index].apply(point))
    }

    /// Has filters on this field answered from memory from the start, also after a restart. Any
    /// field can be filtered without that. `kind` is only kept, for [`Info`].
    pub fn index_field(&self, field: &FieldPath, kind: &str) -> Result<(), Error> {
        self.while_awake(|engine| engine.index_field(field, kind))
    }

    /// Merges all that has been written into the snapshot, while reads and writes go on.
    pub fn compact(&self) -> Result<(), Error> {
        self.loaded()?.compact()
    }

    /// Sets, durably, the effort of a search for ten hits that names none. Other limits get it in
    /// proportion. `None` brings the default back.
    pub fn set_effort(&self, effort: Option<usize>) -> Result<(), Error> {
        check_effort(effort)?;
        let effort = effort.map(|effort| effort as u32);
        Ok(self.loaded()?.engine.set_effort(effort)?)
    }

    /// The best points for `query`, best first: as many as its limit, if there are that many.
    pub fn search(&self, query: Query) -> Result<Vec<Hit>, Error> {
        wait_for(|done| self.search_then(query, done))
    }

    /// Hands in a [`search`](Self::search).
    pub fn search_then(
        &self,
        query: Query,
        done: impl FnOnce(Result<Vec<Hit>, Error>) + Send + 'static,
    ) -> Ticket {
        let checked = query.check(self.layout.dimension());
        self.hand_in(checked, Task::Search(query, contained(done)))
    }

    /// The whole points with these ids, in this order, each once. Ids that no point has are left out.
    pub fn retrieve(&self, ids: Vec<PointId>) -> Result<Vec<Point>, Error> {
        wait_for(|done| self.retrieve_then(Retrieval::new(ids), done))
    }

    /// Hands in a retrieval, of whole points or of parts.
    pub fn retrieve_then(
        &self,
        retrieval: Retrieval,
        done: impl FnOnce(Result<Vec<Point>, Error>) + Send + 'static,
    ) -> Ticket {
        self.hand_in(
            retrieval.check(),
            Task::Retrieve(retrieval, contained(done)),
        )
    }

    /// A page of points, in the order of their ids.
    pub fn scroll(&self, scroll: Scroll) -> Result<Page, Error> {
        wait_for(|done| self.scroll_then(scroll, done))
    }

    /// Hands in a [`scroll`](Self::scroll).
    pub fn scroll_then(
        &self,
        scroll: Scroll,
        done: impl FnOnce(Result<Page, Error>) + Send + 'static,
    ) -> Ticket {
        self.hand_in(scroll.check(), Task::Scroll(scroll, contained(done)))
    }

    /// The exact number of points that match. The default filter matches all.
    pub fn count(&self, filter: Filter) -> Result<usize, Error> {
        wait_for(|done| self.count_then(filter, done))
    }

    /// Hands in a [`count`](Self::count).
    pub fn count_then(
        &self,
        filter: Filter,
        done: impl FnOnce(Result<usize, Error>) + Send + 'static,
    ) -> Ticket {
        self.hand_in(Ok(()), Task::Count(filter, contained(done)))
    }

    /// Every point as of now, to be read while other reads and writes go on.
    pub fn export(&self) -> Result<Export, Error> {
        self.while_awake(Export::of)
    }

    fn update(
        &self,
        ids: &[PointId],
        class: PayloadClass,
        change: impl Fn(usize, &mut Point) -> Result<(), Cause>,
    ) -> Result<(), Error> {
        check_id_count(ids.len())?;
        self.status.check_readable()?;
        let shown = self.shown(ids.len(), class)?;
        (self.loaded()?).rewrite(|engine| engine.update(ids, shown, &change))
    }

    /// The number of points and the payload class of a write, with its padding.
    fn shown(&self, points: usize, class: PayloadClass) -> Result<(usize, PayloadClass), Cause> {
        let least = PayloadClass::holding(self.padding.payload_bytes)?;
        Ok((points.max(self.padding.points), class.max(least)))
    }

    fn hand_in(&self, checked: Result<(), Cause>, task: Task) -> Ticket {
        let ticket = Ticket::new();
        let ready = (checked.map_err(Error::from)).and_then(|()| self.status.check_readable());
        match ready.and_then(|()| self.loaded()) {
            Ok(live) => live.read(task, ticket.clone()),
            Err(error) => task.refuse(error),
        }
        ticket
    }

    fn while_awake<T>(&self, work: impl FnOnce(&Engine) -> Result<T, Cause>) -> Result<T, Error> {
        let live = self.loaded()?;
        let _awake = live.wake()?;
        Ok(work(&live.engine)?)
    }

    fn loaded(&self) -> Result<Arc<Live>, Error> {
        self.status.check_loaded()?;
        Ok(self.live.upgrade().ok_or(Cause::Closed)?)
    }
}

/// One caller's panic must not end the thread that serves them all.
fn contained<T>(done: impl FnOnce(Result<T, Error>) + Send + 'static) -> Reply<T> {
    Box::new(move |outcome| drop(catch_unwind(AssertUnwindSafe(|| done(outcome)))))
}

fn wait_for<T: Send + 'static>(start: impl FnOnce(Reply<T>) -> Ticket) -> Result<T, Error> {
    let (sender, receiver) = mpsc::sync_channel(1);
    start(Box::new(move |outcome| drop(sender.send(outcome))));
    (receiver.recv()).unwrap_or_else(|_| Err(Cause::Closed.into()))
}
