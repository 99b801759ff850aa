//! Many connections that read and write at once, with a flood of searches in the middle.
//!
//! Each connection owns some ids of every collection, and writes no others. So it knows what they
//! must hold, whatever the order in which the daemon takes the connections.

mod model;
mod tally;
mod user;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::future::join_all;
use sottovec_client::api::{CollectionOptions, Distance};

use self::model::{DIMENSION, Model};
use self::tally::{PERIODS, Tally};
use self::user::User;
use crate::daemon::Daemon;
use crate::machine;
use crate::report::{self, megabytes};

const RESIDENT_COLLECTIONS: usize = 4;
/// The collection behind ORAM is this many times as large as each of the others.
const SIZE_RATIO: usize = 16;
/// The periods before and after it show whether the daemon recovers.
const FLOODED_PERIOD: usize = PERIODS / 2;
const PAUSE_BETWEEN_SAMPLES: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub(crate) struct Options {
    /// A folder on the disk to measure.
    work: PathBuf,
    /// The length of the run, which is reported in five periods.
    #[arg(long, default_value_t = 300, value_parser = clap::value_parser!(u64).range(1..))]
    seconds: u64,
    /// Connections that read and write throughout.
    #[arg(long, default_value = "256")]
    connections: NonZeroUsize,
    /// Connections that search in the third period. A collection queues 1,024 reads.
    #[arg(long, default_value_t = 1280)]
    flood: usize,
    /// The ids of the collection behind ORAM.
    #[arg(long, default_value_t = 30_000, value_parser = clap::value_parser!(u32).range(8000..))]
    points: u32,
    /// The daemon's budget.
    #[arg(long, value_name = "SIZE", default_value = "256MiB")]
    memory: String,
}

/// The daemon and the clients share all the cores. Each connection has one request in flight.
pub(crate) async fn run(options: &Options) -> Result<()> {
    let (points, owners) = (options.points as usize, options.connections.get());
    ensure!(
        owners <= points / SIZE_RATIO,
        "each connection needs ids of its own; raise --points"
    );
    machine::allow_many_connections()?;
    std::fs::create_dir_all(&options.work)?;
    let home = tempfile::tempdir_in(&options.work)?;
    let resident_limit = (points * DIMENSION * 4).to_string();
    let flags = [
        "--memory",
        &options.memory,
        "--resident-limit",
        &resident_limit,
    ];
    let daemon = Daemon::start(home.path(), None, &flags).await?;

    let small = |number| Model::new(format!("resident-{number}"), points / SIZE_RATIO, owners);
    let mut models = vec![Model::new("oblivious".into(), points, owners)];
    models.extend((0..RESIDENT_COLLECTIONS).map(small));
    for (index, model) in models.iter().enumerate() {
        fill(&daemon, model, index > 0).await?;
    }

    let tally = Tally::start(Duration::from_secs(options.seconds));
    let user = |number| User::new(number, daemon.address, &models, &tally);
    let steady = join_all((0..owners).map(|number| user(number).work()));
    let flood =
        join_all((0..options.flood).map(|number| user(owners + number).flood(FLOODED_PERIOD)));
    let (_, _, watched) = tokio::join!(steady, flood, watch_memory(&daemon, &tally));
    tally.report();
    watched.context("the daemon has died")?;

    let (peak_bytes, [read_bytes, written_bytes]) = (
        daemon.process().peak_resident_bytes()?,
        daemon.process().disk_bytes()?,
    );
    let lost = count_lost(&daemon, &models).await?;
    // This kills it.
    drop(daemon);
    let daemon = Daemon::start(home.path(), None, &flags).await?;
    let lost_after_restart = count_lost(&daemon, &models).await?;

    report::header(&["Measure", "Value"]);
    for (name, value) in [
        ("memory budget", options.memory.clone()),
        ("memory at its peak, MB", megabytes(peak_bytes)),
        ("read from disk, MB", megabytes(read_bytes)),
        ("written to disk, MB", megabytes(written_bytes)),
        (
            "ids checked",
            models.iter().map(Model::ids).sum::<usize>().to_string(),
        ),
        ("writes lost at the end", lost.to_string()),
        (
            "writes lost after a kill and a restart",
            lost_after_restart.to_string(),
        ),
    ] {
        report::row(&[&name, &value]);
    }
    ensure!(lost + lost_after_restart == 0, "writes were lost");
    tally.check()
}

async fn fill(daemon: &Daemon, model: &Model, is_resident: bool) -> Result<()> {
    let (client, name) = (&daemon.client, &model.name);
    client
        .create_collection(name, DIMENSION, &CollectionOptions::new(Distance::Euclid))
        .await?;
    for ids in Vec::from_iter(0..model.ids()).chunks(1000) {
        let points = Vec::from_iter(ids.iter().filter_map(|&id| model.expected(id)));
        client.upsert(name, &points).await?;
    }
    client.compact(name).await?;
    let info = client.collection_info(name).await?;
    ensure!(
        info.is_resident == is_resident,
        "{name} is not held as its name says"
    );
    Ok(())
}

async fn watch_memory(daemon: &Daemon, tally: &Tally) -> Result<()> {
    while tally.period() < PERIODS {
        tally.note_memory(daemon.process().resident_bytes()?);
        tokio::time::sleep(PAUSE_BETWEEN_SAMPLES).await;
    }
    Ok(())
}

/// The ids that do not hold what their acknowledged writes left.
async fn count_lost(daemon: &Daemon, models: &[Model]) -> Result<usize> {
    let mut lost = 0;
    for model in models {
        lost += model.count_differences(&daemon.client).await?;
    }
    Ok(lost)
}
