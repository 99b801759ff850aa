//! `sottovec import`.

use std::convert::Infallible;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::ValueEnum;
use clap::builder::RangedU64ValueParser;
use indicatif::ProgressBar;
use sottovec_client::api::{CollectionOptions, Distance, Profile};
use sottovec_client::{Client, PointFile};

use super::{BackendName, DaemonArguments, FileArguments, InsecureFlag, block_on, count};
use crate::gpu::ClientGpuFlag;
use crate::terminal::{self, printable};

const POLL_INTERVAL: Duration = Duration::from_millis(150);
const BAR_STEPS: u64 = 1000;

#[derive(clap::Args)]
pub(crate) struct Import {
    /// The collection to create
    name: String,

    /// The points: .npy, .parquet, .jsonl, .csv, .tsv, .fbin, .u8bin, .i8bin, .fvecs or .bvecs. A
    /// point's id is its row number, from 0, unless the file has ids
    file: PathBuf,

    /// A file with a JSON object on each line: the payload of the row with the same number
    #[arg(long, value_name = "FILE.jsonl")]
    payloads: Option<PathBuf>,

    /// Number the points by row, and keep the file's ids in their payloads
    #[arg(long)]
    no_ids: bool,

    #[command(flatten)]
    daemon: DaemonArguments,

    #[command(flatten)]
    _insecure: InsecureFlag,

    #[command(flatten)]
    gpu: ClientGpuFlag,

    /// How vectors are compared
    #[arg(long, value_enum, ignore_case = true, default_value = "cosine")]
    distance: DistanceName,

    /// Bytes of memory for each point's hint [default: chosen from the dimension]
    #[arg(long, value_name = "N", value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    hint_bytes: Option<usize>,

    /// On a cluster, how many of its shards hold the points [default: all]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    shards: Option<u32>,

    /// The shape of the index and the ORAMs, or a cryptographic backend's parameters
    #[arg(long, value_enum, default_value = "default")]
    profile: ProfileName,

    /// How the collection is hidden. Under all but oblivious, its keys are kept in SOTTOVEC_HOME
    #[arg(long, value_enum, default_value = "oblivious")]
    backend: BackendName,

    /// The noise of the sap backend: more hides more and finds less [default: from the dimension]
    #[arg(long, value_name = "B", allow_negative_numbers = true)]
    beta: Option<f64>,

    /// Leave the answers of the emvp or bntm backend unchecked. This takes --insecure
    #[arg(long)]
    no_verify: bool,

    #[command(flatten)]
    reading: FileArguments,
}

#[derive(Clone, Copy, ValueEnum)]
enum DistanceName {
    Cosine,
    Euclid,
    Dot,
    Manhattan,
}

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum ProfileName {
    #[value(alias = "hardened")]
    Default,
    Paper,
}

impl Import {
    pub(crate) fn run(mut self) -> Result<()> {
        self.daemon.equip(&self.gpu)?;
        let started = Instant::now();
        let file = (self.reading).open_points(&self.file, self.no_ids, self.payloads.as_deref())?;
        let (client, options) = (&self.daemon.client, self.options());
        block_on(async {
            with_progress(client, &self.name, &file, &options).await?;
            // The import has succeeded, whatever becomes of this.
            if let Ok(points) = client.count(&self.name).await
                && points < file.rows()
            {
                terminal::print_note(&format!(
                    "ids repeat, and the last row of each counts, which leaves {}; pass --no-ids \
                     to keep every row",
                    count(points, "point", "points"),
                ));
            }
            Ok(())
        })?;
        if let Some(warning) = self.backend.warning() {
            terminal::print_note(warning);
        }
        terminal::print(|out| {
            writeln!(
                out,
                "imported {} of dimension {} into {:?} in {:.1} s",
                count(file.rows(), "vector", "vectors"),
                file.dimension(),
                self.name,
                started.elapsed().as_secs_f64(),
            )
        })
    }

    fn options(&self) -> CollectionOptions {
        let mut options = CollectionOptions::new(match self.distance {
            DistanceName::Cosine => Distance::Cosine,
            DistanceName::Euclid => Distance::Euclid,
            DistanceName::Dot => Distance::Dot,
            DistanceName::Manhattan => Distance::Manhattan,
        });
        (options.hint_bytes, options.shards) = (self.hint_bytes, self.shards);
        (options.backend, options.beta) = (self.backend.0, self.beta);
        options.unverified = self.no_verify;
        options.profile = match self.profile {
            ProfileName::Default => Profile::Default,
            ProfileName::Paper => Profile::Paper,
        };
        options
    }
}

/// Imports, and on a terminal shows how far the daemon has come.
pub(super) async fn with_progress(
    client: &Client,
    name: &str,
    file: &PointFile,
    options: &CollectionOptions,
) -> Result<()> {
    if options.backend.is_some() {
        let _spinner = terminal::spinner("clustering and encrypting");
        return Ok(client.import(name, file, options).await?);
    }
    let bar = terminal::progress_bar("waiting", BAR_STEPS);
    tokio::select! {
        imported = client.import(name, file, options) => Ok(imported?),
        never = follow(client, name, &bar), if !bar.is_hidden() => match never {},
    }
}

async fn follow(client: &Client, name: &str, bar: &ProgressBar) -> Infallible {
    loop {
        tokio::time::sleep(POLL_INTERVAL).await;
        // If the daemon is in trouble, the import itself will say so.
        if let Ok(Some(progress)) = client.import_progress(name).await {
            bar.set_message(printable(&progress.stage));
            bar.set_position((progress.fraction * BAR_STEPS as f32) as u64);
        }
    }
}
