//! A set of nodes, as a bit for each.

use std::iter::successors;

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

    /// The number of nodes.
    pub fn count(&self) -> usize {
        let counts = self.words.iter().map(|word| word.count_ones() as usize);
        counts.sum()
    }

    /// The nodes, in order.
    pub fn iter(&self) -> impl Iterator<Item = NodeId> {
        (0_u32..).zip(&self.words).flat_map(|(index, &word)| {
            let nonzero = |word: u64| (word != 0).then_some(word);
            let words = successors(nonzero(word), move |word| nonzero(word & (word - 1)));
            words.map(move |word| NodeId(64 * index + word.trailing_zeros()))
        })
    }

    /// Adds the nodes of `other`.
    pub fn unite(&mut self, other: &Self) {
        let words = self.words.len().max(other.words.len());
        self.words.resize(words, 0);
        (self.words.iter_mut().zip(&other.words)).for_each(|(word, other)| *word |= other);
    }

    /// Keeps only the nodes that `other` has too.
    pub fn intersect(&mut self, other: &Self) {
        self.words.truncate(other.words.len());
        (self.words.iter_mut().zip(&other.words)).for_each(|(word, other)| *word &= other);
    }

    /// Removes the nodes of `other`.
    pub fn subtract(&mut self, other: &Self) {
        (self.words.iter_mut().zip(&other.words)).for_each(|(word, other)| *word &= !other);
    }
}

/// Takes, for node 0, 1, 2 and so on, whether it is in the set.
impl FromIterator<bool> for NodeSet {
    fn from_iter<I: IntoIterator<Item = bool>>(members: I) -> Self {
        let (mut words, mut word, mut bit) = (Vec::new(), 0, 0);
        members.into_iter().for_each(|is_member| {
            word |= u64::from(is_member) << bit;
            bit += 1;
            if bit == u64::BITS {
                words.push(word);
                (word, bit) = (0, 0);
            }
        });
        words.push(word);
        let used = words.iter().rposition(|&word| word != 0);
        words.truncate(used.map_or(0, |last| last + 1));
        Self { words }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sets_of_unequal_length_combine_as_their_members_do() {
        let multiples =
            |step, end| NodeSet::from_iter((0..end).map(|node: u32| node.is_multiple_of(step)));
        type Case = (fn(&mut NodeSet, &NodeSet), fn(bool, bool) -> bool);
        let cases: [Case; 3] = [
            (NodeSet::unite, |a, b| a || b),
            (NodeSet::intersect, |a, b| a && b),
            (NodeSet::subtract, |a, b| a && !b),
        ];
        for (combine, rule) in cases {
            for (twos, threes) in [(64, 200), (200, 64), (0, 130), (128, 128)] {
                let mut set = multiples(2, twos);
                combine(&mut set, &multiples(3, threes));
                let is_member = |&n: &u32| rule(n < twos && n % 2 == 0, n < threes && n % 3 == 0);
                let expected = Vec::from_iter((0..200).filter(is_member));
                assert_eq!(Vec::from_iter(set.iter().map(|node| node.0)), expected);
                assert_eq!(set.count(), expected.len());
            }
        }
    }
}
