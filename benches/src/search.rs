//! The whole product on one core, through HTTP, one search at a time, beside its baselines.

mod contender;

use std::path::PathBuf;

use anyhow::Result;
use sottovec_client::api::{CollectionOptions, Profile};

use self::contender::Contender;
use crate::dataset::Dataset;
use crate::diskann::{self, Peer};
use crate::machine::Cores;
use crate::meter::{Cost, Pass};
use crate::report::{self, megabytes};
use crate::setup::Setup;

#[derive(clap::Args)]
pub(crate) struct Options {
    #[command(flatten)]
    setup: Setup,
    /// The recall@10 at which speeds are compared.
    #[arg(long, default_value_t = 0.9)]
    recall: f64,
    /// Also measure the paper's profile, with 8-byte hints and with the default ones.
    #[arg(long)]
    paper: bool,
    /// Also measure DiskANN, through a Python that has diskannpy.
    #[arg(long, value_name = "PYTHON")]
    diskann: Option<PathBuf>,
    /// Passes over the queries that each side gets, in turns.
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
}

/// One row of the table of searches: a setting, and its passes.
struct Line {
    name: String,
    effort: String,
    passes: Vec<Pass>,
}

pub(crate) async fn run(options: &Options) -> Result<()> {
    let (cores, setup) = (&Cores::claim()?, &options.setup);
    let (dataset, work) = (Dataset::open(&setup.data)?, setup.folder()?);

    let mut contenders = Vec::new();
    for (name, folder, import) in configurations(options) {
        contenders
            .push(Contender::prepare(name, &import, &dataset, &work.join(folder), cores).await?);
    }
    let mut settings = Vec::new();
    for contender in &contenders {
        settings.push((contender, Some(contender.tune(options.recall).await?)));
    }
    settings.push((&contenders[0], None));
    let mut lines: Vec<Line> = settings
        .iter()
        .map(|(contender, effort)| Line {
            name: contender.name.into(),
            effort: effort.map_or("its default".into(), |effort| effort.to_string()),
            passes: Vec::new(),
        })
        .collect();

    let index = work.join("diskann");
    let peer_is_new = !index.exists();
    let peer = options.diskann.as_ref().map(|python| Peer {
        cores,
        python,
        data: &setup.data,
        index,
    });
    let tuned_peer = peer
        .as_ref()
        .map(|peer| peer.tune(options.recall))
        .transpose()?;
    let mut peer_passes = Vec::new();
    for _ in 0..options.rounds {
        for (line, (contender, effort)) in lines.iter_mut().zip(&settings) {
            line.passes.push(contender.pass(*effort).await?);
        }
        if let Some((peer, (_, setting))) = peer.as_ref().zip(tuned_peer.as_ref()) {
            peer_passes.push(peer.measure(setting)?.into());
        }
    }

    println!(
        "{}, compared at recall@10 {}",
        setup.data.display(),
        options.recall
    );
    report_footprints(&contenders)?;
    if let Some((build, setting)) = tuned_peer {
        let name = format!("DiskANN, {} B hints", diskann::HINT_BYTES);
        let fresh = |text: String| if peer_is_new { text } else { String::new() };
        report::row(&[
            &name,
            &fresh(format!("{:.0}", build.cpu_s)),
            &fresh(format!("{:.0}", build.wall_s)),
            &fresh(megabytes(build.peak_rss_bytes)),
            &"",
            &megabytes(setting.rss_bytes),
            &"",
            &megabytes(build.disk_index_bytes),
        ]);
        let effort = format!("list {}, beam {}", setting.list, setting.beam);
        lines.push(Line {
            name,
            effort,
            passes: peer_passes,
        });
    }
    report_searches(&lines);
    Ok(())
}

/// Each configuration's name, folder and settings. The first is the one that is judged.
fn configurations(options: &Options) -> Vec<(&'static str, &'static str, CollectionOptions)> {
    let default = options.setup.collection_options();
    let mut configurations = vec![("default", "default", default.clone())];
    if options.paper {
        for (name, folder, hint_bytes) in [
            ("paper, 8 B hints", "paper-8", Some(8)),
            ("paper, default hints", "paper", None),
        ] {
            let mut paper = default.clone();
            (paper.profile, paper.hint_bytes) = (Profile::Paper, hint_bytes);
            configurations.push((name, folder, paper));
        }
    }
    configurations
}

/// Memory is measured last, after the restart and all the searches.
fn report_footprints(contenders: &[Contender<'_>]) -> Result<()> {
    report::header(&[
        "Index",
        "Import CPU s",
        "Import s",
        "Import peak MB",
        "Restart s",
        "Resident MB",
        "Peak since restart MB",
        "Disk MB",
    ]);
    for contender in contenders {
        let (import, process) = (contender.import.as_ref(), contender.daemon.process());
        report::row(&[
            &contender.name,
            &import.map_or(String::new(), |cost| format!("{:.0}", cost.cpu_seconds)),
            &import.map_or(String::new(), |cost| format!("{:.0}", cost.wall_seconds)),
            &import.map_or(String::new(), |cost| megabytes(cost.peak_resident_bytes)),
            &format!("{:.1}", contender.daemon.start_seconds),
            &megabytes(process.resident_bytes()?),
            &megabytes(process.peak_resident_bytes()?),
            &megabytes(contender.daemon.disk_bytes()?),
        ]);
    }
    Ok(())
}

fn report_searches(lines: &[Line]) {
    Cost::header(&[
        "Index",
        "Effort",
        "Recall@10",
        "Searches/s",
        "First row is",
        "p99 ms",
    ]);
    let rates = |line: &Line| {
        line.passes
            .iter()
            .map(|pass| pass.per_second)
            .collect::<Vec<_>>()
    };
    for line in lines {
        let median =
            |measure: fn(&Pass) -> f64| report::quantile(line.passes.iter().map(measure), 0.5);
        report::row(&[
            &line.name,
            &line.effort,
            &format!("{:.3}", median(|pass| pass.recall)),
            &report::spread(&rates(line)),
            &report::ratio(&rates(&lines[0]), &rates(line)),
            &format!("{:.2}", median(|pass| pass.p99_ms)),
            &Cost::cells(line.passes.iter().map(|pass| pass.cost)),
        ]);
    }
}

impl From<diskann::Search> for Pass {
    fn from(search: diskann::Search) -> Self {
        Self {
            recall: search.recall_at_10,
            per_second: search.qps,
            p99_ms: search.p99_ms,
            cost: Cost {
                cpu_ms: search.cpu_ms,
                requests: search.reads_per_query,
                read_bytes: search.reads_per_query.unwrap_or(f64::NAN) * 4096.0,
                written_bytes: 0.0,
            },
        }
    }
}
