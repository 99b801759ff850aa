//! The collections of one volume.

use std::collections::HashMap;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use sottovec_disk::{StreamId, Volume};

use crate::error::Cause;
use crate::load::Room;
use crate::searcher::Searcher;
use crate::settings::check_name;
use crate::snapshot::Label;
use crate::worker::Storage;
use crate::{Collection, Error, Import, Settings, lock};

/// The collections of one volume. Dropping it finishes the searches in flight, and waits for that.
pub struct Database(Arc<Shared>);

struct Shared {
    storage: Arc<Storage>,
    /// Never held across I/O, so network threads may take it.
    registry: Mutex<Registry>,
}

#[derive(Default)]
struct Registry {
    collections: HashMap<String, Collection>,
    threads: Vec<JoinHandle<()>>,
    importing: bool,
    last_number: u32,
    /// The most disk that any collection's load needs.
    reload_bytes: u64,
}

impl Database {
    /// Opens a volume's collections, which then load in the background, one at a time.
    pub fn open(volume: Volume) -> Result<Self, Error> {
        let volume = Arc::new(volume);
        let database = Self(Arc::new(Shared {
            storage: Arc::new(Storage {
                streams: volume.clone(),
                scratch: volume,
                turn_to_load: Mutex::new(()),
                closing: false.into(),
            }),
            registry: Mutex::default(),
        }));
        // All are decoded first, so that nothing is written to a volume that is not understood.
        let streams = database.0.storage.streams.list().into_iter();
        let labels = streams.map(|(snapshot, label)| Ok((Label::decode(&label)?, snapshot)));
        for (label, snapshot) in labels.collect::<Result<Vec<_>, Cause>>()? {
            // If there is none now, the collection's load tries again, and reports why not.
            let room = database.0.storage.room_for(&label.layout).ok();
            database.0.register(label, snapshot, room, None)?;
        }
        Ok(database)
    }

    /// Whether no collection is being loaded. One that failed to load says so when it is searched.
    pub fn is_ready(&self) -> bool {
        let collections = &lock(&self.0.registry).collections;
        collections
            .values()
            .all(|collection| !collection.loading.get())
    }

    /// Waits for the collections that are being loaded.
    pub fn wait_until_ready(&self) {
        for collection in self.collections() {
            collection.loading.wait_until_lowered();
        }
    }

    /// The collection of this name.
    pub fn collection(&self, name: &str) -> Result<Collection, Error> {
        check_name(name)?;
        let found = lock(&self.0.registry).collections.get(name).cloned();
        Ok(found.ok_or_else(|| Cause::NotFound(name.into()))?)
    }

    /// Starts a new collection of exactly `points` points, and reserves its name and its room.
    /// One import runs at a time, and builds its index in memory. This waits if a collection is
    /// being loaded.
    pub fn import(&self, name: &str, settings: &Settings, points: usize) -> Result<Import, Error> {
        check_name(name)?;
        let layout = settings.layout(points)?;
        let admission = Admission::new(&self.0, name)?;
        let registry = lock(&self.0.registry);
        let (number, reload_bytes) = (registry.last_number + 1, registry.reload_bytes);
        drop(registry);
        let label = Label {
            number,
            layout,
            name: name.into(),
        };
        Ok(Import::new(admission, label, points, reload_bytes)?)
    }

    fn collections(&self) -> Vec<Collection> {
        lock(&self.0.registry)
            .collections
            .values()
            .cloned()
            .collect()
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        self.0.storage.closing.store(true, Ordering::Relaxed);
        let registry = std::mem::take(&mut *lock(&self.0.registry));
        registry.collections.values().for_each(Collection::close);
        for thread in registry.threads {
            // A panic there has been printed, and has failed its searches.
            let _ = thread.join();
        }
    }
}

impl Shared {
    fn register(
        &self,
        label: Label,
        snapshot: StreamId,
        room: Option<Room>,
        loaded: Option<Searcher>,
    ) -> Result<Collection, Cause> {
        let mut registry = lock(&self.registry);
        if self.storage.closing.load(Ordering::Relaxed) {
            return Err(Cause::Closed);
        }
        let reload_bytes = room.as_ref().map_or(0, Room::load_disk_bytes);
        registry.reload_bytes = registry.reload_bytes.max(reload_bytes);
        registry.last_number = registry.last_number.max(label.number);
        let (collection, thread) =
            Collection::start(&label, snapshot, self.storage.clone(), room, loaded);
        // The snapshot is committed, so its name is taken even if there is no thread to serve it.
        registry.collections.insert(label.name, collection.clone());
        registry.threads.push(thread?);
        Ok(collection)
    }
}

/// The right to add one collection.
pub(crate) struct Admission(Arc<Shared>);

impl Admission {
    fn new(shared: &Arc<Shared>, name: &str) -> Result<Self, Cause> {
        let mut registry = lock(&shared.registry);
        if registry.collections.contains_key(name) {
            return Err(Cause::AlreadyExists(name.into()));
        }
        if std::mem::replace(&mut registry.importing, true) {
            return Err(Cause::ImportRunning);
        }
        Ok(Self(shared.clone()))
    }

    pub(crate) fn storage(&self) -> &Storage {
        &self.0.storage
    }

    pub(crate) fn register(
        self,
        label: Label,
        snapshot: StreamId,
        room: Room,
        loaded: Searcher,
    ) -> Result<Collection, Cause> {
        self.0.register(label, snapshot, Some(room), Some(loaded))
    }
}

impl Drop for Admission {
    fn drop(&mut self) {
        lock(&self.0.registry).importing = false;
    }
}
