//! The writes. Those that depend on what is stored log a record of the same size whatever they
//! find, even when that makes them fail.

use std::collections::HashMap;

use sottovec_annsearch::NodeSet;

use super::lookup::Lookup;
use super::{Engine, Turn};
use crate::budget::Booking;
use crate::contents::{Columns, Contents, Parts, Watch};
use crate::error::Cause;
use crate::payload::PayloadClass;
use crate::stored::{Edit, MAX_WRITE_BYTES, Write};
use crate::{Document, Filter, Patch, Point, PointId, lock};

/// A record up to this size counts as part of its request. A larger one books its memory first.
const UNBOOKED_RECORD_BYTES: usize = 8 << 20;

/// What a patch by filter would do.
struct Patched {
    positions: NodeSet,
    class: PayloadClass,
    columns: Columns,
}

impl Engine {
    /// Makes the writes durable as one record, and then visible, whole or not at all. A parked
    /// collection stays parked.
    pub(crate) fn write(&self, writes: &[&Write]) -> Result<(), Cause> {
        self.append(&mut lock(&self.turn), writes, None)
    }

    /// The collection then has the given `columns` in place of its own.
    fn append(
        &self,
        turn: &mut Turn,
        writes: &[&Write],
        columns: Option<Columns>,
    ) -> Result<(), Cause> {
        let mut class = self.backlog().payload_class;
        let _booking = self.book_record(class, writes)?;
        let mut record = Vec::new();
        (writes.iter()).try_for_each(|write| write.encode(&mut class, &mut record))?;
        let edits = Edit::decode(&record, self.layout.dimension())?;
        self.making_room(turn, |journal| journal.append(&record, &edits))?;
        if !self.is_loaded() {
            return Ok(());
        }
        self.edit(|contents| {
            contents.apply(edits);
            if let Some(columns) = columns {
                contents.columns = columns;
                contents.columns.retain(&turn.fields);
            }
        })?;
        while let Some(sketched) = self.view(|contents| contents.active.sketch())? {
            self.edit(|contents| contents.active.add_sketches(&sketched))?;
        }
        Ok(())
    }

    /// Padding can make a record far larger than its request. The log seals a copy of it.
    fn book_record(
        &self,
        mut class: PayloadClass,
        writes: &[&Write],
    ) -> Result<Option<Booking>, Cause> {
        let bytes: usize = writes.iter().map(|write| write.measure(&mut class)).sum();
        // One that is larger still is about to be refused for its size.
        let needs_booking = (UNBOOKED_RECORD_BYTES..2 * MAX_WRITE_BYTES).contains(&bytes);
        (needs_booking.then(|| self.storage.budget.borrow(2 * bytes as u64))).transpose()
    }

    /// Reads the points, has each changed with its place in `ids`, and stores them again: as
    /// `count` points, in at least this `class`. Missing ones are passed over, but if one cannot be
    /// changed, none is.
    pub(crate) fn update(
        &self,
        ids: &[PointId],
        (count, class): (usize, PayloadClass),
        change: impl Fn(usize, &mut Point) -> Result<(), Cause>,
    ) -> Result<(), Cause> {
        let (mut turn, layout) = (lock(&self.turn), &self.layout);
        let class = class.max(self.backlog().payload_class);
        Write::check_upsert(layout, class, count)?;
        let found = self.view(|contents| Lookup::of_ids(contents, ids, Parts::ALL))?;
        let found = found.padded_to(count).finish();
        self.settle();

        let mut points = found?;
        let places: HashMap<_, _> = points.iter().map(|point| point.id).zip(0..).collect();
        let changed = ids.iter().enumerate().try_for_each(|(index, id)| {
            let Some(&place) = places.get(id) else {
                return Ok(());
            };
            let point: &mut Point = &mut points[place];
            change(index, point)?;
            // Checking each at once bounds the memory of them all.
            Write::check_upsert(layout, point.attachment().class()?, count)
        });
        let stored = if changed.is_ok() { &points[..] } else { &[] };
        let write = Write::padded_upsert(layout, stored, count, class)?;
        self.append(&mut turn, &[&write], None)?;
        let missing = ids.iter().find(|id| !places.contains_key(id));
        let outcome = changed.and(missing.map_or(Ok(()), |&id| Err(Cause::NoSuchPoint(id))));
        outcome.map_err(|cause| Cause::ByStoredData(cause.into()))
    }

    pub(crate) fn delete_matching(&self, filter: &Filter) -> Result<(), Cause> {
        let mut turn = lock(&self.turn);
        let matching = self.select(&mut turn, filter)?;
        let ranks = self.view(|contents| contents.ranks_of(&matching))?;
        self.append(&mut turn, &[&Write::delete_ranked(ranks)], None)
    }

    /// Makes a whole pass, since the payload class and the columns depend on every result.
    pub(crate) fn patch_matching(&self, filter: &Filter, patch: &Patch) -> Result<(), Cause> {
        let (least, mut turn) = (patch.class()?, lock(&self.turn));
        let watch = || self.check_wanted();
        let tried = self.view(|contents| try_patch(contents, filter, patch, &watch))??;
        let write = |positions: &NodeSet, class: PayloadClass| {
            let ranks = self.view(|contents| contents.ranks_of(positions));
            ranks.map(|ranks| Write::patch_ranked(ranks, patch, class.max(least)))
        };
        match tried {
            Ok(patched) => {
                let write = write(&patched.positions, patched.class)?;
                self.append(&mut turn, &[&write], Some(patched.columns))
            }
            Err(cause) => {
                let of_nothing = write(&NodeSet::default(), least)?;
                self.append(&mut turn, &[&of_nothing], None)?;
                Err(Cause::ByStoredData(cause.into()))
            }
        }
    }
}

/// The outer error is the disk's, and the inner one is why some payload cannot take the patch.
fn try_patch(
    contents: &Contents,
    filter: &Filter,
    patch: &Patch,
    watch: Watch<'_>,
) -> Result<Result<Patched, Cause>, Cause> {
    let mut patched = Patched {
        positions: NodeSet::default(),
        class: PayloadClass::default(),
        columns: contents.columns.afresh(contents.columns.fields()),
    };
    let mut outcome = Ok(());
    contents.scan(watch, |position, attachment| {
        let Some(mut attachment) = attachment else {
            return patched.columns.push(&Document::default());
        };
        if outcome.is_ok() && contents.matches(&filter.0, position, &attachment) {
            patched.positions.insert(position);
            outcome = patch.apply(&attachment.payload).and_then(|payload| {
                attachment.payload = payload;
                patched.class = patched.class.max(attachment.class()?);
                Ok(())
            });
        }
        patched.columns.push(&attachment.payload);
    })?;
    Ok(outcome.map(|()| patched))
}
