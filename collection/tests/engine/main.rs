//! The engine through its public interface, on a simulated disk.

mod backup;
mod failures;
mod filters;
mod fixtures;
mod heads;
mod opaque;
mod parking;
mod payload_worlds;
mod payloads;
mod privacy;
mod room;
mod search;
mod shards;
mod tampering;
mod tenants;
mod two_worlds;
mod writes;

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};
use sottovec_collection::{
    Collection, Database, Document, Error, ErrorKind, FieldPath, Filter, Hit, Metric, Options,
    Point, PointId, Query, Settings,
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

/// These vectors, with ids from 0, and the payload for each one's number.
fn with_payloads(vectors: &[Vec<f32>], payload: impl Fn(usize) -> Value) -> Vec<Point> {
    let points = numbered(0, vectors).into_iter().enumerate();
    (points.map(|(n, point)| point.with_payload(document(payload(n))))).collect()
}

fn document(object: Value) -> Document {
    Document::from_map(object.as_object().unwrap()).unwrap()
}

fn filter(filter: Value) -> Filter {
    Filter::from_json(&filter).unwrap()
}

/// Runs `check` with the points in the delta, behind ORAM, and resident.
fn in_every_layer(points: &[Point], check: impl Fn(&Collection)) {
    let device = disk().device();
    let database = create(&device);
    let collection = database.create("points", &settings()).unwrap();
    collection.upsert(points).unwrap();
    check(&collection);
    collection.compact().unwrap();
    check(&collection);
    drop(database);
    let database = reopen_with(&device, &Options::default());
    check(&database.collection("points").unwrap());
}

fn ids(numbers: impl IntoIterator<Item = u64>) -> Vec<PointId> {
    numbers.into_iter().map(PointId::Integer).collect()
}

type Contents = BTreeMap<PointId, Vec<f32>>;

fn exported(collection: &Collection) -> Result<BTreeMap<PointId, Point>, Error> {
    let mut points = BTreeMap::new();
    collection.export()?.visit_all(|point| {
        let twin = point.and_then(|point| points.insert(point.id, point.clone()));
        assert_eq!(twin, None);
        ControlFlow::Continue(())
    })?;
    Ok(points)
}

fn contents(collection: &Collection) -> Result<Contents, Error> {
    let points = exported(collection)?.into_values();
    Ok(points.map(|point| (point.id, point.vector)).collect())
}

fn whole_contents(collection: &Collection) -> Vec<Point> {
    exported(collection).unwrap().into_values().collect()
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
