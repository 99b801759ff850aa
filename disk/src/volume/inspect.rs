//! Tells what a device holds, so that nobody's data is overwritten by accident.

use super::root::{self, MAGIC};
use crate::{Device, DiskError, Extent, IoQueue};

const WINDOW_BYTES: u64 = 1 << 20;
/// A device of up to this many windows is read whole, and a larger one at this many places.
const MAX_WINDOWS: u64 = 1024;

/// What a device holds.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Contents {
    /// Only zeros, in all of it up to 1 GiB, and beyond that in 1,024 evenly spread MiB that
    /// include the first and the last.
    Blank,
    /// A sottovec volume.
    Volume,
    /// A sottovec volume whose first page has been replaced. That is damage, or the mark of a new
    /// owner such as a partition table. Zeroing the page lets the second root open the volume.
    Overwritten,
    /// Something else.
    Foreign,
}

pub(super) fn inspect(device: &Device) -> Result<Contents, DiskError> {
    let len = device.medium.len().map_err(DiskError::io("measure"))?;
    if len == 0 {
        return Ok(Contents::Blank);
    }
    let first = root::read_page(device, 0)?;
    Ok(if first.starts_with(&MAGIC) {
        Contents::Volume
    } else if root::read_page(device, 1)?.starts_with(&MAGIC) {
        if is_zero(&first) {
            Contents::Volume
        } else {
            Contents::Overwritten
        }
    } else if is_blank(device, len)? {
        Contents::Blank
    } else {
        Contents::Foreign
    })
}

fn is_blank(device: &Device, len: u64) -> Result<bool, DiskError> {
    let end = len.next_multiple_of(device.sector_bytes() as u64);
    let extent = Extent::unmanaged(device, 0..end);
    let mut queue = IoQueue::new(&extent, [WINDOW_BYTES as usize])?;
    let all = end.div_ceil(WINDOW_BYTES);
    let sampled = all.min(MAX_WINDOWS);
    for sample in 0..sampled {
        let start = sample * (all - 1) / (sampled - 1).max(1) * WINDOW_BYTES;
        let stop = end.min(start + WINDOW_BYTES);
        // The last window may be short; it is where RAID and partition tables keep their copies.
        let start = start.min(stop.saturating_sub(WINDOW_BYTES));
        queue.read(0, start, (stop - start) as usize);
        if !is_zero(queue.wait_for_some(0)?) {
            return Ok(false);
        }
    }
    Ok(true)
}

fn is_zero(bytes: &[u8]) -> bool {
    bytes.iter().fold(0, |any, byte| any | byte) == 0
}
