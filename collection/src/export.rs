//! A whole pass over a collection's points.

use std::ops::ControlFlow;
use std::sync::Arc;

use sottovec_annsearch::{NodeId, NodeSet};

use crate::budget::{Booking, Cost};
use crate::contents::Rows;
use crate::engine::Engine;
use crate::error::Cause;
use crate::point::point_vector;
use crate::stored::Snapshot;
use crate::{Point, PointId};

/// A collection as it was at one moment.
pub(crate) struct Export {
    snapshot: Snapshot,
    dead: Arc<NodeSet>,
    deltas: Vec<Rows>,
    /// All this outlasts a merge, after which the collection no longer books it.
    _booking: Booking,
}

impl Export {
    pub(crate) fn of(engine: &Engine) -> Result<Self, Cause> {
        engine.view(|contents| {
            let snapshot = contents.base.snapshot.clone();
            let deltas: Vec<_> = contents.deltas().map(|delta| delta.rows.clone()).collect();
            let rows: usize = deltas.iter().map(|rows| rows.points.len()).sum();
            let cost = Cost {
                memory: (rows * snapshot.descriptor.point_bytes()) as u64,
                disk: snapshot.stream.room_bytes(),
            };
            Self {
                snapshot,
                dead: Arc::clone(&contents.dead),
                deltas,
                _booking: Booking::of(&engine.storage.budget, cost),
            }
        })
    }

    /// Visits each slot of the snapshot and each row of the deltas, live or not.
    pub(crate) fn visit_all(
        self,
        mut visit: impl FnMut(Option<&Point>) -> ControlFlow<()>,
    ) -> Result<(), Cause> {
        let mut show = |id: Option<PointId>, vector: &[f32]| {
            let flow = visit(id.map(|id| Point::new(id, vector.to_vec())).as_ref());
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
