//! The part of an index that stays in memory: the model, and every point's traversal hint.

use std::ops::Range;
use std::sync::Arc;

use crate::Layout;
use crate::format::{CorruptIndex, Hint, HintRecord};
use crate::kernels::{HintBatch, SCREEN_HINTS, SCREEN_OVERREAD_BYTES};
use crate::memory::{self, large_vec};
use crate::model::Model;
use crate::pq::Gain;

const EMPTY_SLOT: u32 = u32::MAX;

/// What a [`Search`](crate::Search) needs in memory: the hint size and 13 bytes for each slot.
pub struct Index {
    pub(crate) model: Arc<Model>,
    /// Sorted by list and then by node, so that scanning a list reads memory in order.
    pub(crate) rows: Rows,
    row_of_node: Vec<u32>,
    /// The first row of each list, and the end of the last.
    list_starts: Vec<u32>,
    /// The largest gain in each list.
    pub(crate) list_gains: Vec<f32>,
}

impl Index {
    /// The row of a node, unless its slot is empty or does not exist.
    pub(crate) fn row_of(&self, node: u32) -> Option<usize> {
        let row = *self.row_of_node.get(node as usize)?;
        (row != EMPTY_SLOT).then_some(row as usize)
    }

    pub(crate) fn list_of(&self, row: usize) -> usize {
        self.list_starts
            .partition_point(|&start| start as usize <= row)
            - 1
    }

    pub(crate) fn rows_of(&self, list: usize) -> Range<usize> {
        self.list_starts[list] as usize..self.list_starts[list + 1] as usize
    }
}

/// The hints of the live points, a column for each field.
///
/// In an [`Index`], every column but `nodes` is padded so that a batch may start at any row.
pub(crate) struct Rows {
    code_bytes: usize,
    codes: Vec<u8>,
    gains: Vec<Gain>,
    offsets: Vec<f32>,
    pub(crate) nodes: Vec<u32>,
}

impl Rows {
    fn with_capacity(rows: usize, code_bytes: usize) -> Self {
        let padded = rows + SCREEN_HINTS;
        Self {
            code_bytes,
            codes: large_vec(padded * code_bytes + SCREEN_OVERREAD_BYTES),
            gains: large_vec(padded),
            offsets: large_vec(padded),
            nodes: large_vec(rows),
        }
    }

    pub(crate) fn hint(&self, row: usize) -> Hint<'_> {
        let code = &self.codes[row * self.code_bytes..][..self.code_bytes];
        Hint {
            offset: self.offsets[row],
            gain: self.gains[row],
            code,
        }
    }

    /// The hints from row `first`, in a scan that will soon reach row `upcoming`.
    pub(crate) fn batch(&self, first: usize, upcoming: usize) -> HintBatch<'_> {
        memory::prefetch(&self.gains[upcoming..][..SCREEN_HINTS]);
        memory::prefetch(&self.offsets[upcoming..][..SCREEN_HINTS]);
        HintBatch {
            codes: &self.codes[first * self.code_bytes..],
            gains: self.gains[first..]
                .first_chunk()
                .expect("the column is padded"),
            offsets: self.offsets[first..]
                .first_chunk()
                .expect("the column is padded"),
            upcoming_codes: &self.codes[upcoming * self.code_bytes..],
        }
    }

    pub(crate) fn prefetch(&self, row: usize) {
        memory::prefetch(&self.codes[row * self.code_bytes..][..self.code_bytes]);
        memory::prefetch(&self.gains[row..=row]);
        memory::prefetch(&self.offsets[row..=row]);
    }

    fn push(&mut self, node: u32, hint: Hint<'_>) {
        self.codes.extend_from_slice(hint.code);
        self.gains.push(hint.gain);
        self.offsets.push(hint.offset);
        self.nodes.push(node);
    }

    fn swap(&mut self, low: usize, high: usize) {
        let (before, after) = self.codes.split_at_mut(high * self.code_bytes);
        before[low * self.code_bytes..][..self.code_bytes]
            .swap_with_slice(&mut after[..self.code_bytes]);
        self.gains.swap(low, high);
        self.offsets.swap(low, high);
        self.nodes.swap(low, high);
    }

    fn pad(&mut self) {
        let padded = self.nodes.len() + SCREEN_HINTS;
        self.codes
            .resize(padded * self.code_bytes + SCREEN_OVERREAD_BYTES, 0);
        self.gains.resize(padded, Gain::default());
        self.offsets.resize(padded, 0.0);
    }
}

/// Makes an [`Index`] from one pass over the slots, in no more memory than the index takes.
pub struct IndexLoader {
    pub(crate) model: Arc<Model>,
    rows: Rows,
    list_of_node: Vec<u32>,
}

impl IndexLoader {
    /// Starts from what [`Built::model`](crate::Built::model) returned.
    pub fn new(layout: &Layout, model: &[u8]) -> Result<Self, CorruptIndex> {
        Model::from_bytes(layout, model).map(Self::with_model)
    }

    pub(crate) fn with_model(model: Model) -> Self {
        let capacity = model.layout.capacity() as usize;
        Self {
            rows: Rows::with_capacity(capacity, model.layout.hint_bytes()),
            list_of_node: large_vec(capacity),
            model: Arc::new(model),
        }
    }

    /// Adds the next slot. `None` is an empty one, which no search will visit or return.
    pub fn push(&mut self, hint_record: Option<&[u8]>) -> Result<(), CorruptIndex> {
        let (layout, node) = (&self.model.layout, self.list_of_node.len() as u32);
        if node == layout.capacity() {
            return Err(CorruptIndex("there are more hint records than slots"));
        }
        match hint_record {
            Some(bytes) => {
                let record = HintRecord::read(layout, bytes)?;
                self.rows.push(node, record.hint);
                self.list_of_node.push(record.list.into());
            }
            None => self.list_of_node.push(EMPTY_SLOT),
        }
        Ok(())
    }

    /// Sorts the hints by list. Slots that were not pushed are empty.
    pub fn finish(self) -> Index {
        let Self {
            model,
            mut rows,
            list_of_node,
        } = self;
        let lists = model.layout.lists();
        let mut list_starts = vec![0; lists + 1];
        let mut list_gains = vec![0.0_f32; lists];
        for (&node, gain) in rows.nodes.iter().zip(&rows.gains) {
            let list = list_of_node[node as usize] as usize;
            list_starts[list + 1] += 1;
            list_gains[list] = list_gains[list].max(gain.value());
        }
        for list in 0..lists {
            list_starts[list + 1] += list_starts[list];
        }

        // Each node's list gives way to its row, in the same array.
        let (mut row_of_node, mut next_rows) = (list_of_node, list_starts.clone());
        for entry in row_of_node.iter_mut().filter(|entry| **entry != EMPTY_SLOT) {
            let next_row = &mut next_rows[*entry as usize];
            *entry = *next_row;
            *next_row += 1;
        }
        // Every swap puts one hint in its final row.
        for row in 0..rows.nodes.len() {
            loop {
                let home = row_of_node[rows.nodes[row] as usize] as usize;
                if home == row {
                    break;
                }
                rows.swap(row, home);
            }
        }
        rows.pad();

        Index {
            model,
            rows,
            row_of_node,
            list_starts,
            list_gains,
        }
    }
}
