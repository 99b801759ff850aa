//! One tenant's collections by name, and the names that are about to be taken.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Mutex, Weak};

use sottovec_disk::DiskError;

use crate::budget::Booking;
use crate::engine::Engine;
use crate::error::Cause;
use crate::live::{Live, Phase, Threads};
use crate::member::{Member, Unstarted};
use crate::opaque::Opaque;
use crate::settings::check_name;
use crate::storage::{OWNER, Storage};
use crate::stored::{AnyStored, Descriptor, Manifest};
use crate::{Collection, OpaqueCollection, Replica, Settings, lock};

/// Even an empty collection takes some memory for good, which no quota on space would bound.
pub(crate) const MAX_TENANT_COLLECTIONS: usize = 1024;

pub(crate) struct Registry {
    pub(crate) storage: Arc<Storage>,
    /// Never held across I/O, so network threads may take it.
    names: Mutex<Names>,
    warming: Threads,
}

#[derive(Default)]
struct Names {
    collections: BTreeMap<String, Member>,
    /// Those whose manifests are damaged, by the names that stand in for theirs.
    nameless: BTreeMap<String, u32>,
    claimed: HashSet<String>,
    is_importing: bool,
}

impl Names {
    /// Damage must not pass for a collection that never was.
    fn check_all_are_named(&self) -> Result<(), Cause> {
        (self.nameless.values().next()).map_or(Ok(()), |&number| Err(Cause::Nameless(number)))
    }
}

impl Registry {
    /// Takes over a tenant's collections. The large ones start to load.
    pub(crate) fn open(
        storage: Arc<Storage>,
        collections: &[AnyStored],
    ) -> Result<Arc<Self>, Cause> {
        // All are booked before any is started, and nothing is written to a volume that is not
        // understood.
        let (mut booked, mut names) = (Vec::new(), Names::default());
        for stored in collections {
            let (stored, number) = (
                stored.clone().under(&storage.key),
                stored.descriptor().number(),
            );
            let manifest = match Manifest::read(&stored.manifest) {
                Err(Cause::Disk(DiskError::Damaged(_))) => {
                    // No real name has a colon.
                    let manifest = Manifest::new(&format!("damaged:{number}"), "");
                    names.nameless.insert(manifest.name.clone(), number);
                    manifest
                }
                manifest => manifest?,
            };
            let (name, booking) = (manifest.name.clone(), Booking::new(&storage.budget));
            booked.push((name, Unstarted::new(&storage, stored, manifest, booking)?));
        }
        for (name, collection) in booked {
            let member = match names.nameless.get(&name) {
                Some(&number) => collection.fail(Cause::Nameless(number)),
                None => collection.start(),
            };
            names.collections.insert(name, member);
        }
        Ok(Arc::new(Self {
            storage,
            names: Mutex::new(names),
            warming: Threads::default(),
        }))
    }

    /// Wakes the small collections in the background, while memory is plentiful. Any request wakes
    /// its own, so this only saves the first one the wait.
    pub(crate) fn warm_up(&self) {
        let small = self.all().into_iter().filter_map(|member| match member {
            Member::Oblivious(live) if live.status.check_readable().is_ok() => {
                Some(Arc::downgrade(&live))
            }
            _ => None,
        });
        self.wake_in_background(small.collect(), |live| drop(live.wake()));
    }

    /// The same for the opaque ones, of which the large start to load too.
    pub(crate) fn warm_up_opaque<R: Replica>(&self) {
        let mut small = Vec::new();
        for member in self.all() {
            match member {
                Member::Opaque(opaque) if opaque.is_parkable() => {
                    small.push(Arc::downgrade(&opaque));
                }
                Member::Opaque(opaque) => opaque.start_loading_if_large::<R>(),
                Member::Oblivious(_) => {}
            }
        }
        self.wake_in_background(small, |opaque| drop(opaque.load::<R>()));
    }

