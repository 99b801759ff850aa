//! The memory that I/O passes through.

use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

use memmap2::{Advice, MmapOptions, MmapRaw};

use crate::{DiskError, PAGE_BYTES};

const RECYCLED_BYTES: usize = 1 << 20;
/// With the size above, this bounds the memory that the process keeps for no queue.
const MAX_IDLE: usize = 4;

/// Zeroed mappings of [`RECYCLED_BYTES`].
static IDLE: Mutex<Vec<MmapRaw>> = Mutex::new(Vec::new());

/// One page-aligned mapping. The kernel may be filling one part while the program uses another,
/// so no reference to the whole is ever made. It must not be dropped with I/O in flight.
pub(crate) struct Arena {
    /// `None` only while it is dropped.
    map: Option<MmapRaw>,
    len: usize,
    is_recycled: bool,
}

impl Arena {
    pub(crate) fn new(bytes: usize) -> Result<Self, DiskError> {
        let len = bytes.max(PAGE_BYTES);
        let map = map(len)?;
        // Contiguous memory makes a large transfer a few DMA segments instead of hundreds.
        let _ = map.advise(Advice::HugePage);
        Ok(Self {
            map: Some(map),
            len,
            is_recycled: false,
        })
    }

    /// For a brief use, where mapping and faulting in fresh pages would cost more than the I/O.
    pub(crate) fn recycled(bytes: usize) -> Result<Self, DiskError> {
        if bytes > RECYCLED_BYTES {
            return Self::new(bytes);
        }
        let used = idle().pop();
        Ok(Self {
            map: Some(used.map_or_else(|| map(RECYCLED_BYTES), Ok)?),
            len: bytes,
            is_recycled: true,
        })
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn pointer(&self, range: &Range<usize>) -> *mut u8 {
        assert!(range.start <= range.end && range.end <= self.len());
        let map = self.map.as_ref().expect("only `drop` takes it");
        map.as_mut_ptr().wrapping_add(range.start)
    }

    /// # Safety
    /// The kernel must have no I/O in flight on `range` while the slice lives.
    pub(crate) unsafe fn slice(&mut self, range: Range<usize>) -> &mut [u8] {
        // SAFETY: `pointer` checks that the range is inside the mapping, which is initialised and
        // outlives the borrow. `&mut self` excludes other slices; the caller excludes the kernel.
        unsafe { std::slice::from_raw_parts_mut(self.pointer(&range), range.len()) }
    }
}

impl Drop for Arena {
    fn drop(&mut self) {
        if self.is_recycled {
            // SAFETY: `IoQueue`, the only owner, drains its requests first or else leaks this.
            unsafe { self.slice(0..self.len) }.fill(0);
            let mut idle = idle();
            if idle.len() < MAX_IDLE {
                idle.extend(self.map.take());
            }
        }
    }
}

fn map(bytes: usize) -> Result<MmapRaw, DiskError> {
    let map = MmapOptions::new().len(bytes).map_anon();
    Ok(map.map_err(|_| DiskError::OutOfMemory(bytes))?.into())
}

fn idle() -> MutexGuard<'static, Vec<MmapRaw>> {
    IDLE.lock().unwrap_or_else(PoisonError::into_inner)
}
