//! Writes a new snapshot from an old one and a delta.
//!
//! Every pass reads all of the old snapshot, and the last writes all of the new one, a fixed batch
//! of slots at a time. So the I/O follows from the [`Plan`] alone.

use std::iter;
use std::ops::ControlFlow;

use sottovec_annsearch::merge::{Sampler, Slot, Stored, Survey};
use sottovec_annsearch::{BuildStage, NodeId, build};
use sottovec_disk::{DiskError, StreamWriter};

use crate::contents::{Origins, Overlay, Points, Row};
use crate::error::Cause;
use crate::payload::Attachment;
use crate::plan::{Method, Plan};
use crate::point::{StoredId, encode_point, point_vector};
use crate::progress::{Report, Stage};
use crate::storage::Storage;
use crate::stored::Snapshot;

/// The share of linking that the search for candidates takes. Measuring them takes the rest.
const SEARCHING_SHARE: f32 = 0.85;
/// The share of training that sampling takes.
const SAMPLING_SHARE: f32 = 0.1;
/// The attachments that a pass holds at once take about this much.
const WINDOW_BYTES: usize = 256 << 10;

pub(crate) struct Merge<'a> {
    pub(crate) old: &'a Snapshot,
    /// Whether the old point in this slot, with this id, is gone.
    pub(crate) is_dead: &'a dyn Fn(NodeId, StoredId) -> bool,
    /// In the order of their positions, which follow the old slots.
    pub(crate) new_points: Vec<Row<'a>>,
    pub(crate) overlay: &'a Overlay,
    pub(crate) plan: Plan,
    pub(crate) storage: &'a Storage,
    pub(crate) report: Report<'a>,
}

struct Output {
    stream: StreamWriter,
    origins: Origins,
}

/// Consecutive slots of the new snapshot.
struct Batch<'a> {
    /// What each will hold. An empty one has no id, and zeros.
    points: Vec<(StoredId, &'a [f32])>,
    origins: Vec<Option<NodeId>>,
    slots: Vec<Slot<'a>>,
    /// The fraction of the pass that came before.
    done: f32,
}

