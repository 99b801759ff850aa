//! The geometry of an ORAM: its subtrees, levels, buckets and slots, and where they lie.
//!
//! All of it is public. There are P subtrees, each a complete d-ary tree of buckets on the disk
//! under one queue in memory. With P = 1 this is the paper's tree, and the queue is its stash.

use std::fmt;

use sottovec_disk::{PAGE_BYTES, TAG_BYTES};

use crate::bins::BinPlan;
use crate::bounds;
use crate::bucket::BucketState;
use crate::pool::Pool;
use crate::position::Leaf;

/// The most accesses that are in flight together. Larger batches are split.
pub(crate) const MAX_BATCH: usize = 64;
/// An entry is a block followed by its id. A slot is a sealed entry.
pub(crate) const ID_BYTES: usize = 4;

/// The choices that define a tree.
#[derive(Clone, Debug)]
pub(crate) struct Parameters {
    /// P.
    pub(crate) subtrees: u32,
    /// d.
    pub(crate) fanout: u32,
    /// Buckets on a path.
    pub(crate) levels: usize,
    /// A: accesses for each eviction.
    pub(crate) eviction_period: u32,
    /// Z above the leaves.
    pub(crate) inner_capacity: u32,
    /// Z at the leaves.
    pub(crate) leaf_capacity: u32,
    /// S: reads that a bucket can serve between two writes.
    pub(crate) dummy_slots: u32,
}

impl Parameters {
    pub(crate) fn leaves(&self) -> u32 {
        self.subtrees * self.fanout.pow(self.levels as u32 - 1)
    }

    /// The mean load of a bucket above the leaves: Lemma 1 of the paper.
    pub(crate) fn inner_load(fanout: u32, eviction_period: u32) -> f64 {
        f64::from(eviction_period) * f64::from(fanout - 1) / 2.0
    }

    /// The blocks that the queues together pass with probability below `2^-bits`.
    ///
    /// A queue holds what was accessed since its subtree's last eviction, and what overflowed from
    /// the subtree then. As in Ring ORAM's analysis, the overflow is that of a tree with unbounded
    /// buckets in which each passes its excess to its parent.
    pub(crate) fn queue_bound(&self, blocks: u32, bits: u32) -> u64 {
        let subtrees = f64::from(self.subtrees);
        // An eviction misses the blocks of the batch that makes it due, and may wait for its end.
        let lag = 2.0 * MAX_BATCH as f64;
        let waiting = f64::from(self.eviction_period) * (subtrees + 1.0) / 2.0 + lag;
        let leaf_load = f64::from(blocks) / f64::from(self.leaves());
        let inner_load = Self::inner_load(self.fanout, self.eviction_period);
        let bound = bounds::chernoff(bits, |theta| {
            let load = bounds::poisson(leaf_load, theta);
            let mut excess = bounds::overflow(load, self.leaf_capacity.into(), theta);
            for _ in 1..self.levels {
                let load = bounds::poisson(inner_load, theta) + f64::from(self.fanout) * excess;
                excess = bounds::overflow(load, self.inner_capacity.into(), theta);
            }
            bounds::poisson(waiting, theta) + subtrees * excess
        });
        // During the load, blocks that are bound for inner buckets pass through a queue.
        let in_transit = (self.levels as u64 - 1) * u64::from(self.inner_capacity);
        bound.saturating_add(in_transit).min(blocks.into())
    }
}

/// One bucket: its place in the tree and on the extent.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Bucket {
    pub(crate) index: u32,
    pub(crate) offset: u64,
}

/// One depth of every subtree.
#[derive(Clone, Debug)]
pub(crate) struct Level {
    pub(crate) buckets: u32,
    pub(crate) leaves_per_bucket: u32,
    /// Z.
    pub(crate) capacity: usize,
    /// Z + S. Slots are packed, whatever the sector size, since evictions move all of them.
    pub(crate) slots: usize,
    pub(crate) bucket_bytes: usize,
    first: Bucket,
}

impl Level {
    /// This level's bucket on the path to `leaf`.
    pub(crate) fn bucket(&self, leaf: Leaf) -> Bucket {
        let rank = leaf.0 / self.leaves_per_bucket;
        Bucket {
            index: self.first.index + rank,
            offset: self.first.offset + u64::from(rank) * self.bucket_bytes as u64,
        }
    }
}

/// The public dimensions of an ORAM. [`Shape::plan`] and [`Shape::paper`] choose them.
#[derive(Clone, Debug)]
pub struct Shape {
    pub(crate) blocks: u32,
    pub(crate) block_bytes: usize,
    pub(crate) parameters: Parameters,
    /// From the roots down.
    pub(crate) levels: Vec<Level>,
    pub(crate) queue_blocks: u32,
    disk_bytes: u64,
}

