//! Recall under filters, and the times of requests with payloads, behind ORAM.

mod corpus;
mod recall;
mod requests;

use std::num::NonZeroUsize;

use anyhow::{Result, ensure};

use self::corpus::Corpus;
use crate::daemon::{COLLECTION, Daemon};
use crate::dataset::{Dataset, import_rows};
use crate::meter::timed;
use crate::report::megabytes;
use crate::setup::Setup;

#[derive(clap::Args)]
pub(crate) struct Options {
    #[command(flatten)]
    setup: Setup,
    /// Import only the first so many points.
    #[arg(long)]
    points: Option<NonZeroUsize>,
    /// Queries in a pass.
    #[arg(long, default_value = "1000")]
    queries: NonZeroUsize,
    /// Passes that each filter gets, in turns.
    #[arg(long, default_value = "3")]
    rounds: NonZeroUsize,
    /// How often each timed request is made after its first time.
    #[arg(long, default_value = "9")]
    repeats: NonZeroUsize,
}

/// The daemon and the client share all the cores. One request is in flight at a time.
pub(crate) async fn run(options: &Options) -> Result<()> {
    let (setup, dataset) = (&options.setup, Dataset::open(&options.setup.data)?);
    let rows = (options.points.map_or(usize::MAX, usize::from)).min(dataset.base.rows());
    let corpus = Corpus::read(setup, &dataset.base, rows)?;
    let queries: Vec<_> = (0..dataset.queries.rows().min(options.queries.get()))
        .map(|row| dataset.queries.row(row))
        .collect();

    let home = setup.temporary_folder()?;
    let daemon = Daemon::start(home.path(), None, &["--resident-limit", "0"]).await?;
    let (client, settings) = (&daemon.client, setup.collection_options());
    let import = import_rows(
        client,
        &dataset.base,
        0..rows,
        Some(corpus.payloads()),
        &settings,
    );
    let (imported, import_seconds) = timed(import).await;
    imported?;
    let info = client.collection_info(COLLECTION).await?;
    ensure!(!info.is_resident, "the collection is not behind ORAM");
    println!(
        "{rows} points imported in {import_seconds:.1} s take {} MB of disk and {} MB of memory.",
        megabytes(daemon.disk_bytes()?),
        megabytes(daemon.process().resident_bytes()?),
    );

    recall::run(&daemon, &corpus, &queries, options.rounds.get()).await?;
    requests::run(&daemon, corpus, &queries, options.repeats.get()).await
}
