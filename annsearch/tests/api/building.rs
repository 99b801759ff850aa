//! Progress, cancellation and the shape of the graph.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use sottovec_annsearch::{BuildStage, Layout, Metric, Start, build};

use crate::store::{Store, embeddings, slices};

const STAGES: [BuildStage; 3] = [
    BuildStage::Training,
    BuildStage::Encoding,
    BuildStage::Linking,
];

fn layout() -> Layout {
    Layout::new(Metric::Euclid, Start::Seeded, 8, 2000, None).unwrap()
}

#[test]
fn progress_rises_to_one_in_each_stage_in_turn() {
    for rows in [0, 2000] {
        let reports = Mutex::new(Vec::new());
        let built = build(
            &layout(),
            &slices(&embeddings(1, rows, 8)),
            usize::MAX,
            1,
            &|stage, fraction| {
                let stage = STAGES.iter().position(|&known| known == stage).unwrap();
                reports.lock().unwrap().push((stage, fraction));
                ControlFlow::Continue(())
            },
        );
        let reports = reports.into_inner().unwrap();
        assert!(built.is_some() && reports.is_sorted());
        assert!(
            reports
                .iter()
                .all(|(_, fraction)| (0.0..=1.0).contains(fraction))
        );
        assert!((0..STAGES.len()).all(|stage| reports.contains(&(stage, 1.0))));
    }
}

#[test]
fn a_build_stops_at_the_first_break() {
    let vectors = embeddings(1, 2000, 8);
    for last_stage in STAGES {
        let breaks = AtomicUsize::new(0);
        let built = build(
            &layout(),
            &slices(&vectors),
            usize::MAX,
            1,
            &|stage, fraction| {
                if stage != last_stage || fraction < 0.5 {
                    return ControlFlow::Continue(());
                }
                breaks.fetch_add(1, Ordering::Relaxed);
                ControlFlow::Break(())
            },
        );
        assert_eq!((built.is_none(), breaks.into_inner()), (true, 1));
    }
}

#[test]
fn the_medoid_reaches_every_node_and_no_edge_is_wasted() {
    let store = Store::new(Metric::Euclid, Start::Medoid, &embeddings(1, 3000, 16));
    let medoid = u16::from_le_bytes([store.model[0], store.model[1]]);
    let (mut reached, mut waiting) = (BTreeSet::from([medoid]), vec![medoid]);
    while let Some(node) = waiting.pop() {
        let places = store.blocks[usize::from(node)].as_chunks().0[..32].iter();
        let ids = places.map(|&place| u16::from_le_bytes(place));
        let neighbours: Vec<_> = ids.filter(|&id| id != u16::MAX).collect();
        assert!(!neighbours.contains(&node));
        assert_eq!(BTreeSet::from_iter(&neighbours).len(), neighbours.len());
        waiting.extend(neighbours.into_iter().filter(|&next| reached.insert(next)));
    }
    assert!(reached.into_iter().eq(0..3000));
}
