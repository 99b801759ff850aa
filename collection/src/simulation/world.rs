//! One run: a disk, a process that comes and goes, and the model of two collections.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::ControlFlow;
use std::sync::{Arc, Mutex};

use rand::prelude::*;
use sottovec_disk::{Device, DiskError, Fault, Head, IoKind, Recorder, SimDisk, Volume, VolumeKey};

use super::model::{Model, Points};
use super::requests::{self, DIMENSION};
use crate::budget::{Booking, Parkable};
use crate::engine::{Engine, Reader};
use crate::error::Cause;
use crate::export::Export;
use crate::payload::PayloadClass;
use crate::storage::{OWNER, Storage};
use crate::stored::{AnyDescriptor, Descriptor, Manifest};
use crate::{Metric, Options, Profile, Settings, lock};

/// The first never gets a payload.
const NAMES: [&str; 2] = ["first", "second"];

#[derive(Debug, Default, PartialEq)]
pub(super) struct Outcome {
    pub(super) events: BTreeMap<&'static str, usize>,
    pub(super) trace_digest: u64,
}

impl Outcome {
    pub(super) fn count(&self, event: &str) -> usize {
        self.events.get(event).copied().unwrap_or(0)
    }

    pub(super) fn add(&mut self, other: Self) {
        for (event, count) in other.events {
            *self.events.entry(event).or_default() += count;
        }
    }

    fn note(&mut self, event: &'static str, has_happened: bool) {
        *self.events.entry(event).or_default() += usize::from(has_happened);
    }
}

/// All that a crash takes.
struct Process {
    storage: Arc<Storage>,
    collections: BTreeMap<&'static str, (Arc<Engine>, Reader)>,
}

pub(super) struct World {
    rng: StdRng,
    disk: SimDisk,
    device: Device,
    recorder: Recorder,
    /// Whether the disk is so small that it fills up.
    is_cramped: bool,
    /// Whether a fault has been injected since the last crash. Only then may anything fail.
    is_faulty: bool,
    options: Options,
    process: Option<Process>,
    models: BTreeMap<&'static str, Model>,
    /// The last that a client got. No crash may pass for a rollback.
    head: Head,
    pub(super) outcome: Outcome,
}

fn key() -> VolumeKey {
    VolumeKey::from_bytes([5; 32])
}

impl World {
    pub(super) fn new(seed: u64) -> Self {
        let mut rng = StdRng::seed_from_u64(seed);
        let is_cramped = rng.random_ratio(1, 3);
        let pages = if is_cramped {
            rng.random_range(100..1_500)
        } else {
            16_000
        };
        let disk = SimDisk::new(pages * 4096, if rng.random() { 512 } else { 4096 }, seed);
        disk.fix_seeds();
        let device = disk.device();
        Volume::format(device.clone(), &key()).unwrap();
        Self {
            options: Self::options(&mut rng),
            recorder: device.record(),
            rng,
            disk,
            device,
            is_cramped,
            is_faulty: false,
            process: None,
            models: NAMES.map(|name| (name, Model::default())).into(),
            head: Head::default(),
            outcome: Outcome::default(),
        }
    }

    /// Collections are never resident, resident in the first class only, or always.
    fn options(rng: &mut StdRng) -> Options {
        Options {
            memory_bytes: Some(1 << 30),
            resident_limit_bytes: *[0, 0, 32 << 10, 1 << 30].choose(rng).unwrap(),
            delta_limit_bytes: None,
        }
    }

    /// Does one thing at random. A merge lets go of `world`, so that more can happen within it.
    pub(super) fn step(world: &Mutex<Self>) {
        let mut this = lock(world);
        if this.process.is_none() {
            return this.restart();
        }
        match this.rng.random_range(0..100) {
            _ if !this.disk.is_powered() => this.crash(),
            0 => this.crash(),
            1..8 => this.inject_fault(),
            8..18 => {
                drop(this);
                Self::merge(world);
            }
            _ => this.serve(false),
        }
    }

    fn inject_fault(&mut self) {
        let fault = match self.rng.random_range(0..8) {
            0 => Fault::Fail(IoKind::Read),
            1 => Fault::Fail(IoKind::Write),
            2 => Fault::Fail(IoKind::Sync),
            _ => Fault::PowerCut,
        };
        let span = 1 << self.rng.random_range(1..8);
        self.disk.inject(fault, self.rng.random_range(0..span));
        self.is_faulty = true;
    }

