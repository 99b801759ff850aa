//! What the host can make of a run of searches, from the places and sizes of their I/O alone.

use sottovec_disk::{IoEvent, IoKind};

#[derive(Default)]
pub(super) struct Trace {
    /// For each search, where it read slots, in order.
    pub(super) slot_offsets: Vec<Vec<u64>>,
    pub(super) slot_reads: Traffic,
    pub(super) bucket_reads: Traffic,
    pub(super) bucket_writes: Traffic,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Traffic {
    pub(super) transfers: usize,
    pub(super) bytes: u64,
}

impl Trace {
    /// Sorts the I/O that was recorded during each search.
    pub(super) fn of(searches: &[Vec<IoEvent>]) -> Self {
        // Only whole buckets are written, and the smallest is far larger than any slot.
        let events = searches.iter().flatten();
        let writes = events.filter(|event| event.kind == IoKind::Write);
        let bucket_bytes_min = writes.map(|write| write.bytes).min().unwrap_or(u32::MAX);

        let mut trace = Self::default();
        for search in searches {
            let mut offsets = Vec::new();
            for event in search {
                let traffic = match event.kind {
                    IoKind::Read if event.bytes < bucket_bytes_min => {
                        offsets.push(event.offset);
                        &mut trace.slot_reads
                    }
                    IoKind::Read => &mut trace.bucket_reads,
                    IoKind::Write => &mut trace.bucket_writes,
                    _ => continue,
                };
                traffic.transfers += 1;
                traffic.bytes += u64::from(event.bytes);
            }
            trace.slot_offsets.push(offsets);
        }
        trace
    }

    /// The share of slot reads that were at an offset which the search before also read. On an
    /// ordinary index it would be 1 for a repeated query.
    pub(super) fn overlap(&self) -> f64 {
        let (mut shared, mut all) = (0, 0);
        for (before, search) in self.slot_offsets.iter().zip(&self.slot_offsets[1..]) {
            shared += search.iter().filter(|at| before.contains(at)).count();
            all += search.len();
        }
        shared as f64 / all.max(1) as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_are_told_apart_by_size_and_compared_by_place() {
        let event = IoEvent::new;
        let slot = |offset| event(IoKind::Read, offset, 512);
        let trace = Trace::of(&[
            vec![slot(1), event(IoKind::Read, 3, 8192), slot(2)],
            vec![slot(2), slot(3), event(IoKind::Write, 3, 8192)],
        ]);
        let traffic = |transfers, bytes| Traffic { transfers, bytes };
        assert_eq!(trace.slot_reads, traffic(4, 2048));
        assert_eq!(trace.bucket_reads, traffic(1, 8192));
        assert_eq!(trace.bucket_writes, traffic(1, 8192));
        assert_eq!(trace.overlap(), 0.5);
    }
}
