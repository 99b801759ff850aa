//! A filtered search finds the best of the matches, however few or far they are.

use std::sync::Arc;

use rand::prelude::*;
use sottovec_annsearch::{Metric, NodeId, NodeSet};

use crate::store::{METRICS, STARTS, Store, points_and_queries};

#[test]
fn recall_is_good_under_random_filters_and_under_one_that_is_far_from_the_query() {
    // More points than a scan scores, so that the broad filters cut it short.
    let (points, queries) = points_and_queries(9000, 40);
    let mut rng = StdRng::seed_from_u64(4);
    for (metric, start) in METRICS.into_iter().flat_map(|m| STARTS.map(|s| (m, s))) {
        let mut store = Store::new(metric, start, &points);
        for share in [0.003, 0.1, 0.6, 0.99] {
            store.allow(|_| rng.random_bool(share));
            let recall = store.recall(&queries, None);
            assert!(recall >= 0.97, "{recall} at {share}, {metric:?}, {start:?}");
        }
        store.allow(|node| points[node as usize][0] < -1.0);
        let far = Vec::from_iter(queries.iter().filter(|query| query[0] > 0.0).cloned());
        let recall = store.recall(&far, None);
        assert!(recall >= 0.95, "{recall}, {metric:?}, {start:?}");
    }
}

#[test]
fn matches_are_found_beyond_any_number_of_nearer_points() {
    let line: Vec<_> = (0..20_000).map(|x| vec![x as f32, 0.0]).collect();
    for start in STARTS {
        let mut store = Store::new(Metric::Euclid, start, &line);
        for rare in [&[15_000, 17_000, 19_999][..], &[]] {
            store.allow(|node| rare.contains(&node));
            assert_eq!(store.search(&line[0], 10, None).nodes, rare);
        }
        store.allow(|node| node >= 9000);
        assert_eq!(store.search(&line[0], 3, None).nodes, [9000, 9001, 9002]);
    }
}

#[test]
fn many_matching_copies_of_one_vector_are_all_found_and_trap_no_search() {
    let mut points = vec![vec![5.0, 5.0]; 300];
    points.extend((0..50).map(|i| vec![i as f32, 0.0]));
    for start in STARTS {
        let mut store = Store::new(Metric::Euclid, start, &points);
        store.allow(|node| node % 2 == 1);
        let copies = store.search(&[5.0, 5.0], 150, None);
        assert_eq!(copies.nodes, Vec::from_iter((1..300).step_by(2)));
        assert_eq!(store.search(&[5.0, 0.1], 1, None).nodes, [305]);
    }
}

#[test]
fn allowed_nodes_beyond_the_capacity_are_ignored() {
    let line: Vec<_> = (0..1024).map(|x| vec![x as f32]).collect();
    for start in STARTS {
        let mut store = Store::new(Metric::Euclid, start, &line);
        // So many of them that the filter looks dense, and so few that it looks sparse.
        for end in [100_000, 1030] {
            let mut allowed = NodeSet::from_iter((0..end).map(|node| node >= 1022));
            allowed.insert(NodeId(5));
            store.allowed = Some(Arc::new(allowed));
            assert_eq!(store.search(&[0.0], 10, None).nodes, [5, 1022, 1023]);
        }
    }
}
