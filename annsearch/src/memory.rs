//! Advice to the processor and the kernel that shortens waits for memory. It changes no result.

/// Starts to load `items` into the cache, where the CPU lets a program ask for that.
#[inline]
pub(crate) fn prefetch<T>(items: &[T]) {
    #[cfg(target_arch = "x86_64")]
    for offset in (0..size_of_val(items)).step_by(64) {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: The instruction needs SSE, which every x86-64 CPU has, and it cannot fault.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(items.as_ptr().cast::<i8>().wrapping_add(offset)) }
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = items;
}

/// An empty vector with room for `capacity` items, on huge pages where the kernel grants them.
///
/// Random reads of a large array otherwise miss the TLB nearly every time, which is dearest in a VM.
pub fn large_vec<T>(capacity: usize) -> Vec<T> {
    let items = Vec::<T>::with_capacity(capacity);
    #[cfg(target_os = "linux")]
    {
        const HUGE_PAGE_BYTES: usize = 2 << 20;
        let base = items.as_ptr().cast::<libc::c_void>().cast_mut();
        let start = base.addr().next_multiple_of(HUGE_PAGE_BYTES);
        let end = (base.addr() + capacity * size_of::<T>()) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES;
        if start < end {
            // SAFETY: The range lies inside the vector's allocation, and this advice changes
            // neither its contents nor its permissions. A refusal leaves ordinary pages.
            unsafe { libc::madvise(base.with_addr(start), end - start, libc::MADV_HUGEPAGE) };
        }
    }
    items
}
