//! Dead nodes, sketches of new points, and the streaming merge.

use std::ops::ControlFlow::Continue;
use std::sync::Arc;

use sottovec_annsearch::merge::{Sampler, Slot, Stored, Survey};
use sottovec_annsearch::{Layout, Metric, NodeSet, Sketches, Start};

use crate::store::{METRICS, Store, points_and_queries, skewed_points_and_queries, slices};

/// Replaces the `dead` points by `new` ones, of which there must be as many or more.
fn merge(old: &mut Store, dead: impl Fn(usize) -> bool, new: &[Vec<f32>], layout: Layout) {
    let mut new = new.to_vec();
    new.iter_mut()
        .for_each(|vector| layout.metric().prepare(vector));
    let (mut unplaced, mut vectors) = (new.iter(), Vec::new());
    let slot = |node: usize| {
        let stored = (old.records.get(node)).map(|record| Stored::new(record, &old.blocks[node]));
        let kept = stored.filter(|_| !dead(node));
        let vector = kept.map(|_| &old.vectors[node]).or_else(|| unplaced.next());
        vectors.extend(vector.cloned());
        match kept {
            Some(point) => Slot::kept(point, &old.vectors[node]),
            None => Slot::free(stored, vector.map(Vec::as_slice)),
        }
    };
    let slots: Vec<_> = (0..layout.capacity() as usize).map(slot).collect();
    let (batches, go_on) = (|| slots.chunks(777), |_, _| Continue(()));

    let retrains = layout != old.layout.grown_to(layout.capacity());
    if retrains {
        let mut sampler = Sampler::new(&layout, usize::MAX, 1);
        batches().for_each(|batch| sampler.take(batch));
        old.model = sampler.train(&go_on).unwrap();
    }
    let mut survey = Survey::new(&old.layout, &layout, &old.model, retrains, new.len()).unwrap();
    batches().for_each(|batch| survey.take(batch).unwrap());
    let mut candidates = survey.finish(&slices(&new), &go_on).unwrap();
    batches().for_each(|batch| candidates.take(batch));
    let mut rewriter = candidates.finish();
    let nodes: Vec<u8> = batches().flat_map(|batch| rewriter.take(batch)).collect();

    let nodes = nodes.chunks(layout.hint_record_bytes() + layout.traversal_block_bytes());
    let parts = nodes.map(|node| node.split_at(layout.hint_record_bytes()));
    let parts = parts.map(|(record, block)| (record.to_vec(), block.to_vec()));
    (old.records, old.blocks) = parts.take(vectors.len()).unzip();
    (old.layout, old.vectors) = (layout, vectors);
    old.reload(|_| true);
}

fn layout(metric: Metric, capacity: u32) -> Layout {
    Layout::new(metric, Start::Seeded, 70, capacity, Some(16)).unwrap()
}

/// The share of points whose best match is within two edges. Seeding finds too much to show this.
fn reach(store: &Store) -> f64 {
    let edges = |node: usize| {
        let ends = store.blocks[node][..64].as_chunks().0.iter();
        let ends = ends.map(|&end| u16::from_le_bytes(end));
        ends.filter(|&end| end != u16::MAX).map(usize::from)
    };
    let (metric, vectors) = (store.layout.metric(), &store.vectors);
    let reaches = |&node: &usize| {
        let others = (0..vectors.len()).filter(|&other| other != node);
        let best = others.min_by_key(|&other| metric.score(&vectors[node], &vectors[other]));
        edges(node).any(|end| Some(end) == best || edges(end).any(|end| Some(end) == best))
    };
    (0..vectors.len()).step_by(10).filter(reaches).count() as f64 / (vectors.len() / 10) as f64
}

#[track_caller]
fn assert_as_good_as_built(merged: Store, queries: &[Vec<f32>]) {
    let built = Store::with_layout(merged.layout, &merged.vectors);
    let [merged, built] =
        [merged, built].map(|store| [reach(&store), store.recall(queries, Some(20))]);
    assert!(
        merged[0] > built[0] - 0.03 && merged[1] > built[1] - 0.03,
        "{merged:?}, {built:?}"
    );
}

