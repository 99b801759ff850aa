//! Makes the C library's allocator give freed memory back, so that the process's resident size
//! follows what the engine has booked.

/// glibc raises its thresholds as large blocks are freed, and keeps up to eight arenas a core. What
/// a merge has freed would then stay resident.
#[cfg(target_env = "gnu")]
#[expect(
    unsafe_code,
    reason = "`mallopt` and `malloc_trim` have no safe binding"
)]
pub(crate) fn return_freed_memory() {
    for (parameter, value) in [
        (libc::M_MMAP_THRESHOLD, 128 << 10),
        (libc::M_TRIM_THRESHOLD, 4 << 20),
        (libc::M_ARENA_MAX, 2),
    ] {
        // SAFETY: `mallopt` takes no pointer, and leaves existing allocations valid. It must not
        // race with other threads' allocations, and `serve` calls this before it starts a thread.
        // A value that it refuses only leaves the default in place.
        unsafe { libc::mallopt(parameter, value) };
    }
    // The threshold frees only the top of a heap, and a burst of connections leaves holes below it.
    // Without this thread, they merely stay.
    let _ = std::thread::Builder::new().name("trim".into()).spawn(|| {
        loop {
            std::thread::sleep(std::time::Duration::from_secs(10));
            // SAFETY: `malloc_trim` takes no pointer, locks each heap, and touches only free memory.
            unsafe { libc::malloc_trim(0) };
        }
    });
}

/// musl gives memory back unasked.
#[cfg(not(target_env = "gnu"))]
pub(crate) fn return_freed_memory() {}
