//! What the proxy, attested TLS and padding add to a request, with the daemon on one core.
//!
//! Two daemons differ a little by themselves. So both serve copies of one volume, and the whole is
//! repeated with new copies and new processes.

mod owner;
mod side;

use std::path::Path;

use anyhow::Result;
use sottovec_client::api::Query;
use sottovec_client::{FileOptions, PointFile};
use tokio::net::TcpStream;

use self::owner::Owner;
use self::side::{Samples, Side};
use crate::daemon::COLLECTION;
use crate::dataset::{self, Dataset, LIMIT};
use crate::machine::Cores;
use crate::meter::timed;
use crate::report;
use crate::setup::Setup;
use crate::traffic::Traffic;

/// The daemons alternate, so that neither finds the caches warmer. The third side shows the noise.
const SIDES: [&str; 4] = [
    "plain HTTP",
    "through the proxy",
    "plain HTTP again",
    "attested, no proxy",
];
const WORKS: [Work; 3] = [Work::Search, Work::SearchWithPayloads, Work::Upsert];

/// The requests of one side's turn. The machine drifts little in so short a time.
const TURN: usize = 25;
/// These come last, since they change the collection.
const UPSERT_ROUNDS: usize = 6;
const CONNECTS: usize = 25;

#[derive(clap::Args)]
pub(crate) struct Options {
    #[command(flatten)]
    setup: Setup,
    /// The recall@10 at which latencies are compared.
    #[arg(long, default_value_t = 0.9)]
    recall: f64,
    /// Times that the daemons are started, each on a new copy of the volume.
    #[arg(long, default_value_t = 4, value_parser = clap::value_parser!(u32).range(1..))]
    starts: u32,
    /// Turns of 25 searches that each side gets after each start.
    #[arg(long, default_value_t = 40, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
}

#[derive(Clone, Copy, PartialEq)]
enum Work {
    Search,
    SearchWithPayloads,
    Upsert,
}

/// What is asked of every side.
struct Workload {
    dataset: Dataset,
    effort: usize,
}

impl Workload {
    fn query(&self, row: usize, work: Work) -> Query {
        let mut query = Query::new(self.dataset.queries.row(row), LIMIT);
        (query.effort, query.with_payload) = (Some(self.effort), work == Work::SearchWithPayloads);
        query
    }
}

/// What one start of the daemons gave.
#[derive(Default)]
struct Start {
    /// By work, and then by side.
    samples: [[Samples; SIDES.len()]; WORKS.len()],
    /// The seconds to open a socket, and to do that and attest.
    connects: [Vec<f64>; 2],
}

pub(crate) async fn run(options: &Options) -> Result<()> {
    let (cores, setup) = (&Cores::claim()?, &options.setup);
    let owner = Owner::open(&setup.folder()?.join("proxy"))?;
    let workload = prepare(options, &owner, cores).await?;
    let mut starts = Vec::new();
    for number in 0..options.starts {
        let folder = setup.temporary_folder()?;
        let is_swapped = number % 2 == 1;
        let start = measure(options, &workload, &owner, folder.path(), is_swapped, cores);
        starts.push(start.await?);
    }

    let (data, effort) = (setup.data.display(), workload.effort);
    println!("{data}, at effort {effort}, in the simulated TEE");
    report_requests(&starts);
    report::header(&["Connecting", "Median ms", "p99 ms"]);
    for (index, name) in ["TCP", "TCP, TLS and a simulated report"]
        .iter()
        .enumerate()
    {
        let seconds = starts.iter().flat_map(|start| &start.connects[index]);
        let [median, p99] = report::milliseconds(&Vec::from_iter(seconds.copied()), [0.5, 0.99]);
        report::row(&[name, &median, &p99]);
    }
    Ok(())
}

/// Imports the data set into the owner's volume, unless an earlier run has, and tunes the effort.
async fn prepare(options: &Options, owner: &Owner, cores: &Cores) -> Result<Workload> {
    let (setup, dataset) = (&options.setup, Dataset::open(&options.setup.data)?);
    let daemon = owner.serve_plain(&owner.folder, cores).await?;
    if daemon.client.collections().await?.is_empty() {
        eprintln!("importing");
        let mut file = FileOptions::default();
        file.payloads = Some(setup.data.join("payloads.jsonl")).filter(|path| path.exists());
        let points = PointFile::open(setup.data.join("base.fbin"), &file)?;
        let settings = setup.collection_options();
        daemon.client.import(COLLECTION, &points, &settings).await?;
    }
    let recall_at = async |effort| Ok(dataset.pass(&daemon, Some(effort)).await?.recall);
    let effort = dataset::least_effort(options.recall, recall_at).await?;
    Ok(Workload { dataset, effort })
}

