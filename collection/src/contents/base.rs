//! A snapshot in the form in which it is searched.

use std::sync::Mutex;
use std::{panic, thread};

use sottovec_annsearch::{Index, IndexLoader, Layout, Sketches};
use sottovec_disk::{DiskError, Stream};

use super::Points;
use super::ids::Ids;
use super::orams::{Orams, OramsLoader};
use crate::budget::Cost;
use crate::error::Cause;
use crate::point::{StoredId, point_vector};
use crate::progress::{Report, Stage};
use crate::storage::Storage;
use crate::stored::{Descriptor, Form, Record, Snapshot, SnapshotReader};
use crate::{Options, lock};

/// The share of a load that reading the snapshot takes. Writing the ORAMs takes the rest.
const READING_SHARE: f32 = 0.5;

pub(crate) struct Base {
    pub(crate) snapshot: Snapshot,
    pub(crate) ids: Ids,
    pub(crate) vectors: Vectors,
}

pub(crate) enum Vectors {
    /// Every slot, in memory.
    Resident(Points),
    Oblivious(Box<Oblivious>),
}

pub(crate) struct Oblivious {
    pub(crate) index: Index,
    /// `None` after a failure, until they are loaded anew.
    pub(crate) orams: Mutex<Option<Orams>>,
}

impl Options {
    pub(crate) fn is_small(&self, descriptor: &Descriptor) -> bool {
        let bytes = u64::from(descriptor.layout.capacity()) * descriptor.point_bytes() as u64;
        bytes < self.resident_limit_bytes
    }

    /// A snapshot with no index is resident even above the limit, until a merge gives it one.
    fn is_resident(&self, descriptor: &Descriptor) -> bool {
        descriptor.form != Form::Indexed || self.is_small(descriptor)
    }
}

impl Base {
    /// What a snapshot takes, stored and loaded.
    pub(crate) fn cost(descriptor: &Descriptor, options: &Options) -> Result<Cost, Cause> {
        let slots = u64::from(descriptor.slots());
        let vectors = if options.is_resident(descriptor) {
            Cost::of_memory(slots * descriptor.point_bytes() as u64)
        } else {
            Orams::cost(&descriptor.layout)?
                + Cost::of_memory(descriptor.layout.index_memory_bytes())
        };
        Ok(vectors
            + Cost {
                memory: slots * (Ids::BYTES_PER_SLOT + 1) as u64,
                disk: Stream::sealed_bytes(descriptor.snapshot_bytes()),
            })
    }

    pub(crate) fn load(
        snapshot: Snapshot,
        storage: &Storage,
        report: Report<'_>,
    ) -> Result<Self, Cause> {
        let (ids, vectors) = match storage.options.is_resident(&snapshot.descriptor) {
            true => load_resident(&snapshot, report)?,
            false => load_oblivious(&snapshot, storage, report)?,
        };
        Ok(Self {
            snapshot,
            ids: ids.ok_or(DiskError::Damaged("a snapshot"))?,
            vectors,
        })
    }

    pub(crate) fn layout(&self) -> &Layout {
        &self.snapshot.descriptor.layout
    }

    pub(crate) fn oblivious(&self) -> Option<&Oblivious> {
        match &self.vectors {
            Vectors::Resident(_) => None,
            Vectors::Oblivious(oblivious) => Some(oblivious),
        }
    }

    /// `None` if there is no model, or it may have been trained on next to nothing.
    pub(crate) fn new_sketches(&self) -> Option<Sketches> {
        let descriptor = &self.snapshot.descriptor;
        let is_trained = descriptor.upserts_until_training > 0
            && descriptor.points_max > descriptor.layout.capacity() / 2;
        let base = self.oblivious().filter(|_| is_trained);
        base.map(|base| Sketches::new(&base.index))
    }

    /// Loads the ORAMs anew, if they have been discarded.
    pub(crate) fn heal(&self, storage: &Storage, report: Report<'_>) -> Result<(), Cause> {
        if let Some(base) = self.oblivious().filter(|base| lock(&base.orams).is_none()) {
            let loader = OramsLoader::new(self.layout(), &*storage.scratch)?;
            let loader = feed(loader, self.snapshot.read()?, report, |_| Ok(()))?;
            *lock(&base.orams) = Some(finish(loader, report)?);
        }
        Ok(())
    }
}

fn load_resident(snapshot: &Snapshot, report: Report<'_>) -> Result<(Option<Ids>, Vectors), Cause> {
    let mut points = Points::new(snapshot.descriptor.layout.dimension());
    snapshot.read()?.visit_all(|records, done| {
        (records.iter()).for_each(|record| points.push(record.id, point_vector(record.point)));
        report(Stage::Loading, done)
    })?;
    let ids = (0..points.len()).map(|slot| points.get(slot).0).collect();
    Ok((Ids::new(ids), Vectors::Resident(points)))
}

fn load_oblivious(
    snapshot: &Snapshot,
    storage: &Storage,
    report: Report<'_>,
) -> Result<(Option<Ids>, Vectors), Cause> {
    let layout = &snapshot.descriptor.layout;
    let loader = OramsLoader::new(layout, &*storage.scratch)?;
    let mut reader = snapshot.read()?;
    let mut index = IndexLoader::new(layout, &std::mem::take(&mut reader.model))?;
    let mut ids = Vec::with_capacity(layout.capacity() as usize);
    let loader = feed(loader, reader, report, |record| {
        ids.push(record.id);
        Ok(index.push((record.id != StoredId::NONE).then_some(record.hint_record))?)
    })?;
    // Sorting makes no I/O, so it can run beside the ORAMs' without changing the order of that.
    thread::scope(|scope| {
        let sorting =
            thread::Builder::new().spawn_scoped(scope, || (Ids::new(ids), index.finish()));
        let sorting = sorting.map_err(Cause::Thread)?;
        let orams = Mutex::new(Some(finish(loader, report)?));
        let (ids, index) = sorting
            .join()
            .unwrap_or_else(|panic| panic::resume_unwind(panic));
        Ok((
            ids,
            Vectors::Oblivious(Box::new(Oblivious { index, orams })),
        ))
    })
}

/// Gives the loader every record, and shows each to `observe` too.
fn feed(
    mut loader: OramsLoader,
    reader: SnapshotReader<'_>,
    report: Report<'_>,
    mut observe: impl FnMut(&Record<'_>) -> Result<(), Cause>,
) -> Result<OramsLoader, Cause> {
    reader.visit_all(|records, done| {
        for record in records {
            observe(record)?;
            loader.push(record)?;
        }
        report(Stage::Loading, READING_SHARE * done)
    })?;
    Ok(loader)
}

fn finish(loader: OramsLoader, report: Report<'_>) -> Result<Orams, Cause> {
    let rest = |done| report(Stage::Loading, READING_SHARE + (1.0 - READING_SHARE) * done);
    let orams = loader.finish(|done| drop(rest(done)))?;
    rest(1.0).map(|()| orams)
}
