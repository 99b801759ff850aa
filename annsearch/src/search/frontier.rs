//! The nodes that a traversal could visit next.

use std::cmp::Reverse;
use std::collections::hash_map::Entry;
use std::collections::{BinaryHeap, HashMap};
use std::hash::{BuildHasherDefault, Hasher};

use crate::ranked::Ranked;

/// A priority queue of nodes, whose costs can fall, and which gives out each node once.
pub(super) struct Frontier {
    /// Holds an entry for every cost that a node has had. The lowest comes out first.
    queue: BinaryHeap<Reverse<Ranked>>,
    /// The cost of every node met so far, or `None` once it has been given out.
    costs: HashMap<u32, Option<f32>, BuildHasherDefault<NodeHasher>>,
}

impl Frontier {
    pub(super) fn with_capacity(nodes: usize) -> Self {
        Self {
            queue: BinaryHeap::with_capacity(nodes),
            costs: HashMap::with_capacity_and_hasher(nodes, BuildHasherDefault::default()),
        }
    }

    /// Adds `node` at `cost()` if it is new, and lowers its cost by `discount` if it is waiting.
    pub(super) fn offer(&mut self, node: u32, discount: f32, cost: impl FnOnce() -> f32) {
        let state = match self.costs.entry(node) {
            Entry::Vacant(entry) => entry.insert(Some(cost())),
            Entry::Occupied(entry) if discount > 0.0 => entry.into_mut(),
            Entry::Occupied(_) => return,
        };
        if let Some(cost) = state {
            *cost -= discount;
            self.queue.push(Reverse(Ranked::new(*cost, node)));
        }
    }

    /// Gives out the waiting node of lowest cost.
    pub(super) fn pop(&mut self) -> Option<u32> {
        loop {
            let node = self.queue.pop()?.0.id();
            if self.claim(node) {
                return Some(node);
            }
        }
    }

    /// Marks `node` as given out, and says whether it had not been already.
    pub(super) fn claim(&mut self, node: u32) -> bool {
        self.costs.insert(node, None) != Some(None)
    }
}

/// Multiplicative hashing. The keys are slots, which no client chooses, so it need not be keyed.
#[derive(Default)]
struct NodeHasher(u64);

impl Hasher for NodeHasher {
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_u32(byte.into()));
    }

    fn write_u32(&mut self, value: u32) {
        self.0 = (self.0 ^ u64::from(value)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    }

    fn finish(&self) -> u64 {
        // The table picks a bucket by the low bits, and the high ones are the better mixed.
        self.0.rotate_left(32)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn discounts_add_up_and_no_node_comes_out_twice() {
        let mut frontier = Frontier::with_capacity(0);
        for node in 1..=3 {
            frontier.offer(node, 0.0, || node as f32);
        }
        frontier.offer(3, 0.75, || unreachable!());
        frontier.offer(3, 0.75, || unreachable!());
        assert_eq!(frontier.pop(), Some(1));
        frontier.offer(1, 5.0, || unreachable!());
        assert_eq!([(); 3].map(|()| frontier.pop()), [Some(3), Some(2), None]);
    }
}
