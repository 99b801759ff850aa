//! The work in memory of an eviction, a reshuffle or the load: gather blocks, then deal them into
//! the buckets of one path, each as deep as it may go.

use rand::seq::SliceRandom;

use crate::pool::{Cell, entry_id};
use crate::position::{Leaf, Place};
use crate::tree::Tree;
use crate::{BlockId, OramError};

/// Where a gathered block's entry is.
#[derive(Clone, Copy)]
enum Source {
    /// At this index of `Workspace::staged`.
    Staged(u32),
    Queue(Cell),
}

/// Memory that one rewrite after another uses.
#[derive(Default)]
pub(crate) struct Workspace {
    staged: Vec<u8>,
    /// For each level, the blocks that may go no deeper.
    gathered: Vec<Vec<(BlockId, Source)>>,
    slots: Vec<Option<(BlockId, Source)>>,
}

/// Rewrites buckets on the path to one leaf. Call `take_*`, then `fill` from the deepest level
/// up, then `finish`.
pub(crate) struct Rewrite<'a> {
    tree: &'a mut Tree,
    space: &'a mut Workspace,
    leaf: Leaf,
    staged_entries: u32,
}

impl<'a> Rewrite<'a> {
    pub(crate) fn new(tree: &'a mut Tree, space: &'a mut Workspace, leaf: Leaf) -> Self {
        space
            .gathered
            .resize_with(tree.shape.levels.len(), Vec::new);
        Self {
            tree,
            space,
            leaf,
            staged_entries: 0,
        }
    }

    /// Gathers the blocks of a bucket that was read whole. Unread dummies are verified as well:
    /// otherwise the host could damage a slot and learn from the outcome whether it was real.
    pub(crate) fn take_bucket(&mut self, level: usize, sealed: &[u8]) -> Result<(), OramError> {
        let shape = &self.tree.shape;
        let (entry_bytes, level) = (shape.entry_bytes(), &shape.levels[level]);
        let index = level.bucket(self.leaf).index as usize;
        for (slot, sealed) in sealed
            .chunks(shape.slot_bytes())
            .take(level.slots)
            .enumerate()
        {
            let state = &self.tree.buckets[index];
            if state.is_unread(slot) {
                let entry = self.space.entry(self.staged_entries, entry_bytes);
                state.key.open(state.nonce(slot), sealed, entry)?;
                if state.is_real(slot) {
                    let id = entry_id(entry);
                    self.gather_staged(id);
                }
            }
        }
        Ok(())
    }

    /// Gathers a block that is not yet in the tree.
    pub(crate) fn take_entry(&mut self, entry: &[u8]) {
        self.space
            .entry(self.staged_entries, entry.len())
            .copy_from_slice(entry);
        self.gather_staged(entry_id(entry));
    }

    /// Gathers the queue above the path.
    pub(crate) fn take_queue(&mut self) {
        let subtree = self.tree.shape.subtree(self.leaf);
        while let Some(cell) = self.tree.queues.pop(subtree) {
            let id = entry_id(self.tree.queues.entry(cell));
            self.gather(id, Source::Queue(cell));
        }
    }

    /// Seals the path's bucket at `level` into `out`: up to Z blocks and dummies, shuffled.
    pub(crate) fn fill(&mut self, level: usize, out: &mut [u8]) {
        let Tree {
            shape,
            positions,
            queues,
            buckets,
            keyring,
            rng,
        } = self.tree;
        let Workspace {
            staged,
            gathered,
            slots,
        } = self.space;
        let (entry_bytes, geometry) = (shape.entry_bytes(), &shape.levels[level]);

        slots.clear();
        for blocks in gathered[level..].iter_mut().rev() {
            let staying = blocks.len().saturating_sub(geometry.capacity - slots.len());
            slots.extend(blocks.drain(staying..).map(Some));
        }
        slots.resize(geometry.slots, None);
        slots.shuffle(rng);

        let state = &mut buckets[geometry.bucket(self.leaf).index as usize];
        state.renew(
            keyring.key_for(out.len()),
            slots.iter().map(Option::is_some),
        );
        let (sealed, padding) = out.split_at_mut(geometry.slots * shape.slot_bytes());
        padding.fill(0);
        for (slot, sealed) in sealed.chunks_mut(shape.slot_bytes()).enumerate() {
            let entry = &mut sealed[..entry_bytes];
            if let Some((id, source)) = slots[slot] {
                entry.copy_from_slice(match source {
                    Source::Staged(index) => &staged[index as usize * entry_bytes..][..entry_bytes],
                    Source::Queue(cell) => queues.release(cell),
                });
                positions.set_place(id, Place::Disk { level, slot });
            } else {
                entry.fill(0);
            }
            state.key.seal(state.nonce(slot), sealed);
        }
    }

    /// Queues the blocks that found no slot.
    pub(crate) fn finish(self) -> Result<(), OramError> {
        let entry_bytes = self.tree.shape.entry_bytes();
        for level in 0..self.space.gathered.len() {
            while let Some((id, source)) = self.space.gathered[level].pop() {
                let cell = match source {
                    Source::Staged(index) => self
                        .tree
                        .queues
                        .insert(self.space.entry(index, entry_bytes))?,
                    Source::Queue(cell) => cell,
                };
                self.tree.enqueue(id, cell);
            }
        }
        Ok(())
    }

    fn gather_staged(&mut self, id: BlockId) {
        self.gather(id, Source::Staged(self.staged_entries));
        self.staged_entries += 1;
    }

    fn gather(&mut self, id: BlockId, source: Source) {
        let Tree {
            shape, positions, ..
        } = &*self.tree;
        // With one level the answer is known, and looking up the leaf would be a cache miss.
        let deepest = match shape.levels.len() {
            1 => 0,
            _ => shape.meeting_level(positions.leaf(id), self.leaf),
        };
        self.space.gathered[deepest].push((id, source));
    }
}

impl Workspace {
    fn entry(&mut self, index: u32, entry_bytes: usize) -> &mut [u8] {
        let end = (index as usize + 1) * entry_bytes;
        if self.staged.len() < end {
            self.staged.resize(end, 0);
        }
        &mut self.staged[end - entry_bytes..end]
    }
}
