//! What memory holds about one bucket: two bits a slot, a counter, a version and a key.

use std::sync::Arc;

use rand::Rng;
use rand::rngs::StdRng;
use sottovec_disk::{Cipher, Nonce};

pub(crate) struct BucketState {
    pub(crate) key: Arc<Cipher>,
    index: u32,
    version: u32,
    /// Reads since the last write, real or not. The host can count them too.
    reads: u32,
    unread: SlotSet,
    unread_dummies: SlotSet,
}

impl BucketState {
    pub(crate) fn new(index: u32, slots: usize, key: Arc<Cipher>) -> Self {
        Self {
            key,
            index,
            version: 0,
            reads: 0,
            unread: SlotSet::new(slots),
            unread_dummies: SlotSet::new(slots),
        }
    }

    /// Binds a slot to its bucket, its place there and this write of it.
    pub(crate) fn nonce(&self, slot: usize) -> Nonce {
        Nonce([self.index, slot as u32, self.version])
    }

    pub(crate) fn reads(&self) -> u32 {
        self.reads
    }

    pub(crate) fn is_unread(&self, slot: usize) -> bool {
        self.unread.contains(slot)
    }

    /// Whether an unread slot holds a block.
    pub(crate) fn is_real(&self, slot: usize) -> bool {
        !self.unread_dummies.contains(slot)
    }

    /// Uses up the `real` slot, or else a random unread dummy, and returns which. Since the slots
    /// were shuffled, the host sees a uniformly random unread slot either way.
    pub(crate) fn take_slot(&mut self, real: Option<usize>, rng: &mut StdRng) -> usize {
        let slot = real.unwrap_or_else(|| self.unread_dummies.choose(rng));
        assert!(self.is_unread(slot), "a slot is read once between writes");
        self.unread.set(slot, false);
        self.unread_dummies.set(slot, false);
        self.reads += 1;
        slot
    }

    /// Starts the next version, in which `is_real` tells for each slot whether it holds a block.
    pub(crate) fn renew(&mut self, key: Arc<Cipher>, is_real: impl Iterator<Item = bool>) {
        self.key = key;
        self.version = self.version.wrapping_add(1);
        self.reads = 0;
        for (slot, is_real) in is_real.enumerate() {
            self.unread.set(slot, true);
            self.unread_dummies.set(slot, !is_real);
        }
    }
}

struct SlotSet(Box<[u64]>);

impl SlotSet {
    fn new(slots: usize) -> Self {
        Self(vec![0; slots.div_ceil(64)].into())
    }

    fn contains(&self, slot: usize) -> bool {
        self.0[slot / 64] >> (slot % 64) & 1 == 1
    }

    fn set(&mut self, slot: usize, member: bool) {
        let word = &mut self.0[slot / 64];
        *word = *word & !(1 << (slot % 64)) | u64::from(member) << (slot % 64);
    }

    /// A uniformly random member of a set that is not empty.
    fn choose(&self, rng: &mut StdRng) -> usize {
        let mut rank =
            rng.random_range(0..self.0.iter().map(|word| word.count_ones()).sum::<u32>());
        for (index, &word) in self.0.iter().enumerate() {
            if rank < word.count_ones() {
                let rest = (0..rank).fold(word, |word, _| word & (word - 1));
                return index * 64 + rest.trailing_zeros() as usize;
            }
            rank -= word.count_ones();
        }
        unreachable!("the rank is below the number of members")
    }
}
