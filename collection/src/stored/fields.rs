//! The fields of stored records. Integers are little-endian, and a text follows its `u32` length.

use crate::FieldPath;
use crate::error::Cause;

/// Takes fields from the front of a record. What is stored is authenticated, so a record that does
/// not parse is from a later release.
pub(crate) struct Fields<'a>(pub(crate) &'a [u8]);

impl<'a> Fields<'a> {
    pub(crate) fn bytes(&mut self, count: usize) -> Result<&'a [u8], Cause> {
        self.0.split_off(..count).ok_or(Cause::UnknownFormat)
    }

    pub(crate) fn array<const N: usize>(&mut self) -> Result<[u8; N], Cause> {
        Ok(self.bytes(N)?.try_into().expect("it has that length"))
    }

    pub(crate) fn u32(&mut self) -> Result<u32, Cause> {
        self.array().map(u32::from_le_bytes)
    }

    pub(crate) fn counted_bytes(&mut self) -> Result<&'a [u8], Cause> {
        let count = self.u32()?;
        self.bytes(count as usize)
    }

    pub(crate) fn text(&mut self) -> Result<&'a str, Cause> {
        str::from_utf8(self.counted_bytes()?).map_err(|_| Cause::UnknownFormat)
    }

    pub(crate) fn path(&mut self) -> Result<FieldPath, Cause> {
        FieldPath::parse(self.text()?).map_err(|_| Cause::UnknownFormat)
    }

    /// Passes `record` on if it took every byte.
    pub(crate) fn end<T>(&self, record: T) -> Result<T, Cause> {
        (self.0.is_empty().then_some(record)).ok_or(Cause::UnknownFormat)
    }
}

pub(crate) fn put_text(text: &str, out: &mut Vec<u8>) {
    put_counted(text.as_bytes(), out);
}

pub(super) fn put_counted(bytes: &[u8], out: &mut Vec<u8>) {
    out.extend((bytes.len() as u32).to_le_bytes());
    out.extend(bytes);
}
