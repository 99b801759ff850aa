//! A file, a raw block device or a simulation of one, behind one handle.

mod blocking;
mod file;
pub(crate) mod recorder;
pub(crate) mod sim;
pub(crate) mod speed;
pub(crate) mod throttle;
mod uring;

use std::fmt;
use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex, Weak};

use self::recorder::{IoEvent, IoKind, Recorder, Tap};
use self::throttle::{IoLimits, Throttle};
use crate::DiskError;
use crate::allocator::Allocator;
use crate::arena::Arena;

/// How to open a [`Device`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct DeviceOptions {
    /// The most that a file may grow to. A block device has its own size.
    pub max_file_bytes: Option<u64>,
    /// Use `pread` and `pwrite` even where io_uring works.
    pub blocking_io: bool,
}

/// How I/O reaches a [`Device`].
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum IoPath {
    /// io_uring with `O_DIRECT`: the tuned path.
    Uring,
    /// `pread` and `pwrite` with `O_DIRECT`, where io_uring is forbidden.
    Blocking,
    /// `pread` and `pwrite` through the page cache, where the file system has no `O_DIRECT`.
    Buffered,
    /// A [`SimDisk`](crate::SimDisk).
    Simulated,
}

impl fmt::Display for IoPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Uring => "io_uring with O_DIRECT",
            Self::Blocking => "pread and pwrite with O_DIRECT",
            Self::Buffered => "pread and pwrite through the page cache",
            Self::Simulated => "a simulated disk",
        })
    }
}

/// Open storage. A file or block device stays locked until the last clone is dropped.
#[derive(Clone)]
pub struct Device {
    pub(crate) medium: Arc<dyn Medium>,
    pub(crate) tap: Arc<Tap>,
    pub(crate) throttle: Arc<Throttle>,
    /// The open volume's. A second would hand out the same space.
    pub(crate) allocator: Arc<Mutex<Weak<Mutex<Allocator>>>>,
}

impl Device {
    /// Opens and locks a block device or a file, which is created if it is missing.
    /// Nothing is written.
    pub fn open(path: &Path, options: &DeviceOptions) -> Result<Self, DiskError> {
        Ok(Self::new(file::FileMedium::open(path, options)?))
    }

    fn new(medium: impl Medium + 'static) -> Self {
        Self {
            medium: Arc::new(medium),
            tap: Arc::default(),
            throttle: Arc::default(),
            allocator: Arc::default(),
        }
    }

    /// The way that I/O takes.
    #[doc(hidden)]
    pub fn io_path(&self) -> IoPath {
        self.medium.io_path()
    }

    /// The smallest unit that can be read.
    #[doc(hidden)]
    pub fn sector_bytes(&self) -> usize {
        self.medium.sector_bytes()
    }

    /// Records what the host sees of this device until the recorder is dropped.
    #[doc(hidden)]
    pub fn record(&self) -> Recorder {
        self.tap.attach()
    }

    /// For benchmarks: from now on, transfers are no faster than these limits allow.
    #[doc(hidden)]
    pub fn throttle(&self, limits: Option<IoLimits>) {
        self.throttle.set(limits);
    }

    /// Makes every completed write durable.
    pub(crate) fn sync(&self) -> Result<(), DiskError> {
        self.tap.note(IoEvent {
            kind: IoKind::Sync,
            offset: 0,
            bytes: 0,
        });
        self.medium.sync().map_err(DiskError::io("sync"))
    }
}

/// What differs between kinds of storage.
pub(crate) trait Medium: Send + Sync {
    fn io_path(&self) -> IoPath;
    fn sector_bytes(&self) -> usize;
    /// The bytes that exist now.
    fn len(&self) -> io::Result<u64>;
    /// The bytes that may ever exist.
    fn capacity(&self) -> u64;
    fn driver(&self, arena: &Arena, depth: usize) -> Box<dyn Driver>;
    fn sync(&self) -> io::Result<()>;
    /// Makes sure that writes to `range` will not run out of space.
    fn reserve(&self, _range: Range<u64>) -> io::Result<()> {
        Ok(())
    }
    /// Says that the contents of `range` are no longer needed.
    fn release(&self, _range: Range<u64>) {}
    /// Stands in for the operating system's randomness. Only a simulated disk may.
    fn fixed_seed(&self) -> Option<[u8; 32]> {
        None
    }
}

/// One transfer between a range of the arena and the medium.
pub(crate) struct Request {
    pub(crate) tag: usize,
    pub(crate) event: IoEvent,
    pub(crate) memory: Range<usize>,
}

/// The end of the request with this tag, and the bytes that it moved.
pub(crate) struct Completion {
    pub(crate) tag: usize,
    pub(crate) result: io::Result<usize>,
}

/// Moves requests to a medium. They may complete in any order.
pub(crate) trait Driver: Send {
    /// # Safety
    /// Until `complete` reports this request, `request.memory` must be used by nothing else and
    /// the arena must stay mapped. Every call must pass the arena that the driver was made for.
    unsafe fn push(&mut self, arena: &mut Arena, request: Request) -> io::Result<()>;

    /// Starts what was pushed, waits until `at_least` requests have ended, and reports all that
    /// have. It may report fewer if a signal arrives.
    fn complete(
        &mut self,
        arena: &mut Arena,
        at_least: usize,
        done: &mut Vec<Completion>,
    ) -> io::Result<()>;
}
