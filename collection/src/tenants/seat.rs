//! One tenant under one key, whose collections are locked away until that key is presented.

use std::sync::{Arc, Mutex, MutexGuard};

use sottovec_disk::{Change, Stream, VolumeKey};

use crate::budget::{Booking, Budget, Cost};
use crate::engine::LISTING_COST;
use crate::error::Cause;
use crate::member::listed_cost;
use crate::registry::Registry;
use crate::storage::Storage;
use crate::stored::{AnyStored, Label, TenantRecord};
use crate::{Quota, lock};

/// A tenant's entry, and the memory of its namespace.
pub(super) const SEAT_COST: Cost = Cost::new(LISTING_COST.memory + 2048, LISTING_COST.disk);

pub(crate) struct Seat {
    /// As it was when the seat was made.
    pub(super) record: TenantRecord,
    quota: Mutex<Quota>,
    /// Empty. Its label is the record.
    pub(super) stream: Stream,
    pub(super) budget: Arc<Budget>,
    /// Held by whatever changes `state`, also across its I/O.
    turn: Mutex<()>,
    /// Never held across I/O, so network threads may take it.
    state: Mutex<State>,
    _booking: Booking,
}

enum State {
    /// The bookings keep the room that the collections will need.
    Locked(
        Vec<AnyStored>,
        #[expect(dead_code, reason = "they are held to be dropped")] Vec<Booking>,
    ),
    Open(Arc<Registry>),
    /// It has been removed, or has a new key and so a new seat.
    Vacated,
}

impl Seat {
    pub(super) fn new(
        owner: &Storage,
        (record, stream): (TenantRecord, Stream),
        collections: Vec<AnyStored>,
    ) -> Result<Arc<Self>, Cause> {
        let seat = Self {
            budget: owner.budget.with_quota(record.quota.space_bytes),
            quota: Mutex::new(record.quota),
            record,
            stream,
            turn: Mutex::default(),
            state: Mutex::new(State::Vacated),
            _booking: Booking::of(&owner.budget, SEAT_COST),
        };
        seat.lock_away(owner, collections)?;
        Ok(Arc::new(seat))
    }

    pub(super) fn quota(&self) -> Quota {
        *lock(&self.quota)
    }

    /// The caller has the turn.
    pub(super) fn set_quota(&self, owner: &Storage, quota: Quota) -> Result<(), Cause> {
        let (mut record, mut change) = (self.record.clone(), Change::default());
        record.quota = quota;
        change.put(&self.stream, Label::Tenant(record).encode());
        owner.commit(change)?;
        self.budget.set_quota(quota.space_bytes);
        *lock(&self.quota) = quota;
        Ok(())
    }

    /// Lists a seat that is new, with its collections.
    pub(crate) fn list(&self, change: &mut Change) {
        change.put(&self.stream, Label::Tenant(self.record.clone()).encode());
        if let State::Locked(collections, _) = &*lock(&self.state) {
            collections.iter().for_each(|stored| stored.list(change));
        }
    }

    pub(super) fn registry(&self) -> Option<Arc<Registry>> {
        match &*lock(&self.state) {
            State::Open(registry) => Some(Arc::clone(registry)),
            _ => None,
        }
    }

    pub(super) fn open(&self, owner: &Storage, key: &VolumeKey) -> Result<Arc<Registry>, Cause> {
        let _turn = self.turn()?;
        owner.check_open()?;
        let collections = match &*lock(&self.state) {
            State::Open(registry) => return Ok(Arc::clone(registry)),
            State::Locked(collections, _) => collections.clone(),
            State::Vacated => return Err(Cause::UnknownKey),
        };
        // The collections book their own room, and must not find these bookings in their way.
        self.set(State::Locked(collections.clone(), Vec::new()));
        let storage = owner.for_tenant(self.record.number, key, &self.budget);
        let opened = Registry::open(Arc::new(storage), &collections);
        match &opened {
            Ok(registry) => self.set(State::Open(Arc::clone(registry))),
            Err(_) => self.lock_away(owner, collections)?,
        }
        opened
    }

    pub(super) fn turn(&self) -> Result<MutexGuard<'_, ()>, Cause> {
        let turn = lock(&self.turn);
        let is_vacated = matches!(*lock(&self.state), State::Vacated);
        (!is_vacated).then_some(turn).ok_or(Cause::UnknownKey)
    }

    /// Stops all its requests and locks it, and returns its collections. The caller has the turn.
    pub(super) fn evict(&self, owner: &Storage) -> Result<Vec<AnyStored>, Cause> {
        let registry = match &*lock(&self.state) {
            State::Open(registry) => Arc::clone(registry),
            State::Locked(collections, _) => return Ok(collections.clone()),
            State::Vacated => return Err(Cause::UnknownKey),
        };
        registry.cancel();
        let open = registry.all();
        registry.close();
        registry.storage.fence();
        let mut collections = owner.inventory()?.take_collections(self.record.number);
        // Only memory knows how long an open segment is. The host could cut what the disk says.
        for pinned in open.into_iter().filter_map(|member| member.pin().ok()) {
            let number = pinned.descriptor().number();
            let listed =
                (collections.iter_mut()).find(|listed| listed.descriptor().number() == number);
            if let Some(listed) = listed {
                *listed = pinned.under(&owner.key);
            }
        }
        self.lock_away(owner, collections.clone())?;
        Ok(collections)
    }

    pub(super) fn vacate(&self) {
        self.set(State::Vacated);
    }

    /// Says whether it had collections open.
    pub(super) fn close(&self) -> bool {
        let _turn = lock(&self.turn);
        self.registry().is_some_and(|registry| registry.close())
    }

    fn lock_away(&self, owner: &Storage, collections: Vec<AnyStored>) -> Result<(), Cause> {
        // Each is booked alone, since the memory that they wake in is shared.
        let book = |stored| {
            let mut booking = Booking::new(&self.budget);
            booking.resize_or_keep_disk(listed_cost(stored, &owner.options)?);
            Ok::<_, Cause>(booking)
        };
        let bookings = collections.iter().map(book).collect::<Result<_, _>>()?;
        self.set(State::Locked(collections, bookings));
        Ok(())
    }

    fn set(&self, state: State) {
        let old = std::mem::replace(&mut *lock(&self.state), state);
        // Freeing streams is I/O, so this comes after the lock is released.
        drop(old);
    }
}
