//! The two root records, which are the only things at fixed places and the only ones rewritten.
//!
//! A record fills one 512-byte sector, which a disk writes whole or not at all.

use super::codec::{Fields, Locator};
use crate::key::{Purpose, Salt};
use crate::{Device, DiskError, Extent, IoQueue, Nonce, PAGE_BYTES, TAG_BYTES, VolumeKey};

pub(super) const MAGIC: [u8; 8] = *b"SOTTOVEC";
const FORMAT_VERSION: u32 = 1;
const RECORD_BYTES: usize = 512;
const HEADER_BYTES: usize = 76;
const BODY_BYTES: usize = RECORD_BYTES - HEADER_BYTES - TAG_BYTES;
/// As many runs as the body has room for, after 52 bytes of other fields.
pub(super) const MAX_INDEX_RUNS: usize = (BODY_BYTES - 52) / 16;
/// The roots have a page each; the allocator has the rest.
pub(super) const ROOTS_END: u64 = 2 * PAGE_BYTES as u64;

pub(super) struct Root {
    /// Rises with each commit.
    pub(super) generation: u64,
    /// Of this root's copy of the catalogue.
    pub(super) index: Locator,
}

impl Root {
    /// Writes this as root `number`. The caller syncs.
    pub(super) fn store(
        &self,
        device: &Device,
        number: usize,
        key: &VolumeKey,
    ) -> Result<(), DiskError> {
        let salt = Salt::random();
        let mut record = MAGIC.to_vec();
        record.extend(FORMAT_VERSION.to_le_bytes());
        record.extend(salt.0);
        record.extend(*key.derive(Purpose::KeyCheck, &salt));
        record.extend(self.generation.to_le_bytes());
        self.index.encode(&mut record);
        assert!(record.len() <= HEADER_BYTES + BODY_BYTES);
        record.resize(RECORD_BYTES, 0);
        let cipher = key.cipher(Purpose::Root, &salt);
        cipher.seal(Nonce::counter(number as u64), &mut record[HEADER_BYTES..]);

        let mut queue = page_queue(device)?;
        queue.buffer(0)[..RECORD_BYTES].copy_from_slice(&record);
        queue.write(0, (number * PAGE_BYTES) as u64, PAGE_BYTES);
        queue.wait(0..1)
    }

    pub(super) fn load(device: &Device, number: usize, key: &VolumeKey) -> Result<Self, DiskError> {
        const DAMAGED: DiskError = DiskError::Damaged("the volume's root record");
        let page = read_page(device, number)?;
        let mut fields = Fields(&page);
        if fields.array() != Some(MAGIC) {
            return Err(DiskError::NotAVolume);
        }
        match fields.u32() {
            Some(FORMAT_VERSION) => {}
            Some(0) | None => return Err(DAMAGED),
            Some(found) => {
                let newest = FORMAT_VERSION;
                return Err(DiskError::FormatTooNew { found, newest });
            }
        }
        let salt = Salt(fields.array().ok_or(DAMAGED)?);
        // The check is on the disk for all to see, so comparing it need not take constant time.
        if fields.array().ok_or(DAMAGED)? != *key.derive(Purpose::KeyCheck, &salt) {
            return Err(DiskError::WrongKey);
        }
        let sealed = fields
            .array::<{ BODY_BYTES + TAG_BYTES }>()
            .ok_or(DAMAGED)?;
        let mut body = [0; BODY_BYTES];
        let cipher = key.cipher(Purpose::Root, &salt);
        let opened = cipher.open(Nonce::counter(number as u64), &sealed, &mut body);
        opened.map_err(|_| DAMAGED)?;
        let mut fields = Fields(&body);
        Ok(Self {
            generation: fields.u64().ok_or(DAMAGED)?,
            index: Locator::decode(&mut fields).ok_or(DAMAGED)?,
        })
    }
}

/// The page of root `number`, or as much of it as the device has.
pub(super) fn read_page(device: &Device, number: usize) -> Result<Vec<u8>, DiskError> {
    let mut queue = page_queue(device)?;
    queue.read(0, (number * PAGE_BYTES) as u64, PAGE_BYTES);
    Ok(queue.wait_for_some(0)?.to_vec())
}

fn page_queue(device: &Device) -> Result<IoQueue, DiskError> {
    IoQueue::new(&Extent::unmanaged(device, 0..ROOTS_END), [PAGE_BYTES])
}
