//! Points in memory.

use std::sync::Arc;

use sottovec_annsearch::NodeId;

use crate::payload::Attachment;
use crate::point::StoredId;

const CHUNK_COMPONENTS: usize = 1 << 15;
/// A write copies the last chunk if a clone shares it.
const CHUNK_ROWS_MAX: usize = 1 << 10;

/// A list of points that only grows. Clones share all but their last chunks, so one is a cheap,
/// fixed view for a merge or an export, and growing never moves what is there.
#[derive(Clone)]
pub(crate) struct Points {
    dimension: usize,
    /// The position of the first row.
    pub(crate) first: u32,
    /// A chunk holds two to this power of rows.
    shift: u32,
    chunks: Vec<Arc<Chunk>>,
    len: usize,
}

#[derive(Clone, Default)]
struct Chunk {
    ids: Vec<StoredId>,
    components: Vec<f32>,
    attachments: Vec<Attachment>,
}

/// A point as it was written. A patch may have changed its payload since.
#[derive(Clone, Copy)]
pub(crate) struct Row<'a> {
    pub(crate) position: NodeId,
    pub(crate) id: StoredId,
    pub(crate) vector: &'a [f32],
    pub(crate) attachment: &'a Attachment,
}

impl Points {
    /// What a row takes besides its stored form: the handles and headers of its two texts.
    pub(crate) const ROW_OVERHEAD_BYTES: u64 = size_of::<Attachment>() as u64 + 32;

    pub(crate) fn new(dimension: usize, first: u32) -> Self {
        Self {
            dimension,
            first,
            shift: (CHUNK_COMPONENTS / dimension).min(CHUNK_ROWS_MAX).ilog2(),
            chunks: Vec::new(),
            len: 0,
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// The position after its last row.
    pub(crate) fn end(&self) -> u32 {
        self.first + self.len as u32
    }

    pub(crate) fn position(&self, row: u32) -> NodeId {
        NodeId(self.first + row)
    }

    pub(crate) fn positions(&self) -> impl Iterator<Item = NodeId> + Clone + use<> {
        (self.first..self.end()).map(NodeId)
    }

    pub(crate) fn vector_bytes(&self) -> usize {
        self.len * self.dimension * size_of::<f32>()
    }

    pub(crate) fn push(
        &mut self,
        id: StoredId,
        vector: impl Iterator<Item = f32>,
        attachment: Attachment,
    ) {
        let rows = 1 << self.shift;
        if self.len.is_multiple_of(rows) {
            // The first grows as it fills, since most collections are small.
            let room = rows.min(self.len);
            self.chunks.push(Arc::new(Chunk {
                ids: Vec::with_capacity(room),
                components: Vec::with_capacity(room * self.dimension),
                attachments: Vec::with_capacity(room),
            }));
        }
        let chunk = Arc::make_mut(&mut self.chunks[self.len >> self.shift]);
        chunk.ids.push(id);
        chunk.components.extend(vector);
        chunk.attachments.push(attachment);
        self.len += 1;
    }

    pub(crate) fn get(&self, position: NodeId) -> Row<'_> {
        let row = (position.0 - self.first) as usize;
        let (chunk, place) = (&self.chunks[row >> self.shift], row % (1 << self.shift));
        Row {
            position,
            id: chunk.ids[place],
            vector: &chunk.components[place * self.dimension..][..self.dimension],
            attachment: &chunk.attachments[place],
        }
    }

    pub(crate) fn rows(&self) -> impl Iterator<Item = Row<'_>> + Clone {
        self.positions().map(|position| self.get(position))
    }
}