    fn wake_in_background<T: Send + Sync + 'static>(&self, small: Vec<Weak<T>>, wake: fn(Arc<T>)) {
        if small.is_empty() {
            return;
        }
        let budget = Arc::clone(&self.storage.budget);
        let _ = self.warming.spawn("warm-up".into(), move || {
            let wanted = small.iter().take_while(|_| budget.is_half_empty());
            // A failure is logged, and met again by the next request.
            wanted.filter_map(Weak::upgrade).for_each(wake);
        });
    }

    pub(crate) fn is_ready(&self) -> bool {
        self.warming.is_idle() && self.all().iter().all(|one| !one.status().is_loading())
    }

    pub(crate) fn wait_until_ready(&self) {
        self.warming.wait();
        (self.all().iter()).for_each(|member| member.status().wait_while_loading());
    }

    pub(crate) fn get(&self, name: &str) -> Result<Option<Member>, Cause> {
        let names = lock(&self.names);
        self.storage.check_open()?;
        if let Some(member) = names.collections.get(name) {
            return Ok(Some(member.clone()));
        }
        check_name(name)?;
        names.check_all_are_named().map(|()| None)
    }

    pub(crate) fn names(&self) -> Vec<String> {
        lock(&self.names).collections.keys().cloned().collect()
    }

    /// In the order of their numbers. That of their names is secret.
    pub(crate) fn all(&self) -> Vec<Member> {
        let mut all = Vec::from_iter(lock(&self.names).collections.values().cloned());
        all.sort_unstable_by_key(Member::number);
        all
    }

    pub(crate) fn remove(&self, name: &str) {
        let mut names = lock(&self.names);
        names.collections.remove(name);
        names.nameless.remove(name);
    }

    /// Cancels loads, merges and imports, and lets no more requests or collections in.
    pub(crate) fn cancel(&self) {
        let names = lock(&self.names);
        self.storage.start_closing();
        (names.collections.values()).for_each(|member| member.status().set(Phase::Closed));
    }

    /// Also waits for all that, and for the reads that were handed in. Says whether it had any
    /// collections.
    pub(crate) fn close(&self) -> bool {
        self.cancel();
        let collections = std::mem::take(&mut lock(&self.names).collections);
        collections.values().for_each(Member::stop);
        self.warming.wait();
        !collections.is_empty()
    }
}

/// The right to add a collection of some name, under a new number.
pub(crate) struct Claim {
    pub(crate) registry: Arc<Registry>,
    pub(crate) name: String,
    pub(crate) number: u32,
    is_import: bool,
}

impl Claim {
    /// A tenant runs one import at a time, since each takes much of the memory.
    pub(crate) fn new(
        registry: &Arc<Registry>,
        name: &str,
        is_import: bool,
    ) -> Result<Self, Cause> {
        check_name(name)?;
        let (storage, mut names) = (&registry.storage, lock(&registry.names));
        storage.check_open()?;
        if names.collections.contains_key(name) {
            return Err(Cause::AlreadyExists(name.into()));
        }
        names.check_all_are_named()?;
        if is_import && names.is_importing {
            return Err(Cause::ImportRunning);
        }
        let count = names.collections.len() + names.claimed.len();
        if storage.tenant != OWNER && count >= MAX_TENANT_COLLECTIONS {
            return Err(Cause::TooManyCollections);
        }
        if !names.claimed.insert(name.into()) {
            return Err(Cause::AlreadyExists(name.into()));
        }
        names.is_importing |= is_import;
        Ok(Self {
            registry: Arc::clone(registry),
            name: name.into(),
            number: storage.next_number(),
            is_import,
        })
    }

    /// That of the collection while it is empty.
    pub(crate) fn descriptor(&self, settings: &Settings) -> Result<Descriptor, Cause> {
        let (layout, class) = (settings.layout(0)?, settings.payload_class()?);
        Ok(Descriptor::new(
            self.number,
            self.registry.storage.tenant,
            layout,
            class,
        ))
    }

    /// Starts serving the collection, which is on the volume now.
    pub(crate) fn serve(&self, engine: Arc<Engine>) -> Result<Collection, Cause> {
        let start = || Live::start(engine);
        Ok(Collection::of(&self.enter(start, Member::Oblivious)?))
    }

    pub(crate) fn serve_opaque(&self, opaque: Arc<Opaque>) -> Result<OpaqueCollection, Cause> {
        Ok(OpaqueCollection::of(
            &self.enter(|| opaque, Member::Opaque)?,
        ))
    }

    pub(crate) fn serve_restored(&self, collection: Unstarted) -> Result<(), Cause> {
        self.enter(|| collection.start(), |member| member).map(drop)
    }

    /// Nothing is started in a registry that has been closed.
    fn enter<T: Clone>(
        &self,
        start: impl FnOnce() -> T,
        as_member: fn(T) -> Member,
    ) -> Result<T, Cause> {
        let mut names = lock(&self.registry.names);
        self.registry.storage.check_open()?;
        let started = start();
        (names.collections).insert(self.name.clone(), as_member(started.clone()));
        Ok(started)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let mut names = lock(&self.registry.names);
        names.claimed.remove(&self.name);
        names.is_importing &= !self.is_import;
    }
}
