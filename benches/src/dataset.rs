//! A data set, and a pass over its queries.

use std::ops::Range;
use std::path::Path;

use anyhow::{Result, ensure};
use rayon::prelude::*;
use sottovec_annsearch::Metric;
use sottovec_client::api::{CollectionOptions, Hit, Payload, Point, PointId, Query};
use sottovec_client::{Client, PointFile, Truth, Vectors, recall};

use crate::daemon::{COLLECTION, Daemon};
use crate::meter::{Meter, Pass};

pub(crate) const LIMIT: usize = 10;
const EFFORT_MAX: usize = 4096;

/// A set that `datasets/make-datasets` made.
pub(crate) struct Dataset {
    pub(crate) base: Vectors,
    pub(crate) queries: Vectors,
    /// For each query, the nearest rows, best first.
    truth: Vec<Vec<u32>>,
}

impl Dataset {
    pub(crate) fn open(folder: &Path) -> Result<Self> {
        let truth = Truth::open(folder.join("truth.ibin"))?;
        let dataset = Self {
            base: Vectors::open(folder.join("base.fbin"))?,
            queries: Vectors::open(folder.join("queries.fbin"))?,
            truth: (0..truth.rows()).map(|row| truth.row(row)).collect(),
        };
        ensure!(
            truth.rows() == dataset.queries.rows(),
            "the truth is of other queries"
        );
        Ok(dataset)
    }

    /// Finds the truth by brute force.
    pub(crate) fn new(base: Vectors, queries: Vectors, metric: Metric) -> Self {
        let prepared = |vectors: &Vectors| {
            let mut rows = Vec::from_iter((0..vectors.rows()).map(|row| vectors.row(row)));
            rows.iter_mut().for_each(|row| metric.prepare(row));
            rows
        };
        let rows = prepared(&base);
        let nearest = |query: Vec<f32>| {
            let scores = rows.iter().map(|row| metric.score(row, &query));
            let mut ranked = Vec::from_iter(scores.zip(0..));
            if ranked.len() > LIMIT {
                ranked.select_nth_unstable(LIMIT);
                ranked.truncate(LIMIT);
            }
            ranked.sort_unstable();
            ranked.iter().map(|&(_, row)| row).collect()
        };
        Self {
            truth: prepared(&queries).into_par_iter().map(nearest).collect(),
            base,
            queries,
        }
    }

    /// A row, with the id that an import gives it.
    pub(crate) fn point(&self, row: usize) -> Point {
        Point::new(PointId::Integer(row as u64), self.base.row(row))
    }

    pub(crate) async fn pass(&self, daemon: &Daemon, effort: Option<usize>) -> Result<Pass> {
        let (mut meter, mut recalls) = (Meter::start(daemon)?, 0.0);
        for row in 0..self.queries.rows() {
            let mut query = Query::new(self.queries.row(row), LIMIT);
            query.effort = effort;
            let hits = meter.time(daemon.client.query(COLLECTION, &query)).await?;
            recalls += self.recall(row, &hits);
        }
        meter.pass(recalls)
    }

    /// Of the hits for the query in this row.
    pub(crate) fn recall(&self, row: usize, hits: &[Hit]) -> f64 {
        self.recall_of_ids(row, hits.iter().map(|hit| hit.id))
    }

    pub(crate) fn recall_of_ids(&self, row: usize, ids: impl IntoIterator<Item = PointId>) -> f64 {
        let found = ids.into_iter().filter_map(PointId::as_integer);
        recall(found, &self.truth[row], LIMIT)
    }
}

/// The least effort, to within 3%, that reaches `recall`.
pub(crate) async fn least_effort(
    recall: f64,
    recall_at: impl AsyncFn(usize) -> Result<f64>,
) -> Result<usize> {
    let (mut too_low, mut enough) = (LIMIT - 1, 2 * LIMIT);
    while recall_at(enough).await? < recall {
        ensure!(enough < EFFORT_MAX, "no effort reached that recall");
        (too_low, enough) = (enough, 2 * enough);
    }
    while enough - too_low > (enough / 32).max(1) {
        let effort = too_low.midpoint(enough);
        if recall_at(effort).await? < recall {
            too_low = effort;
        } else {
            enough = effort;
        }
    }
    Ok(enough)
}

