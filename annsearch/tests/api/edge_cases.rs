//! Small, degenerate and extreme inputs.

use std::collections::BTreeSet;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use sottovec_annsearch::{Layout, MAX_DIMENSION, Metric, Search, Start};

use crate::store::{METRICS, STARTS, Store, embeddings};

#[test]
fn many_copies_of_one_vector_are_all_found_and_trap_no_search() {
    let mut points = vec![vec![5.0, 5.0]; 300];
    points.extend((0..50).map(|i| vec![i as f32, 0.0]));
    for start in STARTS {
        let store = Store::new(Metric::Euclid, start, &points);
        let copies = store.search(&[5.0, 5.0], 300, None);
        assert_eq!(
            (copies.nodes, copies.scores),
            ((0..300).collect(), vec![0.0; 300])
        );
        assert_eq!(store.search(&[5.0, 0.1], 1, None).nodes, [305]);
    }
}

#[test]
fn a_zero_vector_has_a_cosine_of_zero() {
    for start in STARTS {
        let store = Store::new(
            Metric::Cosine,
            start,
            &[vec![0., 0.], vec![3., 4.], vec![-1., 0.]],
        );
        let found = store.search(&[1.0, 0.0], 10, None);
        assert_eq!(
            (found.nodes, found.scores),
            (vec![1, 0, 2], vec![0.6, 0.0, -1.0])
        );
        let found = store.search(&[0.0, 0.0], 10, None);
        assert_eq!((found.nodes, found.scores), (vec![0, 1, 2], vec![0.0; 3]));
    }
}

#[test]
fn a_smaller_limit_gives_a_prefix_even_among_ties() {
    let points: Vec<_> = (0..30).map(|i| vec![(1 + i % 3) as f32, 0.0]).collect();
    let expected: Vec<u32> = [2, 1, 0]
        .into_iter()
        .flat_map(|i| (i..30).step_by(3))
        .collect();
    for start in STARTS {
        let store = Store::new(Metric::Dot, start, &points);
        for limit in 0..=30 {
            assert_eq!(
                store.search(&[1.0, 0.0], limit, None).nodes,
                expected[..limit]
            );
        }
    }
}

#[test]
fn pages_stay_consistent_among_more_copies_than_a_search_visits() {
    let mut points = embeddings(1, 3000, 40);
    let (copy, query) = (
        points[0].clone(),
        Vec::from_iter(points[0].iter().map(|x| x + 0.01)),
    );
    points
        .iter_mut()
        .step_by(3)
        .for_each(|point| point.clone_from(&copy));
    let assert_pages = |store: &Store, stride| {
        for limit in (1..=200).step_by(9) {
            let expected = Vec::from_iter((0..).step_by(stride).take(limit));
            for effort in [None, Some(limit)] {
                assert_eq!(store.search(&query, limit, effort).nodes, expected);
            }
        }
    };
    for (metric, start) in [
        (Metric::Cosine, Start::Seeded),
        (Metric::Manhattan, Start::Seeded),
        (Metric::Euclid, Start::Medoid),
    ] {
        let mut store = Store::new(metric, start, &points);
        // A walk from the medoid meets whichever copies its edges lead to.
        if start == Start::Seeded {
            assert_pages(&store, 3);
        }
        store.allow(|node| node % 2 == 0);
        assert_pages(&store, 6);
    }
}

#[test]
fn empty_slots_are_never_returned_even_if_the_graph_leads_only_to_them() {
    let points: Vec<_> = (0..500).map(|i| vec![i as f32, 0.0]).collect();
    for start in STARTS {
        let mut store = Store::new(Metric::Euclid, start, &points);
        store.reload(|node| node >= 400);
        assert_eq!(
            store.search(&[0.0, 0.0], 5, None).nodes,
            [400, 401, 402, 403, 404]
        );
        store.reload(|node| node % 200 == 7);
        assert_eq!(store.search(&[0.0, 0.0], 5, None).nodes, [7, 207, 407]);
        store.reload(|_| false);
        assert_eq!(store.search(&[0.0, 0.0], 5, None).nodes, []);
    }
}

