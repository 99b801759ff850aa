//! A plain model of the collection, which gives the true answers.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use rand::prelude::*;
use serde_json::{Value, json};
use sottovec_client::Vectors;
use sottovec_client::api::{Filter, Payload, PointId};

use crate::setup::Setup;

/// The added field. It numbers the points in a random order, so a range matches an exact share.
const RANK: &str = "rank";

pub(super) struct Corpus {
    is_cosine: bool,
    vectors: Vec<Vec<f32>>,
    /// A deleted point's is empty.
    payloads: Vec<Payload>,
}

#[derive(Clone)]
pub(super) enum Condition {
    Any,
    Ranks(Range<u64>),
    Equals(&'static str, Value),
    /// The field has this word, which is in lower case.
    Text(&'static str, &'static str),
}

impl Corpus {
    pub(super) fn read(setup: &Setup, base: &Vectors, rows: usize) -> Result<Self> {
        let path = setup.data.join("payloads.jsonl");
        let text =
            std::fs::read_to_string(&path).with_context(|| format!("cannot read {path:?}"))?;
        let mut ranks = Vec::from_iter(0..rows);
        ranks.shuffle(&mut StdRng::seed_from_u64(1));
        let mut corpus = Self {
            is_cosine: setup.cosine,
            vectors: Vec::new(),
            payloads: Vec::new(),
        };
        for (row, (line, rank)) in text.lines().zip(ranks).enumerate() {
            let mut payload: Payload = serde_json::from_str(line)?;
            payload.insert(RANK.into(), rank.into());
            corpus.payloads.push(payload);
            corpus.vectors.push(corpus.prepared(base.row(row)));
        }
        ensure!(corpus.rows() == rows, "{path:?} has too few lines");
        Ok(corpus)
    }

    /// The points that were imported, deleted ones included.
    pub(super) fn rows(&self) -> usize {
        self.payloads.len()
    }

    pub(super) fn payloads(&self) -> &[Payload] {
        &self.payloads
    }

    pub(super) fn vector(&self, row: usize) -> &[f32] {
        &self.vectors[row]
    }

    /// The row of a point that the daemon returned under this condition.
    pub(super) fn row_of(&self, id: PointId, condition: &Condition) -> Result<usize> {
        let row = id.as_integer().map(|id| id as usize);
        row.filter(|&row| {
            self.payloads
                .get(row)
                .is_some_and(|payload| condition.holds(payload))
        })
        .with_context(|| format!("point {id} does not match {}", condition.filter()))
    }

    pub(super) fn matching(&self, condition: &Condition) -> Vec<usize> {
        (0..self.rows())
            .filter(|&row| condition.holds(&self.payloads[row]))
            .collect()
    }

    /// Matches the points that share this field's value with a random one. So a common value is
    /// drawn more often, as it is by users.
    pub(super) fn like_a_random_point(
        &self,
        key: &'static str,
        rng: &mut StdRng,
    ) -> Result<Condition> {
        let start = rng.random_range(0..self.rows());
        let mut payloads = self.payloads[start..].iter().chain(&self.payloads);
        let value = payloads.find_map(|payload| payload.get(key));
        let value = value.with_context(|| format!("no point has a {key}"))?;
        Ok(Condition::Equals(key, value.clone()))
    }

    /// Matches a random share of the points. Each `turn` takes other points, while there are any.
    pub(super) fn share(&self, share: f64, turn: usize) -> Condition {
        let count = (share * self.rows() as f64).ceil() as u64;
        Condition::Ranks(turn as u64 * count..(turn as u64 + 1) * count)
    }

    /// The squared distance to each row. Among unit vectors, that orders them as the cosine does.
    pub(super) fn distances(&self, query: &[f32]) -> Vec<f32> {
        let query = self.prepared(query.into());
        self.vectors
            .iter()
            .map(|vector| squared_distance(&query, vector))
            .collect()
    }

    pub(super) fn set(&mut self, row: usize, key: &str, value: Value) {
        self.payloads[row].insert(key.into(), value);
    }

    pub(super) fn delete(&mut self, row: usize) {
        self.payloads[row].clear();
    }

    fn prepared(&self, mut vector: Vec<f32>) -> Vec<f32> {
        let length = vector.iter().map(|x| x * x).sum::<f32>().sqrt();
        if self.is_cosine && length > 0.0 {
            vector.iter_mut().for_each(|x| *x /= length);
        }
        vector
    }
}

impl Condition {
    pub(super) fn filter(&self) -> Filter {
        let condition = match self {
            Self::Any => return Value::Null,
            Self::Ranks(ranks) => {
                json!({"key": RANK, "range": {"gte": ranks.start, "lt": ranks.end}})
            }
            Self::Equals(key, value) => json!({"key": key, "match": {"value": value}}),
            Self::Text(key, word) => json!({"key": key, "match": {"text": word}}),
        };
        json!({"must": [condition]})
    }

    pub(super) fn optional_filter(&self) -> Option<Filter> {
        Some(self.filter()).filter(|filter| !filter.is_null())
    }

    fn holds(&self, payload: &Payload) -> bool {
        match self {
            Self::Any => !payload.is_empty(),
            Self::Ranks(ranks) => (payload.get(RANK).and_then(Value::as_u64))
                .is_some_and(|rank| ranks.contains(&rank)),
            Self::Equals(key, value) => payload.get(*key) == Some(value),
            Self::Text(key, word) => {
                let text = payload
                    .get(*key)
                    .and_then(Value::as_str)
                    .unwrap_or_default();
                text.split(|c: char| !c.is_alphanumeric())
                    .any(|found| found.eq_ignore_ascii_case(word))
            }
        }
    }
}

/// The nearest `limit` of `rows`, best first.
pub(super) fn nearest(distances: &[f32], rows: &[usize], limit: usize) -> Vec<u32> {
    let order = |a: &usize, b: &usize| distances[*a].total_cmp(&distances[*b]);
    let mut rows = rows.to_vec();
    if rows.len() > limit {
        rows.select_nth_unstable_by(limit, order);
        rows.truncate(limit);
    }
    rows.sort_by(order);
    rows.into_iter().map(|row| row as u32).collect()
}

/// Summed in lanes, so that the compiler can use SIMD.
pub(super) fn squared_distance(a: &[f32], b: &[f32]) -> f32 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<16>(), b.as_chunks::<16>());
    let mut sums = [0.0; 16];
    for (a, b) in a.iter().zip(b) {
        for lane in 0..16 {
            sums[lane] += (a[lane] - b[lane]) * (a[lane] - b[lane]);
        }
    }
    let rest = a_rest.iter().zip(b_rest).map(|(a, b)| (a - b) * (a - b));
    sums.into_iter().chain(rest).sum()
}
