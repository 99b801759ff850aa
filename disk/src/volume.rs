//! A device divided into durable streams and scratch extents.

mod catalogue;
mod codec;
mod inspect;
mod root;

use std::cmp::Reverse;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use self::catalogue::Catalogue;
use self::codec::Locator;
pub use self::inspect::Contents;
use self::root::{MAX_CATALOGUE_RUNS, ROOTS_END, Root};
use crate::extent::Space;
use crate::store::private::Sealed;
use crate::stream::{self, Stream};
use crate::{
    Device, DiskError, Extent, MAX_LABEL_BYTES, PAGE_BYTES, Scratch, StreamId, StreamReader,
    StreamWriter, Streams, VolumeKey,
};

/// The roots, and two generations of two empty catalogues.
const MIN_BYTES: u64 = ROOTS_END + 4 * PAGE_BYTES as u64;

/// An open volume: [`Streams`] and [`Scratch`] on one [`Device`].
pub struct Volume(Arc<Shared>);

struct Shared {
    space: Space,
    key: VolumeKey,
    committed: Mutex<Committed>,
}

/// What the root records say.
#[derive(Default)]
struct Committed {
    generation: u64,
    catalogue: Catalogue,
    /// Where the catalogue is stored, once for each root.
    copies: Vec<Extent>,
    /// A commit failed, so what the roots say is unknown.
    in_doubt: bool,
}

impl Volume {
    /// Looks at what `device` holds, and writes nothing.
    pub fn inspect(device: &Device) -> Result<Contents, DiskError> {
        inspect::inspect(device)
    }

    /// Makes an empty volume, **whatever** `device` holds: [`inspect`](Self::inspect) it first.
    pub fn format(device: Device, key: &VolumeKey) -> Result<Self, DiskError> {
        let volume = Self::empty(device, key)?;
        let (device, medium) = (&volume.0.space.device, &volume.0.space.device.medium);
        medium.release(0..medium.len().map_err(DiskError::io("measure"))?);
        // Only roots are written, so a cut cannot leave bytes that pass for someone else's data.
        let root = Root {
            generation: 0,
            catalogue: Locator::empty(),
        };
        for index in 0..2 {
            root.store(device, index, key)?;
            device.sync()?;
        }
        Ok(volume)
    }

    /// Opens a volume at its last commit. With a wrong key, nothing is written.
    pub fn open(device: Device, key: &VolumeKey) -> Result<Self, DiskError> {
        let (mut roots, mut errors) = (Vec::new(), Vec::new());
        for index in 0..2 {
            match Root::load(&device, index, key) {
                Ok(root) => roots.push((index, root)),
                Err(error) => errors.push(error),
            }
        }
        roots.sort_by_key(|(_, root)| Reverse(root.generation));
        // An older root is never a fallback for a newer one's catalogue: that would lose a commit.
        let newest = roots.first().map(|(_, root)| root.generation);
        roots.retain(|(_, root)| Some(root.generation) == newest);
        for (index, root) in &roots {
            match Self::open_at(device.clone(), key, root) {
                Ok(volume) => {
                    let twin = roots.iter().find(|(other, _)| other != index);
                    volume.adopt_or_repair(1 - index, twin.map(|(_, root)| root))?;
                    return Ok(volume);
                }
                Err(error) => errors.push(error),
            }
        }
        let telling = errors.into_iter().min_by_key(|error| match error {
            DiskError::NotAVolume => 2,
            DiskError::WrongKey => 1,
            _ => 0,
        });
        Err(telling.expect("each root gave a volume or an error"))
    }

    fn empty(device: Device, key: &VolumeKey) -> Result<Self, DiskError> {
        let capacity = device.medium.capacity();
        if capacity < MIN_BYTES {
            let needed = MIN_BYTES;
            return Err(DiskError::TooSmall { needed, capacity });
        }
        let end = capacity - capacity % PAGE_BYTES as u64;
        Ok(Self(Arc::new(Shared {
            space: Space::exclusive(&device, ROOTS_END..end)?,
            key: key.clone(),
            committed: Mutex::default(),
        })))
    }

    fn open_at(device: Device, key: &VolumeKey, root: &Root) -> Result<Self, DiskError> {
        let volume = Self::empty(device, key)?;
        let copy = root.catalogue.clone().claim(&volume.0.space)?;
        *volume.committed() = Committed {
            generation: root.generation,
            catalogue: Catalogue::decode(&volume.read_whole(&copy)?, &volume.0.space)?,
            copies: vec![copy.extent],
            in_doubt: false,
        };
        Ok(volume)
    }

    /// Keeps root `index` and its catalogue if both are current and sound. Otherwise it commits
    /// again, that root first, so that one good root exists at every moment.
    fn adopt_or_repair(&self, index: usize, root: Option<&Root>) -> Result<(), DiskError> {
        let mut committed = self.committed();
        let copy = root.and_then(|root| root.catalogue.clone().claim(&self.0.space).ok());
        let sound = copy
            .as_ref()
            .is_some_and(|copy| self.read_whole(copy).is_ok());
        committed.copies.extend(copy.map(|copy| copy.extent));
        if sound {
            return Ok(());
        }
        tracing::warn!("one of the volume's two roots was behind or damaged; writing both anew");
        // The newer root may never have been synced. Until it is, a power cut could bring back the
        // older one, whose pages the commit is about to reuse.
        self.0.space.device.sync()?;
        let catalogue = committed.catalogue.clone();
        self.commit(&mut committed, catalogue, index)
    }

