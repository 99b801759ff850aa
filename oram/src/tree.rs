//! The trusted state of an ORAM, and the moves of a block between its parts. No I/O happens here.

use rand::Rng;
use rand::rngs::StdRng;

use crate::bucket::BucketState;
use crate::keyring::Keyring;
use crate::pool::{Cell, Pool};
use crate::position::{Leaf, Place, Positions};
use crate::{BlockId, OramError, Shape};

/// Every block is in an unread slot on the path to its leaf, in its subtree's queue, or held.
pub(crate) struct Tree {
    pub(crate) shape: Shape,
    pub(crate) positions: Positions,
    /// One list for each subtree.
    pub(crate) queues: Pool,
    pub(crate) buckets: Vec<BucketState>,
    pub(crate) keyring: Keyring,
    /// ChaCha12, the source of every leaf, permutation and dummy.
    pub(crate) rng: StdRng,
}

impl Tree {
    pub(crate) fn new(shape: Shape, rng: StdRng) -> Result<Self, OramError> {
        let mut keyring = Keyring::new();
        let mut buckets = Vec::new();
        for level in &shape.levels {
            for _ in 0..level.buckets {
                let index = buckets.len() as u32;
                buckets.push(BucketState::new(index, level.slots, keyring.key_for(0)));
            }
        }
        Ok(Self {
            positions: Positions::new(shape.blocks),
            queues: Pool::new(
                shape.queue_blocks,
                shape.entry_bytes(),
                shape.parameters.subtrees,
            )?,
            shape,
            buckets,
            keyring,
            rng,
        })
    }

    pub(crate) fn random_leaf(&mut self) -> Leaf {
        Leaf(self.rng.random_range(0..self.shape.leaves()))
    }

    /// The first level at which the path to `leaf` has served all the reads that it can.
    pub(crate) fn exhausted_level(&self, leaf: Leaf) -> Option<usize> {
        self.shape.levels.iter().position(|level| {
            let state = &self.buckets[level.bucket(leaf).index as usize];
            state.reads() >= self.shape.parameters.dummy_slots
        })
    }

    /// Takes a block for the current batch. Returns where it was, and the cell that has it or,
    /// if it was on the disk, is waiting for it.
    pub(crate) fn hold(&mut self, id: BlockId) -> Result<(Place, Cell), OramError> {
        let place = self.positions.place(id);
        let cell = match place {
            Place::Disk { .. } => self.queues.allocate()?,
            Place::Queued(cell) => {
                self.queues.unlink(cell);
                cell
            }
            Place::Held(cell) => cell,
        };
        self.positions.set_place(id, Place::Held(cell));
        Ok((place, cell))
    }

    /// Gives a block a fresh leaf and queues it, if it is still held.
    pub(crate) fn remap(&mut self, id: BlockId) {
        if let Place::Held(cell) = self.positions.place(id) {
            let leaf = self.random_leaf();
            self.positions.set_leaf(id, leaf);
            self.enqueue(id, cell);
        }
    }

    pub(crate) fn enqueue(&mut self, id: BlockId, cell: Cell) {
        self.queues
            .push(self.shape.subtree(self.positions.leaf(id)), cell);
        self.positions.set_place(id, Place::Queued(cell));
    }
}
