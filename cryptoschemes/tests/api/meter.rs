//! An allocator that counts what each thread holds.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

#[global_allocator]
static ALLOCATOR: Meter = Meter;

thread_local! {
    static HELD: Cell<isize> = const { Cell::new(0) };
    static PEAK: Cell<isize> = const { Cell::new(0) };
}

/// In bytes, over what the thread held before.
pub(crate) struct Usage {
    pub(crate) kept: isize,
    pub(crate) peak: isize,
}

pub(crate) fn metered<T>(work: impl FnOnce() -> T) -> (T, Usage) {
    let before = HELD.get();
    PEAK.set(before);
    let outcome = work();
    let (kept, peak) = (HELD.get() - before, PEAK.get() - before);
    (outcome, Usage { kept, peak })
}

struct Meter;

// SAFETY: Each call goes to `System` unchanged, and the counters allocate nothing.
unsafe impl GlobalAlloc for Meter {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        HELD.set(HELD.get() + layout.size() as isize);
        PEAK.set(PEAK.get().max(HELD.get()));
        // SAFETY: The caller's obligations are `System`'s.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        HELD.set(HELD.get() - layout.size() as isize);
        // SAFETY: Every block came from `System`, with this layout.
        unsafe { System.dealloc(block, layout) }
    }
}
