//! One shard's durable streams.

use std::collections::{BTreeMap, HashMap};
use std::io::Read;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::catalogue::{Catalogue, ENTRIES_MAX, Entry};
use super::folder::Folder;
use super::objects::{OBJECT_BYTES, Progress};
use super::takeover::take_over;
use super::{Appending, Condition, Objects, ShardId, Store};
use crate::key::Salt;
use crate::store::private::Sealed;
use crate::stream::Place;
use crate::volume::Epochs;
use crate::{
    ArchiveReader, Change, DiskError, Head, HistoryError, LogWriter, PAGE_BYTES, Stream,
    StreamWriter, Streams, VolumeKey,
};

/// An open shard: [`Streams`] in a [`Store`]. Of all its openings, only the latest can write.
pub struct Shard {
    id: ShardId,
    key: VolumeKey,
    folder: Arc<Folder>,
    epoch: (u32, [u8; 16]),
    /// Held while a commit is made.
    committed: Mutex<Committed>,
    /// Never held across I/O.
    epochs: Mutex<Epochs>,
}

struct Committed {
    version: String,
    /// Oldest first.
    streams: Vec<(Stream, Vec<u8>)>,
}

impl Shard {
    /// The number of shards of the cluster that `store` holds, if it holds one.
    pub fn count(store: &Store, key: &VolumeKey) -> Result<Option<u32>, DiskError> {
        Ok(Catalogue::read(store, 0, key)?.map(|(catalogue, _)| catalogue.id.count))
    }

    /// Makes so many empty shards. It overwrites nothing, and finishes what an earlier call began.
    pub fn format(store: &Store, count: u32, key: &VolumeKey) -> Result<(), DiskError> {
        let is_used = |index| {
            let found = Catalogue::read(store, index, key)?;
            Ok::<_, DiskError>(
                found.is_some_and(|(found, _)| found.epochs.head() != Head::default()),
            )
        };
        // Shard 0 stands for the cluster, so it comes last.
        for index in (0..count).rev() {
            let (id, epochs) = (ShardId { index, count }, Epochs::default());
            let entries = Vec::new();
            let empty = Catalogue {
                id,
                epochs,
                entries,
            };
            let listed = store.list(&Folder::name_of(index))?;
            let is_foreign = listed.iter().any(|one| one.name != Catalogue::name(index));
            if is_foreign || is_used(index)? {
                return Err(DiskError::StoreInUse);
            }
            if empty.write(store, key, Condition::Absent)?.is_none() {
                let found = Catalogue::read(store, index, key)?;
                (found.filter(|(found, _)| found.id == id)).ok_or(DiskError::StoreInUse)?;
            }
        }
        Ok(())
    }

    /// Opens a shard at its last commit, with every record that any opening has acknowledged. From
    /// then on the earlier ones can write nothing. With a wrong key, nothing is written.
    ///
    /// `is_entitled` is asked at the last moment, so that an opening which stalls past its lease
    /// cannot take the shard back from its successor.
    pub fn open(
        store: &Store,
        id: ShardId,
        key: &VolumeKey,
        is_entitled: impl Fn() -> bool,
    ) -> Result<Self, DiskError> {
        let folder = Arc::new(Folder::new(store, id.index)?);
        let (catalogue, version) = take_over(&folder, id, key, is_entitled)?;
        let hold = |entry: Entry| {
            let name = (entry.born, &entry.salt);
            let objects = Objects::new(&folder, name, entry.room_bytes, entry.progress);
            objects.set_durable(true);
            let stream = Stream {
                key: key.clone(),
                salt: entry.salt,
                text_bytes: entry.text_bytes,
                place: Place::Objects(objects),
            };
            (stream, entry.label)
        };
        let streams = catalogue.entries.into_iter().map(hold).collect();
        Ok(Self {
            id,
            key: key.clone(),
            folder,
            epoch: (catalogue.epochs.head().epoch + 1, Epochs::random_id()),
            committed: Mutex::new(Committed { version, streams }),
            epochs: Mutex::new(catalogue.epochs),
        })
    }

    /// The key that opened it.
    pub fn key(&self) -> &VolumeKey {
        &self.key
    }

    /// Whether a write has been fenced off or is in doubt, so that only a new opening can go on.
    pub fn has_failed(&self) -> bool {
        self.folder.has_failed()
    }

    fn new_stream(
        &self,
        key: &VolumeKey,
        (text_bytes, room_bytes): (u64, u64),
        progress: Progress,
    ) -> Result<Stream, DiskError> {
        self.folder.check_writable()?;
        let (salt, born) = (Salt::random(), self.head().generation);
        let objects = Objects::new(&self.folder, (born, &salt), room_bytes, progress);
        Ok(Stream {
            key: key.clone(),
            salt,
            text_bytes,
            place: Place::Objects(objects),
        })
    }

