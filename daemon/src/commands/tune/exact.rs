//! The exact best points for each query, from one pass over a collection.
//!
//! The daemon's exact search would make a pass for each query.

use anyhow::{Result, bail};
use rayon::prelude::*;
use sottovec_annsearch::{Metric, Score};
use sottovec_client::api::{CollectionInfo, Distance, Point, PointId};
use sottovec_client::{Client, Vectors};

use super::LIMIT;
use crate::commands::workload::Answer;
use crate::terminal;

/// The points that are scored at once stay in a core's cache.
const BATCH_COMPONENTS: usize = 64 << 10;

/// One query, and the best points for it so far.
pub(super) struct Best {
    query: Vec<f32>,
    metric: Metric,
    points: Vec<(Score, PointId)>,
}

pub(super) async fn scan(
    client: &Client,
    name: &str,
    info: &CollectionInfo,
    queries: &Vectors,
) -> Result<Vec<Best>> {
    let metric = match info.options.distance {
        Distance::Cosine => Metric::Cosine,
        Distance::Dot => Metric::Dot,
        Distance::Euclid => Metric::Euclid,
        Distance::Manhattan => Metric::Manhattan,
        other => bail!("a collection with the distance {other:?} cannot be tuned"),
    };
    let best = (0..queries.rows()).map(|row| Best::new(queries.row(row), metric));
    let mut best: Vec<_> = best.collect();

    let bar = terminal::progress_bar("scanning", info.points as u64);
    let mut score = |batch: &mut Vec<Point>| {
        best.par_iter_mut().for_each(|best| best.consider(batch));
        bar.inc(batch.len() as u64);
        batch.clear();
    };
    let mut batch = Vec::new();
    let exported = client.export_vectors(name, |row| {
        if row.vector.len() != queries.dimension() {
            return Err(std::io::Error::other(
                "the collection was replaced; tune it again",
            ));
        }
        batch.push(Point::new(row.id, row.vector.to_vec()));
        if batch.len() * queries.dimension() >= BATCH_COMPONENTS {
            score(&mut batch);
        }
        Ok(())
    });
    exported.await?;
    score(&mut batch);
    Ok(best)
}

impl Best {
    fn new(mut query: Vec<f32>, metric: Metric) -> Self {
        metric.prepare(&mut query);
        let points = Vec::with_capacity(LIMIT + 1);
        Self {
            query,
            metric,
            points,
        }
    }

    fn consider(&mut self, points: &[Point]) {
        for point in points {
            let score = self.metric.score(&self.query, point.vector());
            if (self.points.get(LIMIT - 1)).is_none_or(|(worst, _)| score < *worst) {
                let place = self.points.partition_point(|(other, _)| *other <= score);
                self.points.insert(place, (score, point.id));
                self.points.truncate(LIMIT);
            }
        }
    }

    pub(super) fn wanted(&self) -> usize {
        self.points.len()
    }

    /// A hit that ties with the last of the best is right too, since no search could choose better.
    pub(super) fn found_in(&self, answer: &Answer) -> usize {
        let is_right = |&(id, score): &(&PointId, &f32)| {
            (self.points.iter()).any(|(exact, best)| best == id || exact.value() == *score)
        };
        let right = answer.ids.iter().zip(&answer.scores).filter(is_right);
        right.count().min(self.wanted())
    }
}
