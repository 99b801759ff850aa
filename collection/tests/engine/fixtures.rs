//! Volumes that earlier releases wrote. Never change these files: users have ones like them.

use super::*;

const FIXTURE_POINTS: usize = 1_000;

/// What each collection of a fixture holds.
fn fixture_point(row: usize) -> Vec<f32> {
    let component = |factor| (row * factor % 1_009) as f32 - 504.5;
    [1, 37, 211, 523].map(component).into()
}

#[test]
fn format_1_opens_whole() {
    let (disk, stored) = (disk(), include_bytes!("../fixtures/format-1.volume"));
    disk.with_contents(|bytes| bytes[..stored.len()].copy_from_slice(stored));
    let database = reopen(&disk.device());
    for (name, metric) in [("café", Metric::Cosine), ("paper", Metric::Euclid)] {
        let collection = database.collection(name).unwrap();
        assert_eq!(collection.metric(), metric);
        // Each search visits a small part of the points, so the hints and the graph must be right.
        for point in 0..FIXTURE_POINTS {
            let mut expected = fixture_point(point);
            let mut query = Query::new(expected.clone(), 1);
            query.with_vectors = true;
            let hit = collection.search(query).unwrap().remove(0);
            metric.prepare(&mut expected);
            assert_eq!((row(&hit), hit.vector), (point, Some(expected)));
        }
    }
}
