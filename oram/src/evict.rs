//! The eviction pipeline. Paths are read ahead of their turn and written behind it, so an access
//! waits for an eviction's disk work only when it needs the same subtree.
//!
//! Everything that is decided here follows from the number of accesses and the paths that they
//! read, which the host already knows. How full the queues are plays no part.

use std::ops::Range;

use sottovec_disk::IoQueue;

use crate::position::Leaf;
use crate::rewrite::{Rewrite, Workspace};
use crate::tree::Tree;
use crate::{OramError, Shape};

/// Paths that are read before they are due.
const READ_AHEAD: u32 = 2;
/// Sets of buffers: those paths, and one that is being written. Eviction `n` uses set `n % LANES`.
const LANES: usize = READ_AHEAD as usize + 1;

pub(crate) struct Evictor {
    first_buffer: usize,
    accesses: u64,
    /// Evictions whose reads have been queued, and those whose writes have.
    fetched: u64,
    written: u64,
    /// The subtree that each lane may still be writing to.
    writing: [Option<u32>; LANES],
    workspace: Workspace,
}

/// The next eviction is sealed in its buffers, and must be written before anything else is read.
#[must_use]
pub(crate) struct Prepared(());

impl Evictor {
    /// The sizes of the buffers that an evictor needs, from its `first_buffer` on.
    pub(crate) fn buffer_bytes(shape: &Shape) -> impl Iterator<Item = usize> {
        (0..LANES).flat_map(|_| shape.levels.iter().map(|level| level.bucket_bytes))
    }

    pub(crate) fn new(first_buffer: usize) -> Self {
        Self {
            first_buffer,
            accesses: 0,
            fetched: 0,
            written: 0,
            writing: [None; LANES],
            workspace: Workspace::default(),
        }
    }

    pub(crate) fn count_access(&mut self) {
        self.accesses += 1;
    }

    pub(crate) fn is_due(&self, shape: &Shape) -> bool {
        self.written < self.accesses / u64::from(shape.parameters.eviction_period)
    }

    /// Waits until no bucket on the path to `leaf` is being written.
    pub(crate) fn await_writes(
        &mut self,
        shape: &Shape,
        io: &mut IoQueue,
        leaf: Leaf,
    ) -> Result<(), OramError> {
        while let Some(lane) = self
            .writing
            .iter()
            .position(|&s| s == Some(shape.subtree(leaf)))
        {
            self.await_lane(shape, io, lane)?;
        }
        Ok(())
    }

    /// Queues the reads of the next evictions.
    pub(crate) fn read_ahead(&mut self, shape: &Shape, io: &mut IoQueue) -> Result<(), OramError> {
        // No further than one turn of the subtrees, or a path would be read before it is final.
        let ahead = READ_AHEAD.min(shape.parameters.subtrees);
        while self.fetched < self.written + u64::from(ahead) {
            let (lane, leaf) = schedule(shape, self.fetched);
            self.await_lane(shape, io, lane)?;
            self.await_writes(shape, io, leaf)?;
            for (buffer, level) in self.buffers(shape, lane).zip(&shape.levels) {
                io.read(buffer, level.bucket(leaf).offset, level.bucket_bytes);
            }
            self.fetched += 1;
        }
        Ok(())
    }

    /// Does the next eviction in memory, while the disk serves whatever else has been queued.
    pub(crate) fn prepare(
        &mut self,
        tree: &mut Tree,
        io: &mut IoQueue,
    ) -> Result<Prepared, OramError> {
        self.read_ahead(&tree.shape, io)?;
        io.submit()?;
        let (lane, leaf) = schedule(&tree.shape, self.written);
        self.rewrite(tree, io, lane, leaf, 0..tree.shape.levels.len())?;
        Ok(Prepared(()))
    }

    /// Starts the writes of a prepared eviction. No slot read may be in flight.
    pub(crate) fn write(
        &mut self,
        _: Prepared,
        shape: &Shape,
        io: &mut IoQueue,
    ) -> Result<(), OramError> {
        let (lane, leaf) = schedule(shape, self.written);
        for (buffer, level) in self.buffers(shape, lane).zip(&shape.levels) {
            io.write(buffer, level.bucket(leaf).offset, level.bucket_bytes);
        }
        self.writing[lane] = Some(shape.subtree(leaf));
        self.written += 1;
        Ok(io.submit()?)
    }

    /// Rewrites a bucket that has run out of dummies. It is rare, so it simply empties the
    /// pipeline, whose copy of the bucket would go stale. No slot read may be in flight.
    pub(crate) fn reshuffle(
        &mut self,
        tree: &mut Tree,
        io: &mut IoQueue,
        leaf: Leaf,
        level: usize,
    ) -> Result<(), OramError> {
        (0..LANES).try_for_each(|lane| self.await_lane(&tree.shape, io, lane))?;
        self.fetched = self.written;

        let geometry = &tree.shape.levels[level];
        let (offset, bytes) = (geometry.bucket(leaf).offset, geometry.bucket_bytes);
        let buffer = self.buffers(&tree.shape, 0).start + level;
        io.read(buffer, offset, bytes);
        self.rewrite(tree, io, 0, leaf, level..level + 1)?;
        io.write(buffer, offset, bytes);
        self.await_lane(&tree.shape, io, 0)
    }

    /// Turns these levels of a path, as they are being read into a lane, into their next version.
    fn rewrite(
        &mut self,
        tree: &mut Tree,
        io: &mut IoQueue,
        lane: usize,
        leaf: Leaf,
        levels: Range<usize>,
    ) -> Result<(), OramError> {
        self.await_lane(&tree.shape, io, lane)?;
        let first_buffer = self.buffers(&tree.shape, lane).start;
        let mut rewrite = Rewrite::new(tree, &mut self.workspace, leaf);
        rewrite.take_queue();
        for level in levels.clone() {
            rewrite.take_bucket(level, io.buffer(first_buffer + level))?;
        }
        for level in levels.rev() {
            rewrite.fill(level, io.buffer(first_buffer + level));
        }
        rewrite.finish()
    }

    fn await_lane(
        &mut self,
        shape: &Shape,
        io: &mut IoQueue,
        lane: usize,
    ) -> Result<(), OramError> {
        self.writing[lane] = None;
        Ok(io.wait(self.buffers(shape, lane))?)
    }

    fn buffers(&self, shape: &Shape, lane: usize) -> Range<usize> {
        let start = self.first_buffer + lane * shape.levels.len();
        start..start + shape.levels.len()
    }
}

/// The lane and the path of eviction number `eviction`.
fn schedule(shape: &Shape, eviction: u64) -> (usize, Leaf) {
    (
        (eviction % LANES as u64) as usize,
        shape.eviction_leaf(eviction),
    )
}
