//! The bins of the oblivious load: they sort blocks by ranges of leaves, on the disk, in a way
//! that does not show which block went where.
//!
//! After every `step` blocks the next bin in turn writes one chunk of a fixed size, however many
//! blocks it has. What does not fit waits for its next turn, and what is left at the end never
//! leaves memory. Reading the bins back, one after another, is the second pass.

use sottovec_disk::{Cipher, IoQueue, Nonce, PAGE_BYTES, Scratch, TAG_BYTES};

use crate::bounds::{self, SECURITY_BITS};
use crate::pool::{Pool, entry_id};
use crate::position::{Leaf, Positions};
use crate::{OramError, Shape};

/// A chunk's blocks fill about this much, which is enough for a disk's full bandwidth...
const CHUNK_BYTES: usize = 128 << 10;
/// ...and are at least this many, so that the padding can absorb their variance.
const CHUNK_BLOCKS_MIN: usize = 32;
const PADDING: f64 = 1.1;
/// A chunk is a count, that many entries, zeros and a tag.
const COUNT_BYTES: usize = 4;
/// Chunks in flight.
const DEPTH: u32 = 4;

/// The public schedule. Memory grows as the square root of the data.
#[derive(Debug)]
pub(crate) struct BinPlan {
    pub(crate) bins: u32,
    pub(crate) leaves_per_bin: u32,
    step: u32,
    chunks: u32,
    chunk_entries: usize,
    chunk_bytes: usize,
    pub(crate) pool_cells: u32,
}

impl BinPlan {
    pub(crate) fn new(shape: &Shape) -> Self {
        let step = (CHUNK_BYTES / shape.entry_bytes()).max(CHUNK_BLOCKS_MIN) as u32;
        let blocks = f64::from(shape.blocks);
        // The first pass holds half a chunk for each bin, the second one whole bin.
        let balanced_bins = (2.0 * blocks / f64::from(step)).sqrt().ceil() as u32;
        let leaves_per_bin = shape.leaves().div_ceil(balanced_bins);
        let bins = shape.leaves().div_ceil(leaves_per_bin);

        let share = f64::from(leaves_per_bin) / f64::from(shape.leaves());
        let arrivals = f64::from(bins) * f64::from(step) * share;
        let room = (arrivals * PADDING).ceil();
        let waiting = f64::from(step) * f64::from(bins + 1) / 2.0;
        let unwritten = bounds::chernoff(SECURITY_BITS, |theta| {
            bounds::poisson(waiting, theta) + f64::from(bins) * bounds::carry(arrivals, room, theta)
        });
        let one_bin = bounds::chernoff(SECURITY_BITS, |theta| {
            bounds::poisson(blocks * share, theta)
        });
        let chunk_bytes = COUNT_BYTES + room as usize * shape.entry_bytes() + TAG_BYTES;
        Self {
            bins,
            leaves_per_bin,
            step,
            chunks: shape.blocks / step,
            chunk_entries: room as usize,
            chunk_bytes: chunk_bytes.next_multiple_of(PAGE_BYTES),
            pool_cells: unwritten.saturating_add(one_bin).min(shape.blocks.into()) as u32,
        }
    }

    pub(crate) fn disk_bytes(&self) -> u64 {
        u64::from(self.chunks) * self.chunk_bytes as u64
    }

    pub(crate) fn memory_bytes(&self, entry_bytes: usize) -> u64 {
        Pool::memory_bytes(self.pool_cells, entry_bytes)
            + (DEPTH as u64 + 1) * self.chunk_bytes as u64
    }

    /// Chunks lie bin by bin, so the second pass reads straight through. This is a bin's first.
    fn first_chunk(&self, bin: u32) -> u32 {
        bin * (self.chunks / self.bins) + bin.min(self.chunks % self.bins)
    }

    fn offset(&self, chunk: u32) -> u64 {
        u64::from(chunk) * self.chunk_bytes as u64
    }
}

pub(crate) struct Bins {
    pub(crate) plan: BinPlan,
    /// A list for each bin, then one for each leaf of the bin that is being emptied.
    pool: Pool,
    entry_bytes: usize,
    cipher: Cipher,
    io: IoQueue,
}

impl Bins {
    pub(crate) fn new(shape: &Shape, scratch: &dyn Scratch) -> Result<Self, OramError> {
        let plan = BinPlan::new(shape);
        let extent = scratch.allocate(plan.disk_bytes())?;
        Ok(Self {
            pool: Pool::new(
                plan.pool_cells,
                shape.entry_bytes(),
                plan.bins + plan.leaves_per_bin,
            )?,
            entry_bytes: shape.entry_bytes(),
            cipher: Cipher::random(),
            io: IoQueue::new(&extent, [plan.chunk_bytes; DEPTH as usize])?,
            plan,
        })
    }

