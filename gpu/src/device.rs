//! A GPU, and the data that stays on it.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use crate::checks;
use crate::driver::{Address, Cuda, Driver, Stream};
use crate::error::{Cause, Error, Result};
use crate::lane::{Idle, Lane};

/// This share of the free memory is left for the batches, or so much if that is less.
const WORKING_SHARE: usize = 4;
const WORKING_BYTES_MAX: usize = 8 << 30;
/// Resident data is uploaded so much at a time.
const UPLOAD_BYTES: usize = 32 << 20;

/// An NVIDIA GPU. It may be used from many threads, and its clones are the same one.
///
/// Work that it has no room for is left to the CPU. After any other failure it logs a warning, and
/// leaves all work to the CPU from then on.
#[derive(Clone)]
pub struct Gpu(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub(crate) driver: Box<dyn Driver>,
    pub(crate) idle: Mutex<Vec<Idle>>,
    /// Frees resident data.
    stream: Stream,
    resident_bytes: AtomicUsize,
    resident_bytes_max: AtomicUsize,
    failure: OnceLock<Cause>,
    pub(crate) launches: AtomicUsize,
    /// `None` unless launches are being timed.
    pub(crate) times: Mutex<Option<BTreeMap<&'static str, KernelTime>>>,
}

/// What the launches of one kernel took on the device.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct KernelTime {
    /// Their number.
    pub launches: usize,
    /// Their time in all.
    pub time: Duration,
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Gpu {
    /// The first that CUDA shows, once a server's kernels have compiled and agreed with the CPU in a
    /// self-test. That takes a few seconds.
    pub fn for_server() -> std::result::Result<Self, Error> {
        Ok(Self::untested()?.tested(checks::Side::Server)?)
    }

    /// The same, with a client's kernels.
    pub fn for_client() -> std::result::Result<Self, Error> {
        Ok(Self::untested()?.tested(checks::Side::Client)?)
    }

    fn untested() -> Result<Self> {
        Self::new(Box::new(Cuda::open()?))
    }

    pub(crate) fn new(driver: Box<dyn Driver>) -> Result<Self> {
        let free_bytes = driver.properties().free_bytes;
        let working_bytes = (free_bytes / WORKING_SHARE).min(WORKING_BYTES_MAX);
        Ok(Self(Arc::new(Shared {
            stream: driver.stream()?,
            driver,
            idle: Mutex::default(),
            resident_bytes: AtomicUsize::new(0),
            resident_bytes_max: AtomicUsize::new(free_bytes - working_bytes),
            failure: OnceLock::new(),
            launches: AtomicUsize::new(0),
            times: Mutex::default(),
        })))
    }

    pub(crate) fn tested(self, side: checks::Side) -> Result<Self> {
        checks::self_test(&self, side).map(|()| self)
    }

    /// As its maker gives it.
    pub fn name(&self) -> &str {
        &self.0.driver.properties().name
    }

    /// The bandwidth of its memory, by its clock and width.
    pub fn bytes_per_second(&self) -> f64 {
        self.0.driver.properties().bytes_per_second
    }

    /// The data that stays on it now.
    pub fn resident_bytes(&self) -> usize {
        self.0.resident_bytes.load(Relaxed)
    }

    /// Lets no more data than this stay on it, and gives the limit that it had. Data that is there
    /// already stays.
    pub(crate) fn limit_resident_bytes(&self, bytes: usize) -> usize {
        self.0.resident_bytes_max.swap(bytes, Relaxed)
    }

    /// The kernels that it has launched.
    pub fn launches(&self) -> usize {
        self.0.launches.load(Relaxed)
    }

    /// Why it leaves all work to the CPU, if it does.
    pub fn failure(&self) -> Option<Error> {
        Some(self.0.failure.get()?.clone().into())
    }

    /// Times each kernel that any thread launches during `work`, by its name. Each launch then waits
    /// for its kernel, and for those of other threads.
    pub fn profile<T>(&self, work: impl FnOnce() -> T) -> (T, BTreeMap<&'static str, KernelTime>) {
        *lock(&self.0.times) = Some(BTreeMap::new());
        let outcome = work();
        (outcome, lock(&self.0.times).take().unwrap_or_default())
    }

    pub(crate) fn multiprocessors(&self) -> usize {
        self.0.driver.properties().multiprocessors
    }

    /// `None` tells the caller to do the work on the CPU.
    pub(crate) fn attempt<T>(&self, work: impl FnOnce() -> Result<T>) -> Option<T> {
        match self.0.failure.get().is_none().then(work)? {
            Ok(outcome) => Some(outcome),
            Err(Cause::Full) => None,
            Err(cause) => {
                if self.0.failure.set(cause.clone()).is_ok() {
                    tracing::warn!("{cause}. The CPU does its work from now on");
                }
                None
            }
        }
    }

    /// Memory that stays until it is dropped, and holds anything. The error is [`Cause::Full`], and
    /// costs nothing, if there is no room.
    pub(crate) fn reserve(&self, bytes: usize) -> Result<Resident> {
        let (held, most) = (
            &self.0.resident_bytes,
            self.0.resident_bytes_max.load(Relaxed),
        );
        let grow = |held: usize| held.checked_add(bytes).filter(|&held| held <= most);
        held.fetch_update(Relaxed, Relaxed, grow)
            .or(Err(Cause::Full))?;
        let mut resident = Resident {
            gpu: self.clone(),
            address: None,
            bytes,
        };
        let mut lane = Lane::new(self)?;
        resident.address = Some(self.0.driver.allocate(lane.stream(), bytes.max(1))?);
        lane.wait().map(|()| resident)
    }

    /// A copy of these parts, joined, that stays until it is dropped.
    pub(crate) fn keep(&self, parts: &[&[u8]]) -> Result<Resident> {
        let resident = self.reserve(parts.iter().map(|part| part.len()).sum())?;
        let mut at = resident.address();
        for piece in parts.iter().flat_map(|part| part.chunks(UPLOAD_BYTES)) {
            let mut lane = Lane::new(self)?;
            // SAFETY: The pieces come to its size, and nothing else has its address yet.
            unsafe { lane.write(at, &[piece])? };
            lane.wait()?;
            at = at.plus(piece.len());
        }
        Ok(resident)
    }
}

/// Memory on the device that outlasts a batch. A [`Lane`] that uses it must be dropped first.
pub(crate) struct Resident {
    gpu: Gpu,
    /// `None` only while it is being made.
    address: Option<Address>,
    bytes: usize,
}

impl Resident {
    pub(crate) fn address(&self) -> Address {
        self.address.expect("it has been made")
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(crate) fn is_on(&self, gpu: &Gpu) -> bool {
        Arc::ptr_eq(&self.gpu.0, &gpu.0)
    }
}

impl Drop for Resident {
    fn drop(&mut self) {
        let Shared {
            driver,
            stream,
            resident_bytes,
            ..
        } = &*self.gpu.0;
        if let Some(address) = self.address {
            // SAFETY: Whoever queues work on it vouches that it outlives the lane, which waits as it is
            // dropped.
            unsafe { driver.free(*stream, address) };
            let _ = driver.wait(*stream);
        }
        resident_bytes.fetch_sub(self.bytes, Relaxed);
    }
}
