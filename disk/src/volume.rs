//! A device divided into durable streams and scratch extents.

mod catalogue;
mod codec;
mod inspect;
mod root;

use std::cmp::Reverse;
use std::io::Read;
use std::sync::{Mutex, MutexGuard, PoisonError};

use self::catalogue::Catalogue;
use self::codec::Locator;
pub use self::inspect::Contents;
use self::root::{MAX_CATALOGUE_RUNS, ROOTS_END, Root};
use crate::extent::Space;
use crate::store::private::Sealed;
use crate::{
    ArchiveReader, Change, Device, DiskError, Extent, LogWriter, PAGE_BYTES, Scratch, Stream,
    StreamWriter, Streams, VolumeKey,
};

/// The roots, and two generations of two small catalogues.
const MIN_BYTES: u64 = ROOTS_END + 4 * PAGE_BYTES as u64;

/// An open volume: [`Streams`] and [`Scratch`] on one [`Device`].
pub struct Volume {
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
    /// Room for two more copies, so that streams can be removed from a volume that is full.
    spare: Option<Extent>,
}

impl Volume {
    /// Looks at what `device` holds, and writes nothing.
    pub fn inspect(device: &Device) -> Result<Contents, DiskError> {
        inspect::inspect(device)
    }

    /// Makes an empty volume, **whatever** `device` holds: [`inspect`](Self::inspect) it first.
    pub fn format(device: Device, key: &VolumeKey) -> Result<Self, DiskError> {
        let (volume, medium) = (Self::empty(&device, key)?, &device.medium);
        medium.release(0..medium.len().map_err(DiskError::io("measure"))?);
        // Only roots are written, so a cut cannot leave bytes that pass for someone else's data.
        volume.store_roots(0, [(0, Locator::empty()), (1, Locator::empty())])?;
        Ok(volume)
    }

