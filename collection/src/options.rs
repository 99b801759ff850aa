//! What the operator chooses for a whole database. The host may learn all of it.

use std::fs::read_to_string;

/// How a [`Database`](crate::Database) uses the machine.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The memory for all collections, merges and imports included. `None` takes four fifths of
    /// what is available when the database is opened.
    pub memory_bytes: Option<u64>,
    /// A collection whose capacity class takes less than this is held in memory, and searched
    /// exactly. With 0, every snapshot is behind ORAM.
    pub resident_limit_bytes: u64,
    /// A merge starts no later than when a collection's log reaches this size.
    pub delta_limit_bytes: Option<u64>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            memory_bytes: None,
            // Scanning this much takes about as long as a search through the ORAMs.
            resident_limit_bytes: 16 << 20,
            delta_limit_bytes: None,
        }
    }
}

impl Options {
    pub(crate) fn memory_budget_bytes(&self) -> u64 {
        let default = || available_bytes().map_or(u64::MAX, |bytes| bytes / 5 * 4);
        self.memory_bytes.unwrap_or_else(default)
    }
}

/// What is available, within the container's limit if there is one. Linux grants more than it has
/// and then kills the process, so the allocator cannot be asked.
fn available_bytes() -> Option<u64> {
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
    let kib: u64 = value.split_whitespace().next()?.parse().ok()?;
    kib.checked_mul(1024)
}