async fn measure(
    options: &Options,
    workload: &Workload,
    owner: &Owner,
    folder: &Path,
    is_swapped: bool,
    cores: &Cores,
) -> Result<Start> {
    let mut homes = [folder.join("first"), folder.join("second")];
    (homes.iter()).try_for_each(|home| owner.copy_volume(home))?;
    homes.rotate_left(is_swapped.into());
    let [plain_home, home] = &homes;
    let plain = owner.serve_plain(plain_home, cores).await?;
    let attested = owner.serve_attested(home, cores).await?;
    let sides = |plain_address, address| {
        anyhow::Ok([
            Side::plain(owner, plain.process(), plain_address)?,
            Side::proxied(owner, home, attested.process(), address)?,
            Side::plain(owner, plain.process(), plain_address)?,
            Side::attested(owner, home, attested.process(), address)?,
        ])
    };

    let mut start = Start::default();
    let timed_sides = sides(plain.address, attested.address)?;
    for (work, samples) in WORKS.into_iter().zip(&mut start.samples) {
        for side in &timed_sides {
            side.take_turn(workload, work, 0, &mut Samples::default())
                .await?;
        }
        let rounds = match work {
            Work::Upsert => UPSERT_ROUNDS,
            _ => options.rounds as usize,
        };
        for round in 0..rounds {
            for index in (round..round + SIDES.len()).map(|turn| turn % SIDES.len()) {
                let (side, samples) = (&timed_sides[index], &mut samples[index]);
                side.take_turn(workload, work, round, samples).await?;
            }
        }
    }

    // Counting takes a hop, so it has sides of its own.
    let counters = [
        Traffic::before(plain.address)?,
        Traffic::before(attested.address)?,
    ];
    let counted_sides = sides(counters[0].address, counters[1].address)?;
    for (work, samples) in WORKS.into_iter().zip(&mut start.samples) {
        for (index, side) in counted_sides.iter().enumerate() {
            let (traffic, untimed) = (&counters[index % 2], &mut Samples::default());
            side.take_turn(workload, work, 0, untimed).await?;
            traffic.take();
            side.take_turn(workload, work, 1, untimed).await?;
            samples[index].bytes = traffic.take().map(|bytes| bytes / TURN);
        }
    }

    for _ in 0..CONNECTS {
        let (opened, seconds) = timed(TcpStream::connect(plain.address)).await;
        start.connects[0].push(opened.map(|_| seconds)?);
        let upstream = owner.upstream(home, attested.address)?;
        let (claims, seconds) = timed(upstream.attest()).await;
        start.connects[1].push(claims.map(|_| seconds)?);
    }
    Ok(start)
}

/// A ratio is of two medians of one round, so drift cancels. Its spread is from quartile to quartile.
fn report_requests(starts: &[Start]) {
    report::header(&[
        "Request",
        "Side",
        "Recall@10",
        "Median ms",
        "p99 ms",
        "Median to plain",
        "At each start",
        "Bytes sent",
        "Bytes received",
        "CPU ms: client",
        "proxy",
        "daemon",
    ]);
    let names = ["search", "search with payloads", "upsert of one point"];
    for (work, name) in names.iter().enumerate() {
        for (side, side_name) in SIDES.iter().enumerate() {
            let all = || starts.iter().map(|start| &start.samples[work][side]);
            let seconds = Vec::from_iter(all().flat_map(|samples| &samples.seconds).copied());
            let mean =
                |of: &dyn Fn(&Samples) -> f64| all().map(of).sum::<f64>() / seconds.len() as f64;
            let cpu_ms = |process: usize| 1e3 * mean(&|samples| samples.cpu_seconds[process]);

            let ratios = |start: &Start| start.samples[work][side].ratios(&start.samples[work][0]);
            let at = |share| report::quantile(starts.iter().flat_map(ratios), share);
            let by_start = |start| format!("{:.2}", report::quantile(ratios(start), 0.5));
            let [median, p99] = report::milliseconds(&seconds, [0.5, 0.99]);
            let [sent, received] = starts[0].samples[work][side].bytes;
            report::row(&[
                name,
                side_name,
                &match WORKS[work] {
                    Work::Upsert => String::new(),
                    _ => format!("{:.3}", mean(&|samples| samples.recalls)),
                },
                &median,
                &p99,
                &format!("{:.2}× ({:.2}–{:.2})", at(0.5), at(0.25), at(0.75)),
                &Vec::from_iter(starts.iter().map(by_start)).join(", "),
                &sent,
                &received,
                &format!("{:.2} | {:.2} | {:.2}", cpu_ms(0), cpu_ms(1), cpu_ms(2)),
            ]);
        }
    }
}
