//! Right answers, and clear refusals.

use sottovec_collection::{MAX_EFFORT, MAX_LIMIT, Profile};

use super::*;

fn exact_score(metric: Metric, a: &[f32], b: &[f32]) -> f32 {
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
    match metric {
        Metric::Cosine => dot(a, b) / (dot(a, a) * dot(b, b)).sqrt(),
        Metric::Dot => dot(a, b),
        _ => a
            .iter()
            .zip(b)
            .map(|(a, b)| (a - b).powi(2))
            .sum::<f32>()
            .sqrt(),
    }
}

#[test]
fn every_metric_and_profile_finds_the_nearest_points_after_a_restart() {
    let (points, queries) = (points(3_000, 1), points(30, 2));
    for (metric, profile, sector_bytes) in [
        (Metric::Cosine, Profile::Default, 512),
        (Metric::Dot, Profile::Default, 4096),
        (Metric::Euclid, Profile::Default, 4096),
        (Metric::Euclid, Profile::Paper, 512),
    ] {
        let disk = SimDisk::new(16 << 20, sector_bytes, 1);
        let mut settings = Settings::new(DIMENSION, metric);
        settings.profile = profile;
        import(&create(&disk.device()), "points", &settings, &points).unwrap();

        let database = reopen(&disk.device());
        let collection = database.collection("points").unwrap();
        let mut found = 0;
        for vector in &queries {
            let score = |row: usize| exact_score(metric, vector, &points[row]);
            let sign = if metric == Metric::Euclid { 1.0 } else { -1.0 };
            let mut ranked: Vec<_> = (0..points.len())
                .map(|row| (sign * score(row), row))
                .collect();
            ranked.sort_by(|a, b| a.0.total_cmp(&b.0));

            let hits = collection.search(query(vector)).unwrap();
            assert!(hits.len() == 10 && hits.is_sorted_by_key(|hit| sign * hit.score));
            for hit in &hits {
                assert!((hit.score - score(row(hit))).abs() < 1e-3);
                found += usize::from(ranked[..10].iter().any(|best| best.1 == row(hit)));
            }
        }
        assert!(found >= 280, "{metric:?}, {profile:?}: {found} of 300");
        assert_eq!(disk.races(), 0);
    }
}

#[test]
fn searches_that_share_batches_get_their_own_answers() {
    let (database, points) = (create(&disk().device()), points(2_000, 1));
    let collection = import(&database, "points", &settings(), &points).unwrap();
    let varied = |row: usize| {
        let mut query = Query::new(points[row].clone(), 1 + row % 40);
        query.effort = Some(1 + row * 7 % 90);
        query.with_vectors = row.is_multiple_of(2);
        query
    };
    let alone: Vec<_> = (0..200)
        .map(|row| collection.search(varied(row)).unwrap())
        .collect();
    assert_eq!(alone[4][0].vector.as_ref(), Some(&points[4]));
    assert_eq!(alone[5][0].vector, None);

    let (sender, receiver) = std::sync::mpsc::channel();
    for row in 0..200 {
        let sender = sender.clone();
        collection.search_then(varied(row), move |hits| sender.send((row, hits)).unwrap());
    }
    // Closing finishes what is in flight, and refuses the rest.
    drop((database, sender));
    let answered = receiver
        .iter()
        .map(|(row, hits)| assert_eq!(hits.unwrap(), alone[row]));
    assert_eq!(answered.count(), 200);
    assert_eq!(
        collection.search(varied(0)).unwrap_err().kind(),
        ErrorKind::Cancelled
    );
}

