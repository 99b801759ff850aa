//! The public face of a tenant.

use std::sync::{Arc, Weak};

use sottovec_disk::VolumeKey;

use super::Tenants;
use super::seat::Seat;
use crate::error::Cause;
use crate::{ApiKey, Error, Namespace};

/// What one tenant may take.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct Quota {
    /// The room on the volume that its collections may book, padding and merges included.
    pub space_bytes: u64,
    /// The engine only keeps this, for a server to enforce.
    pub requests_per_second: u32,
}

impl Quota {
    /// With these limits.
    pub fn new(space_bytes: u64, requests_per_second: u32) -> Self {
        Self {
            space_bytes,
            requests_per_second,
        }
    }

    pub(super) fn check(self) -> Result<Self, Cause> {
        let is_usable = self.space_bytes > 0 && self.requests_per_second > 0;
        is_usable.then_some(self).ok_or(Cause::Quota)
    }
}

/// What the database's owner knows of a tenant.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TenantInfo {
    /// The name that it was added under.
    pub name: String,
    /// Stands for it in logs.
    pub number: u32,
    /// What it may take.
    pub quota: Quota,
    /// What it has booked of its space.
    pub used_bytes: u64,
}

/// A tenant whose key has been presented. It ends when that key is rotated or removed.
#[derive(Clone)]
pub struct Tenant {
    pub(super) number: u32,
    pub(super) quota: Quota,
    pub(super) data_key: VolumeKey,
    /// Both are weak, so that a handle that is left over does not keep the volume.
    pub(super) seat: Weak<Seat>,
    pub(super) tenants: Weak<Tenants>,
}

impl Tenant {
    /// The number that stands for it in logs.
    pub fn number(&self) -> u32 {
        self.number
    }

    /// What it could take when its key was presented.
    pub fn quota(&self) -> Quota {
        self.quota
    }

    /// Its collections. The first call since the volume was opened reads their names from the disk.
    pub fn namespace(&self) -> Result<Namespace, Error> {
        let (tenants, seat) = self.upgrade()?;
        Ok(Namespace(seat.open(&tenants.storage, &self.data_key)?))
    }

    /// The same, if that needs no waiting.
    #[doc(hidden)]
    pub fn try_namespace(&self) -> Option<Namespace> {
        self.seat.upgrade()?.registry().map(Namespace)
    }

    /// Seals all its data anew, under a new data key that only `new_key` opens. Its requests wait
    /// or fail meanwhile. Whoever knew the old key can read nothing that is written afterwards.
    ///
    /// The caller makes the new key, so that it has it even if the outcome is lost.
    pub fn rotate(&self, new_key: &ApiKey) -> Result<(), Error> {
        let (tenants, seat) = self.upgrade()?;
        Ok(tenants.rotate(&seat, &self.data_key, new_key)?)
    }

    fn upgrade(&self) -> Result<(Arc<Tenants>, Arc<Seat>), Cause> {
        let tenants = self.tenants.upgrade().ok_or(Cause::Closed)?;
        Ok((tenants, self.seat.upgrade().ok_or(Cause::UnknownKey)?))
    }
}
