//! The engine through its public interface, on a simulated disk.

mod backup;
mod failures;
mod fixtures;
mod privacy;
mod room;
mod search;
mod tampering;
mod two_worlds;
mod writes;

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use sottovec_collection::{
    Collection, Database, Error, ErrorKind, Hit, Metric, Options, Point, PointId, Query, Settings,
};
use sottovec_disk::{Device, SimDisk, Volume, VolumeKey};

const DIMENSION: usize = 24;

fn key() -> VolumeKey {
    VolumeKey::from_bytes([3; 32])
}

fn disk() -> SimDisk {
    SimDisk::new(32 << 20, 512, 1)
}

/// Every snapshot is behind ORAM, however small.
fn options() -> Options {
    let mut options = Options::default();
    options.resident_limit_bytes = 0;
    options
}

fn create(device: &Device) -> Database {
    create_with(device, &options())
}

fn create_with(device: &Device, options: &Options) -> Database {
    Database::open_with(Volume::format(device.clone(), &key()).unwrap(), options).unwrap()
}

fn reopen(device: &Device) -> Database {
    reopen_with(device, &options())
}

fn reopen_with(device: &Device, options: &Options) -> Database {
    let volume = Volume::open(device.clone(), &key()).unwrap();
    let database = Database::open_with(volume, options).unwrap();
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

/// These vectors, with ids that count up from `first`.
fn numbered(first: u64, vectors: &[Vec<f32>]) -> Vec<Point> {
    let point = |(id, vector): (_, &Vec<f32>)| Point::new(PointId::Integer(id), vector.clone());
    (first..).zip(vectors).map(point).collect()
}

fn ids(numbers: impl IntoIterator<Item = u64>) -> Vec<PointId> {
    numbers.into_iter().map(PointId::Integer).collect()
}

type Contents = BTreeMap<PointId, Vec<f32>>;

fn contents(collection: &Collection) -> Result<Contents, Error> {
    let mut points = Contents::new();
    collection.export()?.visit_all(|point| {
        let twin = point.and_then(|point| points.insert(point.id, point.vector.clone()));
        assert_eq!(twin, None);
        ControlFlow::Continue(())
    })?;
    Ok(points)
}

/// The share of the ten nearest of `all` that searches find.
fn recall(collection: &Collection, all: &Contents) -> f64 {
    let (queries, mut found) = (points(40, 99), 0);
    for vector in &queries {
        let mut ranked: Vec<_> = (all.iter())
            .map(|(id, point)| (collection.metric().score(vector, point), *id))
            .collect();
        ranked.select_nth_unstable(10);
        let hits = collection.search(query(vector)).unwrap();
        let is_right = |hit: &&Hit| ranked[..10].iter().any(|best| best.1 == hit.id);
        found += hits.iter().filter(is_right).count();
    }
    found as f64 / (10 * queries.len()) as f64
}

#[track_caller]
fn assert_refused<T>(outcome: Result<T, Error>, kind: ErrorKind, cause: &str) {
    let error = outcome.err().expect("it was not refused");
    assert!(
        error.kind() == kind && error.to_string().contains(cause),
        "{error}"
    );
}
