//! The tenants of a database. Each has a data key of its own, which seals all its streams.

mod api_key;
mod rotation;
mod seat;
mod tenant;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard};

use sottovec_disk::{Change, Stream, VolumeKey};

pub use self::api_key::ApiKey;
use self::seat::{SEAT_COST, Seat};
pub use self::tenant::{Quota, Tenant, TenantInfo};
use crate::budget::Booking;
use crate::error::Cause;
use crate::lock;
use crate::registry::Registry;
use crate::storage::Storage;
use crate::stored::{AnyStored, Inventory, KeyId, TenantRecord};

pub(crate) const MAX_TENANT_NAME_BYTES: usize = 64;

pub(crate) struct Tenants {
    /// The owner's.
    storage: Arc<Storage>,
    /// The highest number that a tenant has had. It is held while one takes a name or a key.
    last_number: Mutex<u32>,
    /// Never held across I/O, so network threads may take it.
    seats: Mutex<Seats>,
}

#[derive(Default)]
struct Seats {
    by_name: BTreeMap<String, Arc<Seat>>,
    by_key: HashMap<KeyId, Arc<Seat>>,
}

impl Seats {
    /// It takes the place of any seat of its name.
    fn insert(&mut self, seat: Arc<Seat>) {
        self.remove(&seat.record.name);
        self.by_key.insert(seat.record.key_id, Arc::clone(&seat));
        self.by_name.insert(seat.record.name.clone(), seat);
    }

    fn remove(&mut self, name: &str) {
        if let Some(seat) = self.by_name.remove(name) {
            self.by_key.remove(&seat.record.key_id);
        }
    }
}

/// The right to add tenants, and those that are about to be added.
pub(crate) struct Admission<'a> {
    tenants: &'a Tenants,
    last_number: MutexGuard<'a, u32>,
    admitted: Seats,
}

impl Admission<'_> {
    /// Checks that a tenant's name and key are free, and gives it a number.
    pub(crate) fn number(&mut self, mut record: TenantRecord) -> Result<TenantRecord, Cause> {
        let has = |seats: &Seats| {
            seats.by_name.contains_key(&record.name) || seats.by_key.contains_key(&record.key_id)
        };
        if has(&lock(&self.tenants.seats)) || has(&self.admitted) {
            return Err(Cause::TenantExists(record.name));
        }
        *self.last_number += 1;
        record.number = *self.last_number;
        Ok(record)
    }

    /// Takes a tenant that has been numbered, with its collections, none of which is listed yet.
    pub(crate) fn seat(
        &mut self,
        record: TenantRecord,
        collections: Vec<AnyStored>,
    ) -> Result<(), Cause> {
        let storage = &self.tenants.storage;
        Booking::new(&storage.budget).resize(SEAT_COST)?;
        let seat = Seat::new(storage, (record, empty_stream(storage)?), collections)?;
        self.admitted.insert(seat);
        Ok(())
    }

    /// Makes them durable together with `change`.
    pub(crate) fn commit(self, mut change: Change) -> Result<(), Cause> {
        let admitted = self.admitted.by_name;
        admitted.values().for_each(|seat| seat.list(&mut change));
        self.tenants.storage.commit(change)?;
        let mut seats = lock(&self.tenants.seats);
        admitted.into_values().for_each(|seat| seats.insert(seat));
        Ok(())
    }
}

impl Tenants {
    pub(crate) fn open(owner: &Arc<Storage>, mut inventory: Inventory) -> Result<Arc<Self>, Cause> {
        let (mut seats, mut last_number) = (Seats::default(), 0);
        for (record, stream) in std::mem::take(&mut inventory.tenants) {
            last_number = record.number.max(last_number);
            let collections = inventory.take_collections(record.number);
            seats.insert(Seat::new(owner, (record, stream), collections)?);
        }
        Ok(Arc::new(Self {
            storage: Arc::clone(owner),
            last_number: Mutex::new(last_number),
            seats: Mutex::new(seats),
        }))
    }

