//! What the volume's catalogue says about each stream.

use super::{AnyDescriptor, Descriptor, Fields, History, OpaqueDescriptor, TenantRecord};
use crate::error::Cause;

const SNAPSHOT: u8 = 1;
const SEGMENT: u8 = 2;
const MANIFEST: u8 = 3;
const TENANT: u8 = 4;
const OPAQUE_SNAPSHOT: u8 = 5;
const UNCOUNTED: u32 = u32::MAX;

pub(crate) enum Label {
    Snapshot(AnyDescriptor),
    Segment {
        collection: u32,
        records: Option<u32>,
    },
    Manifest {
        collection: u32,
        history: History,
    },
    /// Its stream is empty.
    Tenant(TenantRecord),
}

impl Label {
    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        match self {
            Self::Snapshot(AnyDescriptor::Opaque(descriptor)) => {
                out.push(OPAQUE_SNAPSHOT);
                descriptor.encode(&mut out);
            }
            Self::Snapshot(AnyDescriptor::Oblivious(descriptor)) => {
                out.push(SNAPSHOT);
                descriptor.encode(&mut out);
            }
            Self::Segment {
                collection,
                records,
            } => {
                out.push(SEGMENT);
                out.extend(collection.to_le_bytes());
                out.extend(records.unwrap_or(UNCOUNTED).to_le_bytes());
            }
            Self::Manifest {
                collection,
                history,
            } => {
                out.push(MANIFEST);
                out.extend(collection.to_le_bytes());
                history.encode(&mut out);
            }
            Self::Tenant(record) => {
                out.push(TENANT);
                record.encode(&mut out);
            }
        }
        out
    }

    pub(crate) fn decode(bytes: &[u8]) -> Result<Self, Cause> {
        let fields = &mut Fields(bytes);
        let label = match fields.array()? {
            [SNAPSHOT] => Self::Snapshot(Descriptor::decode(fields)?.into()),
            [OPAQUE_SNAPSHOT] => Self::Snapshot(OpaqueDescriptor::decode(fields)?.into()),
            [SEGMENT] => Self::Segment {
                collection: fields.u32()?,
                records: Some(fields.u32()?).filter(|&records| records != UNCOUNTED),
            },
            [MANIFEST] => Self::Manifest {
                collection: fields.u32()?,
                history: History::decode(fields)?,
            },
            [TENANT] => Self::Tenant(TenantRecord::decode(fields)?),
            _ => return Err(Cause::UnknownFormat),
        };
        fields.end(label)
    }
}
