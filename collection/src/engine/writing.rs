//! The writes. Those that depend on what is stored log a record of the same size whatever they
//! find, even when that makes them fail.

use std::collections::HashMap;

use sottovec_annsearch::NodeSet;

use super::lookup::Lookup;
use super::{Engine, Turn};
use crate::contents::{Columns, Contents, Parts};
use crate::error::Cause;
use crate::payload::PayloadClass;
use crate::stored::{Edit, Write};
use crate::{Document, Filter, Patch, Point, PointId, lock};

/// What a patch by filter would do.
struct Patched {
    positions: NodeSet,
    class: PayloadClass,
    columns: Columns,
}

impl Engine {
    /// Whether the log has been read since the volume was opened, which a write needs.
    pub(crate) fn knows_its_log(&self) -> bool {
        lock(&self.journal).is_replayed
    }

    pub(crate) fn payload_class(&self) -> PayloadClass {
        lock(&self.journal).payload_class()
    }

    /// Makes the writes durable as one record, and then visible, whole or not at all. A parked
    /// collection stays parked.
    pub(crate) fn write(&self, writes: &[&Write]) -> Result<(), Cause> {
        self.append(&lock(&self.turn), writes, None)
    }

    /// The collection then has the given `columns` in place of its own.
    fn append(&self, _: &Turn, writes: &[&Write], columns: Option<Columns>) -> Result<(), Cause> {
        let (mut class, mut record) = (self.payload_class(), Vec::new());
        (writes.iter()).try_for_each(|write| write.encode(&mut class, &mut record))?;
        let edits = Edit::decode(&record, self.layout.dimension())?;
        lock(&self.journal).append(&record, &edits)?;
        if !self.is_loaded() {
            return Ok(());
        }
        self.edit(|contents| {
            contents.apply(edits);
            if let Some(columns) = columns {
                contents.columns = columns;
            }
        })?;
        while let Some(sketched) = self.view(|contents| contents.active.sketch())? {
            self.edit(|contents| contents.active.add_sketches(&sketched))?;
        }
        Ok(())
    }

    /// Reads the points, has each changed with its place in `ids`, and stores them again. If one
    /// is missing, or cannot be changed, none is.
    pub(crate) fn update(
        &self,
        ids: &[PointId],
        change: impl Fn(usize, &mut Point) -> Result<(), Cause>,
    ) -> Result<(), Cause> {
        let turn = lock(&self.turn);
        Write::check_upsert(&self.layout, self.payload_class(), ids.len())?;
        let found = self.view(|contents| Lookup::of_ids(contents, ids, Parts::ALL))?;
        let found = found.finish();
        self.settle();
        let mut stored: HashMap<_, _> = found?.into_iter().map(|point| (point.id, point)).collect();
        let changed = |(index, &id)| {
            let point = stored.get_mut(&id).ok_or(Cause::NoSuchPoint(id))?;
            change(index, point).map(|()| point.clone())
        };
        let points: Result<Vec<_>, _> = ids.iter().enumerate().map(changed).collect();
        match points.and_then(|points| Write::upsert(&self.layout, &points)) {
            Ok(write) => self.append(&turn, &[&write], None),
            Err(cause) => {
                self.append(&turn, &[&Write::padding(&self.layout, ids.len())], None)?;
                Err(Cause::ByStoredData(cause.into()))
            }
        }
    }

    pub(crate) fn delete_matching(&self, filter: &Filter) -> Result<(), Cause> {
        let mut turn = lock(&self.turn);
        let matching = self.select(&mut turn, filter)?;
        let ranks = self.view(|contents| contents.ranks_of(&matching))?;
        self.append(&turn, &[&Write::delete_ranked(ranks)], None)
    }

    /// Makes a whole pass, since the payload class and the columns depend on every result.
    pub(crate) fn patch_matching(&self, filter: &Filter, patch: &Patch) -> Result<(), Cause> {
        let turn = lock(&self.turn);
        let tried = self.view(|contents| try_patch(contents, filter, patch))??;
        let write = |positions: &NodeSet, class| {
            let ranks = self.view(|contents| contents.ranks_of(positions));
            ranks.map(|ranks| Write::patch_ranked(ranks, patch, class))
        };
        match tried {
            Ok(patched) => {
                let write = write(&patched.positions, patched.class)?;
                self.append(&turn, &[&write], Some(patched.columns))
            }
            Err(cause) => {
                let of_nothing = write(&NodeSet::default(), PayloadClass::default())?;
                self.append(&turn, &[&of_nothing], None)?;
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
) -> Result<Result<Patched, Cause>, Cause> {
    let mut patched = Patched {
        positions: NodeSet::default(),
        class: PayloadClass::default(),
        columns: Columns::of(contents.columns.fields()),
    };
    let mut outcome = Ok(());
    contents.scan(|position, attachment| {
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
