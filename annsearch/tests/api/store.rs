//! A store in plain memory that drives searches, and data to put in it.

use std::ops::ControlFlow;
use std::sync::{Arc, LazyLock};

use rand::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};
use sottovec_annsearch::{
    Index, IndexLoader, Layout, Metric, NodeId, NodeSet, Search, Start, Step, build,
};

pub(crate) const METRICS: [Metric; 4] = [
    Metric::Cosine,
    Metric::Dot,
    Metric::Euclid,
    Metric::Manhattan,
];
pub(crate) const STARTS: [Start; 2] = [Start::Seeded, Start::Medoid];

pub(crate) struct Store {
    pub(crate) layout: Layout,
    pub(crate) vectors: Vec<Vec<f32>>,
    pub(crate) model: Vec<u8>,
    pub(crate) records: Vec<Vec<u8>>,
    pub(crate) blocks: Vec<Vec<u8>>,
    pub(crate) index: Index,
    pub(crate) dead: Arc<NodeSet>,
    /// The filter of every search, which takes the place of `dead`.
    pub(crate) allowed: Option<Arc<NodeSet>>,
}

/// What the host sees of a search: the size of each batch.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Trace {
    pub(crate) traversals: Vec<usize>,
    pub(crate) refinements: Vec<usize>,
}

pub(crate) struct Outcome {
    pub(crate) nodes: Vec<u32>,
    pub(crate) scores: Vec<f32>,
    pub(crate) trace: Trace,
}

impl Store {
    /// Builds with the default hint size, and the least capacity from 1,024 up.
    pub(crate) fn new(metric: Metric, start: Start, vectors: &[Vec<f32>]) -> Self {
        let capacity = vectors.len().max(1024) as u32;
        let layout = Layout::new(metric, start, vectors[0].len(), capacity, None).unwrap();
        Self::with_layout(layout, vectors)
    }

    pub(crate) fn with_layout(layout: Layout, vectors: &[Vec<f32>]) -> Self {
        // One thread makes the graph, and so each test, repeatable.
        thread_local! {
            static POOL: LazyLock<ThreadPool> =
                LazyLock::new(|| ThreadPoolBuilder::new().num_threads(1).build().unwrap());
        }
        POOL.with(|pool| Self::on_pool(pool, layout, vectors))
    }

    pub(crate) fn on_pool(pool: &ThreadPool, layout: Layout, vectors: &[Vec<f32>]) -> Self {
        let mut vectors = vectors.to_vec();
        vectors
            .iter_mut()
            .for_each(|vector| layout.metric().prepare(vector));
        let go_on = |_, _| ControlFlow::Continue(());
        let built = pool
            .install(|| build(&layout, &slices(&vectors), usize::MAX, 1, &go_on))
            .unwrap();
        let mut records = vec![vec![0; layout.hint_record_bytes()]; vectors.len()];
        let mut blocks = vec![vec![0; layout.traversal_block_bytes()]; vectors.len()];
        for (node, (record, block)) in (0..).zip(records.iter_mut().zip(&mut blocks)) {
            built.write_hint_record(NodeId(node), record);
            built.write_traversal_block(NodeId(node), block);
        }
        let model = built.model();
        let index = load(&layout, &model, &records, |_| true);
        Self {
            layout,
            vectors,
            model,
            records,
            blocks,
            index,
            dead: Arc::default(),
            allowed: None,
        }
    }

    /// Loads the index again, with the slots that are not `live` left empty.
    pub(crate) fn reload(&mut self, live: impl Fn(u32) -> bool) {
        self.index = load(&self.layout, &self.model, &self.records, live);
    }

    pub(crate) fn allow(&mut self, matches: impl FnMut(u32) -> bool) {
        self.allowed = Some(Arc::new(
            (0..self.vectors.len() as u32).map(matches).collect(),
        ));
    }

    pub(crate) fn search(&self, query: &[f32], limit: usize, effort: Option<usize>) -> Outcome {
        let junk_block = vec![1; self.layout.traversal_block_bytes()];
        let junk_vector = vec![f32::NAN; self.layout.dimension()];
        let mut search = match self.allowed.clone() {
            Some(allowed) => Search::filtered(&self.index, allowed, query, limit, effort),
            None => Search::new(&self.index, self.dead.clone(), query, limit, effort),
        };
        let (mut trace, mut refined) = (Trace::default(), Vec::new());
        loop {
            match search.step() {
                Step::Traverse(nodes) => {
                    trace.traversals.push(nodes.len());
                    let blocks = fetch(nodes, &self.blocks, &junk_block);
                    search.traversed(&self.index, &blocks);
                }
                Step::Refine(nodes) => {
                    trace.refinements.push(nodes.len());
                    refined = nodes.to_vec();
                    search.refined(&fetch(&refined, &self.vectors, &junk_vector));
                }
                Step::Done => break,
            }
        }
        let hits = search.into_hits();
        assert!(
            hits.iter()
                .all(|hit| refined[hit.refinement] == Some(hit.node))
        );
        assert!(hits.iter().all(|hit| self.is_in_scope(hit.node)));
        let (nodes, scores) = hits
            .iter()
            .map(|hit| (hit.node.0, hit.score.value()))
            .unzip();
        Outcome {
            nodes,
            scores,
            trace,
        }
    }

