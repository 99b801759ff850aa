//! How a merge has moved the points.

use sottovec_annsearch::{NodeId, NodeSet};

const NOWHERE: u32 = u32::MAX;

/// For each position after a merge, the one that its point had before. An empty slot has none.
#[derive(Default)]
pub(crate) struct Origins(Vec<u32>);

impl Origins {
    pub(crate) fn iter(&self) -> impl Iterator<Item = Option<NodeId>> {
        (self.0.iter()).map(|&origin| (origin != NOWHERE).then_some(NodeId(origin)))
    }

    /// Where the points at these positions are now.
    pub(crate) fn moved(&self, positions: &NodeSet) -> NodeSet {
        let is_member = |origin: Option<_>| origin.is_some_and(|old| positions.contains(old));
        self.iter().map(is_member).collect()
    }
}

impl Extend<Option<NodeId>> for Origins {
    fn extend<I: IntoIterator<Item = Option<NodeId>>>(&mut self, origins: I) {
        let packed = |origin: Option<NodeId>| origin.map_or(NOWHERE, |old| old.0);
        self.0.extend(origins.into_iter().map(packed));
    }
}
