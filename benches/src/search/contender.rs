//! One configuration of the daemon, with a volume of its own.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Result, ensure};
use sottovec_client::api::{ImportOptions, Query};
use sottovec_client::{Truth, Vectors, recall};

use crate::daemon::Daemon;
use crate::machine::{self, Cores, Process};
use crate::report;

const COLLECTION: &str = "bench";
const LIMIT: usize = 10;
const EFFORT_MAX: usize = 4096;

/// A set that `datasets/make-datasets` made.
pub(super) struct Dataset {
    base: Vectors,
    queries: Vectors,
    truth: Truth,
}

impl Dataset {
    pub(super) fn open(folder: &Path) -> Result<Self> {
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
}

/// What an import cost. CPU time is the daemon's and the client's together.
pub(super) struct ImportCost {
    pub(super) wall_seconds: f64,
    pub(super) cpu_seconds: f64,
    pub(super) peak_resident_bytes: u64,
}

/// One pass over the queries, one at a time. Costs are for one search, evictions included.
#[derive(Clone, Copy)]
pub(super) struct Pass {
    pub(super) recall: f64,
    pub(super) per_second: f64,
    pub(super) p99_ms: f64,
    pub(super) cpu_ms: f64,
    pub(super) requests: Option<f64>,
    pub(super) read_bytes: f64,
    pub(super) written_bytes: f64,
}

pub(super) struct Contender<'a> {
    pub(super) name: &'static str,
    /// `None` if the volume is from an earlier run.
    pub(super) import: Option<ImportCost>,
    pub(super) restart_seconds: f64,
    pub(super) daemon: Daemon,
    dataset: &'a Dataset,
    home: PathBuf,
}

impl<'a> Contender<'a> {
    /// Imports the data set unless `home` has it, then starts a daemon afresh.
    pub(super) async fn prepare(
        name: &'static str,
        options: &ImportOptions,
        dataset: &'a Dataset,
        home: PathBuf,
        cores: &Cores,
    ) -> Result<Self> {
        let imported = home.join("imported");
        let mut import = None;
        if !imported.exists() {
            eprintln!("{name}: importing");
            let daemon = Daemon::start(cores, &home).await?;
            let cpu =
                || anyhow::Ok(daemon.process().cpu_seconds()? + Process::current().cpu_seconds()?);
            let (started, cpu_before) = (Instant::now(), cpu()?);
            daemon
                .client
                .import(COLLECTION, &dataset.base, options)
                .await?;
            import = Some(ImportCost {
                wall_seconds: started.elapsed().as_secs_f64(),
                cpu_seconds: cpu()? - cpu_before,
                peak_resident_bytes: daemon.process().peak_resident_bytes()?,
            });
            std::fs::write(imported, "")?;
        }
        let started = Instant::now();
        let daemon = Daemon::start(cores, &home).await?;
        let restart_seconds = started.elapsed().as_secs_f64();
        Ok(Self {
            name,
            import,
            restart_seconds,
            daemon,
            dataset,
            home,
        })
    }

    /// The disk that the volume takes now.
    pub(super) fn disk_bytes(&self) -> Result<u64> {
        let sizes = self
            .home
            .read_dir()?
            .map(|entry| Ok(entry?.metadata()?.blocks() * 512));
        sizes.sum()
    }

    /// The least effort, to within 3%, that reaches `recall`.
    pub(super) async fn tune(&self, recall: f64) -> Result<usize> {
        let (mut too_low, mut enough) = (LIMIT - 1, 2 * LIMIT);
        while self.pass(Some(enough)).await?.recall < recall {
            ensure!(
                enough < EFFORT_MAX,
                "{} did not reach that recall",
                self.name
            );
            (too_low, enough) = (enough, 2 * enough);
        }
        while enough - too_low > (enough / 32).max(1) {
            let effort = too_low.midpoint(enough);
            if self.pass(Some(effort)).await?.recall < recall {
                too_low = effort;
            } else {
                enough = effort;
            }
        }
        Ok(enough)
    }

    pub(super) async fn pass(&self, effort: Option<usize>) -> Result<Pass> {
        let Dataset { queries, truth, .. } = self.dataset;
        let process = self.daemon.process();
        let (cpu_before, [read_before, written_before]) =
            (process.cpu_seconds()?, process.disk_bytes()?);
        let requests_before = machine::disk_requests(&self.home);
        let (mut seconds, mut recalls) = (Vec::new(), 0.0);
        for row in 0..queries.rows() {
            let mut query = Query::new(queries.row(row), LIMIT);
            query.effort = effort;
            let started = Instant::now();
            let hits = self.daemon.client.query(COLLECTION, &query).await?;
            seconds.push(started.elapsed().as_secs_f64());
            let ids = hits.iter().filter_map(|hit| hit.id.as_integer());
            recalls += recall(ids, &truth.row(row), LIMIT);
        }
        let (count, [read, written]) = (queries.rows() as f64, process.disk_bytes()?);
        let requests = machine::disk_requests(&self.home).zip(requests_before);
        let pass = Pass {
            recall: recalls / count,
            per_second: count / seconds.iter().sum::<f64>(),
            p99_ms: 1e3 * report::quantile(seconds, 0.99),
            cpu_ms: 1e3 * (process.cpu_seconds()? - cpu_before) / count,
            requests: requests.map(|(after, before)| (after - before) as f64 / count),
            read_bytes: (read - read_before) as f64 / count,
            written_bytes: (written - written_before) as f64 / count,
        };
        eprintln!(
            "{}: effort {effort:?}, recall {:.4}, {:.0}/s",
            self.name, pass.recall, pass.per_second
        );
        Ok(pass)
    }
}