impl Shape {
    pub(crate) fn new(blocks: u32, block_bytes: usize, parameters: Parameters) -> Self {
        let mut next = Bucket {
            index: 0,
            offset: 0,
        };
        let mut levels = Vec::new();
        for depth in 0..parameters.levels {
            let capacity = if depth + 1 == parameters.levels {
                parameters.leaf_capacity
            } else {
                parameters.inner_capacity
            };
            let slots = (capacity + parameters.dummy_slots) as usize;
            let buckets = parameters.subtrees * parameters.fanout.pow(depth as u32);
            let bucket_bytes = (slots * slot_bytes(block_bytes)).next_multiple_of(PAGE_BYTES);
            levels.push(Level {
                buckets,
                leaves_per_bucket: parameters.leaves() / buckets,
                capacity: capacity as usize,
                slots,
                bucket_bytes,
                first: next,
            });
            next.index += buckets;
            next.offset += u64::from(buckets) * bucket_bytes as u64;
        }
        Self {
            blocks,
            block_bytes,
            queue_blocks: parameters.queue_bound(blocks, bounds::SECURITY_BITS) as u32,
            parameters,
            levels,
            disk_bytes: next.offset,
        }
    }

    /// The room that the ORAM takes on the disk.
    pub fn disk_bytes(&self) -> u64 {
        self.disk_bytes
    }

    /// The further room that it takes while it is loaded.
    pub fn load_disk_bytes(&self) -> u64 {
        BinPlan::new(self).disk_bytes()
    }

    /// The memory that is set aside for the queues.
    pub fn queue_bytes(&self) -> u64 {
        u64::from(self.queue_blocks) * self.entry_bytes() as u64
    }

    /// About all the memory that the ORAM takes: queues, positions, buckets' states and buffers.
    pub fn memory_bytes(&self) -> u64 {
        let queues = Pool::memory_bytes(self.queue_blocks, self.entry_bytes());
        let levels = self.levels.iter().map(|level| {
            let state = size_of::<BucketState>() + level.slots / 4 + 64;
            let buffers = 4 * level.bucket_bytes + MAX_BATCH * (self.slot_bytes() + 2 * PAGE_BYTES);
            u64::from(level.buckets) * state as u64 + buffers as u64
        });
        queues + 8 * u64::from(self.blocks) + levels.sum::<u64>()
    }

    /// The further memory that it takes while it is loaded.
    pub fn load_memory_bytes(&self) -> u64 {
        BinPlan::new(self).memory_bytes(self.entry_bytes())
    }

    pub(crate) fn entry_bytes(&self) -> usize {
        self.block_bytes + ID_BYTES
    }

    pub(crate) fn slot_bytes(&self) -> usize {
        slot_bytes(self.block_bytes)
    }

    pub(crate) fn leaves(&self) -> u32 {
        self.parameters.subtrees * self.levels[0].leaves_per_bucket
    }

    /// Two paths share a bucket exactly when they share this.
    pub(crate) fn subtree(&self, leaf: Leaf) -> u32 {
        leaf.0 / self.levels[0].leaves_per_bucket
    }

    /// The deepest level at which two paths of one subtree meet.
    pub(crate) fn meeting_level(&self, a: Leaf, b: Leaf) -> usize {
        let meet = |level: &&Level| a.0 / level.leaves_per_bucket == b.0 / level.leaves_per_bucket;
        self.levels[1..].iter().take_while(meet).count()
    }

    /// The path of eviction number `eviction`: the subtrees in turn, and the leaves of each in
    /// reverse lexicographic order.
    pub(crate) fn eviction_leaf(&self, eviction: u64) -> Leaf {
        let subtrees = u64::from(self.parameters.subtrees);
        let fanout = u64::from(self.parameters.fanout);
        let (mut leaf, mut digits) = (eviction % subtrees, eviction / subtrees);
        for _ in 1..self.levels.len() {
            leaf = leaf * fanout + digits % fanout;
            digits /= fanout;
        }
        Leaf(leaf as u32)
    }
}

pub(crate) fn slot_bytes(block_bytes: usize) -> usize {
    block_bytes + ID_BYTES + TAG_BYTES
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let p = &self.parameters;
        write!(f, "P = {}, ", p.subtrees)?;
        if p.levels == 1 {
            write!(f, "1 disk level, Z = {}", p.leaf_capacity)?;
        } else {
            write!(f, "{} disk levels, d = {}, ", p.levels, p.fanout)?;
            write!(f, "Z = {}/{}", p.inner_capacity, p.leaf_capacity)?;
        }
        write!(f, ", A = {}, S = {}", p.eviction_period, p.dummy_slots)
    }
}
