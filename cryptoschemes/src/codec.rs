//! Little-endian fields, for messages and for what the client stores.

use bytemuck::Pod;

use crate::error::Cause;

/// Bytes that are not what they should be. Whose fault that is, only the caller knows.
pub(crate) struct Malformed;

impl Malformed {
    pub(crate) fn request(self) -> Cause {
        Cause::MalformedRequest
    }

    pub(crate) fn reply(self) -> Cause {
        Cause::MalformedReply
    }

    pub(crate) fn stored(self) -> Cause {
        Cause::Damaged
    }
}

pub(crate) fn require(holds: bool) -> Result<(), Malformed> {
    holds.then_some(()).ok_or(Malformed)
}

/// Takes fields off the front. It allocates only for bytes that are there.
pub(crate) struct Reader<'a>(pub(crate) &'a [u8]);

impl<'a> Reader<'a> {
    pub(crate) fn bytes(&mut self, count: usize) -> Result<&'a [u8], Malformed> {
        self.0.split_off(..count).ok_or(Malformed)
    }

    pub(crate) fn get<T: Pod>(&mut self) -> Result<T, Malformed> {
        (self.bytes(size_of::<T>())).map(bytemuck::pod_read_unaligned)
    }

    pub(crate) fn count(&mut self) -> Result<usize, Malformed> {
        Ok(self.get::<u32>()? as usize)
    }

    pub(crate) fn flag(&mut self) -> Result<bool, Malformed> {
        let flag: u8 = self.get()?;
        require(flag <= 1).map(|()| flag == 1)
    }

    /// Bytes that follow their length.
    pub(crate) fn counted(&mut self) -> Result<&'a [u8], Malformed> {
        let count = self.count()?;
        self.bytes(count)
    }

    /// Items that follow their number. Each must take a byte or more.
    pub(crate) fn list<T>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Result<T, Malformed>,
    ) -> Result<Vec<T>, Malformed> {
        (0..self.count()?).map(|_| item(self)).collect()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn end<T>(&self, read: T) -> Result<T, Malformed> {
        require(self.is_empty()).map(|()| read)
    }
}

/// The counterpart of [`Reader`].
pub(crate) trait Put {
    fn put<T: Pod>(&mut self, value: T);

    fn put_all<T: Pod>(&mut self, values: &[T]);

    fn put_count(&mut self, count: usize) {
        self.put(u32::try_from(count).expect("every count has a limit below 2³²"));
    }

    fn put_counted(&mut self, bytes: &[u8]) {
        self.put_count(bytes.len());
        self.put_all(bytes);
    }
}

impl Put for Vec<u8> {
    fn put<T: Pod>(&mut self, value: T) {
        self.extend_from_slice(bytemuck::bytes_of(&value));
    }

    fn put_all<T: Pod>(&mut self, values: &[T]) {
        self.extend_from_slice(bytemuck::cast_slice(values));
    }
}

/// The whole values in `bytes`, which need not be aligned.
pub(crate) fn values<T: Pod>(bytes: &[u8]) -> impl ExactSizeIterator<Item = T> {
    (bytes.chunks_exact(size_of::<T>())).map(bytemuck::pod_read_unaligned)
}