impl Merge<'_> {
    /// The new snapshot, which is neither synced nor listed yet, and where its points come from.
    pub(crate) fn run(self) -> Result<(Snapshot, Origins), Cause> {
        let mut out = Output {
            stream: (self.storage).create_stream(self.plan.next.snapshot_bytes())?,
            origins: Origins::default(),
        };
        match self.plan.method {
            Method::Copy => self.pass(|batch| self.write(&mut out, &[], batch))?,
            Method::Build => self.build(&mut out)?,
            Method::Stream { trains } => self.stream(trains, &mut out)?,
        }
        self.write_attachments(&mut out)?;
        let snapshot = Snapshot {
            descriptor: self.plan.next,
            stream: out.stream.finish()?,
        };
        Ok((snapshot, out.origins))
    }

    fn build(&self, out: &mut Output) -> Result<(), Cause> {
        let (next, layout) = (&self.plan.next, &self.plan.next.layout);
        let mut kept = Points::new(layout.dimension(), 0);
        let mut slots = (0..).map(NodeId);
        self.old.read_records()?.visit_all(|records, _| {
            for (record, slot) in records.iter().zip(&mut slots) {
                if record.id != StoredId::NONE && !(self.is_dead)(slot, record.id) {
                    kept.push(record.id, point_vector(record.point), Attachment::default());
                    out.origins.extend([Some(slot)]);
                }
            }
            (self.report)(Stage::Training, 0.0)
        })?;
        let new_origins = self.new_points.iter().map(|row| Some(row.position));
        let other_slots = layout.capacity() as usize - kept.len();
        (out.origins).extend(new_origins.chain(iter::repeat(None)).take(other_slots));
        let rows = kept.rows().chain(self.new_points.iter().copied());
        let points = rows.map(|row| (row.id, row.vector));
        let vectors: Vec<_> = points.clone().map(|(_, vector)| vector).collect();
        let progress = observer(self.report, 0.0, 1.0);
        let seed = self.storage.random_u64();
        let built = build(layout, &vectors, self.plan.sample_bytes, seed, &progress);
        let built = built.ok_or(Cause::Cancelled)?;

        out.stream.write(&built.model())?;
        let zeros = vec![0.0; layout.dimension()];
        let padding = iter::repeat((StoredId::NONE, &zeros[..]));
        let mut record = Vec::new();
        for (slot, (id, vector)) in (0..layout.capacity()).zip(points.chain(padding)) {
            if (slot as usize).is_multiple_of(next.batch_slots()) {
                (self.report)(Stage::Writing, slot as f32 / layout.capacity() as f32)?;
            }
            record.resize(next.record_bytes() - next.point_bytes(), 0);
            let (hint_record, block) = record.split_at_mut(layout.hint_record_bytes());
            built.write_hint_record(NodeId(slot), hint_record);
            built.write_traversal_block(NodeId(slot), block);
            encode_point(id, vector, &mut record);
            out.stream.write(&record)?;
        }
        Ok(())
    }

    fn stream(&self, trains: bool, out: &mut Output) -> Result<(), Cause> {
        let (layout, report) = (&self.plan.next.layout, self.report);
        let model = if trains {
            let mut sampler =
                Sampler::new(layout, self.plan.sample_bytes, self.storage.random_u64());
            self.pass(|batch| {
                sampler.take(&batch.slots);
                report(Stage::Training, SAMPLING_SHARE * batch.done)
            })?;
            let model = sampler.train(&observer(report, SAMPLING_SHARE, 1.0));
            model.ok_or(Cause::Cancelled)?
        } else {
            self.old.read_model()?
        };

        let (old_layout, changes) = (&self.old.descriptor.layout, self.plan.changes as usize);
        let mut survey = Survey::new(old_layout, layout, &model, trains, changes)?;
        self.pass(|batch| {
            survey.take(&batch.slots)?;
            report(Stage::Encoding, batch.done)
        })?;

        let new_vectors: Vec<_> = self.new_points.iter().map(|row| row.vector).collect();
        let candidates = survey.finish(&new_vectors, &observer(report, 0.0, SEARCHING_SHARE));
        let mut candidates = candidates.ok_or(Cause::Cancelled)?;
        self.pass(|batch| {
            candidates.take(&batch.slots);
            let done = SEARCHING_SHARE + (1.0 - SEARCHING_SHARE) * batch.done;
            report(Stage::Linking, done)
        })?;

        let mut rewriter = candidates.finish();
        out.stream.write(&model)?;
        self.pass(|batch| self.write(out, &rewriter.take(&batch.slots), batch))
    }

    /// Writes a batch's records, given the part of each that comes before its point.
    fn write(&self, out: &mut Output, nodes: &[u8], batch: Batch<'_>) -> Result<(), Cause> {
        let (node_bytes, mut record) = (nodes.len() / batch.points.len(), Vec::new());
        for (slot, &(id, vector)) in batch.points.iter().enumerate() {
            record.clear();
            record.extend(&nodes[slot * node_bytes..][..node_bytes]);
            encode_point(id, vector, &mut record);
            out.stream.write(&record)?;
        }
        out.origins.extend(batch.origins);
        (self.report)(Stage::Writing, batch.done)
    }

    /// Reads the old attachments and writes the new ones in step, a window of slots at a time.
    fn write_attachments(&self, out: &mut Output) -> Result<(), Cause> {
        let (class, old_slots) = (self.plan.next.payload_class, self.old.descriptor.slots());
        if class.bytes() == 0 {
            return Ok(());
        }
        let window_slots = match self.plan.method {
            // Points move up by the number of dead before them, which the reads must not show.
            Method::Build => self.plan.next.slots(),
            _ => WINDOW_BYTES.div_ceil(class.record_bytes()) as u32,
        };
        let (mut old, mut new) = (self.old.read_attachments()?, self.new_points.iter());
        let (mut origins, mut record) = (out.origins.iter(), Vec::new());
        for first in (0..self.plan.next.slots()).step_by(window_slots as usize) {
            let window = (first..old_slots.min(first + window_slots)).map(|_| old.next());
            let mut window = window.collect::<Result<Vec<_>, _>>()?;
            for origin in origins.by_ref().take(window_slots as usize) {
                let mut attachment = Attachment::default();
                if let Some(origin) = origin {
                    attachment = match origin.0 < old_slots {
                        true => std::mem::take(&mut window[(origin.0 - first) as usize]),
                        false => new.next().expect("it has an origin").attachment.clone(),
                    };
                    self.overlay.apply(origin, &mut attachment)?;
                }
                // A logged patch names a class that holds its results, which only this can check.
                if attachment.bytes() > class.bytes() {
                    return Err(DiskError::Damaged("a log").into());
                }
                record.clear();
                attachment.encode(class, &mut record);
                out.stream.write(&record)?;
            }
            (self.report)(Stage::Writing, 1.0)?;
        }
        Ok(())
    }

    /// Visits every slot of the new snapshot. A live point keeps its slot, and the new points take
    /// the first of the others.
    fn pass(&self, mut visit: impl FnMut(Batch<'_>) -> Result<(), Cause>) -> Result<(), Cause> {
        let next = &self.plan.next;
        let (capacity, dimension) = (next.slots() as usize, next.layout.dimension());
        let (mut reader, mut new_points) = (self.old.read_records()?, self.new_points.iter());
        let (zeros, mut components) = (vec![0.0; dimension], Vec::new());
        for first in (0..capacity).step_by(next.batch_slots()) {
            let count = next.batch_slots().min(capacity - first);
            let records = reader.next(count)?;
            components.clear();
            (records.iter()).for_each(|record| components.extend(point_vector(record.point)));

            let slot = |index: usize| {
                let old = (records.get(index)).filter(|record| record.id != StoredId::NONE);
                let old =
                    old.map(|old| (old.id, Stored::new(old.hint_record, old.traversal_block)));
                let position = NodeId((first + index) as u32);
                match old {
                    Some((id, stored)) if !(self.is_dead)(position, id) => {
                        let vector = &components[index * dimension..][..dimension];
                        ((id, vector), Some(position), Slot::kept(stored, vector))
                    }
                    _ => {
                        let new = new_points.next();
                        let slot = Slot::free(old.map(|old| old.1), new.map(|new| new.vector));
                        let empty = (StoredId::NONE, &zeros[..]);
                        let point = new.map_or(empty, |new| (new.id, new.vector));
                        (point, new.map(|new| new.position), slot)
                    }
                }
            };
            let (points, origins, slots) = (0..count).map(slot).collect();
            let done = first as f32 / capacity as f32;
            visit(Batch {
                points,
                origins,
                slots,
                done,
            })?;
        }
        assert!(new_points.next().is_none(), "the plan has room for all");
        Ok(())
    }
}

