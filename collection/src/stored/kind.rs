//! The two kinds of collection, for what treats their streams alike.

use super::{Descriptor, OpaqueDescriptor};

#[derive(Clone)]
pub(crate) enum AnyDescriptor {
    Oblivious(Descriptor),
    Opaque(OpaqueDescriptor),
}

impl AnyDescriptor {
    pub(crate) fn number(&self) -> u32 {
        match self {
            Self::Oblivious(descriptor) => descriptor.number,
            Self::Opaque(descriptor) => descriptor.number,
        }
    }

    pub(crate) fn tenant(&self) -> u32 {
        match self {
            Self::Oblivious(descriptor) => descriptor.tenant,
            Self::Opaque(descriptor) => descriptor.tenant,
        }
    }

    pub(crate) fn snapshot_bytes(&self) -> u64 {
        match self {
            Self::Oblivious(descriptor) => descriptor.snapshot_bytes(),
            Self::Opaque(descriptor) => descriptor.snapshot_bytes,
        }
    }

    pub(crate) fn renumber(&mut self, number: u32, tenant: u32) {
        match self {
            Self::Oblivious(old) => (old.number, old.tenant) = (number, tenant),
            Self::Opaque(old) => (old.number, old.tenant) = (number, tenant),
        }
    }
}

impl From<Descriptor> for AnyDescriptor {
    fn from(descriptor: Descriptor) -> Self {
        Self::Oblivious(descriptor)
    }
}

impl From<OpaqueDescriptor> for AnyDescriptor {
    fn from(descriptor: OpaqueDescriptor) -> Self {
        Self::Opaque(descriptor)
    }
}
