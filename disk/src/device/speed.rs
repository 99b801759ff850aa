//! Measures how fast a device reads. It needs no key, and never writes.

use std::time::{Duration, Instant};

use rand::Rng;

use crate::{Device, DiskError, Extent, IoQueue, PAGE_BYTES};

const RANDOM_DEPTH: usize = 32;
const SEQUENTIAL_DEPTH: usize = 4;
const SEQUENTIAL_READ_BYTES: usize = 1 << 20;

/// What [`Device::read_speed`] found.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ReadSpeed {
    /// Reads of one page at random places, with 32 queued.
    pub random_reads_per_second: f64,
    /// In reads of 1 MiB from the start, with 4 queued.
    pub sequential_bytes_per_second: f64,
}

impl Device {
    /// Reads at random for `period`, and then in order for as long. `None` if the device holds less
    /// than 1 MiB. Holes in a file, and blocks that were never written, read faster than data.
    #[doc(hidden)]
    pub fn read_speed(&self, period: Duration) -> Result<Option<ReadSpeed>, DiskError> {
        let (page, window) = (PAGE_BYTES as u64, SEQUENTIAL_READ_BYTES as u64);
        let len = self.medium.len().map_err(DiskError::io("measure"))?;
        let end = len - len % window;
        if end == 0 {
            return Ok(None);
        }
        let extent = Extent::unmanaged(self, 0..end);

        let mut rng = rand::rng();
        let anywhere = |_| rng.random_range(0..end / page) * page;
        let random = reads_per_second(&extent, RANDOM_DEPTH, PAGE_BYTES, period, anywhere)?;
        let in_order = |read| read * window % end;
        let (depth, bytes) = (SEQUENTIAL_DEPTH, SEQUENTIAL_READ_BYTES);
        let sequential = reads_per_second(&extent, depth, bytes, period, in_order)?;
        Ok(Some(ReadSpeed {
            random_reads_per_second: random,
            sequential_bytes_per_second: sequential * window as f64,
        }))
    }
}

/// Keeps `depth` reads queued for `period`. `offset` is given the number of each.
fn reads_per_second(
    extent: &Extent,
    depth: usize,
    bytes: usize,
    period: Duration,
    mut offset: impl FnMut(u64) -> u64,
) -> Result<f64, DiskError> {
    let mut queue = IoQueue::new(extent, vec![bytes; depth])?;
    let (start, mut reads) = (Instant::now(), 0);
    for buffer in (0..depth).cycle() {
        if reads >= depth as u64 {
            if start.elapsed() >= period {
                break;
            }
            queue.wait(buffer..buffer + 1)?;
        }
        queue.read(buffer, offset(reads), bytes);
        reads += 1;
    }
    queue.wait(0..depth)?;
    Ok(reads as f64 / start.elapsed().as_secs_f64())
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::{DeviceOptions, IoKind};

    #[test]
    fn only_reads_are_made_and_none_passes_the_end() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let device = Device::open(file.path(), &DeviceOptions::default()).unwrap();
        fs::write(&file, vec![7; SEQUENTIAL_READ_BYTES - 1]).unwrap();
        assert!(device.read_speed(Duration::ZERO).unwrap().is_none());

        let contents = vec![7; 2 * SEQUENTIAL_READ_BYTES + 1];
        fs::write(&file, &contents).unwrap();
        let recorder = device.record();
        assert!(device.read_speed(Duration::ZERO).unwrap().is_some());
        let events = recorder.take();
        assert_eq!(events.len(), RANDOM_DEPTH + SEQUENTIAL_DEPTH);
        assert!(events.iter().all(|event| event.kind == IoKind::Read));
        drop(device);
        assert!(fs::read(&file).unwrap() == contents);
    }
}
