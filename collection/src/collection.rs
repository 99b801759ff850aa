//! The handle through which a collection is searched.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{self, SyncSender, TrySendError};
use std::thread::{self, JoinHandle};

use sottovec_annsearch::{Layout, Metric};
use sottovec_disk::StreamId;

use crate::error::Cause;
use crate::load::Room;
use crate::searcher::Searcher;
use crate::snapshot::Label;
use crate::worker::{LoadingFlag, Message, Request, Storage, Worker};
use crate::{Error, Hit, Query, Ticket};

/// Past this many waiting searches, more are refused as busy.
const MAX_WAITING_SEARCHES: usize = 1024;

/// A set of points. Clones refer to the same collection, and their searches share its batches.
#[derive(Clone)]
pub struct Collection {
    number: u32,
    pub(crate) layout: Layout,
    pub(crate) loading: Arc<LoadingFlag>,
    worker: SyncSender<Message>,
}

impl Collection {
    /// Starts the collection's thread, which loads the snapshot unless it is `loaded` already.
    pub(crate) fn start(
        label: &Label,
        snapshot: StreamId,
        storage: Arc<Storage>,
        room: Option<Room>,
        loaded: Option<Searcher>,
    ) -> (Self, Result<JoinHandle<()>, Cause>) {
        let (sender, inbox) = mpsc::sync_channel(MAX_WAITING_SEARCHES);
        let Label { number, layout, .. } = *label;
        let loading = Arc::new(LoadingFlag::default());
        loading.set(loaded.is_none());
        let collection = Self {
            number,
            layout,
            loading: loading.clone(),
            worker: sender,
        };
        let worker = Worker {
            number,
            layout,
            snapshot,
            storage,
            room,
            loading,
            inbox,
        };
        let thread = thread::Builder::new().name(format!("collection-{number}"));
        (
            collection,
            thread
                .spawn(move || worker.run(loaded))
                .map_err(Cause::Thread),
        )
    }

    /// The number that stands for this collection in logs.
    pub fn number(&self) -> u32 {
        self.number
    }

    /// How its points are scored.
    pub fn metric(&self) -> Metric {
        self.layout.metric()
    }

    /// The best points for `query`, best first: as many as its limit, if there are that many.
    pub fn search(&self, query: Query) -> Result<Vec<Hit>, Error> {
        let (sender, receiver) = mpsc::sync_channel(1);
        self.search_then(query, move |outcome| drop(sender.send(outcome)));
        receiver
            .recv()
            .unwrap_or_else(|_| Err(Cause::Closed.into()))
    }

    /// Like [`search`](Self::search), but returns at once. `done` usually runs on the collection's
    /// own thread, so it should only pass the outcome on.
    pub fn search_then(
        &self,
        query: Query,
        done: impl FnOnce(Result<Vec<Hit>, Error>) + Send + 'static,
    ) -> Ticket {
        let ticket = Ticket::new();
        // One caller's panic must not end the thread that serves them all.
        let reply = move |outcome| drop(catch_unwind(AssertUnwindSafe(|| done(outcome))));
        self.hand_in(Request {
            query,
            ticket: ticket.clone(),
            reply: Box::new(reply),
        });
        ticket
    }

    fn hand_in(&self, request: Request) {
        if let Err(cause) = request.query.check(self.layout.dimension()) {
            return request.refuse(cause);
        }
        if self.loading.get() {
            return request.refuse(Cause::Loading);
        }
        match self.worker.try_send(Message::Search(request)) {
            Err(TrySendError::Full(Message::Search(request))) => {
                request.refuse(Cause::TooManySearches);
            }
            Err(TrySendError::Disconnected(Message::Search(request))) => {
                request.refuse(Cause::Closed);
            }
            _ => {}
        }
    }

    /// Tells the thread to end after the searches that it has been given.
    pub(crate) fn close(&self) {
        // This fails only if it has ended already.
        let _ = self.worker.send(Message::Close);
    }
}