    /// Opens a volume at its last commit. With a wrong key, nothing is written.
    pub fn open(device: Device, key: &VolumeKey) -> Result<Self, DiskError> {
        let (mut roots, mut errors) = (Vec::new(), Vec::new());
        for index in 0..2 {
            match Root::load(&device, index, key) {
                Ok(root) => roots.push((index, root)),
                // A root that cannot be read may be the newer one.
                Err(error @ DiskError::Io { .. }) => return Err(error),
                Err(error) => errors.push(error),
            }
        }
        roots.sort_by_key(|(_, root)| Reverse(root.generation));
        // An older root is never a fallback for a newer one's catalogue: that would lose a commit.
        let newest = roots.first().map(|(_, root)| root.generation);
        roots.retain(|(_, root)| Some(root.generation) == newest);
        for (index, root) in &roots {
            match Self::open_at(&device, key, root) {
                Ok(volume) => {
                    // What a killed process wrote may not be durable yet. Nothing may build on it,
                    // or reuse the pages that it freed, until it is.
                    volume.space.sync()?;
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

    /// The room that streams, scratch extents and the list of streams share.
    pub fn capacity_bytes(&self) -> u64 {
        self.space.device.medium.capacity() - MIN_BYTES
    }

    /// The key that opened it.
    pub fn key(&self) -> &VolumeKey {
        &self.key
    }

    fn empty(device: &Device, key: &VolumeKey) -> Result<Self, DiskError> {
        let capacity = device.medium.capacity();
        if capacity < MIN_BYTES {
            let needed = MIN_BYTES;
            return Err(DiskError::TooSmall { needed, capacity });
        }
        let end = capacity - capacity % PAGE_BYTES as u64;
        Ok(Self {
            space: Space::exclusive(device, ROOTS_END..end)?,
            key: key.clone(),
            committed: Mutex::default(),
        })
    }

    fn open_at(device: &Device, key: &VolumeKey, root: &Root) -> Result<Self, DiskError> {
        let volume = Self::empty(device, key)?;
        let copy = root.catalogue.clone().claim(&volume.space, key)?;
        *volume.committed() = Committed {
            generation: root.generation,
            catalogue: Catalogue::decode(&read_whole(&copy)?, &volume.space, key)?,
            copies: vec![copy.extent],
            spare: None,
        };
        Ok(volume)
    }

    /// Keeps root `index` and its catalogue if both are current and sound. Otherwise it commits
    /// again, that root first, so that one good root exists at every moment.
    fn adopt_or_repair(&self, index: usize, root: Option<&Root>) -> Result<(), DiskError> {
        let mut committed = self.committed();
        let copy = root.and_then(|root| root.catalogue.clone().claim(&self.space, &self.key).ok());
        let sound = copy.as_ref().is_some_and(|copy| read_whole(copy).is_ok());
        committed.copies.extend(copy.map(|copy| copy.extent));
        if sound {
            self.renew_spare(&mut committed);
            return Ok(());
        }
        tracing::warn!("one of the volume's two roots was behind or damaged; writing both anew");
        let catalogue = committed.catalogue.clone();
        self.replace(&mut committed, catalogue, index)
    }

    fn replace(
        &self,
        committed: &mut Committed,
        catalogue: Catalogue,
        first_root: usize,
    ) -> Result<(), DiskError> {
        self.space.check_writable()?;
        committed.spare = None;
        let outcome = self.write_catalogue(committed, catalogue, first_root);
        self.renew_spare(committed);
        outcome
    }

    /// All that the new catalogue names is synced before a root points to it, the roots change one
    /// at a time, and what only the old one names is freed when neither root needs it.
    fn write_catalogue(
        &self,
        committed: &mut Committed,
        catalogue: Catalogue,
        first_root: usize,
    ) -> Result<(), DiskError> {
        let encoded = catalogue.encode();
        let copies = [self.write_whole(&encoded)?, self.write_whole(&encoded)?];
        let kept = || catalogue.streams().chain(&copies);
        kept().for_each(|stream| stream.extent.set_durable(true));
        self.space.sync()?;

        let generation = committed.generation + 1;
        let [first, second] = copies.each_ref().map(Locator::of);
        let stored = self.store_roots(generation, [(first_root, first), (1 - first_root, second)]);
        stored.inspect_err(|_| self.space.stop_writes())?;

        let old = committed.catalogue.streams().map(|stream| &stream.extent);
        old.chain(&committed.copies)
            .for_each(|extent| extent.set_durable(false));
        kept().for_each(|stream| stream.extent.set_durable(true));
        *committed = Committed {
            generation,
            catalogue,
            copies: copies.map(|copy| copy.extent).into(),
            spare: None,
        };
        Ok(())
    }

    fn store_roots(&self, generation: u64, roots: [(usize, Locator); 2]) -> Result<(), DiskError> {
        for (index, catalogue) in roots {
            let root = Root {
                generation,
                catalogue,
            };
            root.store(&self.space.device, index, &self.key)?;
            self.space.sync()?;
        }
        Ok(())
    }

    fn renew_spare(&self, committed: &mut Committed) {
        let bytes = committed.copies.iter().map(Extent::bytes).sum();
        committed.spare = self.allocate(bytes).ok();
    }

    /// Writes a copy of the catalogue.
    fn write_whole(&self, text: &[u8]) -> Result<Stream, DiskError> {
        let mut writer = self.create(text.len() as u64)?;
        writer.write(text)?;
        let stream = writer.finish()?;
        if stream.extent.runs().len() > MAX_CATALOGUE_RUNS {
            let needed = text.len() as u64;
            return Err(DiskError::Full { needed, free: 0 });
        }
        Ok(stream)
    }

    fn committed(&self) -> MutexGuard<'_, Committed> {
        self.committed
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}

fn read_whole(stream: &Stream) -> Result<Vec<u8>, DiskError> {
    let mut text = vec![0; stream.text_bytes as usize];
    stream.read()?.read_exact(&mut text)?;
    Ok(text)
}

impl Sealed for Volume {}

impl Streams for Volume {
    fn list(&self) -> Vec<(Stream, Vec<u8>)> {
        self.committed().catalogue.0.clone()
    }

    fn create(&self, bytes: u64) -> Result<StreamWriter, DiskError> {
        self.create_under(&self.key, bytes)
    }

    fn create_log(&self, room_bytes: u64) -> Result<LogWriter, DiskError> {
        self.create_log_under(&self.key, room_bytes)
    }

    fn create_under(&self, key: &VolumeKey, bytes: u64) -> Result<StreamWriter, DiskError> {
        self.space.check_writable()?;
        let extent = self.allocate(Stream::sealed_bytes(bytes))?;
        StreamWriter::new(Stream::new(extent, bytes, key))
    }

    fn create_log_under(&self, key: &VolumeKey, room_bytes: u64) -> Result<LogWriter, DiskError> {
        self.space.check_writable()?;
        let extent = self.allocate(room_bytes.max(1))?;
        LogWriter::new(Stream::new(extent, 0, key))
    }

    fn adopt(&self, archive: &mut ArchiveReader<&mut dyn Read>) -> Result<Stream, DiskError> {
        self.space.check_writable()?;
        Stream::adopt(archive, &self.space, &self.key)
    }

    fn commit(&self, change: Change) -> Result<(), DiskError> {
        let mut committed = self.committed();
        let catalogue = committed.catalogue.clone().changed(change, &self.key)?;
        self.replace(&mut committed, catalogue, 0)
    }

    fn sync(&self) -> Result<(), DiskError> {
        self.space.sync()
    }
}

impl Scratch for Volume {
    fn allocate(&self, bytes: u64) -> Result<Extent, DiskError> {
        self.space.allocate(bytes)
    }

    fn random_seed(&self) -> [u8; 32] {
        let fixed = self.space.device.medium.fixed_seed();
        fixed.unwrap_or_else(|| *crate::key::random_secret())
    }
}
