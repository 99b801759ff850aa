//! How costs grow from a tenth of a data set to all of it, and what a small memory budget changes.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use tempfile::TempDir;

use crate::daemon::{Daemon, ImportCost};
use crate::dataset::{Dataset, first_rows};
use crate::meter::Pass;
use crate::report::{self, megabytes, quantile};
use crate::setup::Setup;

const ROUNDS: usize = 5;

#[derive(clap::Args)]
pub(crate) struct Options {
    #[command(flatten)]
    setup: Setup,
    /// The small budget.
    #[arg(long, value_name = "SIZE", default_value = "256MiB")]
    memory: String,
}

/// One volume, and what was measured on it.
struct Case<'a> {
    name: String,
    flags: Vec<&'a str>,
    home: TempDir,
    import: ImportCost,
    start_seconds: Vec<f64>,
    passes: Vec<Pass>,
    peak_resident_bytes: u64,
    resident_bytes: u64,
}

/// The daemon and the client share all the cores.
pub(crate) async fn run(options: &Options) -> Result<()> {
    let (setup, dataset) = (&options.setup, Dataset::open(&options.setup.data)?);
    let tenth = first_rows(&dataset.base, dataset.base.rows() / 10)?;
    let budget = ["--memory", &options.memory];
    let mut cases = Vec::new();
    for (vectors, flags) in [
        (&tenth, &[][..]),
        (&dataset.base, &[]),
        (&dataset.base, &budget),
    ] {
        let home = setup.temporary_folder()?;
        let daemon = Daemon::start(home.path(), None, flags).await?;
        cases.push(Case {
            name: format!("{} {}", vectors.rows(), flags.join(" ")),
            flags: flags.into(),
            import: daemon.import(vectors, &setup.collection_options()).await?,
            home,
            start_seconds: Vec::new(),
            passes: Vec::new(),
            peak_resident_bytes: 0,
            resident_bytes: 0,
        });
    }

    let (snapshot_bytes, mut copy_seconds) = (snapshot_bytes(&cases[1]).await?, Vec::new());
    for _ in 0..ROUNDS {
        for case in &mut cases {
            let daemon = Daemon::start(case.home.path(), None, &case.flags).await?;
            case.start_seconds.push(daemon.start_seconds);
            case.passes.push(dataset.pass(&daemon, None).await?);
            case.resident_bytes = daemon.process().resident_bytes()?;
            case.peak_resident_bytes = daemon.process().peak_resident_bytes()?;
        }
        copy_seconds.push(copy_directly(cases[1].home.path(), snapshot_bytes)?);
    }
    report_cases(&cases);
    println!(
        "\nAn O_DIRECT copy of the snapshot's {} MB takes {:.2} s. A restart takes {} that.",
        megabytes(snapshot_bytes),
        quantile(copy_seconds.iter().copied(), 0.5),
        report::ratio(&cases[1].start_seconds, &copy_seconds),
    );
    Ok(())
}

/// A backup of a collection with no log is its snapshot and a few pages.
async fn snapshot_bytes(case: &Case<'_>) -> Result<u64> {
    let daemon = Daemon::start(case.home.path(), None, &[]).await?;
    let backup = tempfile::tempfile_in(case.home.path())?;
    daemon.client.backup(&backup).await?;
    Ok(backup.metadata()?.len())
}

/// The seconds that `dd` takes to copy the start of the volume, where the snapshot lies.
fn copy_directly(home: &Path, bytes: u64) -> Result<f64> {
    let mut dd = Command::new("dd");
    dd.args([
        "if=volume",
        "of=copy",
        "iflag=direct",
        "oflag=direct",
        "bs=1M",
        "status=none",
    ]);
    let started = Instant::now();
    let status = (dd.arg(format!("count={}", bytes >> 20)).current_dir(home)).status()?;
    let seconds = started.elapsed().as_secs_f64();
    ensure!(status.success(), "dd failed");
    std::fs::remove_file(home.join("copy"))?;
    Ok(seconds)
}

fn report_cases(cases: &[Case<'_>]) {
    report::header(&[
        "Points",
        "Import s",
        "Import peak MB",
        "Restart s",
        "Restart peak MB",
        "Resident MB",
        "Search ms",
        "Recall@10",
    ]);
    for (index, case) in cases.iter().enumerate() {
        let median = |measure: fn(&Pass) -> f64| quantile(case.passes.iter().map(measure), 0.5);
        // The truth is of the whole set.
        let recall = (index > 0).then(|| format!("{:.3}", median(|pass| pass.recall)));
        report::row(&[
            &case.name.trim(),
            &format!("{:.1}", case.import.wall_seconds),
            &megabytes(case.import.peak_resident_bytes),
            &format!("{:.2}", quantile(case.start_seconds.iter().copied(), 0.5)),
            &megabytes(case.peak_resident_bytes),
            &megabytes(case.resident_bytes),
            &format!("{:.2}", median(|pass| 1e3 / pass.per_second)),
            &recall.unwrap_or_default(),
        ]);
    }
}
