//! A device divided into durable streams and scratch extents.

mod catalogue;
mod codec;
mod commit;
mod epochs;
#[cfg(fuzzing)]
pub mod fuzzing;
mod index;
mod inspect;
mod page;
mod recovery;
mod root;
mod spare;

use std::io::Read;
use std::sync::{Mutex, MutexGuard, PoisonError, RwLock, RwLockReadGuard};

use self::codec::Locator;
pub(crate) use self::codec::{Fields, decode_label, encode_label};
use self::commit::Committed;
pub(crate) use self::epochs::Epochs;
pub use self::epochs::{Head, HistoryError};
pub use self::inspect::Contents;
use self::root::ROOTS_END;
use crate::extent::Space;
use crate::store::private::Sealed;
use crate::{
    ArchiveReader, Change, Device, DiskError, Extent, LogWriter, PAGE_BYTES, Scratch, Stream,
    StreamWriter, Streams, VolumeKey,
};

/// The roots, and two generations of two small catalogues, each a page and an index with all epochs.
const MIN_BYTES: u64 = ROOTS_END + 16 * PAGE_BYTES as u64 + spare::MIN_SLACK_BYTES;

/// An open volume: [`Streams`] and [`Scratch`] on one [`Device`].
pub struct Volume {
    space: Space,
    key: VolumeKey,
    committed: Mutex<Committed>,
    epoch: u32,
    /// A copy of those committed, whose lock is never held across I/O.
    epochs: RwLock<Epochs>,
}

impl Volume {
    /// Looks at what `device` holds, and writes nothing.
    pub fn inspect(device: &Device) -> Result<Contents, DiskError> {
        inspect::inspect(device)
    }

    /// Makes an empty volume, **whatever** `device` holds: [`inspect`](Self::inspect) it first.
    pub fn format(device: Device, key: &VolumeKey) -> Result<Self, DiskError> {
        let (committed, medium) = (Committed::empty(space_of(&device)?, key), &device.medium);
        medium.release(0..medium.len().map_err(DiskError::io("measure"))?);
        // Only roots are written, so a cut cannot leave bytes that pass for someone else's data.
        committed.store_roots(0, [(0, Locator::empty()), (1, Locator::empty())])?;
        Ok(Self::new(committed))
    }

    /// Opens a volume at its last commit. With a wrong key, nothing is written.
    pub fn open(device: Device, key: &VolumeKey) -> Result<Self, DiskError> {
        recovery::recover(&device, key).map(Self::new)
    }

    /// The room that streams, scratch extents and the list of streams share.
    pub fn capacity_bytes(&self) -> u64 {
        self.space.device.medium.capacity() - MIN_BYTES
    }

    /// The key that opened it.
    #[doc(hidden)]
    pub fn key(&self) -> &VolumeKey {
        &self.key
    }

    fn new(committed: Committed) -> Self {
        Self {
            space: committed.space.clone(),
            key: committed.key.clone(),
            epoch: committed.epoch(),
            epochs: RwLock::new(committed.epochs.clone()),
            committed: Mutex::new(committed),
        }
    }

    fn epochs(&self) -> RwLockReadGuard<'_, Epochs> {
        self.epochs.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn committed(&self) -> MutexGuard<'_, Committed> {
        self.committed
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}

/// All of a device but its roots, with nothing taken.
fn space_of(device: &Device) -> Result<Space, DiskError> {
    let capacity = device.medium.capacity();
    if capacity < MIN_BYTES {
        let needed = MIN_BYTES;
        return Err(DiskError::TooSmall { needed, capacity });
    }
    Space::exclusive(device, ROOTS_END..capacity - capacity % PAGE_BYTES as u64)
}

impl Sealed for Volume {}

impl Streams for Volume {
    fn list(&self) -> Vec<(Stream, Vec<u8>)> {
        self.committed().catalogue.list()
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
        LogWriter::on_extent(Stream::new(extent, 0, key))
    }

    fn adopt(&self, archive: &mut ArchiveReader<&mut dyn Read>) -> Result<Stream, DiskError> {
        self.space.check_writable()?;
        Stream::adopt(archive, &self.space, &self.key)
    }

    fn commit(&self, change: Change) -> Result<(), DiskError> {
        let mut committed = self.committed();
        committed.commit(change, 0)?;
        *self.epochs.write().unwrap_or_else(PoisonError::into_inner) = committed.epochs.clone();
        Ok(())
    }

    fn sync(&self) -> Result<(), DiskError> {
        self.space.sync()
    }

    fn epoch(&self) -> u32 {
        self.epoch
    }

    fn head(&self) -> Head {
        self.epochs().head()
    }

    fn check_head(&self, head: &Head) -> Result<(), HistoryError> {
        self.epochs().check(head)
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
