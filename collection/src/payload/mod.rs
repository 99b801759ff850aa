//! What a point carries besides its vector, and the ways to pick from that and to change it.

mod document;
mod parse;
mod patch;
mod path;
mod selector;

pub use self::document::{Document, MAX_PAYLOAD_DEPTH};
pub(crate) use self::patch::MAX_REMOVED_PATHS;
pub use self::patch::Patch;
pub use self::path::FieldPath;
pub use self::selector::Selector;
use crate::error::Cause;
use crate::settings::round_to_class;
use crate::stored::Fields;

/// The most that a point's payload and sparse vectors take together, as compact JSON.
pub const MAX_PAYLOAD_BYTES: usize = 256 << 10;
const SMALLEST_CLASS_BYTES: usize = 256;
const HEADER_BYTES: usize = 2 * size_of::<u32>();

/// The padded size of the largest [`Attachment`] that a collection has ever been given. The host
/// learns this instead of any true size. It is 0 until there has been one.
#[derive(Clone, Copy, Debug, Default, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) struct PayloadClass(u32);

impl PayloadClass {
    /// The least that holds so many bytes.
    pub(crate) fn holding(bytes: usize) -> Result<Self, Cause> {
        match bytes {
            0 => Ok(Self(0)),
            1..=MAX_PAYLOAD_BYTES => Ok(Self(round_to_class(bytes, SMALLEST_CLASS_BYTES) as u32)),
            _ => Err(Cause::PayloadSize),
        }
    }

    pub(crate) fn bytes(self) -> usize {
        self.0 as usize
    }

    /// The size of every stored attachment.
    pub(crate) fn record_bytes(self) -> usize {
        match self.bytes() {
            0 => 0,
            bytes => HEADER_BYTES + bytes,
        }
    }

    pub(crate) fn encode(self) -> [u8; 4] {
        self.0.to_le_bytes()
    }

    pub(crate) fn decode(fields: &mut Fields<'_>) -> Result<Self, Cause> {
        let bytes = fields.u32()? as usize;
        let class = Self::holding(bytes).ok();
        (class.filter(|class| class.bytes() == bytes)).ok_or(Cause::UnknownFormat)
    }
}

/// The part of a point that lies in the third ORAM.
#[derive(Clone, Default)]
pub(crate) struct Attachment {
    pub(crate) payload: Document,
    pub(crate) sparse_vectors: Document,
}

impl Attachment {
    pub(crate) fn bytes(&self) -> usize {
        self.payload.bytes() + self.sparse_vectors.bytes()
    }

    pub(crate) fn class(&self) -> Result<PayloadClass, Cause> {
        PayloadClass::holding(self.bytes())
    }

    /// Appends a record of `class`, which must hold it.
    pub(crate) fn encode(&self, class: PayloadClass, out: &mut Vec<u8>) {
        assert!(self.bytes() <= class.bytes(), "the class is raised first");
        let end = out.len() + class.record_bytes();
        if self.bytes() > 0 {
            self.payload.encode(out);
            self.sparse_vectors.encode(out);
        }
        out.resize(end, 0);
    }

    pub(crate) fn decode(record: &[u8]) -> Result<Self, Cause> {
        if record.is_empty() {
            return Ok(Self::default());
        }
        let fields = &mut Fields(record);
        Ok(Self {
            payload: Document::decode(fields)?,
            sparse_vectors: Document::decode(fields)?,
        })
    }
}
