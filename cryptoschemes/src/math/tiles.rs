//! Rows stored by column, a few at a time, so that one load reads the same column of many rows.

use std::array;

use bytemuck::Pod;
use zeroize::Zeroize;

use super::buffer::Buffer;
use super::simd::LINE_BYTES;

/// One thread reads memory faster from a few places at once than from one, since the CPU prefetches
/// only so far ahead of each. On Zen 3, four places are half as fast again as one.
pub(super) const STREAMS: usize = 4;

/// Enough rows that a stream runs long, and few enough that it is cheap to copy them.
pub(crate) const SLAB_ROWS: usize = 128;

/// Rows in tiles of `HEIGHT`. Only the last tile may be lower, and it is not padded to that height.
///
/// Each slab of rows is an allocation of exactly its size. Appending replaces only the last, and
/// wipes its old copy.
pub(super) struct Tiles<T, const HEIGHT: usize> {
    columns: usize,
    slabs: Vec<Slab<T>>,
}

/// Laid out as `[stream][tile][column][row]`, where column `c` is in stream `c % STREAMS`. So to
/// read the tiles in order is to advance steadily through each stream. A line of zeros follows.
struct Slab<T> {
    rows: usize,
    values: Buffer<T>,
}

/// Where the columns of a tile lie in its slab. A whole line can be loaded from the start of each.
#[derive(Clone, Copy)]
pub(super) struct Place {
    /// Where the first few columns start. Each is followed directly by the next of its stream.
    pub(super) starts: [usize; STREAMS],
    pub(super) height: usize,
}

/// Some rows, by column.
#[derive(Clone, Copy)]
pub(super) struct Tile<'a, T> {
    pub(super) slab: &'a [T],
    pub(super) place: Place,
}

impl<T: Pod, const HEIGHT: usize> Tiles<T, HEIGHT> {
    pub(super) fn new(columns: usize) -> Self {
        const { assert!(SLAB_ROWS.is_multiple_of(HEIGHT)) };
        assert!(columns > 0, "rows are not empty");
        let slabs = Vec::new();
        Self { columns, slabs }
    }

    pub(super) fn columns(&self) -> usize {
        self.columns
    }

    pub(super) fn rows(&self) -> usize {
        (self.slabs.last()).map_or(0, |last| (self.slabs.len() - 1) * SLAB_ROWS + last.rows)
    }

    /// The tile that holds a row.
    pub(super) fn tile(&self, row: usize) -> Tile<'_, T> {
        assert!(row < self.rows());
        let slab = &self.slabs[row / SLAB_ROWS];
        Tile {
            slab: &slab.values,
            place: self.place(slab.rows, row % SLAB_ROWS / HEIGHT * HEIGHT),
        }
    }

    pub(super) fn read_row(&self, row: usize, out: &mut [T]) {
        assert_eq!(out.len(), self.columns);
        let Tile { slab, place } = self.tile(row);
        let (groups, rest) = out.as_chunks_mut::<STREAMS>();
        let mut offset = row % HEIGHT;
        for group in groups {
            *group = place.starts.map(|start| slab[start + offset]);
            offset += place.height;
        }
        (rest.iter_mut().zip(place.starts)).for_each(|(out, start)| *out = slab[start + offset]);
    }

    /// Appends whole rows, given one after another.
    pub(super) fn extend(&mut self, mut rows: &[T]) {
        assert!(rows.len().is_multiple_of(self.columns), "rows are whole");
        while !rows.is_empty() {
            let old = self.slabs.pop_if(|last| last.rows < SLAB_ROWS);
            let kept = old.as_ref().map_or(0, |old| old.rows);
            let (added, rest) = rows.split_at(rows.len().min((SLAB_ROWS - kept) * self.columns));
            let mut slab = Slab {
                rows: kept + added.len() / self.columns,
                values: Buffer::zeroed(
                    kept * self.columns + added.len() + LINE_BYTES / size_of::<T>(),
                ),
            };
            if let Some(mut old) = old {
                self.copy_slab(&old, &mut slab);
                old.values.zeroize();
            }
            self.write_rows(added, kept, &mut slab);
            self.slabs.push(slab);
            rows = rest;
        }
    }

    /// Leaves it empty.
    pub(super) fn wipe(&mut self) {
        (self.slabs.drain(..)).for_each(|mut slab| slab.values.zeroize());
    }

    /// Copies a slab to the first rows of a higher one.
    fn copy_slab(&self, old: &Slab<T>, new: &mut Slab<T>) {
        let whole = old.rows / HEIGHT * HEIGHT;
        let (from, to) = (self.place(old.rows, 0), self.place(new.rows, 0));
        for stream in 0..STREAMS {
            let source = &old.values[from.starts[stream]..][..whole * self.stream_columns(stream)];
            new.values[to.starts[stream]..][..source.len()].copy_from_slice(source);
        }
        if whole < old.rows {
            let (from, to) = (self.place(old.rows, whole), self.place(new.rows, whole));
            for column in 0..self.columns {
                let source = &old.values[from.start(column)..][..from.height];
                new.values[to.start(column)..][..source.len()].copy_from_slice(source);
            }
        }
    }

    /// Fills a slab from row `first` to its end.
    fn write_rows(&self, mut rows: &[T], mut first: usize, slab: &mut Slab<T>) {
        while first < slab.rows {
            let above = first % HEIGHT;
            let place = self.place(slab.rows, first - above);
            let count = place.height - above;
            for column in 0..self.columns {
                let values = &mut slab.values[place.start(column) + above..][..count];
                for (value, row) in values.iter_mut().zip(rows.chunks_exact(self.columns)) {
                    *value = row[column];
                }
            }
            (rows, first) = (&rows[count * self.columns..], first + count);
        }
    }

    /// The place of the tile whose top is row `first` of a slab of `rows`.
    fn place(&self, rows: usize, first: usize) -> Place {
        let starts = array::from_fn(|stream| {
            let columns_before: usize = (0..stream).map(|at| self.stream_columns(at)).sum();
            columns_before * rows + self.stream_columns(stream) * first
        });
        let height = HEIGHT.min(rows - first);
        Place { starts, height }
    }

    fn stream_columns(&self, stream: usize) -> usize {
        (self.columns + STREAMS - 1 - stream) / STREAMS
    }
}

impl Place {
    #[inline]
    pub(super) fn start(&self, column: usize) -> usize {
        self.starts[column % STREAMS] + column / STREAMS * self.height
    }
}
