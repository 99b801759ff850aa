//! Memory that starts on a cache line, and can be wiped quickly.

use std::ops::{Deref, DerefMut};

use bytemuck::Pod;
use zeroize::Zeroize;

use super::simd::LINE_BYTES;

/// A slice on the heap that starts on a cache line, so that no load straddles two.
///
/// It is on ordinary pages. A scan reads each page whole, and gains little from huge ones.
pub(super) struct Buffer<T> {
    /// Padding up to the first cache line, and then the contents.
    items: Vec<T>,
    padding: usize,
}

impl<T: Pod> Buffer<T> {
    const PADDING_MAX: usize = LINE_BYTES / size_of::<T>() - 1;

    pub(super) fn new() -> Self {
        let (items, padding) = (Vec::new(), 0);
        Self { items, padding }
    }

    pub(super) fn zeroed(len: usize) -> Self {
        let mut buffer = Self::with_capacity(len);
        buffer.items.resize(buffer.padding + len, T::zeroed());
        buffer
    }

    fn with_capacity(capacity: usize) -> Self {
        let mut buffer = Self::new();
        buffer.grow_to(capacity);
        buffer
    }

    /// Appends `items`. To grow, the allocator may move pages instead of copying them.
    pub(super) fn extend(&mut self, items: &[T]) {
        if let Some(capacity) = self.capacity_to_fit(items) {
            self.grow_to(capacity);
        }
        self.items.extend_from_slice(items);
    }

    /// Appends `items`, and leaves no copy of the contents behind if they have to move.
    pub(super) fn extend_secret(&mut self, items: &[T]) {
        if let Some(capacity) = self.capacity_to_fit(items) {
            let mut larger = Self::with_capacity(capacity);
            larger.items.extend_from_slice(self);
            self.zeroize();
            *self = larger;
        }
        self.items.extend_from_slice(items);
    }

    /// The capacity to grow to, if `items` do not fit. An eighth more keeps appends amortised.
    fn capacity_to_fit(&self, items: &[T]) -> Option<usize> {
        let is_full = items.len() > self.items.capacity() - self.items.len();
        is_full.then(|| self.len() + items.len().max(self.len() / 8))
    }

    fn grow_to(&mut self, capacity: usize) {
        let len = self.len();
        (self.items).reserve_exact(Self::PADDING_MAX + capacity - self.items.len());
        let padding = self.items.as_ptr().addr().wrapping_neg() % LINE_BYTES / size_of::<T>();
        if padding != self.padding {
            self.items.resize(Self::PADDING_MAX + len, T::zeroed());
            (self.items).copy_within(self.padding..self.padding + len, padding);
            self.items.truncate(padding + len);
            self.padding = padding;
        }
    }
}

impl<T> Deref for Buffer<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        &self.items[self.padding..]
    }
}

impl<T> DerefMut for Buffer<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.items[self.padding..]
    }
}

impl<T: Pod> Zeroize for Buffer<T> {
    /// Leaves it empty.
    fn zeroize(&mut self) {
        wipe(&mut self.items);
        *self = Self::new();
    }
}

/// Values that are wiped when they are dropped. Growing it may leave a copy behind.
pub(crate) struct Secrets<T: Pod>(Vec<T>);

impl<T: Pod> Secrets<T> {
    pub(crate) fn new(values: Vec<T>) -> Self {
        Self(values)
    }
}

impl<T: Pod> Default for Secrets<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Pod> Deref for Secrets<T> {
    type Target = Vec<T>;

    fn deref(&self) -> &Vec<T> {
        &self.0
    }
}

impl<T: Pod> DerefMut for Secrets<T> {
    fn deref_mut(&mut self) -> &mut Vec<T> {
        &mut self.0
    }
}

impl<T: Pod> Drop for Secrets<T> {
    fn drop(&mut self) {
        self.0.resize(self.0.capacity(), T::zeroed());
        wipe(&mut self.0);
    }
}

/// Zeroes `items` even if nothing reads them again. [`Zeroize`] would store one item at a time.
#[inline]
pub(super) fn wipe<T: Pod>(items: &mut [T]) {
    bytemuck::fill_zeroes(items);
    zeroize::optimization_barrier(items);
}
