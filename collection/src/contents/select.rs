//! Finding the points that a filter matches: from columns, or by a whole pass over the payloads.

use sottovec_annsearch::{NodeId, NodeSet};

use super::{Columns, Contents, Vectors};
use crate::error::Cause;
use crate::filter::Condition;
use crate::payload::Attachment;
use crate::{Document, FieldPath};

/// Stops a pass with an error once the collection has ended.
pub(crate) type Watch<'a> = &'a dyn Fn() -> Result<(), Cause>;

impl Contents {
    /// The live points that match, with no I/O. `None` if columns cannot tell.
    pub(crate) fn select_by_columns(&self, condition: &Condition) -> Option<NodeSet> {
        self.select_among(&self.live(), condition)
    }

    fn select_among(&self, live: &NodeSet, condition: &Condition) -> Option<NodeSet> {
        let select = |condition| self.select_among(live, condition);
        let mut selected = live.clone();
        match condition {
            Condition::All(conditions) => {
                for condition in conditions {
                    selected.intersect(&select(condition)?);
                }
            }
            Condition::AtLeast(1, conditions) => {
                selected = NodeSet::default();
                for condition in conditions {
                    selected.unite(&select(condition)?);
                }
            }
            Condition::AtLeast(least, conditions) => {
                let mut met = vec![0_u16; self.end() as usize];
                for condition in conditions {
                    (select(condition)?.iter()).for_each(|position| met[position.0 as usize] += 1);
                }
                selected = met.iter().map(|&met| usize::from(met) >= *least).collect();
            }
            Condition::Not(condition) => selected.subtract(&select(condition)?),
            Condition::HasId(ids) => {
                selected = NodeSet::default();
                for position in ids.iter().filter_map(|&id| self.position_of(id)) {
                    selected.insert(position);
                }
            }
            Condition::Field(field, test) => selected.intersect(&self.columns.select(field, test)?),
            Condition::Words(..) | Condition::Nested(..) => return None,
        }
        Some(selected)
    }

    /// The live points that match, by a whole pass.
    pub(crate) fn select_by_scan(
        &self,
        condition: &Condition,
        watch: Watch<'_>,
    ) -> Result<NodeSet, Cause> {
        let mut selected = NodeSet::default();
        self.scan(watch, |position, attachment| {
            if attachment.is_some_and(|attachment| self.matches(condition, position, &attachment)) {
                selected.insert(position);
            }
        })?;
        Ok(selected)
    }

    pub(crate) fn matches(&self, condition: &Condition, position: NodeId, at: &Attachment) -> bool {
        condition.holds(self.id_at(position), &at.payload.to_value())
    }

    /// Makes columns for these fields, by a whole pass unless there are none.
    pub(crate) fn make_columns<'a>(
        &self,
        fields: impl IntoIterator<Item = &'a FieldPath>,
        watch: Watch<'_>,
    ) -> Result<Columns, Cause> {
        let mut columns = self.columns.afresh(fields);
        if !columns.is_empty() {
            self.scan(watch, |_, attachment| {
                columns.push(&attachment.map_or_else(Document::default, |at| at.payload));
            })?;
        }
        Ok(columns)
    }

    /// Visits every position in turn, with its attachment as it is now if its point is live. Unless
    /// the snapshot is resident, this reads all of its attachments.
    pub(crate) fn scan(
        &self,
        watch: Watch<'_>,
        mut visit: impl FnMut(NodeId, Option<Attachment>),
    ) -> Result<(), Cause> {
        let mut show = |position, mut attachment| {
            let is_live = self.is_live(position);
            if is_live {
                self.overlay.apply(position, &mut attachment)?;
            }
            visit(position, is_live.then_some(attachment));
            watch()
        };
        if let Vectors::Oblivious(_) = self.base.vectors {
            let mut attachments = self.base.snapshot.read_attachments()?;
            for slot in (0..self.base.slots()).map(NodeId) {
                show(slot, attachments.next()?)?;
            }
        }
        let mut rows = self.in_memory().flat_map(|points| points.rows());
        rows.try_for_each(|row| show(row.position, row.attachment.clone()))
    }
}
