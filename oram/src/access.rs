//! Batches of accesses.

use std::sync::Arc;

use sottovec_disk::{Cipher, DiskError, Extent, IoQueue, Nonce};

use crate::evict::Evictor;
use crate::pool::Cell;
use crate::position::{Leaf, Place};
use crate::shape::MAX_BATCH;
use crate::tree::Tree;
use crate::{BlockId, OramError};

/// One access. The host cannot tell the kinds apart.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub enum Access<'a> {
    /// Fetches a block.
    Read(BlockId),
    /// Fetches a block, and replaces it.
    Write(BlockId, &'a [u8]),
    /// Fetches zeros.
    Padding,
}

impl Access<'_> {
    fn block(&self) -> Option<BlockId> {
        match *self {
            Self::Read(id) | Self::Write(id, _) => Some(id),
            Self::Padding => None,
        }
    }
}

/// An array of equal blocks that hides which of them are used. A [`Loader`](crate::Loader) makes it.
pub struct Oram {
    pub(crate) tree: Tree,
    evictor: Evictor,
    io: IoQueue,
    sector_bytes: usize,
    /// The slot reads in flight. The `n`th uses buffer `n`.
    reads: Vec<SlotRead>,
    /// Where dummies are opened.
    discard: Vec<u8>,
    failed: bool,
    /// What `settle` found, for the next access to report.
    unreported: Option<DiskError>,
}

/// Carries its own key and nonce, since an eviction may renew the bucket while it is in flight.
struct SlotRead {
    key: Arc<Cipher>,
    nonce: Nonce,
    /// Where the slot starts in its first sector.
    skip: usize,
    destination: Option<Cell>,
}

impl Oram {
    pub(crate) fn new(tree: Tree, extent: &Extent) -> Result<Self, OramError> {
        let (shape, sector_bytes) = (&tree.shape, extent.sector_bytes());
        let slot_buffers = MAX_BATCH * shape.levels.len();
        let widest_read = (shape.slot_bytes() + sector_bytes - 1).next_multiple_of(sector_bytes);
        let buffers = std::iter::repeat_n(widest_read, slot_buffers);
        Ok(Self {
            evictor: Evictor::new(slot_buffers),
            io: IoQueue::new(extent, buffers.chain(Evictor::buffer_bytes(shape)))?,
            sector_bytes,
            reads: Vec::with_capacity(slot_buffers),
            discard: vec![0; shape.entry_bytes()],
            failed: false,
            unreported: None,
            tree,
        })
    }

