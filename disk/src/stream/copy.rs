//! Copying a stream or a log into an archive and back, without its key.

use std::io::{Read, Write};

use super::{CHUNK_BYTES, Place};
use crate::extent::Space;
use crate::key::Salt;
use crate::{ArchiveReader, ArchiveWriter, DiskError, IoQueue, PAGE_BYTES, Stream, VolumeKey};

impl Stream {
    /// Writes this as it lies on the disk, for [`Streams::adopt`](crate::Streams::adopt). Nothing
    /// is verified, since that takes the key.
    ///
    /// A log may be appended to meanwhile. The copy has every record that was acknowledged before.
    pub fn copy_sealed_to(&self, archive: &mut ArchiveWriter<impl Write>) -> Result<(), DiskError> {
        let Place::Extent(extent) = &self.place else {
            return Err(DiskError::NotOnAVolume);
        };
        let (room_bytes, is_log) = (self.room_bytes(), self.text_bytes == 0);
        archive.write(&self.salt.0)?;
        archive.write(&self.text_bytes.to_le_bytes())?;
        archive.write(&room_bytes.to_le_bytes())?;
        let mut queue = IoQueue::new(extent, [CHUNK_BYTES])?;
        let mut offset = 0;
        while offset < room_bytes {
            // A read has no order within it, so the mark goes alone, before what it counts.
            let mark = (is_log && offset == 0).then(|| extent.lock_mark());
            let most = mark.as_ref().map_or(CHUNK_BYTES, |_| PAGE_BYTES);
            let bytes = (room_bytes - offset).min(most as u64) as usize;
            queue.read(0, offset, bytes);
            if is_log {
                // Without `fallocate`, a file ends where its last write did.
                let found = queue.wait_for_some(0)?.len();
                queue.buffer(0)[found..bytes].fill(0);
            } else {
                queue.wait(0..1)?;
            }
            drop(mark);
            archive.write(&queue.buffer(0)[..bytes])?;
            offset += bytes as u64;
        }
        Ok(())
    }

    pub(crate) fn adopt(
        archive: &mut ArchiveReader<impl Read>,
        space: &Space,
        key: &VolumeKey,
    ) -> Result<Self, DiskError> {
        let (mut salt, mut lengths) = ([0; 32], [[0; 8]; 2]);
        archive.read_exact(&mut salt)?;
        archive.read_exact(lengths.as_flattened_mut())?;
        let [text_bytes, room_bytes] = lengths.map(u64::from_le_bytes);
        let fits = match text_bytes {
            0 => room_bytes.is_multiple_of(PAGE_BYTES as u64),
            _ => text_bytes <= u64::MAX / 2 && Self::sealed_bytes(text_bytes) == room_bytes,
        };
        if !fits {
            return Err(DiskError::BadArchive("has a stream of an impossible size"));
        }
        let extent = space.allocate(room_bytes)?;
        let mut queue = IoQueue::new(&extent, [CHUNK_BYTES])?;
        for offset in (0..room_bytes).step_by(CHUNK_BYTES) {
            let bytes = (room_bytes - offset).min(CHUNK_BYTES as u64) as usize;
            archive.read_exact(&mut queue.buffer(0)[..bytes])?;
            queue.write(0, offset, bytes);
            queue.wait(0..1)?;
        }
        Ok(Self {
            key: key.clone(),
            salt: Salt(salt),
            text_bytes,
            place: Place::Extent(extent),
        })
    }
}
