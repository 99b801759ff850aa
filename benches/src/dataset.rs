//! A data set, and a pass over its queries.

use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use sottovec_client::api::{Point, PointId, Query};
use sottovec_client::{Truth, Vectors, recall};

use crate::daemon::{COLLECTION, Daemon};
use crate::{machine, report};

pub(crate) const LIMIT: usize = 10;

/// A set that `datasets/make-datasets` made.
pub(crate) struct Dataset {
    pub(crate) base: Vectors,
    pub(crate) queries: Vectors,
    truth: Truth,
}

/// One pass over the queries, one at a time. Costs are for one search, evictions included.
#[derive(Clone, Copy)]
pub(crate) struct Pass {
    pub(crate) recall: f64,
    pub(crate) per_second: f64,
    pub(crate) p99_ms: f64,
    pub(crate) cpu_ms: f64,
    pub(crate) requests: Option<f64>,
    pub(crate) read_bytes: f64,
    pub(crate) written_bytes: f64,
}

impl Dataset {
    pub(crate) fn open(folder: &Path) -> Result<Self> {
        let dataset = Self {
            base: Vectors::open(folder.join("base.fbin"))?,
            queries: Vectors::open(folder.join("queries.fbin"))?,
            truth: Truth::open(folder.join("truth.ibin"))?,
        };
        ensure!(
            dataset.truth.rows() == dataset.queries.rows(),
            "the truth is of other queries"
        );
        Ok(dataset)
    }

    /// A row, with the id that an import gives it.
    pub(crate) fn point(&self, row: usize) -> Point {
        Point::new(PointId::Integer(row as u64), self.base.row(row))
    }

    pub(crate) async fn pass(&self, daemon: &Daemon, effort: Option<usize>) -> Result<Pass> {
        let process = daemon.process();
        let (cpu_before, [read_before, written_before]) =
            (process.cpu_seconds()?, process.disk_bytes()?);
        let requests_before = machine::disk_requests(&daemon.home);
        let (mut seconds, mut recalls) = (Vec::new(), 0.0);
        for row in 0..self.queries.rows() {
            let mut query = Query::new(self.queries.row(row), LIMIT);
            query.effort = effort;
            let started = Instant::now();
            let hits = daemon.client.query(COLLECTION, &query).await?;
            seconds.push(started.elapsed().as_secs_f64());
            let ids = hits.iter().filter_map(|hit| hit.id.as_integer());
            recalls += recall(ids, &self.truth.row(row), LIMIT);
        }
        let (count, [read, written]) = (self.queries.rows() as f64, process.disk_bytes()?);
        let requests = machine::disk_requests(&daemon.home).zip(requests_before);
        Ok(Pass {
            recall: recalls / count,
            per_second: count / seconds.iter().sum::<f64>(),
            p99_ms: 1e3 * report::quantile(seconds, 0.99),
            cpu_ms: 1e3 * (process.cpu_seconds()? - cpu_before) / count,
            requests: requests.map(|(after, before)| (after - before) as f64 / count),
            read_bytes: (read - read_before) as f64 / count,
            written_bytes: (written - written_before) as f64 / count,
        })
    }
}
