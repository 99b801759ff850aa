//! Sorting recorded I/O into slot reads and bucket transfers, by size alone, as the host could.

use sottovec_disk::{IoEvent, IoKind, PAGE_BYTES};

/// What the host saw of one search.
#[derive(Default)]
pub(super) struct Trace {
    /// Where each slot was read, in order.
    pub(super) slot_offsets: Vec<u64>,
    pub(super) slot_reads: Traffic,
    pub(super) bucket_reads: Traffic,
    pub(super) bucket_writes: Traffic,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Traffic {
    pub(super) transfers: usize,
    pub(super) bytes: u64,
}

/// A slot holds a vector, or a node's edges and hint, and may straddle a sector at either end.
pub(super) fn slot_bytes_max(dimension: usize) -> usize {
    (dimension * size_of::<f32>()).next_multiple_of(PAGE_BYTES) + 2 * PAGE_BYTES
}

impl Trace {
    pub(super) fn of(events: &[IoEvent], slot_bytes_max: usize) -> Self {
        let mut trace = Self::default();
        for event in events {
            let traffic = match event.kind {
                IoKind::Read if event.bytes as usize <= slot_bytes_max => {
                    trace.slot_offsets.push(event.offset);
                    &mut trace.slot_reads
                }
                IoKind::Read => &mut trace.bucket_reads,
                IoKind::Write => &mut trace.bucket_writes,
                _ => continue,
            };
            traffic.transfers += 1;
            traffic.bytes += u64::from(event.bytes);
        }
        trace
    }

    /// How many of this search's slot reads were at an offset that `other` also read.
    pub(super) fn offsets_shared_with(&self, other: &Self) -> usize {
        let offsets = self.slot_offsets.iter();
        offsets.filter(|at| other.slot_offsets.contains(at)).count()
    }
}
