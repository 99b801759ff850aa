//! What the host sees of a search follows from the layout, the limit, the effort and whether
//! there is a filter.

use proptest::prelude::*;
use proptest::sample::select;
use sottovec_annsearch::{Layout, Start};

use crate::store::{METRICS, STARTS, Store, embeddings};

#[test]
fn batches_do_not_depend_on_the_query_the_data_or_the_live_count() {
    let varied = embeddings(1, 1024, 8);
    let two_values: Vec<_> = (0..700).map(|i| varied[i % 2].clone()).collect();
    let all_zero = vec![vec![0.0; 8]; 300];
    let data_sets = [
        &varied,
        &varied[..0],
        &varied[..1],
        &varied[..3],
        &two_values,
        &all_zero,
    ];
    let queries = [varied[0].clone(), vec![0.0; 8], vec![f32::MAX; 8]];
    let requests = [
        (1, Some(1)),
        (10, None),
        (10, Some(23)),
        (200, None),
        (5000, Some(2)),
    ];

    for (metric, start) in METRICS.into_iter().flat_map(|m| STARTS.map(|s| (m, s))) {
        let layout = Layout::new(metric, start, 8, 1024, Some(4)).unwrap();
        let stores = data_sets.map(|vectors| Store::with_layout(layout, vectors));
        for (limit, effort) in requests {
            let expected = stores[0].search(&varied[1], limit, effort).trace;
            let schedule = layout.schedule(limit, effort);
            assert_eq!(expected.traversals.len(), schedule.traversal_rounds());
            assert_eq!(
                expected.traversals.iter().sum::<usize>(),
                schedule.traversal_accesses()
            );
            assert_eq!(expected.refinements, [schedule.refinement_accesses()]);
            for store in &stores {
                for query in &queries {
                    assert_eq!(store.search(query, limit, effort).trace, expected);
                }
            }
        }
    }
}

#[test]
fn batches_do_not_depend_on_what_a_filter_matches() {
    let points = embeddings(1, 1024, 8);
    let filters: [fn(u32) -> bool; 3] = [|_| false, |node| node % 200 == 3, |node| node != 3];
    for start in STARTS {
        let mut store = Store::new(METRICS[0], start, &points);
        for (limit, effort) in [(1, Some(1)), (10, None), (10, Some(23)), (5000, None)] {
            let [none, six, most] = filters.map(|filter| {
                store.allow(filter);
                store.search(&points[3], limit, effort).trace
            });
            assert_eq!((&none, &six), (&most, &most));
            let schedule = store.layout.filtered_schedule(limit, effort);
            assert_eq!(most.traversals.len(), schedule.traversal_rounds());
            assert_eq!(
                most.traversals.iter().sum::<usize>(),
                schedule.traversal_accesses()
            );
            assert_eq!(most.refinements, [schedule.refinement_accesses()]);
        }
    }
}

#[test]
fn a_walk_from_the_medoid_starts_with_one_access_and_is_at_most_sixteen_wide() {
    let store = Store::new(METRICS[0], Start::Medoid, &embeddings(1, 50, 4));
    for effort in 1..400 {
        let rounds = store.search(&[1.0; 4], 1, Some(effort)).trace.traversals;
        assert_eq!((rounds[0], rounds.iter().sum()), (1, effort));
        assert!(
            rounds.iter().all(|width| (1..=16).contains(width)),
            "{rounds:?}"
        );
    }
}

/// Numbers of every magnitude.
fn any_size() -> impl Strategy<Value = usize> {
    (any::<usize>(), 0..usize::BITS).prop_map(|(bits, shift)| bits >> shift)
}

proptest! {
    #[test]
    fn every_schedule_can_fill_its_limit(
        (metric, start) in (select(&METRICS), select(&STARTS)),
        is_filtered: bool,
        (dimension, hint_bytes) in (1..=4096_usize, 1..=256_usize),
        capacity in any_size().prop_map(|size| size.clamp(1, u32::MAX as usize)),
        limit in any_size(),
        effort in proptest::option::of(any_size()),
    ) {
        let layout = Layout::new(metric, start, dimension, capacity as u32, Some(hint_bytes))?;
        let schedule = if is_filtered { Layout::filtered_schedule } else { Layout::schedule };
        let schedule = schedule(&layout, limit, effort);
        let accesses = schedule.traversal_accesses();
        prop_assert!((effort.unwrap_or(0).min(capacity)..=capacity).contains(&accesses));
        prop_assert!((limit.min(capacity)..=accesses).contains(&schedule.refinement_accesses()));
        prop_assert!((1..=accesses).contains(&schedule.traversal_rounds()));
    }
}
