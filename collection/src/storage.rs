//! What the collections of one tenant share.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock};
use std::thread;
use std::time::Duration;

use sottovec_disk::{Change, LogWriter, Scratch, StreamWriter, Streams, Volume, VolumeKey};

use crate::budget::Budget;
use crate::error::Cause;
use crate::stored::Inventory;
use crate::{Machine, Options, try_lock};

/// The number of the tenant that a database's own collections belong to.
pub(crate) const OWNER: u32 = 0;

/// A collection that waits for its turn to load looks this often whether it is still wanted.
const POLLING_INTERVAL: Duration = Duration::from_millis(10);

pub(crate) struct Storage {
    pub(crate) tenant: u32,
    /// Seals the tenant's streams. The owner's is the volume key.
    pub(crate) key: VolumeKey,
    pub(crate) budget: Arc<Budget>,
    pub(crate) scratch: Arc<dyn Scratch>,
    pub(crate) options: Options,
    common: Arc<Common>,
    is_closing: AtomicBool,
    /// Whether nothing more may be made durable. It is held for reading while something is.
    is_fenced: RwLock<bool>,
}

/// What all tenants share.
struct Common {
    streams: Arc<dyn Streams>,
    /// Held while a large collection is loaded, so that the first is ready soon.
    turn_to_load: Mutex<()>,
    last_number: AtomicU32,
}

impl Storage {
    /// The owner's storage, and all that the volume holds.
    pub(crate) fn open(volume: Volume, options: &Options) -> Result<(Arc<Self>, Inventory), Cause> {
        let machine = Machine::new(volume, options);
        Self::of_streams(machine.volume.clone(), machine.volume.key(), &machine)
    }

    /// The same for any streams.
    pub(crate) fn of_streams(
        streams: Arc<dyn Streams>,
        key: &VolumeKey,
        machine: &Machine,
    ) -> Result<(Arc<Self>, Inventory), Cause> {
        let inventory = Inventory::gather(streams.list())?;
        let storage = Self {
            tenant: OWNER,
            key: key.clone(),
            budget: Arc::clone(&machine.budget),
            common: Arc::new(Common {
                streams,
                turn_to_load: Mutex::default(),
                last_number: inventory.last_number.into(),
            }),
            scratch: machine.volume.clone(),
            options: machine.options.clone(),
            is_closing: false.into(),
            is_fenced: RwLock::default(),
        };
        Ok((Arc::new(storage), inventory))
    }

    pub(crate) fn for_tenant(&self, tenant: u32, key: &VolumeKey, budget: &Arc<Budget>) -> Self {
        Self {
            tenant,
            key: key.clone(),
            budget: Arc::clone(budget),
            scratch: Arc::clone(&self.scratch),
            options: self.options.clone(),
            common: Arc::clone(&self.common),
            is_closing: false.into(),
            is_fenced: RwLock::default(),
        }
    }

    pub(crate) fn streams(&self) -> &dyn Streams {
        &*self.common.streams
    }

    /// Waits until no other large collection is being loaded.
    pub(crate) fn turn_to_load(
        &self,
        check_wanted: impl Fn() -> Result<(), Cause>,
    ) -> Result<MutexGuard<'_, ()>, Cause> {
        loop {
            match try_lock(&self.common.turn_to_load) {
                Some(turn) => return Ok(turn),
                None => check_wanted().map(|()| thread::sleep(POLLING_INTERVAL))?,
            }
        }
    }

    /// What the volume holds now, for all tenants.
    pub(crate) fn inventory(&self) -> Result<Inventory, Cause> {
        Inventory::gather(self.streams().list())
    }

    /// A number for a new collection.
    pub(crate) fn next_number(&self) -> u32 {
        self.common.last_number.fetch_add(1, Ordering::Relaxed) + 1
    }

    pub(crate) fn create_stream(&self, bytes: u64) -> Result<StreamWriter, Cause> {
        Ok(self.streams().create_under(&self.key, bytes)?)
    }

    pub(crate) fn create_log(&self, room_bytes: u64) -> Result<LogWriter, Cause> {
        Ok(self.streams().create_log_under(&self.key, room_bytes)?)
    }

    pub(crate) fn commit(&self, change: Change) -> Result<(), Cause> {
        Ok(self.unless_fenced(|| self.streams().commit(change))??)
    }

    /// Runs something that changes what the tenant has on the volume.
    pub(crate) fn unless_fenced<T>(&self, change: impl FnOnce() -> T) -> Result<T, Cause> {
        let is_fenced = (self.is_fenced.read()).unwrap_or_else(PoisonError::into_inner);
        (!*is_fenced).then(change).ok_or(Cause::Closed)
    }

    /// Waits for the changes under way, and refuses all later ones. From then on the catalogue and
    /// the logs tell all that the tenant has.
    pub(crate) fn fence(&self) {
        *(self.is_fenced.write()).unwrap_or_else(PoisonError::into_inner) = true;
    }

    /// Tells long work to stop.
    pub(crate) fn start_closing(&self) {
        self.is_closing.store(true, Ordering::Relaxed);
    }

    pub(crate) fn check_open(&self) -> Result<(), Cause> {
        let is_closing = self.is_closing.load(Ordering::Relaxed);
        (!is_closing).then_some(()).ok_or(Cause::Closed)
    }

    pub(crate) fn random_u64(&self) -> u64 {
        let seed = self.scratch.random_seed();
        u64::from_le_bytes(*seed.first_chunk().expect("a seed has 32 bytes"))
    }
}