    /// Replaces the catalogue. All that it names is synced before a root points to it, the roots
    /// change one at a time, and the old catalogue is freed only when neither needs it.
    fn commit(
        &self,
        committed: &mut Committed,
        catalogue: Catalogue,
        first_root: usize,
    ) -> Result<(), DiskError> {
        if committed.in_doubt {
            return Err(DiskError::ReadOnly);
        }
        let device = &self.0.space.device;
        let encoded = catalogue.encode();
        let copies = [self.write_whole(&encoded)?, self.write_whole(&encoded)?];

        committed.in_doubt = true;
        let streams = catalogue.entries.iter().map(|entry| &entry.stream);
        streams
            .chain(&copies)
            .for_each(|stream| stream.extent.set_durable(true));
        device.sync()?;
        let generation = committed.generation + 1;
        for (index, copy) in [first_root, 1 - first_root].into_iter().zip(&copies) {
            let catalogue = Locator::of(copy);
            Root {
                generation,
                catalogue,
            }
            .store(device, index, &self.0.key)?;
            device.sync()?;
        }

        committed
            .copies
            .iter()
            .for_each(|old| old.set_durable(false));
        *committed = Committed {
            generation,
            catalogue,
            copies: copies.map(|copy| copy.extent).into(),
            in_doubt: false,
        };
        Ok(())
    }

    fn writer(&self, text_bytes: u64) -> Result<stream::Writer, DiskError> {
        let extent = self.allocate(stream::sealed_bytes(text_bytes))?;
        stream::Writer::new(extent, text_bytes, &self.0.key)
    }

    /// Writes a copy of the catalogue.
    fn write_whole(&self, text: &[u8]) -> Result<Stream, DiskError> {
        let mut writer = self.writer(text.len() as u64)?;
        writer.write(text)?;
        let stream = writer.finish()?;
        if stream.extent.runs().len() > MAX_CATALOGUE_RUNS {
            let needed = text.len() as u64;
            return Err(DiskError::Full { needed, free: 0 });
        }
        Ok(stream)
    }

    fn read_whole(&self, stream: &Stream) -> Result<Vec<u8>, DiskError> {
        let mut text = vec![0; stream.text_bytes as usize];
        stream::Reader::new(stream, &self.0.key)?.read_exact(&mut text)?;
        Ok(text)
    }

    fn committed(&self) -> MutexGuard<'_, Committed> {
        self.0
            .committed
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}

impl Sealed for Volume {}

impl Streams for Volume {
    fn list(&self) -> Vec<(StreamId, Vec<u8>)> {
        let entries = &self.committed().catalogue.entries;
        entries
            .iter()
            .map(|entry| (entry.id, entry.label.clone()))
            .collect()
    }

    fn create(&self, label: &[u8], bytes: u64) -> Result<Box<dyn StreamWriter>, DiskError> {
        assert!(label.len() <= MAX_LABEL_BYTES, "the label is too long");
        let committed = self.committed();
        if committed.in_doubt {
            return Err(DiskError::ReadOnly);
        }
        // Each of the two copies may grow by a page.
        let copy_bytes = stream::sealed_bytes(committed.catalogue.encode().len() as u64);
        drop(committed);
        Ok(Box::new(NewStream {
            writer: self.writer(bytes)?,
            room_to_commit: self.allocate(2 * (copy_bytes + PAGE_BYTES as u64))?,
            label: label.to_vec(),
            volume: Self(Arc::clone(&self.0)),
        }))
    }

    fn read(&self, id: StreamId) -> Result<Box<dyn StreamReader>, DiskError> {
        let entries = &self.committed().catalogue.entries;
        let entry = entries.iter().find(|entry| entry.id == id);
        let entry = entry.expect("the id came from this volume, which removes no stream");
        Ok(Box::new(stream::Reader::new(&entry.stream, &self.0.key)?))
    }
}

impl Scratch for Volume {
    fn allocate(&self, bytes: u64) -> Result<Extent, DiskError> {
        self.0.space.allocate(bytes)
    }
}

struct NewStream {
    writer: stream::Writer,
    /// Held back for the next catalogue, so that a stream that was admitted can be committed.
    room_to_commit: Extent,
    label: Vec<u8>,
    volume: Volume,
}

impl Sealed for NewStream {}

impl StreamWriter for NewStream {
    fn write(&mut self, bytes: &[u8]) -> Result<(), DiskError> {
        self.writer.write(bytes)
    }

    fn commit(self: Box<Self>) -> Result<StreamId, DiskError> {
        let stream = self.writer.finish()?;
        let mut committed = self.volume.committed();
        let mut catalogue = committed.catalogue.clone();
        let id = catalogue.insert(self.label, stream);
        drop(self.room_to_commit);
        self.volume.commit(&mut committed, catalogue, 0)?;
        Ok(id)
    }
}
