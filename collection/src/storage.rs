//! What a database's collections share.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use sottovec_disk::{Scratch, Streams, Volume, VolumeKey};

use crate::Options;
use crate::budget::{Budget, Cost};

pub(crate) struct Storage {
    pub(crate) streams: Arc<dyn Streams>,
    pub(crate) scratch: Arc<dyn Scratch>,
    /// Seals backups.
    pub(crate) key: VolumeKey,
    pub(crate) budget: Arc<Budget>,
    pub(crate) options: Options,
    /// Held while a stored collection is loaded, so that the first is ready soon.
    pub(crate) turn_to_load: Mutex<()>,
    pub(crate) closing: AtomicBool,
}

impl Storage {
    pub(crate) fn new(volume: Volume, options: &Options) -> Arc<Self> {
        let volume = Arc::new(volume);
        Arc::new(Self {
            key: volume.key().clone(),
            budget: Budget::new(Cost {
                memory: options.memory_budget_bytes(),
                disk: volume.capacity_bytes(),
            }),
            streams: volume.clone(),
            scratch: volume,
            options: options.clone(),
            turn_to_load: Mutex::default(),
            closing: false.into(),
        })
    }

    pub(crate) fn random_u64(&self) -> u64 {
        let seed = self.scratch.random_seed();
        u64::from_le_bytes(*seed.first_chunk().expect("a seed has 32 bytes"))
    }
}
