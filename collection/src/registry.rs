//! A database's collections by name, and the names that are about to be taken.

use std::collections::{BTreeMap, HashSet};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use crate::engine::Engine;
use crate::error::Cause;
use crate::live::Live;
use crate::settings::check_name;
use crate::storage::Storage;
use crate::{Collection, lock};

pub(crate) struct Registry {
    pub(crate) storage: Arc<Storage>,
    /// Never held across I/O, so network threads may take it.
    names: Mutex<Names>,
}

#[derive(Default)]
struct Names {
    collections: BTreeMap<String, Arc<Live>>,
    claimed: HashSet<String>,
    last_number: u32,
    is_importing: bool,
}

impl Registry {
    pub(crate) fn new(storage: Arc<Storage>) -> Arc<Self> {
        let names = Mutex::default();
        Arc::new(Self { storage, names })
    }

    pub(crate) fn get(&self, name: &str) -> Option<Arc<Live>> {
        lock(&self.names).collections.get(name).cloned()
    }

    pub(crate) fn all(&self) -> Vec<(String, Arc<Live>)> {
        lock(&self.names).collections.clone().into_iter().collect()
    }

    /// Starts serving a collection that is on the volume.
    pub(crate) fn add(&self, name: &str, engine: Engine) -> Result<Collection, Cause> {
        let mut names = lock(&self.names);
        self.check_open()?;
        names.last_number = names.last_number.max(engine.number);
        let live = Live::start(engine);
        let collection = Collection::of(&live);
        names.collections.insert(name.into(), live);
        Ok(collection)
    }

    pub(crate) fn remove(&self, name: &str) {
        lock(&self.names).collections.remove(name);
    }

    /// Takes every collection out, and lets no more in.
    pub(crate) fn close(&self) -> Vec<Arc<Live>> {
        let mut names = lock(&self.names);
        self.storage.closing.store(true, Ordering::Relaxed);
        std::mem::take(&mut names.collections)
            .into_values()
            .collect()
    }

    pub(crate) fn check_open(&self) -> Result<(), Cause> {
        let is_closing = self.storage.closing.load(Ordering::Relaxed);
        (!is_closing).then_some(()).ok_or(Cause::Closed)
    }
}

/// The right to add a collection of some name, under a new number.
pub(crate) struct Claim {
    pub(crate) registry: Arc<Registry>,
    pub(crate) name: String,
    pub(crate) number: u32,
    is_import: bool,
}

impl Claim {
    /// One import runs at a time, since each takes all the memory that it can.
    pub(crate) fn new(
        registry: &Arc<Registry>,
        name: &str,
        is_import: bool,
    ) -> Result<Self, Cause> {
        check_name(name)?;
        let mut names = lock(&registry.names);
        registry.check_open()?;
        if names.collections.contains_key(name) {
            return Err(Cause::AlreadyExists(name.into()));
        }
        if is_import && names.is_importing {
            return Err(Cause::ImportRunning);
        }
        if !names.claimed.insert(name.into()) {
            return Err(Cause::AlreadyExists(name.into()));
        }
        names.is_importing |= is_import;
        names.last_number += 1;
        Ok(Self {
            registry: Arc::clone(registry),
            name: name.into(),
            number: names.last_number,
            is_import,
        })
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let mut names = lock(&self.registry.names);
        names.claimed.remove(&self.name);
        names.is_importing &= !self.is_import;
    }
}
