//! The collections of one volume.

use std::io;
use std::sync::Arc;

use sottovec_disk::{Volume, VolumeKey};

use crate::budget::Booking;
use crate::engine::Engine;
use crate::error::Cause;
use crate::live::Phase;
use crate::registry::{Claim, Registry};
use crate::settings::check_name;
use crate::storage::Storage;
use crate::stored::{Descriptor, Stored};
use crate::{Collection, Error, Import, Options, Settings, backup};

/// The collections of one volume. Dropping it [closes](Self::close) it.
pub struct Database(Arc<Registry>);

impl Database {
    /// Opens a volume with the default [`Options`].
    pub fn open(volume: Volume) -> Result<Self, Error> {
        Self::open_with(volume, &Options::default())
    }

    /// Opens a volume's collections, which then load in the background, one at a time.
    pub fn open_with(volume: Volume, options: &Options) -> Result<Self, Error> {
        let storage = Storage::new(volume, options);
        // All are booked before any is started, and nothing is written to a volume that is not
        // understood.
        let mut engines = Vec::new();
        for stored in Stored::gather(storage.streams.list())? {
            let (name, booking) = (
                stored.snapshot.descriptor.name.clone(),
                Booking::new(&storage.budget),
            );
            engines.push((name, Engine::new(&storage, stored, booking, None)?));
        }
        let database = Self(Registry::new(storage));
        for (name, engine) in engines {
            database.0.add(&name, engine)?;
        }
        Ok(database)
    }

    /// Whether no collection is being loaded. One that failed to load says so when it is used.
    pub fn is_ready(&self) -> bool {
        (self.0.all().iter()).all(|(_, live)| !live.status.is_loading())
    }

    /// Waits for the collections that are being loaded.
    pub fn wait_until_ready(&self) {
        (self.0.all().iter()).for_each(|(_, live)| live.status.wait_while_loading());
    }

    /// The names of the collections, in order.
    pub fn names(&self) -> Vec<String> {
        self.0.all().into_iter().map(|(name, _)| name).collect()
    }

    /// The collection of this name.
    pub fn collection(&self, name: &str) -> Result<Collection, Error> {
        check_name(name)?;
        self.0.check_open()?;
        let live = (self.0.get(name)).ok_or_else(|| Cause::NotFound(name.into()))?;
        Ok(Collection::of(&live))
    }

    /// Makes an empty collection, durably.
    pub fn create(&self, name: &str, settings: &Settings) -> Result<Collection, Error> {
        let layout = settings.layout(0)?;
        let claim = Claim::new(&self.0, name, false)?;
        let descriptor = Descriptor::new(claim.number, name, layout);
        Ok(self
            .0
            .add(name, Engine::create(&self.0.storage, descriptor)?)?)
    }

    /// Starts a new collection of exactly `points` points, and reserves its name and its room.
    /// One import runs at a time.
    pub fn import(&self, name: &str, settings: &Settings, points: usize) -> Result<Import, Error> {
        let layout = settings.layout(points)?;
        Ok(Import::new(
            Claim::new(&self.0, name, true)?,
            layout,
            points,
        )?)
    }

    /// Removes a collection for good, and says whether there was one. This works on a volume that
    /// is full, and on a collection that is damaged.
    pub fn drop_collection(&self, name: &str) -> Result<bool, Error> {
        check_name(name)?;
        self.0.check_open()?;
        let Some(live) = self.0.get(name) else {
            return Ok(false);
        };
        match live.engine.remove() {
            Err(Cause::Dropped) => return Ok(false),
            outcome => outcome?,
        }
        live.status.set(Phase::Dropped);
        self.0.remove(name);
        live.stop();
        Ok(true)
    }

    /// Writes every collection to `out`, sealed with the volume's key, while reads and writes go
    /// on. The backup has each write that had returned before this call.
    pub fn backup(&self, out: impl io::Write) -> Result<(), Error> {
        Ok(backup::write(&self.0, out)?)
    }

    /// Adds the collections of a backup, all or none, and returns their names. They then load in
    /// the background. `key` opens the backup if the volume's own does not.
    pub fn restore(
        &self,
        input: impl io::Read,
        key: Option<&VolumeKey>,
    ) -> Result<Vec<String>, Error> {
        Ok(backup::restore(&self.0, input, key)?)
    }

    /// Finishes the reads that were handed in, cancels loads, merges and imports, and refuses all
    /// that comes later. No write that has returned is lost.
    pub fn close(&self) {
        let collections = self.0.close();
        (collections.iter()).for_each(|live| live.status.set(Phase::Closed));
        collections.iter().for_each(|live| live.stop());
        if !collections.is_empty() {
            // No write depends on this. It only lets damage to the last one be noticed.
            let _ = self.0.storage.streams.sync();
        }
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        self.close();
    }
}
