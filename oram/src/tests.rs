//! The tests are inside the crate because nothing outside it can fix an ORAM's seed.

mod integrity;
mod model;
mod planning;
mod privacy;
mod settling;

use rand::SeedableRng;
use rand::rngs::StdRng;
use sottovec_disk::{IoEvent, IoKind, Recorder, SimDisk, Volume, VolumeKey};

use crate::position::Leaf;
use crate::shape::Parameters;
use crate::{Access, BlockId, Loader, Oram, OramError, Shape};

/// Makes a slot exactly one sector, so that the host can tell slots apart.
const SECTOR_BLOCK_BYTES: usize = 492;

fn tree(subtrees: u32, fanout: u32, levels: usize, z: u32, a: u32, s: u32) -> Parameters {
    Parameters {
        subtrees,
        fanout,
        levels,
        eviction_period: a,
        inner_capacity: z,
        leaf_capacity: z,
        dummy_slots: s,
    }
}

/// Small shapes of each kind, with so few dummies that batches are cut and buckets reshuffled.
fn cramped_shapes() -> [Shape; 3] {
    [
        tree(16, 2, 1, 28, 6, 7),
        tree(3, 3, 2, 50, 8, 9),
        tree(1, 4, 3, 32, 10, 12),
    ]
    .map(|parameters| Shape::new(400, SECTOR_BLOCK_BYTES, parameters))
}

fn initial_block(id: u32, block_bytes: usize) -> Vec<u8> {
    let pattern = id.wrapping_mul(0x9e37_79b1).to_le_bytes();
    pattern.into_iter().cycle().take(block_bytes).collect()
}

/// What the host makes of one I/O on the tree.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
enum Seen {
    SlotRead { bucket: u32, slot: usize },
    BucketRead(u32),
    BucketWrite(u32),
}

/// A loaded ORAM on a simulated disk, and the host that watches it.
struct Rig {
    oram: Oram,
    shape: Shape,
    disk: SimDisk,
    recorder: Recorder,
    load_trace: Vec<IoEvent>,
    /// Where the tree starts on the disk.
    base: u64,
}

impl Rig {
    fn new(shape: &Shape, seed: u64) -> Self {
        Self::with(shape, 512, seed, |loader| {
            loader.tree.rng = StdRng::seed_from_u64(seed)
        })
    }

    fn with(
        shape: &Shape,
        sector_bytes: usize,
        disk_seed: u64,
        adjust: impl FnOnce(&mut Loader),
    ) -> Self {
        let disk = SimDisk::new(
            3 * shape.disk_bytes() as usize + (1 << 20),
            sector_bytes,
            disk_seed,
        );
        let device = disk.device();
        let volume = Volume::format(device.clone(), &VolumeKey::generate()).unwrap();
        let recorder = device.record();
        let mut loader = Loader::new(shape.clone(), &volume).unwrap();
        adjust(&mut loader);
        for id in 0..shape.blocks {
            loader.push(&initial_block(id, shape.block_bytes)).unwrap();
        }
        let oram = loader.finish(|_| {}).unwrap();
        let load_trace = recorder.take();
        let last_root = shape.levels[0].bucket(Leaf(shape.leaves() - 1));
        Self {
            oram,
            shape: shape.clone(),
            disk,
            recorder,
            base: load_trace.last().unwrap().offset - last_root.offset,
            load_trace,
        }
    }

    fn try_access(&mut self, accesses: &[Access<'_>]) -> Result<Vec<u8>, OramError> {
        let mut found = vec![0; accesses.len() * self.shape.block_bytes];
        self.oram.access(accesses, &mut found).map(|()| found)
    }

    fn read(&mut self, ids: impl IntoIterator<Item = u32>) -> Vec<u8> {
        let accesses: Vec<_> = ids
            .into_iter()
            .map(|id| Access::Read(BlockId(id)))
            .collect();
        self.try_access(&accesses).unwrap()
    }

    fn pad(&mut self, accesses: usize) -> Result<(), OramError> {
        self.try_access(&vec![Access::Padding; accesses]).map(drop)
    }

    /// What the host has seen since it last looked.
    fn seen(&self) -> Vec<Seen> {
        self.recorder
            .take()
            .into_iter()
            .map(|event| self.interpret(event))
            .collect()
    }

    fn interpret(&self, event: IoEvent) -> Seen {
        let offset = event.offset - self.base;
        let mut levels = self.shape.levels.iter();
        let level = levels
            .rfind(|level| level.bucket(Leaf(0)).offset <= offset)
            .unwrap();
        let first = level.bucket(Leaf(0));
        let within = (offset - first.offset) as usize;
        let bucket = first.index + (within / level.bucket_bytes) as u32;
        let slot = within % level.bucket_bytes / 512;
        match (event.kind, event.bytes as usize) {
            (IoKind::Read, 512) => Seen::SlotRead { bucket, slot },
            (IoKind::Read, bytes) if bytes == level.bucket_bytes => Seen::BucketRead(bucket),
            (IoKind::Write, bytes) if bytes == level.bucket_bytes => Seen::BucketWrite(bucket),
            _ => panic!("unexpected I/O: {event:?}"),
        }
    }
}

/// Fails if the counts are further from equal than chance allows about once in a million times.
#[track_caller]
fn assert_uniform(counts: &[u32], what: &str) {
    let expected = f64::from(counts.iter().sum::<u32>()) / counts.len() as f64;
    assert!(expected >= 20.0, "too few samples of {what}");
    let deviation = |&count: &u32| (f64::from(count) - expected).powi(2) / expected;
    let chi_square: f64 = counts.iter().map(deviation).sum();
    // Laurent and Massart's bound on the tail, at exp(-14).
    let freedom = counts.len() as f64 - 1.0;
    let limit = freedom + 2.0 * (14.0 * freedom).sqrt() + 28.0;
    assert!(chi_square < limit, "{what} are not uniform: {counts:?}");
}
