//! The points that a search may visit and return.

use std::sync::Arc;

use crate::{NodeId, NodeSet};

/// Points outside it are passed over as if their slots were empty.
pub(super) enum Scope {
    /// All but the dead.
    AllBut(Arc<NodeSet>),
    /// The matches of a filter.
    Only(Arc<NodeSet>),
}

impl Scope {
    pub(super) fn contains(&self, node: u32) -> bool {
        match self {
            Self::AllBut(dead) => !dead.contains(NodeId(node)),
            Self::Only(allowed) => allowed.contains(NodeId(node)),
        }
    }
}
