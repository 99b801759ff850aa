//! Blocks in memory: a fixed number of cells, threaded on numbered lists.

use memmap2::{Advice, MmapMut};

use crate::shape::ID_BYTES;
use crate::{BlockId, OramError};

/// Room for one entry.
#[derive(Clone, Copy)]
pub(crate) struct Cell(pub(crate) u32);

/// The id at the end of an entry.
pub(crate) fn entry_id(entry: &[u8]) -> BlockId {
    let id = entry
        .last_chunk::<ID_BYTES>()
        .expect("an entry ends in its id");
    BlockId(u32::from_le_bytes(*id))
}

#[derive(Clone, Copy)]
struct Links {
    previous: u32,
    next: u32,
}

/// Allocates nothing after it is made, so no list can run out of memory before the pool does.
pub(crate) struct Pool {
    /// A mapping of its own, which goes back to the system the moment that it is dropped.
    entries: MmapMut,
    entry_bytes: usize,
    cells: u32,
    /// Rings through the cells, and then one head for each list.
    links: Vec<Links>,
    free: Vec<Cell>,
}

impl Pool {
    pub(crate) fn new(cells: u32, entry_bytes: usize, lists: u32) -> Result<Self, OramError> {
        let bytes = cells as usize * entry_bytes;
        let alone = |node| Links {
            previous: node,
            next: node,
        };
        let entries = MmapMut::map_anon(bytes).map_err(|_| OramError::OutOfMemory(bytes))?;
        // Cells are used at random, and a miss of the TLB is dear in a VM. A refusal only costs that.
        let _ = entries.advise(Advice::HugePage);
        Ok(Self {
            entries,
            entry_bytes,
            cells,
            links: (0..cells + lists).map(alone).collect(),
            free: (0..cells).rev().map(Cell).collect(),
        })
    }

    pub(crate) fn memory_bytes(cells: u32, entry_bytes: usize) -> u64 {
        u64::from(cells) * (entry_bytes + size_of::<Links>() + size_of::<Cell>()) as u64
    }

    /// A cell that is on no list.
    pub(crate) fn allocate(&mut self) -> Result<Cell, OramError> {
        self.free.pop().ok_or(OramError::Overflow)
    }

    /// A cell that holds a copy of `entry` and is on no list.
    pub(crate) fn insert(&mut self, entry: &[u8]) -> Result<Cell, OramError> {
        let cell = self.allocate()?;
        self.entry(cell).copy_from_slice(entry);
        Ok(cell)
    }

    /// Gives back a cell that is on no list, and lends its entry one last time.
    pub(crate) fn release(&mut self, cell: Cell) -> &[u8] {
        self.free.push(cell);
        self.entry(cell)
    }

    pub(crate) fn entry(&mut self, cell: Cell) -> &mut [u8] {
        &mut self.entries[cell.0 as usize * self.entry_bytes..][..self.entry_bytes]
    }

    pub(crate) fn push(&mut self, list: u32, cell: Cell) {
        let head = self.cells + list;
        let last = std::mem::replace(&mut self.links[head as usize].previous, cell.0);
        self.links[last as usize].next = cell.0;
        self.links[cell.0 as usize] = Links {
            previous: last,
            next: head,
        };
    }

    pub(crate) fn pop(&mut self, list: u32) -> Option<Cell> {
        let first = self.links[(self.cells + list) as usize].next;
        let cell = (first < self.cells).then_some(Cell(first))?;
        self.unlink(cell);
        Some(cell)
    }

    /// Takes a cell off its list.
    pub(crate) fn unlink(&mut self, cell: Cell) {
        let Links { previous, next } = self.links[cell.0 as usize];
        self.links[previous as usize].next = next;
        self.links[next as usize].previous = previous;
    }

    #[cfg(test)]
    pub(crate) fn in_use(&self) -> u32 {
        self.cells - self.free.len() as u32
    }
}