    fn crash(&mut self) {
        self.disk.inject(Fault::PowerCut, 0);
        self.process = None;
        if self.rng.random_ratio(1, 4) {
            self.disk.resume();
        } else {
            self.disk.reboot();
        }
        self.is_faulty = false;
        self.outcome.note("crash", true);
        let mut hasher = DefaultHasher::new();
        (self.outcome.trace_digest, self.recorder.take()).hash(&mut hasher);
        self.outcome.trace_digest = hasher.finish();
        assert_eq!(self.disk.races(), 0);
    }

    fn restart(&mut self) {
        // ORAMs need disk that resident collections did not book.
        if !self.is_cramped && self.rng.random_ratio(1, 5) {
            self.options = Self::options(&mut self.rng);
        }
        if self.rng.random_ratio(1, 4) {
            self.inject_fault();
        }
        match self.open() {
            Ok(process) => self.process = Some(process),
            Err(cause) => {
                assert!(self.is_faulty, "{cause}");
                self.outcome.note("crash in a restart", true);
                self.crash();
            }
        }
    }

    /// Opens the volume, and checks every point of it.
    fn open(&mut self) -> Result<Process, Cause> {
        let volume = Volume::open(self.device.clone(), &key())?;
        let (storage, mut inventory) = Storage::open(volume, &self.options)?;
        storage.streams().check_head(&self.head).unwrap();
        let mut collections = BTreeMap::new();
        for stored in inventory.take_collections(OWNER) {
            let (manifest, booking) = (
                Manifest::read(&stored.manifest)?,
                Booking::new(&storage.budget),
            );
            let name = NAMES.into_iter().find(|&name| name == manifest.name);
            let AnyDescriptor::Oblivious(descriptor) = stored.descriptor().clone() else {
                panic!("no opaque collection was made");
            };
            let engine = Engine::new(&storage, stored.with(descriptor), manifest, booking, None)?;
            let twin = collections.insert(name.unwrap(), (engine, Reader::default()));
            assert!(twin.is_none());
        }
        for (name, model) in &mut self.models {
            let engine = collections.get(name).map(|(engine, _)| engine);
            let found = engine.map(load_and_export).transpose()?;
            let is_unchanged = found == model.acknowledged;
            assert!(
                is_unchanged || model.possible.contains(&found),
                "{name} is wrong"
            );
            let was_in_doubt = !model.possible.is_empty();
            (self.outcome).note("unacknowledged change kept", !is_unchanged);
            (self.outcome).note("unacknowledged change lost", is_unchanged && was_in_doubt);
            // What has been seen once must stay.
            model.acknowledge(found);
            if let Some((engine, head)) = engine.zip(model.head) {
                engine.history.check(engine.number, &head).unwrap().unwrap();
            }
        }
        Ok(Process {
            storage,
            collections,
        })
    }

    /// Takes one request, or one round of the reads under way.
    fn serve(&mut self, is_merging: bool) {
        let name = *NAMES.choose(&mut self.rng).unwrap();
        let process = self.process.as_mut().unwrap();
        let Some((engine, reader)) = process.collections.get_mut(name) else {
            return self.create(name);
        };
        let points = self.models[name].acknowledged.clone().unwrap();
        if !engine.is_loaded() && self.rng.random() {
            let woken = engine.load(&|_, _| Ok(()));
            assert!(self.is_faulty || woken.is_ok());
            self.outcome.note("wake", woken.is_ok());
        }
        let counted = engine.view(|contents| contents.points);
        assert!(counted.iter().all(|&count| count == points.len()));
        match self.rng.random_range(0..200) {
            0 => {
                let removed = engine.remove();
                assert!(self.is_faulty || removed.is_ok(), "dropping always works");
                if removed.is_ok() {
                    process.collections.remove(name);
                    self.outcome.note("drop", true);
                }
                self.conclude(name, None, removed);
            }
            1..5 if reader.is_idle() => self.outcome.note("park", engine.park()),
            5..90 if engine.backlog().is_known => {
                let (written, after) =
                    requests::write(&mut self.rng, engine, points, name == NAMES[0]);
                (self.outcome).note("write during a merge", is_merging && written.is_ok());
                (self.outcome).note("write while parked", !engine.is_loaded() && written.is_ok());
                self.conclude(name, Some(after), written);
            }
            90..130 => {
                if let Ok(is_resident) = engine.view(|contents| contents.base.resident().is_some())
                {
                    let read = requests::read(&mut self.rng, points, is_resident);
                    let started = reader.start(engine, read);
                    self.heal_after(name, started);
                }
            }
            _ => self.advance(name),
        }
    }