/// Passes on the progress of a step in memory, as the part of its stage from `start` to `end`.
fn observer(
    report: Report<'_>,
    start: f32,
    end: f32,
) -> impl Fn(BuildStage, f32) -> ControlFlow<()> + Sync {
    move |stage, done| {
        let stage = match stage {
            BuildStage::Training => Stage::Training,
            BuildStage::Encoding => Stage::Encoding,
            _ => Stage::Linking,
        };
        let reported = report(stage, start + (end - start) * done);
        reported.map_or(ControlFlow::Break(()), ControlFlow::Continue)
    }
}

#[cfg(test)]
mod tests {
    use sottovec_disk::{SimDisk, Volume, VolumeKey};

    use super::*;
    use crate::engine::Engine;
    use crate::payload::PayloadClass;
    use crate::stored::{Descriptor, Manifest, Ranks, Write};
    use crate::{Document, Metric, Options, Patch, Point, PointId, Settings};

    #[test]
    fn a_logged_patch_that_outgrows_its_class_fails_the_merge() {
        let device = SimDisk::new(8 << 20, 512, 0).device();
        let volume = Volume::format(device, &VolumeKey::generate()).unwrap();
        let (storage, _) = Storage::open(volume, &Options::default()).unwrap();
        let layout = Settings::new(1, Metric::Dot).layout(0).unwrap();
        let class = PayloadClass::holding(1).unwrap();
        let descriptor = Descriptor::new(1, 0, layout, class);
        let engine = Engine::create(&storage, descriptor, Manifest::new("a", "")).unwrap();

        let upsert = Write::upsert(&layout, &[Point::new(PointId::Integer(1), vec![1.0])]);
        let large = Document::from_json(&format!(r#"{{"a": "{}"}}"#, "b".repeat(class.bytes())));
        let all = Ranks::new(iter::once(true), 1);
        let patch = Write::patch_ranked(all, &Patch::Set(large.unwrap()), class);
        engine.write(&[&upsert.unwrap(), &patch]).unwrap();
        let merged = engine.merge(&|_, _| Ok(()));
        assert!(matches!(merged, Err(Cause::Disk(DiskError::Damaged(_)))));
    }
}
