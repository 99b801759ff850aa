//! What the catalogue says about a tenant.

use sottovec_disk::WrappedKey;

use super::{Fields, put_text};
use crate::Quota;
use crate::error::Cause;

/// The public part of an API key, by which its tenant is found.
pub(crate) type KeyId = [u8; 8];

#[derive(Clone)]
pub(crate) struct TenantRecord {
    pub(crate) number: u32,
    pub(crate) name: String,
    pub(crate) quota: Quota,
    pub(crate) key_id: KeyId,
    /// Wrapped under the API key. The catalogue wraps it again, under the volume key.
    pub(crate) data_key: WrappedKey,
}

impl TenantRecord {
    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        out.extend(self.number.to_le_bytes());
        put_text(&self.name, out);
        out.extend(self.quota.space_bytes.to_le_bytes());
        out.extend(self.quota.requests_per_second.to_le_bytes());
        out.extend(self.key_id);
        out.extend(self.data_key.to_bytes());
    }

    pub(super) fn decode(fields: &mut Fields<'_>) -> Result<Self, Cause> {
        Ok(Self {
            number: fields.u32()?,
            name: fields.text()?.into(),
            quota: Quota::new(u64::from_le_bytes(fields.array()?), fields.u32()?),
            key_id: fields.array()?,
            data_key: WrappedKey::from_bytes(&fields.array()?),
        })
    }
}