#[test]
fn a_graph_whose_points_were_all_replaced_is_as_good_as_a_new_one() {
    let (points, queries) = points_and_queries(6000, 70);
    for metric in METRICS {
        let layout = self::layout(metric, 3072);
        let mut store = Store::with_layout(layout, &points[..3000]);
        for (round, new) in points[3000..].chunks(600).enumerate() {
            merge(&mut store, |node| node % 5 == round, new, layout);
        }
        assert_as_good_as_built(store, &queries);
    }
}

#[test]
fn a_graph_that_grew_from_three_points_is_as_good_as_a_new_one() {
    let (points, queries) = points_and_queries(4000, 70);
    for metric in METRICS {
        // At first a node id takes one byte, and then two.
        let mut store = Store::with_layout(layout(metric, 200), &points[..3]);
        for end in [1000, 2000, 3000] {
            let (new, layout) = (
                &points[store.vectors.len()..end],
                self::layout(metric, end as u32),
            );
            merge(&mut store, |_| false, new, layout);
        }
        let layout = store.layout.grown_to(4096);
        merge(&mut store, |_| false, &points[3000..], layout);
        assert_as_good_as_built(store, &queries);
    }
}

#[test]
fn merges_keep_manhattan_recall_on_heavy_tails_and_sparse_vectors() {
    for [points, queries] in skewed_points_and_queries(6000, 70) {
        let mut store = Store::new(Metric::Manhattan, Start::Seeded, &points[..3000]);
        let layout = store.layout;
        for (round, new) in points[3000..].chunks(1000).enumerate() {
            merge(&mut store, |node| node % 3 == round, new, layout);
        }
        let recall = store.recall(&queries, None);
        assert!(recall >= 0.95, "{recall}");
    }
}

#[test]
fn dead_nodes_are_passed_over_on_the_same_schedule_even_if_they_are_all_the_nearest() {
    let line: Vec<_> = (0..20_000).map(|x| vec![x as f32, 0.0]).collect();
    let mut store = Store::new(Metric::Euclid, Start::Seeded, &line);
    let trace = store.search(&line[0], 3, None).trace;
    for (dead, nearest) in [
        (15_000, &[15_000, 15_001, 15_002][..]),
        (19_999, &[19_999]),
        (20_000, &[]),
    ] {
        store.dead = Arc::new(NodeSet::first(dead));
        let found = store.search(&line[0], 3, None);
        assert_eq!((&found.nodes[..], &found.trace), (nearest, &trace));
    }
}

#[test]
fn a_shortlist_of_sketches_holds_the_nearest_live_points() {
    let (points, queries) = points_and_queries(9000, 70);
    for metric in METRICS {
        let mut store = Store::new(metric, Start::Seeded, &points[..2000]);
        store.vectors = points[2000..].to_vec();
        store.vectors.iter_mut().for_each(|v| metric.prepare(v));
        let mut sketches = Sketches::new(&store.index);
        for batch in slices(&store.vectors).chunks(1000) {
            sketches.add(&sketches.sketch(batch));
        }
        // Only deletes, then a broad filter too, then a narrow one.
        let strides = [1, 7, 70].into_iter().cycle();
        let mut found = 0;
        for (query, stride) in queries.iter().zip(strides) {
            let is_live = |point: u32| point >= 1000 && point.is_multiple_of(stride);
            let mut query = query.clone();
            metric.prepare(&mut query);
            let shortlist = sketches.shortlist(&query, 60, is_live);
            assert!(shortlist.len() == 60 && shortlist.iter().all(|&point| is_live(point)));
            let mut truth: Vec<u32> = (0..7000).filter(|&point| is_live(point)).collect();
            truth.sort_by_cached_key(|&point| metric.score(&query, &store.vectors[point as usize]));
            found += truth[..10].iter().filter(|p| shortlist.contains(p)).count();
        }
        assert!(
            found * 100 >= 95 * 10 * queries.len(),
            "{metric:?}: {found}"
        );
    }
}
