//! A whole pass over a collection's points.

use std::ops::ControlFlow;
use std::sync::Arc;

use sottovec_annsearch::{NodeId, NodeSet};

use crate::PointId;
use crate::contents::Rows;
use crate::engine::Engine;
use crate::error::Cause;
use crate::point::point_vector;
use crate::stored::Snapshot;

/// A collection as it was at one moment. It keeps that snapshot on the disk, merged or not.
pub(crate) struct Export {
    snapshot: Snapshot,
    dead: Arc<NodeSet>,
    deltas: Vec<Rows>,
}

impl Export {
    pub(crate) fn of(engine: &Engine) -> Result<Self, Cause> {
        engine.view(|contents| Self {
            snapshot: contents.base.snapshot.clone(),
            dead: Arc::clone(&contents.dead),
            deltas: contents.deltas().map(|delta| delta.rows.clone()).collect(),
        })
    }

    /// Visits each slot of the snapshot and each row of the deltas, live or not.
    pub(crate) fn visit_all(
        self,
        mut visit: impl FnMut(Option<PointId>, &[f32]) -> ControlFlow<()>,
    ) -> Result<(), Cause> {
        let zeros = vec![0.0; self.snapshot.descriptor.layout.dimension()];
        let mut show = |id: Option<PointId>, vector: &[f32]| {
            let flow = visit(id, if id.is_some() { vector } else { &zeros });
            flow.continue_value().ok_or(Cause::Cancelled)
        };
        let (mut slots, mut vector) = ((0..).map(NodeId), Vec::new());
        self.snapshot.read()?.visit_all(|records, _| {
            records
                .iter()
                .zip(&mut slots)
                .try_for_each(|(record, slot)| {
                    vector.clear();
                    vector.extend(point_vector(record.point));
                    show(
                        record.id.get().filter(|_| !self.dead.contains(slot)),
                        &vector,
                    )
                })
        })?;
        for rows in &self.deltas {
            for row in 0..rows.points.len() {
                let (id, vector) = rows.points.get(row);
                show(id.get().filter(|_| rows.is_live(row)), vector)?;
            }
        }
        Ok(())
    }
}
