//! A whole pass over a collection's points.

use std::ops::ControlFlow;
use std::sync::Arc;

use sottovec_annsearch::{NodeId, NodeSet};

use crate::budget::{Booking, Cost};
use crate::contents::{Overlay, Points};
use crate::engine::Engine;
use crate::error::Cause;
use crate::payload::PayloadClass;
use crate::point::{StoredId, point_vector};
use crate::storage::Storage;
use crate::stored::Snapshot;
use crate::{Error, Point};

/// A collection as it was at one moment.
pub struct Export {
    snapshot: Snapshot,
    deltas: Vec<Points>,
    dead: Arc<NodeSet>,
    overlay: Overlay,
    payload_class: PayloadClass,
    storage: Arc<Storage>,
    /// All this outlasts a merge, after which the collection no longer books it.
    _booking: Booking,
}

impl Export {
    pub(crate) fn of(engine: &Engine) -> Result<Self, Cause> {
        engine.view(|contents| {
            let snapshot = contents.base.snapshot.clone();
            let deltas: Vec<_> = (contents.deltas().map(|delta| delta.points.clone())).collect();
            let rows: usize = deltas.iter().map(Points::len).sum();
            let row_bytes = snapshot.descriptor.point_bytes() + contents.payload_class.bytes();
            let cost = Cost::new((rows * row_bytes) as u64, snapshot.stream.room_bytes());
            Self {
                snapshot,
                deltas,
                dead: Arc::clone(&contents.dead),
                overlay: contents.overlay.clone(),
                payload_class: contents.payload_class,
                storage: Arc::clone(&engine.storage),
                _booking: Booking::of(&engine.storage.budget, cost),
            }
        })
    }

    /// The most that a point's payload and sparse vectors take together. Whatever leaves the
    /// machine should be padded to it.
    #[doc(hidden)]
    pub fn payload_class(&self) -> usize {
        self.payload_class.bytes()
    }

    /// Shows `visit` every point, until it breaks.
    ///
    /// Among the points comes `None` as padding, so that the number of visits follows from public
    /// facts. Whatever leaves the machine should have a row for each.
    pub fn visit_all(
        self,
        visit: impl FnMut(Option<&Point>) -> ControlFlow<()>,
    ) -> Result<(), Error> {
        Ok(self.visit(visit)?)
    }

    pub(crate) fn visit(
        self,
        mut visit: impl FnMut(Option<&Point>) -> ControlFlow<()>,
    ) -> Result<(), Cause> {
        let mut show = |position: NodeId, id: StoredId, vector, mut attachment| {
            // It must not outlast the key that started it.
            self.storage.check_open()?;
            self.overlay.apply(position, &mut attachment)?;
            let id = id.get().filter(|_| !self.dead.contains(position));
            let flow = visit(id.map(|id| Point::of(id, vector, attachment)).as_ref());
            flow.continue_value().ok_or(Cause::Cancelled)
        };
        let mut attachments = self.snapshot.read_attachments()?;
        self.snapshot.visit_records(|slot, record| {
            let vector = point_vector(record.point).collect();
            show(slot, record.id, vector, attachments.next()?)
        })?;
        for row in self.deltas.iter().flat_map(Points::rows) {
            show(
                row.position,
                row.id,
                row.vector.into(),
                row.attachment.clone(),
            )?;
        }
        Ok(())
    }
}
