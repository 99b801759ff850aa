//! How much memory an import may count on. Linux grants more than it has and then kills the
//! process, so the allocator cannot be asked.

use std::fs::read_to_string;

/// What is available, within the container's limit if there is one. `None` if nothing says.
pub(crate) fn available_bytes() -> Option<u64> {
    let system = kib_field("/proc/meminfo", "MemAvailable:");
    let limit = read_to_string("/sys/fs/cgroup/memory.max").ok();
    let limit = limit.and_then(|text| text.trim().parse::<u64>().ok());
    let container = limit
        .map(|limit| limit.saturating_sub(kib_field("/proc/self/status", "VmRSS:").unwrap_or(0)));
    system.into_iter().chain(container).min()
}

fn kib_field(path: &str, name: &str) -> Option<u64> {
    let text = read_to_string(path).ok()?;
    let value = text.lines().find_map(|line| line.strip_prefix(name))?;
    value
        .split_whitespace()
        .next()?
        .parse::<u64>()
        .ok()?
        .checked_mul(1024)
}