    /// What `change` makes of these streams. New ones get the shard's key, so no tenant's is kept.
    fn changed(&self, streams: &[(Stream, Vec<u8>)], change: Change) -> Vec<(Stream, Vec<u8>)> {
        let mut serials: HashMap<_, _> = streams.iter().map(|(s, _)| s.salt).zip(0..).collect();
        let mut listed: BTreeMap<usize, _> = streams.iter().cloned().enumerate().collect();
        for ((stream, label), fresh) in change.0.into_iter().zip(streams.len()..) {
            match label {
                Some(label) => {
                    let serial = *serials.entry(stream.salt).or_insert(fresh);
                    listed.insert(serial, (stream.under(&self.key), label));
                }
                None => drop(serials.remove(&stream.salt).map(|old| listed.remove(&old))),
            }
        }
        listed.into_values().collect()
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn objects_of(stream: &Stream) -> &Arc<Objects> {
    match &stream.place {
        Place::Objects(objects) => objects,
        Place::Extent(_) => panic!("a shard lists only the streams that it made"),
    }
}

fn set_durable(streams: &[(Stream, Vec<u8>)], is_durable: bool) {
    (streams.iter()).for_each(|(stream, _)| objects_of(stream).set_durable(is_durable));
}

fn entry((stream, label): &(Stream, Vec<u8>)) -> Entry {
    let objects = objects_of(stream);
    Entry {
        salt: stream.salt,
        born: objects.born,
        text_bytes: stream.text_bytes,
        room_bytes: objects.room_bytes,
        progress: objects.progress(),
        label: label.clone(),
    }
}

impl Sealed for Shard {}

impl Streams for Shard {
    fn list(&self) -> Vec<(Stream, Vec<u8>)> {
        lock(&self.committed).streams.clone()
    }

    fn create(&self, bytes: u64) -> Result<StreamWriter, DiskError> {
        self.create_under(&self.key, bytes)
    }

    fn create_log(&self, room_bytes: u64) -> Result<LogWriter, DiskError> {
        self.create_log_under(&self.key, room_bytes)
    }

    fn create_under(&self, key: &VolumeKey, bytes: u64) -> Result<StreamWriter, DiskError> {
        let room_bytes = Stream::sealed_bytes(bytes);
        let (count, is_open) = (room_bytes.div_ceil(OBJECT_BYTES) as u32, false);
        StreamWriter::new(self.new_stream(key, (bytes, room_bytes), Progress { count, is_open })?)
    }

    fn create_log_under(&self, key: &VolumeKey, room_bytes: u64) -> Result<LogWriter, DiskError> {
        let room_bytes = room_bytes.max(1).next_multiple_of(PAGE_BYTES as u64);
        let (count, is_open) = (0, true);
        let log = self.new_stream(key, (0, room_bytes), Progress { count, is_open })?;
        let appending = Appending(Arc::clone(objects_of(&log)));
        Ok(LogWriter::of_objects(log, appending))
    }

    fn adopt(&self, _: &mut ArchiveReader<&mut dyn Read>) -> Result<Stream, DiskError> {
        Err(DiskError::NotOnAVolume)
    }

    fn commit(&self, change: Change) -> Result<(), DiskError> {
        let mut committed = lock(&self.committed);
        self.folder.check_writable()?;
        let streams = self.changed(&committed.streams, change);
        if streams.len() > ENTRIES_MAX {
            return Err(DiskError::TooManyStreams(ENTRIES_MAX));
        }
        let epochs = lock(&self.epochs).clone();
        let catalogue = Catalogue {
            id: self.id,
            epochs: epochs.after(self.epoch.1, epochs.head().generation + 1),
            entries: streams.iter().map(entry).collect(),
        };
        // The write may land even if it seems to fail.
        set_durable(&streams, true);
        let condition = Condition::Version(&committed.version);
        let write = |store: &Store| catalogue.write(store, &self.key, condition);
        let version = self.folder.make_durable(write)?;

        *lock(&self.epochs) = catalogue.epochs;
        set_durable(&committed.streams, false);
        set_durable(&streams, true);
        *committed = Committed { version, streams };
        Ok(())
    }

    fn sync(&self) -> Result<(), DiskError> {
        self.folder.check_writable()
    }

    fn epoch(&self) -> u32 {
        self.epoch.0
    }

    fn head(&self) -> Head {
        lock(&self.epochs).head()
    }

    fn check_head(&self, head: &Head) -> Result<(), HistoryError> {
        lock(&self.epochs).check(head)
    }
}
