//! The thread that loads a collection and serves its reads. On any failure of the ORAMs it
//! discards them and loads them anew.

use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use super::{Live, Phase, retry_pause};
use crate::engine::{Reader, Task};
use crate::error::Cause;
use crate::{Error, Ticket, lock};

pub(super) enum Message {
    /// Boxed, as the queue has room for a thousand from the start.
    Read(Box<Task>, Ticket),
    Close,
}

pub(super) struct Worker {
    pub(super) live: Arc<Live>,
    pub(super) inbox: Receiver<Message>,
}

impl Worker {
    pub(super) fn run(self) {
        let (mut is_loaded, mut failures) = (self.live.engine.is_loaded(), 0);
        loop {
            let loaded = if is_loaded { Ok(()) } else { self.load() };
            is_loaded = false;
            let flow = match loaded {
                Ok(()) => {
                    failures = 0;
                    self.live.status.set(Phase::Ready);
                    self.live.merge_if_due();
                    self.serve()
                }
                Err(_) if self.live.status.has_ended() => Break(()),
                Err(cause) => {
                    failures += 1;
                    self.refuse(
                        Cause::LoadFailed(cause.into()).into(),
                        retry_pause(failures),
                    )
                }
            };
            if flow.is_break() {
                return;
            }
        }
    }

    fn load(&self) -> Result<(), Cause> {
        let (live, engine) = (&self.live, &self.live.engine);
        let _turn = lock(&engine.storage.turn_to_load);
        live.check_wanted()?;
        let started = Instant::now();
        engine.load(&|_, _| live.check_wanted())?;
        let (number, elapsed) = (engine.number, started.elapsed());
        tracing::info!("collection {number} loaded in {elapsed:.1?}");
        Ok(())
    }

    /// Reads until the collection ends, or until the ORAMs fail and must be loaded anew.
    fn serve(&self) -> ControlFlow<()> {
        let (mut reader, mut flow) = (Reader::default(), Continue(()));
        while flow.is_continue() || !reader.is_idle() {
            if flow.is_continue() {
                flow = self.admit(&mut reader);
            }
            if let Err(cause) = reader.advance() {
                self.live.status.set(Phase::Healing);
                let error = Error::from(cause);
                tracing::error!("collection {}: {error}", self.live.engine.number);
                reader.fail_all(&error);
                break;
            }
        }
        flow
    }

    /// Starts the reads that are waiting, and waits for one if there is nothing else to do.
    fn admit(&self, reader: &mut Reader) -> ControlFlow<()> {
        while reader.has_room() {
            let message = if reader.is_idle() {
                Some(self.inbox.recv().unwrap_or(Message::Close))
            } else {
                self.inbox.try_recv().ok()
            };
            match message {
                Some(Message::Read(task, ticket)) if ticket.is_withdrawn() => {
                    task.refuse(Cause::Withdrawn);
                }
                Some(Message::Read(task, _)) if self.live.status.is_dropped() => {
                    task.refuse(Cause::Dropped);
                }
                Some(Message::Read(task, _)) => reader.start(&self.live.engine, *task),
                Some(Message::Close) => return Break(()),
                None => break,
            }
        }
        Continue(())
    }

    /// Answers every request with `error` for a while.
    fn refuse(&self, error: Error, pause: Duration) -> ControlFlow<()> {
        tracing::error!("collection {}: {error}", self.live.engine.number);
        self.live.status.set(Phase::Failed(error.clone()));
        loop {
            match self.inbox.recv_timeout(pause) {
                Ok(Message::Read(task, _)) => task.refuse(error.clone()),
                Err(RecvTimeoutError::Timeout) => return Continue(()),
                _ => return Break(()),
            }
        }
    }
}

impl Drop for Worker {
    /// However the thread ends, nobody is left waiting for it.
    fn drop(&mut self) {
        self.live.status.set(Phase::Closed);
        while let Ok(message) = self.inbox.try_recv() {
            if let Message::Read(task, _) = message {
                task.refuse(Cause::Closed);
            }
        }
    }
}