    pub(crate) fn admission(&self) -> Admission<'_> {
        Admission {
            tenants: self,
            last_number: lock(&self.last_number),
            admitted: Seats::default(),
        }
    }

    pub(crate) fn add(&self, name: &str, quota: Quota, key: &ApiKey) -> Result<(), Cause> {
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-@".contains(&byte);
        if !(1..=MAX_TENANT_NAME_BYTES).contains(&name.len()) || !name.bytes().all(is_allowed) {
            return Err(Cause::TenantName);
        }
        self.storage.check_open()?;
        let mut admission = self.admission();
        let record = admission.number(TenantRecord {
            number: 0,
            name: name.into(),
            quota: quota.check()?,
            key_id: key.id,
            data_key: VolumeKey::generate().wrap(&key.secret),
        })?;
        admission.seat(record, Vec::new())?;
        admission.commit(Change::default())
    }

    pub(crate) fn list(&self) -> Vec<TenantInfo> {
        self.all().iter().map(|seat| describe(seat)).collect()
    }

    pub(crate) fn info(&self, name: &str) -> Option<TenantInfo> {
        let seat = lock(&self.seats).by_name.get(name).cloned()?;
        Some(describe(&seat))
    }

    pub(crate) fn count(&self) -> usize {
        lock(&self.seats).by_name.len()
    }

    /// The key's secret is checked by unwrapping the data key with it, in constant time.
    pub(crate) fn authenticate(self: &Arc<Self>, key: &ApiKey) -> Result<Tenant, Cause> {
        let seat = lock(&self.seats).by_key.get(&key.id).cloned();
        let seat = seat.ok_or(Cause::UnknownKey)?;
        Ok(Tenant {
            data_key: (seat.record.data_key.unwrap(&key.secret)).ok_or(Cause::UnknownKey)?,
            number: seat.record.number,
            quota: seat.quota(),
            seat: Arc::downgrade(&seat),
            tenants: Arc::downgrade(self),
        })
    }

    pub(crate) fn set_quota(&self, name: &str, quota: Quota) -> Result<bool, Cause> {
        let quota = quota.check()?;
        self.change(name, |seat| seat.set_quota(&self.storage, quota))
    }

    pub(crate) fn remove(&self, name: &str) -> Result<bool, Cause> {
        self.change(name, |seat| {
            let collections = seat.evict(&self.storage)?;
            self.storage.commit(removal(seat, &collections))?;
            lock(&self.seats).remove(name);
            seat.vacate();
            Ok(())
        })
    }

    /// Changes the tenant of this name in its turn, and says whether there was one.
    fn change(
        &self,
        name: &str,
        change: impl Fn(&Seat) -> Result<(), Cause>,
    ) -> Result<bool, Cause> {
        loop {
            self.storage.check_open()?;
            let Some(seat) = lock(&self.seats).by_name.get(name).cloned() else {
                return Ok(false);
            };
            // It may have been rotated while this waited.
            if let Ok(_turn) = seat.turn() {
                return change(&seat).map(|()| true);
            }
        }
    }

    /// Those of the tenants whose keys have been presented.
    pub(crate) fn registries(&self) -> Vec<Arc<Registry>> {
        self.all().iter().filter_map(|s| s.registry()).collect()
    }

    /// The owner's storage must be closing. Says whether any collections were open.
    pub(crate) fn close(&self) -> bool {
        self.all().iter().filter(|seat| seat.close()).count() > 0
    }

    fn all(&self) -> Vec<Arc<Seat>> {
        lock(&self.seats).by_name.values().cloned().collect()
    }
}

fn describe(seat: &Seat) -> TenantInfo {
    TenantInfo {
        name: seat.record.name.clone(),
        number: seat.record.number,
        quota: seat.quota(),
        used_bytes: seat.budget.disk_bytes(),
    }
}

fn empty_stream(owner: &Storage) -> Result<Stream, Cause> {
    Ok(owner.create_stream(0)?.finish()?)
}

fn removal(seat: &Seat, collections: &[AnyStored]) -> Change {
    let mut change = Change::default();
    change.remove(&seat.stream);
    (collections.iter()).for_each(|stored| stored.unlist(&mut change));
    change
}
