//! Searches find the right points, on sets far larger than their effort.

use rand::prelude::*;
use rayon::ThreadPoolBuilder;
use sottovec_annsearch::{Layout, Metric, Start};

use crate::store::{METRICS, STARTS, Store, points_and_queries, skewed_points_and_queries};

#[track_caller]
fn assert_good_recall(store: &Store, queries: &[Vec<f32>]) {
    let recall = store.recall(queries, None);
    assert!(recall >= 0.95, "recall {recall} with {:?}", store.layout);
}

#[test]
fn the_default_effort_suits_every_metric_start_and_hint_size() {
    let (points, queries) = points_and_queries(4000, 70);
    for metric in METRICS {
        for (start, hint_bytes) in STARTS.into_iter().flat_map(|s| [(s, None), (s, Some(6))]) {
            let layout = Layout::new(metric, start, 70, 4096, hint_bytes).unwrap();
            assert_good_recall(&Store::with_layout(layout, &points), &queries);
        }
    }
}

#[test]
fn dot_copes_with_lengths_that_vary_a_thousandfold() {
    let (mut points, queries) = points_and_queries(4000, 70);
    let mut rng = StdRng::seed_from_u64(2);
    for point in &mut points {
        let length = 1000_f32.powf(rng.random::<f32>().powi(3));
        point.iter_mut().for_each(|component| *component *= length);
    }
    for start in STARTS {
        assert_good_recall(&Store::new(Metric::Dot, start, &points), &queries);
    }
}

#[test]
fn manhattan_copes_with_heavy_tails_and_sparse_vectors() {
    for [points, queries] in skewed_points_and_queries(4000, 70) {
        for start in STARTS {
            assert_good_recall(&Store::new(Metric::Manhattan, start, &points), &queries);
        }
    }
}

#[test]
fn constant_columns_take_no_share_of_the_hints() {
    let mut rng = StdRng::seed_from_u64(3);
    let mut padded = |_| {
        let varying = [(); 32].map(|()| rng.random_range(-1.0..1.0));
        [&[0.5; 52][..], &varying, &[0.0; 300]].concat()
    };
    let rows: Vec<_> = (0..4050).map(&mut padded).collect();
    let (points, queries) = rows.split_at(4000);
    assert_good_recall(&Store::new(Metric::Euclid, Start::Seeded, points), queries);
}

#[test]
fn the_scale_and_position_of_the_data_do_not_matter() {
    for (scale, shift) in [(1e-30, 0.0), (1e36, 0.0), (1.0, 1e5)] {
        let (mut points, mut queries) = points_and_queries(3000, 16);
        let components = points.iter_mut().chain(&mut queries).flatten();
        components.for_each(|component| *component = *component * scale + shift);
        for start in STARTS {
            assert_good_recall(&Store::new(Metric::Euclid, start, &points), &queries);
        }
    }
}

#[test]
fn a_few_enormous_vectors_do_not_hide_the_rest() {
    let (mut points, queries) = points_and_queries(3000, 16);
    points[5].fill(f32::MAX);
    points[77][3] = f32::MIN;
    for start in STARTS {
        assert_good_recall(&Store::new(Metric::Euclid, start, &points), &queries);
    }
}

#[test]
fn tight_clusters_far_apart_are_searched_well() {
    let (mut points, mut queries) = points_and_queries(3000, 16);
    for (i, vector) in points.iter_mut().chain(&mut queries).enumerate() {
        vector[i % 5] += 3000.0;
    }
    assert_good_recall(
        &Store::new(Metric::Euclid, Start::Seeded, &points),
        &queries,
    );
}

#[test]
fn zero_vectors_do_not_crowd_out_weak_cosine_matches() {
    let (mut points, mut queries) = points_and_queries(3000, 16);
    // No point has this component, so every cosine is low.
    points.iter_mut().for_each(|point| point[0] = 0.0);
    queries.iter_mut().for_each(|query| query[0] = 12.0);
    points[..500].iter_mut().for_each(|point| point.fill(0.0));
    assert_good_recall(
        &Store::new(Metric::Cosine, Start::Seeded, &points),
        &queries,
    );
}

#[test]
fn a_graph_built_on_many_threads_is_as_good() {
    let (points, queries) = points_and_queries(6000, 32);
    let pool = ThreadPoolBuilder::new().num_threads(8).build().unwrap();
    let layout = Layout::new(Metric::Euclid, Start::Medoid, 32, 6000, None).unwrap();
    assert_good_recall(&Store::on_pool(&pool, layout, &points), &queries);
}
