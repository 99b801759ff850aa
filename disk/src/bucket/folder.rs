//! One shard's part of a store, as one opening of it sees that.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Sender};
use std::thread;

use super::Store;
use crate::DiskError;

pub(super) struct Folder {
    pub(super) store: Store,
    pub(super) name: String,
    /// Someone else has the shard, or what is durable is no longer known.
    has_failed: AtomicBool,
    discarded: Sender<Vec<String>>,
}

impl Folder {
    pub(super) fn name_of(shard: u32) -> String {
        format!("shards/{shard}")
    }

    pub(super) fn new(store: &Store, shard: u32) -> Result<Self, DiskError> {
        let (discarded, batches) = mpsc::channel::<Vec<String>>();
        let sweeper = store.clone();
        let sweep = move || {
            while let Ok(mut names) = batches.recv() {
                names.extend(batches.try_iter().flatten());
                if let Err(error) = sweeper.delete(&names) {
                    tracing::warn!(
                        "shard {shard} leaves unused objects for a later sweep: {error}"
                    );
                }
            }
        };
        let started = thread::Builder::new().name("sweeper".into()).spawn(sweep);
        started.map_err(DiskError::io("start a thread for"))?;
        Ok(Self {
            store: store.clone(),
            name: Self::name_of(shard),
            has_failed: false.into(),
            discarded,
        })
    }

    /// Deletes these objects in the background.
    pub(super) fn discard(&self, names: Vec<String>) {
        if !names.is_empty() {
            let _ = self.discarded.send(names);
        }
    }

    pub(super) fn has_failed(&self) -> bool {
        self.has_failed.load(Ordering::SeqCst)
    }

    pub(super) fn check_writable(&self) -> Result<(), DiskError> {
        (!self.has_failed()).then_some(()).ok_or(DiskError::Fenced)
    }

    /// Makes a conditional write that changes what the shard holds. After one failure, all fail.
    pub(super) fn make_durable<T>(
        &self,
        write: impl FnOnce(&Store) -> Result<Option<T>, DiskError>,
    ) -> Result<T, DiskError> {
        self.check_writable()?;
        let outcome = write(&self.store).and_then(|won| won.ok_or(DiskError::Fenced));
        outcome.inspect_err(|_| self.has_failed.store(true, Ordering::SeqCst))
    }
}
