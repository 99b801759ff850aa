//! Catches an allocation by a claimed length. libFuzzer's `-malloc_limit_mb` sees allocations only
//! through a sanitizer, and `-rss_limit_mb` misses memory that is never touched.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr;

/// Far above what an input of a few KiB justifies.
const ALLOCATION_BYTES_MAX: usize = 64 << 20;

#[global_allocator]
static ALLOCATOR: Limited = Limited;

/// Refuses a large allocation, which aborts the process unless the caller can do without.
struct Limited;

fn within_limit(bytes: usize, allocate: impl FnOnce() -> *mut u8) -> *mut u8 {
    match bytes {
        ..=ALLOCATION_BYTES_MAX => allocate(),
        _ => ptr::null_mut(),
    }
}

// SAFETY: Each call either goes to `System` unchanged, or reports a failure and touches nothing.
// So every block is `System`'s, and the caller's obligations are the ones that `System` has.
unsafe impl GlobalAlloc for Limited {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        within_limit(layout.size(), || unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        within_limit(layout.size(), || unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        within_limit(bytes, || unsafe { System.realloc(block, layout, bytes) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { System.dealloc(block, layout) }
    }
}
