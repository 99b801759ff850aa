//! Many small tenants in a memory budget: filling, searching, waking and restarting.

mod tenant;
mod waking;

use std::num::NonZeroUsize;
use std::time::Instant;

use anyhow::{Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use rand::distr::{Alphanumeric, SampleString};
use rand::prelude::*;
use sottovec_client::Vectors;

use self::tenant::{Share, Tenant};
use self::waking::Waking;
use crate::daemon::Daemon;
use crate::meter::{Cost, Meter, timed};
use crate::report::{self, megabytes, milliseconds};
use crate::setup::Setup;

/// Requests in flight while filling and searching.
const AT_ONCE: usize = 8;
const HOT_TENANTS: usize = 8;
/// Tenants that are timed alone, when they wake and after the restart.
const SAMPLES: usize = 500;

#[derive(clap::Args)]
pub(crate) struct Options {
    #[command(flatten)]
    setup: Setup,
    /// How many tenants.
    #[arg(long, default_value = "10000")]
    tenants: NonZeroUsize,
    /// The points of each.
    #[arg(long, default_value = "1000")]
    points: NonZeroUsize,
    /// Give each point a small payload.
    #[arg(long)]
    payloads: bool,
    /// The daemon's budget. It must be too small for all the tenants, or none is parked.
    #[arg(long, value_name = "SIZE", default_value = "1GiB")]
    memory: String,
}

/// The daemon and the client share all the cores.
pub(crate) async fn run(options: &Options) -> Result<()> {
    let (setup, count, points) = (&options.setup, options.tenants.get(), options.points.get());
    let (base, home) = (
        Vectors::open(setup.data.join("base.fbin"))?,
        setup.temporary_folder()?,
    );
    ensure!(
        base.rows() >= points + count,
        "the data set has too few rows"
    );
    let (flags, admin_key) = (
        ["--memory", &options.memory],
        Alphanumeric.sample_string(&mut rand::rng(), 32),
    );
    let start = || Daemon::start_with_key(home.path(), None, &flags, Some(&admin_key));
    let daemon = start().await?;

    Cost::header(&[
        "Request",
        "Count",
        "At once",
        "A second",
        "Median ms",
        "p99 ms",
        "Slowest ms",
        "Resident MB",
        "Peak MB",
    ]);
    let (stride, settings) = ((base.rows() - points) / count, setup.collection_options());
    let mut tenants = phase(
        "add a tenant and import",
        &daemon,
        AT_ONCE,
        0..count,
        async |number| {
            let rows = number * stride..number * stride + points;
            let share = Share {
                base: &base,
                rows,
                has_payloads: options.payloads,
            };
            Tenant::add(&daemon, number, share, &settings).await
        },
    )
    .await?;
    tenants.sort_by_key(Tenant::number);
    tenants.shuffle(&mut StdRng::seed_from_u64(1));

    let search = async |(turn, tenant): (usize, &Tenant<'_>)| tenant.search(&daemon, turn).await;
    let hot = tenants.iter().rev().take(HOT_TENANTS).cycle().take(count);
    phase(
        "search, in random order",
        &daemon,
        AT_ONCE,
        tenants.iter().enumerate(),
        &search,
    )
    .await?;
    phase(
        "search, a hot few",
        &daemon,
        AT_ONCE,
        hot.enumerate(),
        &search,
    )
    .await?;
    // These have been idle the longest.
    let sample = &tenants[..count.min(SAMPLES)];
    let waking = Waking::measure(&daemon, sample).await?;
    let (process, disk_bytes) = (daemon.process(), daemon.disk_bytes()?);
    let (resident_bytes, peak_bytes) = (process.resident_bytes()?, process.peak_resident_bytes()?);

    drop(daemon);
    let daemon = start().await?;
    let restarted_bytes = daemon.process().resident_bytes()?;
    let search = async |(turn, tenant): (usize, &Tenant<'_>)| tenant.search(&daemon, turn).await;
    phase(
        "first search after a restart",
        &daemon,
        1,
        sample.iter().enumerate(),
        search,
    )
    .await?;

    waking.report();
    report::header(&["Measure", "Value"]);
    for (name, value) in [
        ("memory budget", options.memory.clone()),
        ("memory at its peak, MB", megabytes(peak_bytes)),
        ("memory at the end, MB", megabytes(resident_bytes)),
        (
            "a tenant's vectors, kB",
            (points * base.dimension() * 4 / 1000).to_string(),
        ),
        ("disk, MB", megabytes(disk_bytes)),
        (
            "restart until ready, s",
            format!("{:.2}", daemon.start_seconds),
        ),
        ("memory after the restart, MB", megabytes(restarted_bytes)),
    ] {
        report::row(&[&name, &value]);
    }
    Ok(())
}

/// Makes a request for each item, and prints their row.
async fn phase<I, T>(
    name: &str,
    daemon: &Daemon,
    at_once: usize,
    items: impl Iterator<Item = I>,
    request: impl AsyncFn(I) -> Result<T>,
) -> Result<Vec<T>> {
    let (mut meter, started) = (Meter::start(daemon)?, Instant::now());
    let replies = stream::iter(items)
        .map(|item| timed(request(item)))
        .buffer_unordered(at_once);
    let replies = replies.map(|(reply, seconds)| {
        meter.seconds.push(seconds);
        reply
    });
    let replies: Vec<T> = replies.try_collect().await?;
    let per_second = replies.len() as f64 / started.elapsed().as_secs_f64();
    let [median, p99, slowest] = milliseconds(&meter.seconds, [0.5, 0.99, 1.0]);
    report::row(&[
        &name,
        &replies.len(),
        &at_once,
        &format!("{per_second:.0}"),
        &median,
        &p99,
        &slowest,
        &megabytes(daemon.process().resident_bytes()?),
        &megabytes(daemon.process().peak_resident_bytes()?),
        &Cost::cells([meter.cost()?]),
    ]);
    Ok(replies)
}
