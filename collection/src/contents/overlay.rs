//! The patches by filter that no merge has taken yet. Payloads stay as they were written, and
//! whatever reads one applies these to it.

use std::sync::Arc;

use sottovec_annsearch::{NodeId, NodeSet};

use super::Origins;
use crate::Patch;
use crate::error::Cause;
use crate::payload::Attachment;

/// Patches, oldest first, each with the positions that it applies to. A clone is a fixed view.
#[derive(Clone, Default)]
pub(crate) struct Overlay(Vec<Arc<(NodeSet, Patch)>>);

impl Overlay {
    pub(crate) fn push(&mut self, positions: NodeSet, patch: Patch) {
        self.0.push(Arc::new((positions, patch)));
    }

    pub(crate) fn apply(&self, position: NodeId, attachment: &mut Attachment) -> Result<(), Cause> {
        for (positions, patch) in self.0.iter().map(Arc::as_ref) {
            if positions.contains(position) {
                attachment.payload = patch.apply(&attachment.payload)?;
            }
        }
        Ok(())
    }

    /// What is left after a merge that has taken the `merged` ones.
    pub(crate) fn after(&self, merged: &Self, origins: &Origins) -> Self {
        let later = self.0[merged.0.len()..].iter().map(Arc::as_ref);
        let moved = |(positions, patch): &(_, Patch)| (origins.moved(positions), patch.clone());
        Self(later.map(moved).map(Arc::new).collect())
    }
}
