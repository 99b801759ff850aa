//! The engine through its public interface, on a simulated disk.

mod failures;
mod fixtures;
mod privacy;
mod search;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use sottovec_collection::{Collection, Database, Error, Hit, Metric, PointId, Query, Settings};
use sottovec_disk::{Device, SimDisk, Volume, VolumeKey};

const DIMENSION: usize = 24;

fn key() -> VolumeKey {
    VolumeKey::from_bytes([3; 32])
}

fn disk() -> SimDisk {
    SimDisk::new(32 << 20, 512, 1)
}

fn create(device: &Device) -> Database {
    Database::open(Volume::format(device.clone(), &key()).unwrap()).unwrap()
}

fn reopen(device: &Device) -> Database {
    let database = Database::open(Volume::open(device.clone(), &key()).unwrap()).unwrap();
    database.wait_until_ready();
    database
}

fn settings() -> Settings {
    Settings::new(DIMENSION, Metric::Euclid)
}

/// Points of varied lengths around 20 centres, which are the same for every seed.
fn points(count: usize, seed: u64) -> Vec<Vec<f32>> {
    let mut rng = StdRng::seed_from_u64(seed);
    let point = |_| {
        let mut centre = StdRng::seed_from_u64(rng.random_range(0..20));
        let scale = rng.random_range(0.5..2.0_f32);
        let component = |_| scale * (centre.random_range(-1.0..1.0) + rng.random_range(-0.5..0.5));
        (0..DIMENSION).map(component).collect()
    };
    (0..count).map(point).collect()
}

fn import(
    database: &Database,
    name: &str,
    settings: &Settings,
    points: &[Vec<f32>],
) -> Result<Collection, Error> {
    let mut import = database.import(name, settings, points.len())?;
    points
        .concat()
        .chunks(1_001)
        .try_for_each(|components| import.push(components))?;
    import.finish()
}

fn query(vector: &[f32]) -> Query {
    Query::new(vector.to_vec(), 10)
}

fn row(hit: &Hit) -> usize {
    match hit.id {
        PointId::Integer(row) => row as usize,
        _ => panic!("an import numbers its rows"),
    }
}

#[track_caller]
fn assert_finds_itself(database: &Database, name: &str, points: &[Vec<f32>]) {
    let hits = database
        .collection(name)
        .unwrap()
        .search(query(&points[7]))
        .unwrap();
    assert_eq!((row(&hits[0]), hits[0].score), (7, 0.0));
}