    /// Takes block number `id`. Ids come in order, so they are also the clock of the schedule.
    pub(crate) fn push(&mut self, id: u32, block: &[u8], leaf: Leaf) -> Result<(), OramError> {
        let cell = self.pool.allocate()?;
        let (block_place, id_place) = self.pool.entry(cell).split_at_mut(block.len());
        block_place.copy_from_slice(block);
        id_place.copy_from_slice(&id.to_le_bytes());
        self.pool.push(leaf.0 / self.plan.leaves_per_bin, cell);
        if (id + 1).is_multiple_of(self.plan.step) {
            self.write_chunk(id / self.plan.step)?;
        }
        Ok(())
    }

    fn write_chunk(&mut self, turn: u32) -> Result<(), OramError> {
        let (bin, buffer) = (turn % self.plan.bins, (turn % DEPTH) as usize);
        let chunk = self.plan.first_chunk(bin) + turn / self.plan.bins;
        self.io.wait(buffer..buffer + 1)?;
        let sealed = self.io.buffer(buffer);
        let (count_place, entries) = sealed.split_at_mut(COUNT_BYTES);
        let mut count = 0;
        for place in entries
            .chunks_mut(self.entry_bytes)
            .take(self.plan.chunk_entries)
        {
            let Some(cell) = self.pool.pop(bin) else {
                break;
            };
            place.copy_from_slice(self.pool.release(cell));
            count += 1;
        }
        entries[count * self.entry_bytes..].fill(0);
        count_place.copy_from_slice(&(count as u32).to_le_bytes());
        self.cipher.seal(Nonce([chunk, 0, 0]), sealed);
        self.io
            .write(buffer, self.plan.offset(chunk), self.plan.chunk_bytes);
        Ok(self.io.submit()?)
    }

    /// Ends the first pass.
    pub(crate) fn rewind(&mut self) -> Result<(), OramError> {
        self.io.wait(0..DEPTH as usize)?;
        (0..DEPTH).try_for_each(|chunk| self.prefetch(chunk))
    }

    /// Brings a bin into memory and sorts it by leaf. Bins must be opened in order.
    pub(crate) fn open(&mut self, bin: u32, positions: &Positions) -> Result<(), OramError> {
        let mut text = vec![0; self.plan.chunk_bytes - TAG_BYTES];
        for chunk in self.plan.first_chunk(bin)..self.plan.first_chunk(bin + 1) {
            let buffer = (chunk % DEPTH) as usize;
            self.io.wait(buffer..buffer + 1)?;
            self.cipher
                .open(Nonce([chunk, 0, 0]), self.io.buffer(buffer), &mut text)?;
            self.prefetch(chunk + DEPTH)?;
            let (count, entries) = text.split_first_chunk().expect("a chunk fills a page");
            let entries =
                (entries.chunks(self.entry_bytes)).take(u32::from_le_bytes(*count) as usize);
            // All are looked up before any is used, so that their cache misses overlap.
            let leaves = entries.clone().map(|entry| positions.leaf(entry_id(entry)));
            for (leaf, entry) in Vec::from_iter(leaves).into_iter().zip(entries) {
                let cell = self.pool.insert(entry)?;
                self.pool.push(self.leaf_list(leaf), cell);
            }
        }
        // These never left memory.
        while let Some(cell) = self.pool.pop(bin) {
            let leaf = positions.leaf(entry_id(self.pool.entry(cell)));
            self.pool.push(self.leaf_list(leaf), cell);
        }
        Ok(())
    }

    /// Removes the next entry of a leaf of the open bin.
    pub(crate) fn pop(&mut self, leaf: Leaf) -> Option<&[u8]> {
        let cell = self.pool.pop(self.leaf_list(leaf))?;
        Some(self.pool.release(cell))
    }

    fn leaf_list(&self, leaf: Leaf) -> u32 {
        self.plan.bins + leaf.0 % self.plan.leaves_per_bin
    }

    fn prefetch(&mut self, chunk: u32) -> Result<(), OramError> {
        if chunk < self.plan.chunks {
            self.io.read(
                (chunk % DEPTH) as usize,
                self.plan.offset(chunk),
                self.plan.chunk_bytes,
            );
        }
        Ok(self.io.submit()?)
    }
}
