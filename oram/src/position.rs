//! The position map: each block's leaf, and where on that path it is. All of it is secret.

use crate::pool::Cell;

/// A logical block. Secret, so it has no `Debug` or `Display` to carry it into a log.
#[derive(Clone, Copy, Eq, PartialEq)]
pub struct BlockId(pub u32);

/// The end of a path. A block's leaf is secret until its path is read; then it is drawn again.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(crate) struct Leaf(pub(crate) u32);

#[derive(Clone, Copy)]
pub(crate) enum Place {
    Disk {
        level: usize,
        slot: usize,
    },
    /// In its subtree's queue.
    Queued(Cell),
    /// Taken by the current batch, and on no path until that ends.
    Held(Cell),
}

/// A packed place is a 4-bit level, or one of two marks, above a 28-bit slot or cell.
const INDEX_BITS: u32 = 28;
const QUEUED: u32 = 14;
const HELD: u32 = 15;
pub(crate) const MAX_LEVELS: usize = QUEUED as usize;
pub(crate) const MAX_CELLS: u32 = 1 << INDEX_BITS;

/// Eight bytes a block: its leaf, then its packed place.
pub(crate) struct Positions(Vec<[u32; 2]>);

impl Positions {
    pub(crate) fn new(blocks: u32) -> Self {
        Self(vec![[0; 2]; blocks as usize])
    }

    pub(crate) fn leaf(&self, id: BlockId) -> Leaf {
        Leaf(self.0[id.0 as usize][0])
    }

    pub(crate) fn set_leaf(&mut self, id: BlockId, leaf: Leaf) {
        self.0[id.0 as usize][0] = leaf.0;
    }

    pub(crate) fn place(&self, id: BlockId) -> Place {
        let packed = self.0[id.0 as usize][1];
        let index = packed % MAX_CELLS;
        match packed >> INDEX_BITS {
            QUEUED => Place::Queued(Cell(index)),
            HELD => Place::Held(Cell(index)),
            level => Place::Disk {
                level: level as usize,
                slot: index as usize,
            },
        }
    }

    pub(crate) fn set_place(&mut self, id: BlockId, place: Place) {
        let (mark, index) = match place {
            Place::Disk { level, slot } => (level as u32, slot as u32),
            Place::Queued(cell) => (QUEUED, cell.0),
            Place::Held(cell) => (HELD, cell.0),
        };
        self.0[id.0 as usize][1] = mark << INDEX_BITS | index;
    }
}
