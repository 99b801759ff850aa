//! Two histories with the same public facts and nothing else in common look the same to the host.

use sottovec_disk::IoEvent;

use super::privacy::{View, search_for};
use super::*;

/// What is secret about a history. Its requests have the same kinds and sizes in every world.
struct World {
    name: String,
    vectors: Vec<Vec<f32>>,
    /// The id of the `n`th point that request `step` names.
    id: fn(step: u64, n: u64) -> PointId,
}

/// Every upsert makes a point, and every delete hits one.
fn growing() -> World {
    World {
        name: "points".into(),
        vectors: points(6_000, 1),
        id: |step, n| match step {
            DELETE | LATE_DELETE => PointId::Integer(3 * n + step),
            _ => PointId::Integer(step * 10_000 + n),
        },
    }
}

/// Later upserts replace a few points over and over, deletes miss, and most vectors are zero.
fn churning() -> World {
    let mut vectors = points(6_000, 2);
    vectors[1_000..].fill(vec![0.0; DIMENSION]);
    World {
        name: "points".into(),
        vectors,
        id: |step, n| match step {
            0 => PointId::Uuid(u128::from(n) << 70),
            DELETE | LATE_DELETE => PointId::Integer(n),
            _ => PointId::Uuid(u128::from(n % 7) << 70),
        },
    }
}

const DELETE: u64 = 2;
const LATE_DELETE: u64 = 5;

/// The first write fills most of the class of 10,240 points, and no later one leaves it.
fn live_through(world: &World, device: &Device, options: &Options) -> Vec<IoEvent> {
    let recorder = device.record();
    let database = create_with(device, options);
    let collection = database.create(&world.name, &settings()).unwrap();
    let upsert = |collection: &Collection, step: u64, count: usize| {
        let vectors = world.vectors.iter().cycle().skip(step as usize * 700);
        let point = |(n, vector): (_, &Vec<f32>)| Point::new((world.id)(step, n), vector.clone());
        let points: Vec<_> = (0..).zip(vectors).take(count).map(point).collect();
        collection.upsert(&points).unwrap();
    };
    let delete = |collection: &Collection, step: u64, count: u64| {
        let ids: Vec<_> = (0..count).map(|n| (world.id)(step, n)).collect();
        collection.delete(&ids).unwrap();
    };
    upsert(&collection, 0, 8_400);
    collection.compact().unwrap();
    upsert(&collection, 1, 500);
    delete(&collection, DELETE, 400);
    collection.compact().unwrap();
    // Enough for the next merge to train anew.
    (0..9).for_each(|_| upsert(&collection, 3, 500));
    collection.compact().unwrap();
    upsert(&collection, 4, 300);
    drop(database);

    let database = reopen_with(device, options);
    let collection = database.collection(&world.name).unwrap();
    delete(&collection, LATE_DELETE, 1_000);
    let mut visits = 0;
    let count = |_: Option<&Point>| {
        visits += 1;
        ControlFlow::Continue(())
    };
    collection.export().unwrap().visit_all(count).unwrap();
    assert_eq!(visits, 10_240 + 300);
    let mut backup = Vec::new();
    database.backup(&mut backup).unwrap();
    let mut trace = recorder.take();
    trace.push(IoEvent::new(trace[0].kind, 0, backup.len() as u32));
    trace
}

#[test]
fn log_merge_load_export_and_backup_have_the_same_trace() {
    for options in [options(), Options::default()] {
        let trace = |world: &World| live_through(world, &disk().device(), &options);
        let mut other = churning();
        other.name = "a much longer name".repeat(14);
        let (one, other) = (trace(&growing()), trace(&other));
        assert!(one.len() > 100);
        assert!(one == other, "{options:?}");
    }
}

#[test]
fn searches_and_retrievals_have_traces_of_one_distribution() {
    let [one, other] = [growing(), churning()].map(|world| {
        let device = disk().device();
        live_through(&world, &device, &options());
        device
    });
    let queries = points(600, 3);
    // The one query finds its hits in the delta, and the others theirs on the disk.
    let zero = vec![0.0; DIMENSION];
    View::of(&one, queries.iter(), search_for).assert_like(&View::of(
        &other,
        std::iter::repeat(&zero),
        search_for,
    ));

    let retrieve = |collection: &Collection, ids| drop(collection.retrieve(ids).unwrap());
    let stored = (0..).map(|request| ids((0..8).map(|n| 3 * (request + n))));
    let absent_or_repeated =
        std::iter::repeat([[PointId::Uuid(0); 4], [PointId::Uuid(1); 4]].concat());
    View::of(&one, stored, retrieve).assert_like(&View::of(&other, absent_or_repeated, retrieve));
}

#[test]
fn an_import_in_several_runs_shows_only_its_class() {
    let trace = |vectors: &[Vec<f32>]| {
        let (device, mut options) = (SimDisk::new(64 << 20, 512, 1).device(), options());
        options.memory_bytes = Some(24 << 20);
        let (database, recorder) = (create_with(&device, &options), device.record());
        let mut import = database
            .import("points", &settings(), vectors.len())
            .unwrap();
        import.push(&vectors.concat()).unwrap();
        let mut trace = recorder.take();
        assert!(!trace.is_empty(), "it took only one run");
        import.finish().unwrap();
        trace.extend(recorder.take());
        trace
    };
    assert!(trace(&points(24_576, 1)) == trace(&vec![vec![1.0; DIMENSION]; 20_481]));
}
