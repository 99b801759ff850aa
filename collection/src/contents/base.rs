//! A snapshot in the form in which it is searched.

use std::sync::Mutex;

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
use crate::stored::{Descriptor, Form, Record, Snapshot};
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
        let (descriptor, layout) = (&snapshot.descriptor, &snapshot.descriptor.layout);
        let mut ids = Vec::with_capacity(descriptor.slots() as usize);
        let vectors = if storage.options.is_resident(descriptor) {
            let mut points = Points::new(layout.dimension());
            snapshot.read()?.visit_all(|records, done| {
                for record in records {
                    ids.push(record.id);
                    points.push(record.id, point_vector(record.point));
                }
                report(Stage::Loading, done)
            })?;
            Vectors::Resident(points)
        } else {
            let mut index = None;
            let orams = load_orams(&snapshot, storage, report, |model, record| {
                let index = match &mut index {
                    Some(index) => index,
                    None => index.insert(IndexLoader::new(layout, model)?),
                };
                ids.push(record.id);
                Ok(index.push((record.id != StoredId::NONE).then_some(record.hint_record))?)
            })?;
            Vectors::Oblivious(Box::new(Oblivious {
                index: index.expect("an index has slots").finish(),
                orams: Mutex::new(Some(orams)),
            }))
        };
        Ok(Self {
            snapshot,
            ids: Ids::new(ids).ok_or(DiskError::Damaged("a snapshot"))?,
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
            let orams = load_orams(&self.snapshot, storage, report, |_, _| Ok(()))?;
            *lock(&base.orams) = Some(orams);
        }
        Ok(())
    }
}

/// Shows `observe` the model and each record on the way.
fn load_orams(
    snapshot: &Snapshot,
    storage: &Storage,
    report: Report<'_>,
    mut observe: impl FnMut(&[u8], &Record<'_>) -> Result<(), Cause>,
) -> Result<Orams, Cause> {
    let mut loader = OramsLoader::new(&snapshot.descriptor.layout, &*storage.scratch)?;
    let mut reader = snapshot.read()?;
    let model = std::mem::take(&mut reader.model);
    reader.visit_all(|records, done| {
        for record in records {
            observe(&model, record)?;
            loader.push(record)?;
        }
        report(Stage::Loading, READING_SHARE * done)
    })?;
    let rest = |done| report(Stage::Loading, READING_SHARE + (1.0 - READING_SHARE) * done);
    let orams = loader.finish(|done| drop(rest(done)))?;
    rest(1.0).map(|()| orams)
}