    fn is_in_scope(&self, node: NodeId) -> bool {
        match &self.allowed {
            Some(allowed) => allowed.contains(node),
            None => !self.dead.contains(node),
        }
    }

    /// A node's score, computed the plain way.
    pub(crate) fn true_score(&self, query: &[f32], node: u32) -> f64 {
        let pairs = query.iter().zip(&self.vectors[node as usize]);
        let pairs = pairs.map(|(&q, &x)| (f64::from(q), f64::from(x)));
        let sum = |term: fn(f64, f64) -> f64| pairs.clone().map(|(q, x)| term(q, x)).sum::<f64>();
        match self.layout.metric() {
            Metric::Euclid => sum(|q, x| (q - x) * (q - x)).sqrt(),
            Metric::Manhattan => sum(|q, x| (q - x).abs()),
            Metric::Dot => sum(|q, x| q * x),
            _ => sum(|q, x| q * x) / sum(|q, _| q * q).sqrt().max(f64::MIN_POSITIVE),
        }
    }

    /// The share of the true ten best that searches find.
    pub(crate) fn recall(&self, queries: &[Vec<f32>], effort: Option<usize>) -> f64 {
        let sign = if self.layout.metric().higher_is_better() {
            -1.0
        } else {
            1.0
        };
        let mut found = 0;
        for query in queries {
            let nodes = (0..self.vectors.len() as u32).filter(|&n| self.is_in_scope(NodeId(n)));
            let mut truth: Vec<_> = nodes
                .map(|n| (sign * self.true_score(query, n), n))
                .collect();
            truth.select_nth_unstable_by(9, |a, b| a.0.total_cmp(&b.0));
            let hits = self.search(query, 10, effort).nodes;
            found += truth[..10]
                .iter()
                .filter(|(_, node)| hits.contains(node))
                .count();
        }
        found as f64 / (10 * queries.len()) as f64
    }
}

pub(crate) fn slices(vectors: &[Vec<f32>]) -> Vec<&[f32]> {
    vectors.iter().map(Vec::as_slice).collect()
}

fn load(layout: &Layout, model: &[u8], records: &[Vec<u8>], live: impl Fn(u32) -> bool) -> Index {
    let mut loader = IndexLoader::new(layout, model).unwrap();
    for slot in 0..layout.capacity() {
        let record = records.get(slot as usize).filter(|_| live(slot));
        loader.push(record.map(Vec::as_slice)).unwrap();
    }
    loader.finish()
}

fn fetch<T: Copy>(nodes: &[Option<NodeId>], rows: &[Vec<T>], junk: &[T]) -> Vec<T> {
    let row = |node: &Option<NodeId>| node.map_or(junk, |node| &rows[node.0 as usize]);
    nodes.iter().flat_map(row).copied().collect()
}

/// Vectors near a random subspace of up to 12 dimensions, roughly as embeddings lie.
pub(crate) fn embeddings(seed: u64, count: usize, dimension: usize) -> Vec<Vec<f32>> {
    let mut rng = StdRng::seed_from_u64(seed);
    let mut draw = |len| {
        (0..len)
            .map(|_| rng.random_range(-1.0..1.0))
            .collect::<Vec<f32>>()
    };
    let basis: Vec<_> = (0..dimension).map(|_| draw(12)).collect();
    let vector = |_| {
        let (weights, noise) = (draw(12), draw(dimension));
        let mix = |row: &Vec<f32>| row.iter().zip(&weights).map(|(a, b)| a * b).sum::<f32>();
        basis
            .iter()
            .zip(noise)
            .map(|(row, noise)| mix(row) + 0.2 * noise)
            .collect()
    };
    (0..count).map(vector).collect()
}

/// Points, and 50 more from the same source as queries.
pub(crate) fn points_and_queries(count: usize, dimension: usize) -> (Vec<Vec<f32>>, Vec<Vec<f32>>) {
    let mut points = embeddings(1, count + 50, dimension);
    let queries = points.split_off(count);
    (points, queries)
}

/// Heavy-tailed and then sparse points, with their queries. On both, the nearest by Manhattan
/// distance are often not the nearest by Euclidean.
pub(crate) fn skewed_points_and_queries(count: usize, dimension: usize) -> [[Vec<Vec<f32>>; 2]; 2] {
    let skews: [fn(f32, f32) -> f32; 2] = [
        |x, uniform| x + 0.3 * uniform.signum() / uniform.abs().max(1e-6).sqrt(),
        |x, uniform| (x + uniform - 1.0).max(0.0),
    ];
    let mut rng = StdRng::seed_from_u64(2);
    skews.map(|skew| {
        let (mut points, mut queries) = points_and_queries(count, dimension);
        for component in points.iter_mut().chain(&mut queries).flatten() {
            *component = skew(*component, rng.random_range(-1.0..1.0));
        }
        [points, queries]
    })
}
