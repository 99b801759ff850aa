//! The collections of one tenant, or of the database's owner.

use std::sync::Arc;

use crate::engine::Engine;
use crate::error::Cause;
use crate::live::Phase;
use crate::registry::{Claim, Registry};
use crate::stored::Manifest;
use crate::{Collection, Error, Import, Settings};

/// Collections by name. Nothing in one namespace can be reached from another. Clones refer to the
/// same one, and keep the volume open.
#[derive(Clone)]
pub struct Namespace(pub(crate) Arc<Registry>);

impl Namespace {
    /// The names of the collections, in order.
    pub fn names(&self) -> Vec<String> {
        self.0.names()
    }

    /// The collection of this name. This does not touch the disk.
    pub fn collection(&self, name: &str) -> Result<Collection, Error> {
        let live = (self.0.get(name)?).ok_or_else(|| Cause::NotFound(name.into()))?;
        Ok(Collection::of(&live))
    }

    /// Makes an empty collection, durably.
    pub fn create(&self, name: &str, settings: &Settings) -> Result<Collection, Error> {
        let claim = Claim::new(&self.0, name, false)?;
        let manifest = Manifest::new(name, &settings.notes);
        let engine = Engine::create(&self.0.storage, claim.descriptor(settings)?, manifest)?;
        Ok(self.0.add(engine)?)
    }

    /// Starts a new collection of exactly `points` points, and reserves its name and its room.
    /// A namespace runs one import at a time.
    pub fn import(&self, name: &str, settings: &Settings, points: usize) -> Result<Import, Error> {
        let claim = Claim::new(&self.0, name, true)?;
        Ok(Import::new(claim, settings, points)?)
    }

    /// Removes a collection for good, and says whether there was one. This works on a volume that
    /// is full, and on a collection that is damaged.
    pub fn drop_collection(&self, name: &str) -> Result<bool, Error> {
        let Some(live) = self.0.get(name)? else {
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
}
