//! The memory that I/O passes through.

use std::ops::Range;

use memmap2::{Advice, MmapOptions, MmapRaw};

use crate::{DiskError, PAGE_BYTES};

/// One page-aligned mapping. The kernel may be filling one part while the program uses another,
/// so no reference to the whole is ever made.
pub(crate) struct Arena(MmapRaw);

impl Arena {
    pub(crate) fn new(bytes: usize) -> Result<Self, DiskError> {
        let map = MmapOptions::new()
            .len(bytes.max(PAGE_BYTES))
            .map_anon()
            .map_err(|_| DiskError::OutOfMemory(bytes))?;
        // Contiguous memory makes a large transfer a few DMA segments instead of hundreds.
        let _ = map.advise(Advice::HugePage);
        Ok(Self(map.into()))
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn pointer(&self, range: &Range<usize>) -> *mut u8 {
        assert!(range.start <= range.end && range.end <= self.len());
        self.0.as_mut_ptr().wrapping_add(range.start)
    }

    /// # Safety
    /// The kernel must have no I/O in flight on `range` while the slice lives.
    pub(crate) unsafe fn slice(&mut self, range: Range<usize>) -> &mut [u8] {
        // SAFETY: `pointer` checks that the range is inside the mapping, which is initialised and
        // outlives the borrow. `&mut self` excludes other slices; the caller excludes the kernel.
        unsafe { std::slice::from_raw_parts_mut(self.pointer(&range), range.len()) }
    }
}
