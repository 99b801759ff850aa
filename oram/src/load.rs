//! The oblivious load: blocks in, in order, and an ORAM out. Its I/O follows from the shape alone.

use rand::SeedableRng;
use rand::rngs::StdRng;
use sottovec_disk::{Extent, IoQueue, Scratch};

use crate::bins::Bins;
use crate::position::Leaf;
use crate::rewrite::{Rewrite, Workspace};
use crate::tree::Tree;
use crate::{BlockId, Oram, OramError, Shape};

/// Bucket writes in flight.
const DEPTH: usize = 3;

/// Builds an [`Oram`] with fresh keys and fresh positions.
pub struct Loader {
    pub(crate) tree: Tree,
    extent: Extent,
    bins: Bins,
    pushed: u32,
    failed: bool,
}

impl Loader {
    /// Reserves all the disk that the load and the ORAM will need.
    pub fn new(shape: Shape, scratch: &dyn Scratch) -> Result<Self, OramError> {
        Ok(Self {
            extent: scratch.allocate(shape.disk_bytes())?,
            bins: Bins::new(&shape, scratch)?,
            tree: Tree::new(shape, StdRng::from_seed(scratch.random_seed()))?,
            pushed: 0,
            failed: false,
        })
    }

    /// Takes the next block. The first is `BlockId(0)`.
    ///
    /// # Panics
    /// If the block has the wrong length, or the shape has no more.
    pub fn push(&mut self, block: &[u8]) -> Result<(), OramError> {
        assert_eq!(block.len(), self.tree.shape.block_bytes);
        if self.failed {
            return Err(OramError::Discarded);
        }
        let leaf = self.tree.random_leaf();
        self.tree.positions.set_leaf(BlockId(self.pushed), leaf);
        let outcome = self.bins.push(self.pushed, block, leaf);
        self.pushed += 1;
        outcome.inspect_err(|_| self.failed = true)
    }

    /// Writes the tree, telling `progress` the fraction that is done.
    ///
    /// # Panics
    /// If a block has not been pushed.
    pub fn finish(mut self, mut progress: impl FnMut(f32)) -> Result<Oram, OramError> {
        if self.failed {
            return Err(OramError::Discarded);
        }
        let shape = self.tree.shape.clone();
        assert_eq!(self.pushed, shape.blocks);
        let widest = shape.levels.iter().map(|level| level.bucket_bytes).max();
        let mut io = IoQueue::new(&self.extent, [widest.unwrap_or(0); DEPTH])?;
        let (mut workspace, mut buffer) = (Workspace::default(), 0);
        let leaves_per_bin = self.bins.plan.leaves_per_bin;

        self.bins.rewind()?;
        for leaf in (0..shape.leaves()).map(Leaf) {
            if leaf.0.is_multiple_of(leaves_per_bin) {
                progress(leaf.0 as f32 / shape.leaves() as f32);
                self.bins
                    .open(leaf.0 / leaves_per_bin, &self.tree.positions)?;
            }
            let mut rewrite = Rewrite::new(&mut self.tree, &mut workspace, leaf);
            rewrite.take_queue();
            while let Some(entry) = self.bins.pop(leaf) {
                rewrite.take_entry(entry);
            }
            // A bucket is written with its last leaf, when all that overflows into it is known.
            let levels = shape.levels.iter().enumerate().rev();
            for (depth, level) in
                levels.filter(|(_, l)| (leaf.0 + 1).is_multiple_of(l.leaves_per_bucket))
            {
                io.wait(buffer..buffer + 1)?;
                rewrite.fill(depth, &mut io.buffer(buffer)[..level.bucket_bytes]);
                io.write(buffer, level.bucket(leaf).offset, level.bucket_bytes);
                io.submit()?;
                buffer = (buffer + 1) % DEPTH;
            }
            rewrite.finish()?;
        }
        io.wait(0..DEPTH)?;
        drop((io, self.bins));
        Oram::new(self.tree, &self.extent)
    }
}
