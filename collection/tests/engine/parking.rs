//! More collections than memory holds.

use sottovec_disk::IoKind;

use super::*;

const COLLECTIONS: u64 = 40;

/// They take about four times the budget.
fn crowd(device: &Device, vectors: &[Vec<f32>]) -> (Database, Vec<Collection>) {
    let mut options = Options::default();
    options.memory_bytes = Some(3 << 20);
    let database = create_with(device, &options);
    let fill = |n: u64| {
        let collection = database.create(&n.to_string(), &settings()).unwrap();
        collection.upsert(&numbered(n, vectors)).unwrap();
        collection.compact().unwrap();
        collection
    };
    let collections = (0..COLLECTIONS).map(fill).collect();
    (database, collections)
}

#[test]
fn the_longest_idle_is_parked_and_an_upsert_does_not_wake_it() {
    let (device, vectors) = (disk().device(), points(500, 1));
    let (_database, collections) = crowd(&device, &vectors);
    let recorder = device.record();
    let has_read = || recorder.take().iter().any(|io| io.kind == IoKind::Read);
    let nearest = |n: usize| row(&collections[n].search(query(&vectors[7])).unwrap()[0]);

    for n in 1..30 {
        assert_eq!((nearest(n), has_read()), (n + 7, true));
        assert_eq!((nearest(1), has_read()), (8, false));
    }
    collections[0].delete(&ids([7])).unwrap();
    collections[0]
        .upsert(&numbered(9_000, &vectors[7..8]))
        .unwrap();
    assert!(!has_read());
    assert_eq!((nearest(0), has_read()), (9_000, true));
}

#[test]
fn writers_and_readers_of_many_collections_lose_nothing_while_they_park_each_other() {
    let vectors = points(500, 1);
    let (_database, collections) = crowd(&disk().device(), &vectors);
    fn patiently<T>(request: impl Fn() -> Result<T, Error>) -> T {
        loop {
            match request() {
                Err(error) if error.kind() == ErrorKind::Busy => std::thread::yield_now(),
                outcome => return outcome.unwrap(),
            }
        }
    }
    let work = |thread: u64| {
        let mut rng = StdRng::seed_from_u64(thread);
        for step in 0..150 {
            let collection = &collections[rng.random_range(0..collections.len())];
            let point = numbered(10_000 * (thread + 1) + step, &vectors[..1]);
            patiently(|| collection.upsert(&point));
            if rng.random_ratio(1, 10) {
                patiently(|| collection.compact());
            }
            assert_eq!(patiently(|| collection.retrieve(vec![point[0].id])), point);
        }
    };
    std::thread::scope(|scope| (0..6).for_each(|n| drop(scope.spawn(move || work(n)))));
    let counts = collections
        .iter()
        .map(|one| patiently(|| one.info()).points);
    assert_eq!(counts.sum::<usize>(), COLLECTIONS as usize * 500 + 6 * 150);
}