#[test]
fn scores_beyond_f32_are_clamped_and_still_in_order() {
    let points = [
        vec![f32::MAX / 2.0],
        vec![f32::MIN],
        vec![f32::MAX],
        vec![1.0],
    ];
    let found = Store::new(Metric::Dot, Start::Seeded, &points).search(&[8.0], 4, None);
    assert_eq!(found.nodes, [2, 0, 3, 1]);
    assert_eq!(found.scores, [f32::MAX, f32::MAX, 8.0, f32::MIN]);
}

#[test]
fn the_largest_dimension_works_with_the_smallest_and_largest_hints() {
    let points = embeddings(1, 100, MAX_DIMENSION);
    for hint_bytes in [1, 256] {
        let layout = Layout::new(
            Metric::Cosine,
            Start::Seeded,
            MAX_DIMENSION,
            1024,
            Some(hint_bytes),
        );
        let store = Store::with_layout(layout.unwrap(), &points);
        assert_eq!(store.search(&points[42], 1, None).nodes, [42]);
    }
}

#[test]
fn a_limit_of_ten_thousand_is_filled_with_the_nearest() {
    let points: Vec<_> = (0..20_000).map(|i| vec![i as f32]).collect();
    for start in STARTS {
        let found = Store::new(Metric::Euclid, start, &points).search(&[0.0], 10_000, Some(16_384));
        assert!(found.nodes.into_iter().eq(0..10_000));
    }
}

#[test]
fn a_search_can_move_between_threads() {
    let store = Store::new(Metric::Dot, Start::Seeded, &[vec![1.0]]);
    let search = Search::new(&store.index, Default::default(), &[1.0], 1, None);
    drop(store);
    std::thread::spawn(move || drop(search)).join().unwrap();
}

/// A query and up to 60 points, rich in duplicates, zeros and extremes.
fn awkward_vectors() -> impl Strategy<Value = Vec<Vec<f32>>> {
    let extremes = select(&[0.0, -0.0, 1.0, f32::MAX, f32::MIN, 1e-45, -1e-30, 1e20]);
    let component = prop_oneof![extremes, -2.0..2.0_f32];
    (1..=40_usize).prop_flat_map(move |dimension| {
        let distinct = vec(vec(component.clone(), dimension), 1..30);
        distinct.prop_flat_map(|distinct| vec(select(distinct), 1..=61))
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn hits_are_distinct_ordered_truly_scored_and_as_many_as_possible(
        (metric, start) in (select(&METRICS), select(&STARTS)),
        vectors in awkward_vectors(),
        spare_slots in 1..300_u32,
        hint_bytes in proptest::option::of(1..50_usize),
        filter in proptest::option::of(any::<u64>()),
        (limit, effort) in (1..80_usize, proptest::option::of(0..80_usize)),
    ) {
        let (query, points) = vectors.split_first().unwrap();
        let capacity = points.len() as u32 + spare_slots;
        let layout = Layout::new(metric, start, query.len(), capacity, hint_bytes)?;
        let mut store = Store::with_layout(layout, points);
        if let Some(bits) = filter {
            store.allow(|node| bits >> node & 1 == 1);
        }
        let found = store.search(query, limit, effort);

        let matches = store.allowed.as_ref().map_or(points.len(), |allowed| allowed.count());
        prop_assert_eq!(found.nodes.len(), limit.min(matches));
        prop_assert_eq!(BTreeSet::from_iter(&found.nodes).len(), found.nodes.len());
        let sign = if metric.higher_is_better() { -1.0 } else { 1.0 };
        prop_assert!(found.scores.is_sorted_by_key(|score| sign * score));
        for (node, score) in found.nodes.into_iter().zip(found.scores) {
            let truth = store.true_score(query, node).clamp(f32::MIN.into(), f32::MAX.into());
            // Where huge products cancel, even the plain sum depends on its order.
            let largest = |v: &[f32]| f64::from(v.iter().fold(0.0, |max, x| x.abs().max(max)));
            let products = largest(query) * largest(&points[node as usize]);
            let cancelling = if metric == Metric::Dot { 1e-14 * products } else { 0.0 };
            let tolerance = 1e-6 * truth.abs().max(1.0) + cancelling;
            prop_assert!(score.is_finite() && (f64::from(score) - truth).abs() <= tolerance);
        }
    }
}
