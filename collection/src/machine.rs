//! One machine's memory and disk, for the shards that it serves.

use std::sync::Arc;

use sottovec_disk::{Shard, Volume};

use crate::budget::Budget;
use crate::storage::Storage;
use crate::{Database, Error, Options};

/// The databases that it opens share its budget, and keep only their ORAMs on its volume.
pub struct Machine {
    pub(crate) volume: Arc<Volume>,
    pub(crate) budget: Arc<Budget>,
    pub(crate) options: Options,
}

impl Machine {
    /// One with this volume for scratch space.
    pub fn new(volume: Volume, options: &Options) -> Self {
        Self {
            budget: Budget::new(options.memory_budget_bytes(), volume.capacity_bytes()),
            volume: Arc::new(volume),
            options: options.clone(),
        }
    }

    /// As [`Database::open`], for a shard in an object store.
    pub fn open(&self, shard: &Arc<Shard>) -> Result<Database, Error> {
        Database::of(Storage::of_streams(shard.clone(), shard.key(), self)?)
    }
}