    /// Makes the accesses as if one after another, with their reads in flight together, and puts
    /// what each found into `found`, one block after another.
    ///
    /// After an error every later call fails too. A retry would read the same slots again, and so
    /// show the host that they mattered.
    ///
    /// # Panics
    /// If an id is out of range, or `found` or a written block has the wrong length.
    pub fn access(&mut self, accesses: &[Access<'_>], found: &mut [u8]) -> Result<(), OramError> {
        let block_bytes = self.tree.shape.block_bytes;
        assert_eq!(found.len(), accesses.len() * block_bytes);
        if std::mem::replace(&mut self.failed, true) {
            let cause = self.unreported.take();
            return Err(cause.map_or(OramError::Discarded, OramError::from));
        }
        for (batch, found) in accesses
            .chunks(MAX_BATCH)
            .zip(found.chunks_mut(MAX_BATCH * block_bytes))
        {
            for access in batch {
                self.start(access.block())?;
            }
            self.complete_reads()?;
            self.apply(batch, found);
        }
        self.failed = false;
        Ok(())
    }

    /// Waits until none of its I/O is in flight. A thread must call this after its last access and
    /// before it exits, since io_uring cancels the requests of a thread that does.
    ///
    /// It changes nothing about which I/O happens. The next access reports any failure.
    pub fn settle(&mut self) {
        if let Err(cause) = self.io.settle()
            && !std::mem::replace(&mut self.failed, true)
        {
            self.unreported = Some(cause);
        }
    }

    /// Queues the reads of one access.
    fn start(&mut self, id: Option<BlockId>) -> Result<(), OramError> {
        let positions = &self.tree.positions;
        let id = id.filter(|&id| !matches!(positions.place(id), Place::Held(_)));
        // A block that is in memory still reads its assigned path. A fresh one would show it up:
        // blocks on the disk are rarely under a path that is soon to be evicted.
        let leaf = match id {
            Some(id) => positions.leaf(id),
            None => self.tree.random_leaf(),
        };
        // The leaf is kept across the cut, which tells the host that it is an exhausted one.
        if self.tree.exhausted_level(leaf).is_some() {
            self.complete_reads()?;
            while let Some(level) = self.tree.exhausted_level(leaf) {
                self.evictor
                    .reshuffle(&mut self.tree, &mut self.io, leaf, level)?;
            }
        }
        self.evictor
            .await_writes(&self.tree.shape, &mut self.io, leaf)?;
        self.evictor.count_access();

        let held = id.map(|id| self.tree.hold(id)).transpose()?;
        for depth in 0..self.tree.shape.levels.len() {
            let real = match held {
                Some((Place::Disk { level, slot }, cell)) if level == depth => Some((slot, cell)),
                _ => None,
            };
            self.read_slot(leaf, depth, real);
        }
        Ok(())
    }

    fn read_slot(&mut self, leaf: Leaf, level: usize, real: Option<(usize, Cell)>) {
        let Tree {
            shape,
            buckets,
            rng,
            ..
        } = &mut self.tree;
        let bucket = shape.levels[level].bucket(leaf);
        let state = &mut buckets[bucket.index as usize];
        let (real_slot, destination) = real.unzip();
        let slot = state.take_slot(real_slot, rng);

        let start = slot * shape.slot_bytes();
        let skip = start % self.sector_bytes;
        let bytes = (skip + shape.slot_bytes()).next_multiple_of(self.sector_bytes);
        self.io.read(
            self.reads.len(),
            bucket.offset + (start - skip) as u64,
            bytes,
        );
        self.reads.push(SlotRead {
            key: state.key.clone(),
            nonce: state.nonce(slot),
            skip,
            destination,
        });
    }

    /// Waits for all the queued reads and verifies all of them, then makes the evictions that are
    /// due. If either depended on which reads were real, the host could delay or damage one and
    /// watch.
    fn complete_reads(&mut self) -> Result<(), OramError> {
        let Self {
            tree, evictor, io, ..
        } = self;
        evictor.read_ahead(&tree.shape, io)?;
        let overlapped = evictor
            .is_due(&tree.shape)
            .then(|| evictor.prepare(tree, io));
        io.wait(0..self.reads.len())?;
        let overlapped = overlapped.transpose()?;

        let slot_bytes = tree.shape.slot_bytes();
        for (buffer, read) in self.reads.drain(..).enumerate() {
            let sealed = &io.buffer(buffer)[read.skip..][..slot_bytes];
            let entry = match read.destination {
                Some(cell) => tree.queues.entry(cell),
                None => &mut self.discard,
            };
            read.key.open(read.nonce, sealed, entry)?;
        }

        if let Some(prepared) = overlapped {
            evictor.write(prepared, &tree.shape, io)?;
        }
        while evictor.is_due(&tree.shape) {
            let prepared = evictor.prepare(tree, io)?;
            evictor.write(prepared, &tree.shape, io)?;
        }
        Ok(())
    }

    /// Serves a batch from the blocks that it holds, and lets them go.
    fn apply(&mut self, batch: &[Access<'_>], found: &mut [u8]) {
        let tree = &mut self.tree;
        for (access, found) in batch.iter().zip(found.chunks_mut(tree.shape.block_bytes)) {
            let Some(id) = access.block() else {
                found.fill(0);
                continue;
            };
            let Place::Held(cell) = tree.positions.place(id) else {
                unreachable!("a batch holds its blocks until it ends")
            };
            let block = &mut tree.queues.entry(cell)[..found.len()];
            found.copy_from_slice(block);
            if let Access::Write(_, new) = access {
                block.copy_from_slice(new);
            }
        }
        batch
            .iter()
            .filter_map(Access::block)
            .for_each(|id| tree.remap(id));
    }
}
