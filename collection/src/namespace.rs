//! The collections of one tenant, or of the database's owner.

use std::sync::Arc;

use crate::engine::Engine;
use crate::error::Cause;
use crate::live::Phase;
use crate::member::Member;
use crate::opaque::Opaque;
use crate::registry::{Claim, Registry};
use crate::stored::Manifest;
use crate::{Collection, Error, Import, LogHead, OpaqueCollection, Replica, Settings};

/// Collections by name. Nothing in one namespace can be reached from another. Clones refer to the
/// same one, and keep the volume open.
#[derive(Clone)]
pub struct Namespace(pub(crate) Arc<Registry>);

/// A collection of whichever kind.
#[derive(Clone)]
#[non_exhaustive]
pub enum AnyCollection {
    /// Points, which this crate searches.
    Oblivious(Collection),
    /// Records, which this crate only keeps.
    Opaque(OpaqueCollection),
}

impl AnyCollection {
    /// As [`Collection::head`].
    pub fn head(&self) -> Option<LogHead> {
        match self {
            Self::Oblivious(collection) => collection.head(),
            Self::Opaque(collection) => collection.head(),
        }
    }

    /// As [`Collection::check_head`].
    pub fn check_head(&self, head: &LogHead) -> Result<(), Error> {
        match self {
            Self::Oblivious(collection) => collection.check_head(head),
            Self::Opaque(collection) => collection.check_head(head),
        }
    }
}

impl Namespace {
    /// The names of the collections, in order.
    pub fn names(&self) -> Vec<String> {
        self.0.names()
    }

    /// The collection of this name, unless its client encrypts it. This does not touch the disk.
    pub fn collection(&self, name: &str) -> Result<Collection, Error> {
        match self.find(name)? {
            AnyCollection::Oblivious(collection) => Ok(collection),
            AnyCollection::Opaque(_) => Err(Cause::Opaque.into()),
        }
    }

    /// The collection of this name, of whichever kind. This does not touch the disk.
    #[doc(hidden)]
    pub fn find(&self, name: &str) -> Result<AnyCollection, Error> {
        match self.0.get(name)? {
            Some(Member::Oblivious(live)) => Ok(AnyCollection::Oblivious(Collection::of(&live))),
            Some(Member::Opaque(opaque)) => {
                Ok(AnyCollection::Opaque(OpaqueCollection::of(&opaque)))
            }
            None => Err(Cause::NotFound(name.into()).into()),
        }
    }

    /// Makes an empty collection, durably.
    pub fn create(&self, name: &str, settings: &Settings) -> Result<Collection, Error> {
        let claim = Claim::new(&self.0, name, false)?;
        let manifest = Manifest::new(name, &settings.notes);
        let engine = Engine::create(&self.0.storage, claim.descriptor(settings)?, manifest)?;
        Ok(claim.serve(engine)?)
    }

    /// Makes an opaque collection with no records, durably. Its header never changes.
    #[doc(hidden)]
    pub fn create_opaque(&self, name: &str, header: &[u8]) -> Result<OpaqueCollection, Error> {
        let claim = Claim::new(&self.0, name, false)?;
        let manifest = Manifest {
            header: header.into(),
            ..Manifest::new(name, "")
        };
        let opaque = Opaque::create(&self.0.storage, claim.number, manifest)?;
        Ok(claim.serve_opaque(opaque)?)
    }

    /// Starts to load the opaque collections in the background: the large ones, and the small ones
    /// while memory is plentiful. [`Database::is_ready`](crate::Database::is_ready) then waits for
    /// them. Otherwise each loads when it is first used.
    #[doc(hidden)]
    pub fn preload<R: Replica>(&self) {
        self.0.warm_up_opaque::<R>();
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
        let Some(member) = self.0.get(name)? else {
            return Ok(false);
        };
        match member.remove() {
            Err(Cause::Dropped) => return Ok(false),
            outcome => outcome?,
        }
        member.status().set(Phase::Dropped);
        self.0.remove(name);
        member.stop();
        Ok(true)
    }
}