#[test]
fn odd_collections_give_exactly_what_they_hold() {
    let database = create(&disk().device());
    let search = |name, metric, points: &[Vec<f32>], vector: [f32; 2], limit| {
        let collection = import(&database, name, &Settings::new(2, metric), points).unwrap();
        let hits = collection.search(Query::new(vector.into(), limit)).unwrap();
        hits.iter()
            .map(|hit| (row(hit), hit.score))
            .collect::<Vec<_>>()
    };
    assert_eq!(search("empty", Metric::Dot, &[], [1.0, 0.0], 5), []);

    let with_zero = [vec![0.0, 0.0], vec![3.0, 0.0], vec![-1.0, 0.0]];
    let hits = search("zero", Metric::Cosine, &with_zero, [1.0, 0.0], MAX_LIMIT);
    assert_eq!(hits, [(1, 1.0), (0, 0.0), (2, -1.0)]);

    let mut copies = vec![vec![5.0, 5.0]; 300];
    copies.extend((0..50).map(|i| vec![i as f32, 0.0]));
    let hits = search("copies", Metric::Euclid, &copies, [5.0, 5.0], 300);
    assert_eq!(hits, (0..300).map(|row| (row, 0.0)).collect::<Vec<_>>());
}

#[test]
fn bad_searches_are_refused_before_any_io() {
    let device = disk().device();
    let database = create(&device);
    let collection = import(&database, "points", &settings(), &points(10, 1)).unwrap();
    let recorder = device.record();
    let search = |change: fn(&mut Query)| {
        let mut query = query(&[0.0; DIMENSION]);
        change(&mut query);
        collection.search(query)
    };
    assert_refused(
        search(|q| q.vector.truncate(3)),
        ErrorKind::Invalid,
        "has 24 and the query has 3",
    );
    assert_refused(
        search(|q| q.vector[2] = f32::NAN),
        ErrorKind::Invalid,
        "NaN",
    );
    assert_refused(search(|q| q.limit = 0), ErrorKind::OutOfRange, "10000");
    assert_refused(
        search(|q| q.limit = MAX_LIMIT + 1),
        ErrorKind::OutOfRange,
        "10000",
    );
    assert_refused(
        search(|q| q.effort = Some(MAX_EFFORT + 1)),
        ErrorKind::OutOfRange,
        "effort",
    );
    assert_refused(
        database.collection("other"),
        ErrorKind::NotFound,
        "\"other\"",
    );
    assert_eq!(recorder.take(), []);
}

#[test]
fn a_refused_import_leaves_nothing_behind() {
    let device = disk().device();
    let (database, points) = (create(&device), points(100, 1));
    let longest_name = "\u{1f642}".repeat(255);
    import(&database, &longest_name, &settings(), &points).unwrap();

    let start = |name: &str, dimension, count| {
        database.import(name, &Settings::new(dimension, Metric::Dot), count)
    };
    assert_refused(
        start(&longest_name, 2, 1),
        ErrorKind::AlreadyExists,
        "already exists",
    );
    for name in ["", "a/b", &"a".repeat(256)] {
        assert_refused(start(name, 2, 1), ErrorKind::OutOfRange, "name");
    }
    assert_refused(start("new", 0, 1), ErrorKind::OutOfRange, "4096");
    assert_refused(start("new", 2, usize::MAX), ErrorKind::OutOfRange, "points");
    assert_refused(start("new", 4096, 1 << 30), ErrorKind::NoRoom, "MiB more");
    assert_refused(
        start("new", 100, 50_000),
        ErrorKind::NoRoom,
        "volume is full",
    );

    let mut running = start("new", 2, 3).unwrap();
    assert_refused(start("another", 2, 1), ErrorKind::Busy, "another import");
    running.push(&[0.0; 3]).unwrap();
    assert_refused(
        running.push(&[0.0, f32::INFINITY]),
        ErrorKind::Invalid,
        "row 2",
    );
    assert_refused(running.push(&[0.0; 4]), ErrorKind::Invalid, "announced 6");
    assert_refused(running.finish(), ErrorKind::Invalid, "got 3");

    let mut cancelled = start("new", 2, 3).unwrap();
    cancelled.push(&[1.0; 6]).unwrap();
    cancelled.monitor().cancel();
    assert_refused(
        cancelled.finish(),
        ErrorKind::Cancelled,
        "nothing was stored",
    );

    drop(database);
    let database = reopen(&device);
    assert_refused(database.collection("new"), ErrorKind::NotFound, "new");
    assert_finds_itself(&database, &longest_name, &points);
}
