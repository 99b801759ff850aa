//! One configuration of the daemon, with a volume of its own.

use std::path::Path;

use anyhow::{Result, ensure};
use sottovec_client::api::CollectionOptions;

use crate::daemon::{Daemon, ImportCost};
use crate::dataset::{Dataset, LIMIT};
use crate::machine::Cores;
use crate::meter::Pass;

const EFFORT_MAX: usize = 4096;

pub(super) struct Contender<'a> {
    pub(super) name: &'static str,
    /// `None` if the volume is from an earlier run.
    pub(super) import: Option<ImportCost>,
    pub(super) daemon: Daemon,
    dataset: &'a Dataset,
}

impl<'a> Contender<'a> {
    /// Imports the data set unless `home` has it, then starts a daemon afresh.
    pub(super) async fn prepare(
        name: &'static str,
        options: &CollectionOptions,
        dataset: &'a Dataset,
        home: &Path,
        cores: &Cores,
    ) -> Result<Self> {
        let (mut daemon, mut import) = (Daemon::start(home, Some(cores), &[]).await?, None);
        if daemon.client.collections().await?.is_empty() {
            eprintln!("{name}: importing");
            import = Some(daemon.import(&dataset.base, options).await?);
            drop(daemon);
            daemon = Daemon::start(home, Some(cores), &[]).await?;
        }
        Ok(Self {
            name,
            import,
            daemon,
            dataset,
        })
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
        let pass = self.dataset.pass(&self.daemon, effort).await?;
        eprintln!(
            "{}: effort {effort:?}, recall {:.4}, {:.0}/s",
            self.name, pass.recall, pass.per_second
        );
        Ok(pass)
    }
}