    fn create(&mut self, name: &'static str) {
        let process = self.process.as_mut().unwrap();
        let mut settings = Settings::new(DIMENSION, Metric::Euclid);
        if self.rng.random_ratio(1, 8) {
            settings.profile = Profile::Paper;
        }
        let (storage, layout) = (&process.storage, settings.layout(0).unwrap());
        let descriptor = Descriptor::new(
            storage.next_number(),
            OWNER,
            layout,
            PayloadClass::default(),
        );
        let created = Engine::create(storage, descriptor, Manifest::new(name, "")).map(|engine| {
            (process.collections).insert(name, (engine, Reader::default()));
        });
        self.conclude(name, Some(Points::default()), created);
    }

    /// Tells the model how a change went.
    fn conclude(&mut self, name: &str, after: Option<Points>, outcome: Result<(), Cause>) {
        let (model, process) = (
            self.models.get_mut(name).unwrap(),
            self.process.as_ref().unwrap(),
        );
        if let Some((engine, _)) = process.collections.get(name) {
            model.head = engine.history.head(engine.number).or(model.head);
        }
        self.head = process.storage.streams().head();
        match outcome {
            Ok(()) => model.acknowledge(after),
            Err(Cause::VolumeFull { .. } | Cause::Disk(DiskError::Full { .. })) => {
                assert!(self.is_cramped);
                self.outcome.note("write refused for room", true);
            }
            Err(cause) => {
                assert!(self.is_faulty, "{cause}");
                self.outcome.note("write failed", true);
                model.possible.push(after);
            }
        }
    }

    fn advance(&mut self, name: &str) {
        let process = self.process.as_mut().unwrap();
        let advanced = process.collections.get_mut(name).unwrap().1.advance();
        self.heal_after(name, advanced);
    }

    fn heal_after(&mut self, name: &str, read: Result<(), Cause>) {
        let process = self.process.as_mut().unwrap();
        let (engine, reader) = process.collections.get_mut(name).unwrap();
        if let Err(cause) = read {
            assert!(self.is_faulty, "{cause}");
            reader.fail_all(&cause.into());
            let healed = engine.heal(&|_, _| Ok(()));
            self.outcome.note("ORAMs healed", healed.is_ok());
        }
    }

    fn merge(world: &Mutex<Self>) {
        let mut this = lock(world);
        // Reads would keep replaced snapshots, whose room is no longer booked.
        for name in NAMES {
            while this.reader(name).is_some_and(|reader| !reader.is_idle()) {
                this.advance(name);
            }
        }
        let name = *NAMES.choose(&mut this.rng).unwrap();
        let collections = &this.process.as_ref().unwrap().collections;
        let Some(engine) = collections.get(name).map(|(engine, _)| Arc::clone(engine)) else {
            return;
        };
        let _held = engine.hold();
        if !engine.is_loaded() {
            return;
        }
        let capacity = || {
            engine
                .view(|contents| contents.base.layout().capacity())
                .unwrap()
        };
        let (has_work, old_capacity) = (engine.has_work_to_merge(), capacity());
        let is_retry = engine.backlog().is_frozen;
        drop(this);

        let merged = engine.merge(&|stage, _| {
            let mut this = lock(world);
            // Training reports far more often than the other stages.
            let odds = if stage == crate::Stage::Training {
                200
            } else {
                6
            };
            if this.rng.random_ratio(1, odds) {
                this.serve(true);
            }
            Ok(())
        });

        let this = &mut *lock(world);
        let is_reading = this.reader(name).is_some_and(|reader| !reader.is_idle());
        let outcome = &mut this.outcome;
        outcome.note(
            "crash in a merge",
            merged.is_err() && !this.disk.is_powered(),
        );
        match merged {
            Ok(()) => {
                outcome.note("merge", has_work);
                outcome.note("merge retried", is_retry);
                outcome.note("merge into a larger class", capacity() > old_capacity);
                outcome.note("read across a merge", has_work && is_reading);
            }
            Err(Cause::Dropped) => {}
            // Not even for room: every write that was admitted has that booked.
            Err(cause) => assert!(this.is_faulty, "{cause}"),
        }
    }

    fn reader(&self, name: &str) -> Option<&Reader> {
        let collection = self.process.as_ref()?.collections.get(name);
        collection.map(|(_, reader)| reader)
    }
}

fn load_and_export(engine: &Arc<Engine>) -> Result<Points, Cause> {
    engine.load(&|_, _| Ok(()))?;
    let mut points = BTreeMap::new();
    Export::of(engine)?.visit(|point| {
        let twin = point.and_then(|point| points.insert(point.id, point.clone()));
        assert!(twin.is_none(), "an id has two points");
        ControlFlow::Continue(())
    })?;
    Ok(Arc::new(points))
}