pub(crate) fn first_rows(vectors: &Vectors, rows: usize) -> Result<Vectors> {
    joined(vectors, rows, vectors.dimension())
}

/// Vectors of any dimension. Each is as many successive rows as that takes, end to end and cut to
/// length. No row is used twice.
pub(crate) fn joined(vectors: &Vectors, rows: usize, dimension: usize) -> Result<Vectors> {
    let parts = dimension.div_ceil(vectors.dimension());
    let available = vectors.rows() / parts;
    ensure!(
        rows <= available,
        "the data set makes only {available} vectors of {dimension} dimensions, not {rows}"
    );
    let join = |row: usize| {
        let parts = (row * parts..).flat_map(|part| vectors.row(part));
        parts.take(dimension).collect()
    };
    mapped(&encode_fbin(dimension, (0..rows).map(join)))
}

fn mapped(fbin: &[u8]) -> Result<Vectors> {
    // The mapping outlives the file's name.
    let file = tempfile::Builder::new().suffix(".fbin").tempfile()?;
    std::fs::write(&file, fbin)?;
    Ok(Vectors::open(file.path())?)
}

/// Some rows, as the bytes of an `.fbin` file.
pub(crate) fn fbin(vectors: &Vectors, rows: Range<usize>) -> Vec<u8> {
    encode_fbin(vectors.dimension(), rows.map(|row| vectors.row(row)))
}

fn encode_fbin(dimension: usize, rows: impl ExactSizeIterator<Item = Vec<f32>>) -> Vec<u8> {
    let header = [rows.len(), dimension].map(|count| (count as u32).to_le_bytes());
    let mut bytes = header.concat();
    for row in rows {
        bytes.extend(row.into_iter().flat_map(f32::to_le_bytes));
    }
    bytes
}

/// Imports some rows, with ids from 0 and perhaps a payload for each.
pub(crate) async fn import_rows(
    client: &Client,
    vectors: &Vectors,
    rows: Range<usize>,
    payloads: Option<&[Payload]>,
    options: &CollectionOptions,
) -> Result<()> {
    let mut lines = Vec::new();
    for payload in payloads.unwrap_or_default() {
        serde_json::to_writer(&mut lines, payload)?;
        lines.push(b'\n');
    }
    let lines = payloads.is_some().then_some(lines);
    let points = PointFile::from_bytes("rows.fbin", fbin(vectors, rows), lines)?;
    Ok(client.import(COLLECTION, &points, options).await?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pairs(rows: &[[f32; 2]]) -> Vectors {
        mapped(&encode_fbin(2, rows.iter().map(Vec::from))).unwrap()
    }

    #[test]
    fn joining_cuts_to_length_and_uses_no_row_twice() {
        let vectors = pairs(&[[1.0, 2.0], [3.0, 4.0], [5.0, 6.0], [7.0, 8.0], [9.0, 0.0]]);
        let long = joined(&vectors, 2, 3).unwrap();
        assert_eq!([long.row(0), long.row(1)], [[1., 2., 3.], [5., 6., 7.]]);
        assert!(joined(&vectors, 3, 3).is_err());
    }

    #[test]
    fn the_truth_follows_the_metric() {
        let base = pairs(&[[9.0, 0.0], [1.0, 1.0], [0.0, 2.0]]);
        let truth = |metric| Dataset::new(base.clone(), pairs(&[[1.0, 0.0]]), metric).truth;
        assert_eq!(truth(Metric::Cosine), [[0, 1, 2]]);
        assert_eq!(truth(Metric::Euclid), [[1, 2, 0]]);
    }
}
