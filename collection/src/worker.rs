//! The thread that owns a collection's ORAMs: it loads them, searches them, and on any failure
//! discards them and loads them anew.

use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Receiver;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use sottovec_annsearch::Layout;
use sottovec_disk::{Scratch, StreamId, Streams};

use crate::error::Cause;
use crate::load::{Room, Shapes, load_snapshot};
use crate::searcher::{Reply, Searcher};
use crate::{Error, Query, Ticket, lock};

/// After a failed load, a search starts the next one only after a pause, which doubles.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

/// What a database's collections share.
pub(crate) struct Storage {
    pub(crate) streams: Arc<dyn Streams>,
    pub(crate) scratch: Arc<dyn Scratch>,
    /// Held during a load, so that only one has bins, besides an import.
    pub(crate) turn_to_load: Mutex<()>,
    pub(crate) closing: AtomicBool,
}

impl Storage {
    pub(crate) fn room_for(&self, layout: &Layout) -> Result<Room, Cause> {
        Ok(Shapes::new(layout)?.allocate(&*self.scratch)?)
    }
}

pub(crate) enum Message {
    Search(Request),
    Close,
}

/// A search that has not started.
pub(crate) struct Request {
    pub(crate) query: Query,
    pub(crate) ticket: Ticket,
    pub(crate) reply: Reply,
}

impl Request {
    pub(crate) fn refuse(self, error: impl Into<Error>) {
        (self.reply)(Err(error.into()));
    }
}

/// Whether a collection is being loaded.
#[derive(Default)]
pub(crate) struct LoadingFlag {
    raised: Mutex<bool>,
    changed: Condvar,
}

impl LoadingFlag {
    pub(crate) fn set(&self, raised: bool) {
        *lock(&self.raised) = raised;
        self.changed.notify_all();
    }

    pub(crate) fn get(&self) -> bool {
        *lock(&self.raised)
    }

    pub(crate) fn wait_until_lowered(&self) {
        let lowered = self
            .changed
            .wait_while(lock(&self.raised), |raised| *raised);
        drop(lowered.unwrap_or_else(PoisonError::into_inner));
    }
}

pub(crate) struct Worker {
    pub(crate) number: u32,
    pub(crate) layout: Layout,
    pub(crate) snapshot: StreamId,
    pub(crate) storage: Arc<Storage>,
    pub(crate) room: Option<Room>,
    pub(crate) loading: Arc<LoadingFlag>,
    pub(crate) inbox: Receiver<Message>,
}

impl Worker {
    pub(crate) fn run(mut self, mut loaded: Option<Searcher>) {
        let mut pause = FIRST_PAUSE;
        loop {
            let outcome = loaded.take().map_or_else(|| self.load(), Ok);
            self.loading.set(false);
            let flow = match outcome {
                Ok(searcher) => {
                    pause = FIRST_PAUSE;
                    self.serve(searcher)
                }
                Err(Cause::Closed) => Break(()),
                Err(cause) => {
                    let retry_at = Instant::now() + pause;
                    pause = LONGEST_PAUSE.min(2 * pause);
                    self.refuse(Cause::LoadFailed(cause.into()).into(), retry_at)
                }
            };
            if flow.is_break() {
                return;
            }
        }
    }

    fn load(&mut self) -> Result<Searcher, Cause> {
        let Storage {
            streams,
            scratch,
            turn_to_load,
            closing,
        } = &*self.storage;
        let _turn = lock(turn_to_load);
        if closing.load(Ordering::Relaxed) {
            return Err(Cause::Closed);
        }
        let started = Instant::now();
        let room = (self.room.take()).map_or_else(|| self.storage.room_for(&self.layout), Ok)?;
        let orams = self.room.insert(room).reserve(&**scratch)?;
        let searcher = load_snapshot(orams, &self.layout, streams.read(self.snapshot)?, closing)?;
        tracing::info!(
            "collection {} loaded in {:.1?}",
            self.number,
            started.elapsed()
        );
        Ok(searcher)
    }

    /// Searches until the database closes, or until the ORAMs fail and must be loaded anew.
    fn serve(&self, mut searcher: Searcher) -> ControlFlow<()> {
        let mut flow = Continue(());
        while flow.is_continue() || !searcher.is_idle() {
            if flow.is_continue() {
                flow = self.admit(&mut searcher);
            }
            if let Err(cause) = searcher.advance() {
                self.loading.set(true);
                let error = Error::from(Cause::SearchFailed(cause));
                tracing::error!("collection {}: {error}", self.number);
                searcher
                    .discard()
                    .into_iter()
                    .for_each(|reply| reply(Err(error.clone())));
                break;
            }
        }
        flow
    }

    /// Starts the searches that are waiting, and waits for one if there is nothing else to do.
    fn admit(&self, searcher: &mut Searcher) -> ControlFlow<()> {
        while searcher.has_room() {
            let message = if searcher.is_idle() {
                Some(self.inbox.recv().unwrap_or(Message::Close))
            } else {
                self.inbox.try_recv().ok()
            };
            match message {
                Some(Message::Search(request)) if request.ticket.is_withdrawn() => {
                    request.refuse(Cause::Withdrawn);
                }
                Some(Message::Search(request)) => searcher.start(&request.query, request.reply),
                Some(Message::Close) => return Break(()),
                None => break,
            }
        }
        Continue(())
    }

    /// Answers searches with `error`, until one arrives after `retry_at`.
    fn refuse(&self, error: Error, retry_at: Instant) -> ControlFlow<()> {
        tracing::error!("collection {}: {error}", self.number);
        while let Ok(Message::Search(request)) = self.inbox.recv() {
            let retry = Instant::now() >= retry_at;
            self.loading.set(retry);
            request.refuse(error.clone());
            if retry {
                return Continue(());
            }
        }
        Break(())
    }
}

impl Drop for Worker {
    /// However the thread ends, nobody is left waiting for it.
    fn drop(&mut self) {
        self.loading.set(false);
        while let Ok(message) = self.inbox.try_recv() {
            if let Message::Search(request) = message {
                request.refuse(Cause::Closed);
            }
        }
    }
}
