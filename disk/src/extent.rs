//! Space on a device, held for as long as anything uses it.

use std::io::ErrorKind;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::allocator::{Allocator, Run};
use crate::{Device, DiskError, PAGE_BYTES};

/// A device and its free space.
#[derive(Clone)]
pub(crate) struct Space {
    pub(crate) device: Device,
    allocator: Arc<Mutex<Allocator>>,
    syncs: Arc<Syncs>,
}

#[derive(Default)]
struct Syncs {
    started: AtomicU64,
    /// The number of the last that ended. Locked during a sync, since the kernel reports a lost
    /// write to only one of the threads that sync.
    ended: Mutex<u64>,
    /// What is durable is no longer known.
    in_doubt: AtomicBool,
}

impl Space {
    /// The space of a volume, which a device has one of at a time.
    pub(crate) fn exclusive(device: &Device, free: Run) -> Result<Self, DiskError> {
        let mut current = (device.allocator.lock()).unwrap_or_else(PoisonError::into_inner);
        if current.strong_count() > 0 {
            return Err(DiskError::AlreadyOpen);
        }
        let space = Self::new(device.clone(), free);
        *current = Arc::downgrade(&space.allocator);
        Ok(space)
    }

    fn new(device: Device, free: Run) -> Self {
        let allocator = Arc::new(Mutex::new(Allocator::new(free)));
        Self {
            device,
            allocator,
            syncs: Arc::default(),
        }
    }

    /// Makes every completed write durable. Callers that wait together share one sync. After one
    /// failure it always fails.
    pub(crate) fn sync(&self) -> Result<(), DiskError> {
        let Syncs { started, ended, .. } = &*self.syncs;
        let too_early = started.load(Ordering::SeqCst);
        let mut ended = ended.lock().unwrap_or_else(PoisonError::into_inner);
        self.check_writable()?;
        if *ended <= too_early {
            let number = started.fetch_add(1, Ordering::SeqCst) + 1;
            self.device.sync().inspect_err(|_| self.stop_writes())?;
            *ended = number;
        }
        Ok(())
    }

    pub(crate) fn check_writable(&self) -> Result<(), DiskError> {
        let in_doubt = self.syncs.in_doubt.load(Ordering::SeqCst);
        (!in_doubt).then_some(()).ok_or(DiskError::ReadOnly)
    }

    pub(crate) fn stop_writes(&self) {
        self.syncs.in_doubt.store(true, Ordering::SeqCst);
    }

    pub(crate) fn allocate(&self, bytes: u64) -> Result<Extent, DiskError> {
        let needed = bytes.next_multiple_of(PAGE_BYTES as u64);
        let mut allocator = self.allocator();
        let runs = allocator.allocate(needed).ok_or_else(|| DiskError::Full {
            needed,
            free: allocator.free_bytes(),
        })?;
        drop(allocator);
        let extent = self.lease(runs);
        for run in extent.runs() {
            let reserved = self.device.medium.reserve(run.clone());
            reserved.map_err(|cause| match cause.kind() {
                ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge => {
                    DiskError::FileSystemFull { needed }
                }
                _ => DiskError::io("grow")(cause),
            })?;
        }
        Ok(extent)
    }

    /// Takes the runs that something stored occupies. `None` if they are not free.
    pub(crate) fn claim(&self, runs: Vec<Run>) -> Option<Extent> {
        let claimed = runs.iter().all(|run| self.allocator().claim(run));
        let extent = claimed.then(|| self.lease(runs))?;
        extent.set_durable(true);
        Some(extent)
    }

    /// Wraps runs that are already taken.
    pub(crate) fn lease(&self, runs: Vec<Run>) -> Extent {
        Extent(Arc::new(Lease {
            space: self.clone(),
            runs,
            durable: AtomicBool::new(false),
            mark: Mutex::default(),
        }))
    }

    fn allocator(&self) -> MutexGuard<'_, Allocator> {
        self.allocator
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}

/// Space that is addressed from 0, wherever its parts lie on the device. It is freed when the last
/// clone, and the last [`IoQueue`](crate::IoQueue) on it, is dropped.
#[derive(Clone)]
pub struct Extent(Arc<Lease>);

struct Lease {
    space: Space,
    runs: Vec<Run>,
    /// A root record may point here, so dropping must leave the contents and the space alone.
    durable: AtomicBool,
    mark: Mutex<()>,
}

impl Extent {
    /// The device's own addresses, for the parts that no allocator governs.
    pub(crate) fn unmanaged(device: &Device, run: Run) -> Self {
        let space = Space::new(device.clone(), run.clone());
        space.claim(vec![run]).expect("the run is the whole space")
    }

    /// The smallest unit that can be read or written.
    pub fn sector_bytes(&self) -> usize {
        self.device().sector_bytes()
    }

    pub(crate) fn device(&self) -> &Device {
        &self.0.space.device
    }

    pub(crate) fn space(&self) -> &Space {
        &self.0.space
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.runs().iter().map(|run| run.end - run.start).sum()
    }

    pub(crate) fn runs(&self) -> &[Run] {
        &self.0.runs
    }

    pub(crate) fn set_durable(&self, durable: bool) {
        self.0.durable.store(durable, Ordering::Relaxed);
    }

    /// Whether both are clones of one.
    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Held while a log's mark is rewritten or copied, since a read that races a write may tear.
    pub(crate) fn lock_mark(&self) -> MutexGuard<'_, ()> {
        self.0.mark.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Where on the device these bytes of the extent lie, in order.
    pub(crate) fn locate(&self, offset: u64, bytes: usize) -> impl Iterator<Item = Run> {
        let end = offset.saturating_add(bytes as u64);
        assert!(end <= self.bytes(), "I/O outside its extent");
        let (mut skip, mut missing) = (offset, bytes as u64);
        self.runs().iter().filter_map(move |run| {
            let start = run.end.min(run.start + skip);
            let end = run.end.min(start + missing);
            skip -= start - run.start;
            missing -= end - start;
            (start < end).then_some(start..end)
        })
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if !*self.durable.get_mut() {
            for run in self.runs.drain(..) {
                self.space.device.medium.release(run.clone());
                self.space.allocator().free(run);
            }
        }
    }
}
