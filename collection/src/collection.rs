//! The handle through which a collection is read and written.

use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Weak, mpsc};

use sottovec_annsearch::{Layout, Metric};

use crate::engine::Task;
use crate::error::Cause;
use crate::export::Export;
use crate::live::{Live, Status};
use crate::query::{MAX_LIMIT, check_effort};
use crate::stored::Write;
use crate::{Error, Hit, Point, PointId, Query, Settings, Ticket};

/// A set of points. Clones refer to the same collection, and may be used from many threads: their
/// searches share ORAM batches, and their writes share syncs.
///
/// Requests act as if they ran one at a time. A write is all or nothing, and returns once it is
/// durable. If it fails with [`Internal`](crate::ErrorKind::Internal), it may still turn out to
/// have happened when the volume is next opened.
#[derive(Clone)]
pub struct Collection {
    number: u32,
    layout: Layout,
    status: Arc<Status>,
    /// Weak, so that a handle that is left over keeps neither memory nor the volume.
    live: Weak<Live>,
}

/// The state of a collection.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Info {
    /// The exact number of points. The host must not learn it.
    pub points: usize,
    /// The capacity class of the snapshot.
    pub capacity: usize,
    /// Whether the snapshot is in memory, and searched exactly.
    pub is_resident: bool,
    /// What [`Collection::set_effort`] has set.
    pub effort: Option<usize>,
}

impl Collection {
    pub(crate) fn of(live: &Arc<Live>) -> Self {
        Self {
            number: live.engine.number,
            layout: live.engine.layout,
            status: Arc::clone(&live.status),
            live: Arc::downgrade(live),
        }
    }

    /// The number that stands for this collection in logs.
    pub fn number(&self) -> u32 {
        self.number
    }

    /// How its points are scored.
    pub fn metric(&self) -> Metric {
        self.layout.metric()
    }

    /// What it was made with, defaults filled in.
    pub fn settings(&self) -> Settings {
        Settings::of(&self.layout)
    }

    /// Its state now. This does not touch the disk.
    pub fn info(&self) -> Result<Info, Error> {
        let engine = &self.loaded()?.engine;
        Ok(engine.view(|contents| Info {
            points: contents.points,
            capacity: contents.base.layout().capacity() as usize,
            is_resident: contents.base.oblivious().is_none(),
            effort: engine.effort().map(|effort| effort as usize),
        })?)
    }

    /// Stores the points, in place of any with their ids. If an id repeats, the last counts.
    pub fn upsert(&self, points: &[Point]) -> Result<(), Error> {
        let write = Write::upsert(&self.layout, points)?;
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

    /// Like [`search`](Self::search), but returns at once. `done` usually runs on the collection's
    /// own thread, so it should only pass the outcome on.
    pub fn search_then(
        &self,
        query: Query,
        done: impl FnOnce(Result<Vec<Hit>, Error>) + Send + 'static,
    ) -> Ticket {
        let checked = query.check(self.layout.dimension());
        self.hand_in(checked, Task::Search(query, Box::new(contained(done))))
    }

    /// The points with these ids, in this order, each once. Ids that no point has are left out.
    pub fn retrieve(&self, ids: Vec<PointId>) -> Result<Vec<Point>, Error> {
        wait_for(|done| self.retrieve_then(ids, done))
    }

    /// Is to [`retrieve`](Self::retrieve) what [`search_then`](Self::search_then) is to a search.
    pub fn retrieve_then(
        &self,
        ids: Vec<PointId>,
        done: impl FnOnce(Result<Vec<Point>, Error>) + Send + 'static,
    ) -> Ticket {
        let checked = match ids.len() {
            0 => {
                done(self.status.check_loaded().map(|()| Vec::new()));
                return Ticket::new();
            }
            1..=MAX_LIMIT => Ok(()),
            count => Err(Cause::IdCount(count)),
        };
        self.hand_in(checked, Task::Retrieve(ids, Box::new(contained(done))))
    }

    /// Shows `visit` every point as of now, while reads and writes go on, until it breaks.
    ///
    /// Among the points comes `None` as padding, so that the number of visits follows from public
    /// facts. Whatever leaves the machine should have a row for each.
    pub fn export(
        &self,
        visit: impl FnMut(Option<&Point>) -> ControlFlow<()>,
    ) -> Result<(), Error> {
        let export = Export::of(&self.loaded()?.engine)?;
        Ok(export.visit_all(visit)?)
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

    fn loaded(&self) -> Result<Arc<Live>, Error> {
        self.status.check_loaded()?;
        Ok(self.live.upgrade().ok_or(Cause::Closed)?)
    }
}

/// One caller's panic must not end the thread that serves them all.
fn contained<T>(done: impl FnOnce(T)) -> impl FnOnce(T) {
    move |outcome| drop(catch_unwind(AssertUnwindSafe(|| done(outcome))))
}

type Done<T> = Box<dyn FnOnce(Result<T, Error>) + Send>;

fn wait_for<T: Send + 'static>(start: impl FnOnce(Done<T>) -> Ticket) -> Result<T, Error> {
    let (sender, receiver) = mpsc::sync_channel(1);
    start(Box::new(move |outcome| drop(sender.send(outcome))));
    (receiver.recv()).unwrap_or_else(|_| Err(Cause::Closed.into()))
}
