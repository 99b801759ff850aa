//! A set of nodes, as a bit for each.

use crate::NodeId;

/// Nodes, such as those that have been deleted since an index was written.
#[derive(Clone, Default)]
pub struct NodeSet {
    words: Vec<u64>,
}

impl NodeSet {
    /// Nodes 0 to `count` − 1.
    pub fn first(count: u32) -> Self {
        let mut words = vec![u64::MAX; count as usize / 64];
        words.push((1 << (count % 64)) - 1);
        Self { words }
    }

    /// Whether `node` is in the set.
    pub fn contains(&self, node: NodeId) -> bool {
        let word = self.words.get(node.0 as usize / 64);
        word.is_some_and(|word| word >> (node.0 % 64) & 1 == 1)
    }

    /// Whether nothing has been added.
    pub(crate) fn is_empty(&self) -> bool {
        self.words.is_empty()
    }

    /// Adds `node`, and says whether it is new.
    pub fn insert(&mut self, node: NodeId) -> bool {
        let (index, is_new) = (node.0 as usize / 64, !self.contains(node));
        if index >= self.words.len() {
            self.words.resize(index + 1, 0);
        }
        self.words[index] |= 1 << (node.0 % 64);
        is_new
    }
}
