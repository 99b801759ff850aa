//! A regular file or a raw block device.

use std::fs::{File, OpenOptions, TryLockError};
use std::io::{self, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::Path;
use std::sync::{Arc, Once};

use rustix::fs::{AtFlags, FallocateFlags, OFlags, StatxFlags};
use rustix::io::Errno;

use super::blocking::BlockingDriver;
use super::uring::UringDriver;
use super::{DeviceOptions, Driver, IoPath, Medium};
use crate::arena::Arena;
use crate::{DiskError, PAGE_BYTES};

const MIN_SECTOR_BYTES: usize = 512;
/// Stands for "no limit", and leaves room to add offsets without overflow.
const UNLIMITED_BYTES: u64 = 1 << 60;

pub(super) struct FileMedium {
    file: Arc<File>,
    is_block_device: bool,
    io_path: IoPath,
    sector_bytes: usize,
    capacity: u64,
}

impl FileMedium {
    pub(super) fn open(path: &Path, options: &DeviceOptions) -> Result<Self, DiskError> {
        let (mut file, is_block_device) = open_exclusively(path)?;
        let (sector_bytes, capacity) = if is_block_device {
            let sector = rustix::fs::ioctl_blksszget(&file).map_err(io::Error::from);
            let sector = sector.map_err(DiskError::io("measure"))? as usize;
            if sector > PAGE_BYTES {
                return Err(DiskError::SectorSize(sector));
            }
            let size = file.seek(SeekFrom::End(0));
            (Some(sector), size.map_err(DiskError::io("measure"))?)
        } else {
            let limit = options.max_file_bytes.unwrap_or(UNLIMITED_BYTES);
            (direct_io_alignment(&file), limit.min(UNLIMITED_BYTES))
        };
        let direct =
            sector_bytes.is_some() && rustix::fs::fcntl_setfl(&file, OFlags::DIRECT).is_ok();
        Ok(Self {
            io_path: choose_io_path(direct, options),
            file: Arc::new(file),
            is_block_device,
            sector_bytes: sector_bytes.unwrap_or(0).max(MIN_SECTOR_BYTES),
            capacity,
        })
    }
}

/// Returns the locked file, and whether it is a block device.
fn open_exclusively(path: &Path) -> Result<(File, bool), DiskError> {
    let failed = |cause: io::Error| match cause.kind() {
        io::ErrorKind::ResourceBusy => DiskError::InUse { path: path.into() },
        _ => DiskError::Open {
            path: path.into(),
            cause,
        },
    };
    let existing = path.metadata().ok().map(|metadata| metadata.file_type());
    let is_block_device = existing.is_some_and(|kind| kind.is_block_device());
    if existing.is_some_and(|kind| !kind.is_file() && !is_block_device) {
        return Err(DiskError::NotStorage { path: path.into() });
    }
    let mut options = OpenOptions::new();
    options.read(true).write(true);
    if is_block_device {
        // The kernel then refuses a device that is mounted, or part of an array.
        options.custom_flags(OFlags::EXCL.bits() as i32);
    } else {
        options.create(true).truncate(false).mode(0o600);
    }
    let file = options.open(path).map_err(failed)?;
    match file.try_lock() {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) => return Err(DiskError::InUse { path: path.into() }),
        Err(TryLockError::Error(cause)) => return Err(failed(cause)),
    }
    if existing.is_none() {
        // Without this, a power cut could take the new file's name, and all commits with it.
        let folder = path
            .parent()
            .filter(|folder| !folder.as_os_str().is_empty());
        let folder = File::open(folder.unwrap_or(Path::new(".")));
        folder
            .and_then(|folder| folder.sync_all())
            .map_err(failed)?;
    }
    Ok((file, is_block_device))
}

/// The alignment that `O_DIRECT` needs on this file, or `None` if no usable one exists.
fn direct_io_alignment(file: &File) -> Option<usize> {
    match rustix::fs::statx(file, "", AtFlags::EMPTY_PATH, StatxFlags::DIOALIGN) {
        Ok(stat) if stat.stx_mask & StatxFlags::DIOALIGN.bits() != 0 => {
            let alignment = stat.stx_dio_offset_align.max(stat.stx_dio_mem_align) as usize;
            (stat.stx_dio_offset_align != 0 && alignment <= PAGE_BYTES).then_some(alignment)
        }
        // Kernels before 6.1 do not say. A page satisfies every sector size.
        _ => Some(PAGE_BYTES),
    }
}

fn choose_io_path(direct: bool, options: &DeviceOptions) -> IoPath {
    if !direct {
        tracing::warn!(
            "the volume's file system has no O_DIRECT, so I/O is slower and passes through the \
             page cache; put the volume on ext4, XFS or a raw device"
        );
        return IoPath::Buffered;
    }
    if options.blocking_io {
        return IoPath::Blocking;
    }
    match UringDriver::probe() {
        Ok(()) => IoPath::Uring,
        Err(cause) => {
            warn_of_no_uring(&cause);
            IoPath::Blocking
        }
    }
}

fn warn_of_no_uring(cause: &io::Error) {
    static WARNED: Once = Once::new();
    WARNED.call_once(|| {
        tracing::warn!(
            "io_uring is not available ({cause}), so I/O falls back to pread and pwrite, which is \
             slower; allow the io_uring system calls in the seccomp profile"
        );
    });
}

impl Medium for FileMedium {
    fn io_path(&self) -> IoPath {
        self.io_path
    }

    fn sector_bytes(&self) -> usize {
        self.sector_bytes
    }

    fn len(&self) -> io::Result<u64> {
        if self.is_block_device {
            return Ok(self.capacity);
        }
        Ok(self.file.metadata()?.len())
    }

    fn capacity(&self) -> u64 {
        self.capacity
    }

    fn driver(&self, arena: &Arena, depth: usize) -> Box<dyn Driver> {
        // One buffer has nothing to overlap with, and a ring is dear to set up.
        if self.io_path == IoPath::Uring && depth > 1 {
            match UringDriver::new(self.file.clone(), arena, depth) {
                Ok(driver) => return Box::new(driver),
                Err(cause) => warn_of_no_uring(&cause),
            }
        }
        Box::new(BlockingDriver::new(self.file.clone()))
    }

    fn sync(&self) -> io::Result<()> {
        self.file.sync_data()
    }

    fn reserve(&self, range: Range<u64>) -> io::Result<()> {
        if self.is_block_device {
            return Ok(());
        }
        let bytes = range.end - range.start;
        // A doomed `fallocate` would fill the file system, for everyone, before it failed.
        let space = rustix::fs::fstatvfs(&self.file)?;
        let growth = range.end.saturating_sub(self.len()?).min(bytes);
        if space.f_blocks != 0 && growth > space.f_bavail.saturating_mul(space.f_frsize) {
            return Err(io::ErrorKind::StorageFull.into());
        }
        match rustix::fs::fallocate(&self.file, FallocateFlags::empty(), range.start, bytes) {
            // Without `fallocate`, the writes themselves grow the file.
            Ok(()) | Err(Errno::OPNOTSUPP) => Ok(()),
            Err(errno) => Err(errno.into()),
        }
    }

    fn release(&self, range: Range<u64>) {
        if !self.is_block_device {
            let punch = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
            // On failure the file merely keeps the space until it is used again.
            let _ = rustix::fs::fallocate(&self.file, punch, range.start, range.end - range.start);
        }
    }
}
