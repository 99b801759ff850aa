//! A collection of either kind, as its registry, a backup and a rotation see it.

use std::sync::Arc;

use crate::Options;
use crate::budget::{Booking, Cost};
use crate::engine::{Engine, new_collection_cost, stored_cost};
use crate::error::Cause;
use crate::live::{Live, Phase, Status};
use crate::opaque::{self, Opaque};
use crate::storage::Storage;
use crate::stored::{AnyDescriptor, AnyStored, Manifest};

#[derive(Clone)]
pub(crate) enum Member {
    Oblivious(Arc<Live>),
    Opaque(Arc<Opaque>),
}

/// One that has booked its room, and does nothing yet.
pub(crate) enum Unstarted {
    Oblivious(Arc<Engine>),
    Opaque(Arc<Opaque>),
}

impl Unstarted {
    /// Takes over a collection's streams, with the room that has been booked for it so far.
    pub(crate) fn new(
        storage: &Arc<Storage>,
        stored: AnyStored,
        manifest: Manifest,
        booking: Booking,
    ) -> Result<Self, Cause> {
        Ok(match stored.descriptor().clone() {
            AnyDescriptor::Oblivious(descriptor) => {
                let stored = stored.with(descriptor);
                Self::Oblivious(Engine::new(storage, stored, manifest, booking, None)?)
            }
            AnyDescriptor::Opaque(descriptor) => {
                let stored = stored.with(descriptor);
                Self::Opaque(Opaque::new(storage, stored, manifest, booking))
            }
        })
    }

    pub(crate) fn start(self) -> Member {
        match self {
            Self::Oblivious(engine) => Member::Oblivious(Live::start(engine)),
            Self::Opaque(opaque) => Member::Opaque(opaque),
        }
    }

    /// It answers everything but a drop with this.
    pub(crate) fn fail(self, cause: Cause) -> Member {
        match self {
            Self::Oblivious(engine) => {
                Member::Oblivious(Live::new(engine, Phase::Failed(cause.into())))
            }
            Self::Opaque(opaque) => {
                opaque.fail_for_good(cause);
                Member::Opaque(opaque)
            }
        }
    }
}

impl Member {
    pub(crate) fn number(&self) -> u32 {
        match self {
            Self::Oblivious(live) => live.engine.number,
            Self::Opaque(opaque) => opaque.number,
        }
    }

    pub(crate) fn status(&self) -> &Status {
        match self {
            Self::Oblivious(live) => &live.status,
            Self::Opaque(opaque) => &opaque.status,
        }
    }

    /// The collection as of now.
    pub(crate) fn pin(&self) -> Result<AnyStored, Cause> {
        Ok(match self {
            Self::Oblivious(live) => live.engine.pin()?.into_any(),
            Self::Opaque(opaque) => opaque.pin()?.into_any(),
        })
    }

    /// Takes it off the volume.
    pub(crate) fn remove(&self) -> Result<(), Cause> {
        match self {
            Self::Oblivious(live) => live.engine.remove(),
            Self::Opaque(opaque) => opaque.remove(),
        }
    }

    /// Waits for its threads. The status must say why they should end.
    pub(crate) fn stop(&self) {
        match self {
            Self::Oblivious(live) => live.stop(),
            Self::Opaque(opaque) => opaque.stop(),
        }
    }
}

/// What a parked collection takes before it has a log.
pub(crate) fn logless_cost(descriptor: &AnyDescriptor, options: &Options) -> Result<Cost, Cause> {
    Ok(match descriptor {
        AnyDescriptor::Oblivious(descriptor) => new_collection_cost(descriptor, options)?.parked(),
        AnyDescriptor::Opaque(descriptor) => opaque::logless_cost(descriptor),
    })
}

/// What a collection needs in order to be read, going by the catalogue.
pub(crate) fn listed_cost(stored: &AnyStored, options: &Options) -> Result<Cost, Cause> {
    match stored.descriptor().clone() {
        AnyDescriptor::Oblivious(descriptor) => {
            stored_cost(&stored.clone().with(descriptor), options)
        }
        AnyDescriptor::Opaque(descriptor) => {
            Ok(opaque::stored_cost(&stored.clone().with(descriptor)))
        }
    }
}
