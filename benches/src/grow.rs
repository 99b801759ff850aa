//! Growing a collection by small upserts, with searches beside them.

use std::cell::Cell;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use sottovec_client::api::Query;

use crate::daemon::{COLLECTION, Daemon};
use crate::dataset::{Dataset, LIMIT};
use crate::report::{self, megabytes, quantile};
use crate::setup::Setup;

/// As LangChain, LlamaIndex and Qdrant's own uploader send them.
const POINTS_PER_REQUEST: usize = 64;
const PAUSE_BETWEEN_SEARCHES: Duration = Duration::from_millis(50);
/// The degree of the graph, in ids of four bytes.
const PLAIN_EDGE_BYTES: usize = 32 * 4;

/// The daemon and the client share all the cores. One upsert is in flight at a time.
pub(crate) async fn run(setup: &Setup) -> Result<()> {
    let (dataset, home) = (Dataset::open(&setup.data)?, setup.temporary_folder()?);
    let daemon = Daemon::start(home.path(), None, &[]).await?;
    let (client, process) = (&daemon.client, daemon.process());
    let (rows, dimension) = (dataset.base.rows(), dataset.base.dimension());
    (client.create_collection(COLLECTION, dimension, &setup.collection_options())).await?;

    let (started, is_done) = (Instant::now(), Cell::new(false));
    let write = async {
        let upserts = upsert_all(&daemon, &dataset).await?;
        let acknowledged_seconds = started.elapsed().as_secs_f64();
        client.compact(COLLECTION).await?;
        is_done.set(true);
        anyhow::Ok((
            upserts,
            acknowledged_seconds,
            started.elapsed().as_secs_f64(),
        ))
    };
    let ((upserts, acknowledged_seconds, merged_seconds), (searches, peak_disk_bytes)) =
        tokio::try_join!(write, watch(&daemon, &dataset, &is_done))?;
    ensure!(client.count(COLLECTION).await? == rows, "points were lost");
    let ([_, written_bytes], cpu_seconds) = (process.disk_bytes()?, process.cpu_seconds()?);
    let at_rest = dataset.pass(&daemon, None).await?;

    report::header(&["Request", "Count", "Median ms", "p99 ms", "Slowest ms"]);
    for (name, times) in [("upsert", &upserts), ("search meanwhile", &searches)] {
        let [median, p99, slowest] = [0.5, 0.99, 1.0]
            .map(|share| format!("{:.1}", 1e3 * quantile(times.iter().copied(), share)));
        report::row(&[&name, &times.len(), &median, &p99, &slowest]);
    }

    let (points, plain_bytes) = (rows as f64, rows * (4 * dimension + PLAIN_EDGE_BYTES));
    let of_plain = |bytes| {
        format!(
            "{} ({:.2}× plain)",
            megabytes(bytes),
            bytes as f64 / plain_bytes as f64
        )
    };
    let by_inserts = written_bytes as f64 - searches.len() as f64 * at_rest.cost.written_bytes;
    report::header(&["Measure", "Value"]);
    for (name, value) in [
        (
            "points/s, until the last reply",
            format!("{:.0}", points / acknowledged_seconds),
        ),
        (
            "points/s, until all are merged",
            format!("{:.0}", points / merged_seconds),
        ),
        (
            "daemon's CPU µs for a point",
            format!("{:.0}", 1e6 * cpu_seconds / points),
        ),
        (
            "kB written for a point",
            format!("{:.1}", by_inserts / points / 1e3),
        ),
        (
            "kB written for a search",
            format!("{:.0}", at_rest.cost.written_bytes / 1e3),
        ),
        ("recall@10 at the end", format!("{:.3}", at_rest.recall)),
        ("disk at rest, MB", of_plain(daemon.disk_bytes()?)),
        ("disk at its peak, MB", of_plain(peak_disk_bytes)),
        ("memory at rest, MB", megabytes(process.resident_bytes()?)),
        (
            "memory at its peak, MB",
            megabytes(process.peak_resident_bytes()?),
        ),
    ] {
        report::row(&[&name, &value]);
    }
    Ok(())
}

/// Returns the seconds that each request took.
async fn upsert_all(daemon: &Daemon, dataset: &Dataset) -> Result<Vec<f64>> {
    let (rows, mut seconds) = (dataset.base.rows(), Vec::new());
    for first in (0..rows).step_by(POINTS_PER_REQUEST) {
        let rows = first..rows.min(first + POINTS_PER_REQUEST);
        let points: Vec<_> = rows.map(|row| dataset.point(row)).collect();
        let started = Instant::now();
        daemon.client.upsert(COLLECTION, &points).await?;
        seconds.push(started.elapsed().as_secs_f64());
    }
    Ok(seconds)
}

/// Searches now and then. Returns the seconds that each took, and the most disk that was in use.
async fn watch(
    daemon: &Daemon,
    dataset: &Dataset,
    is_done: &Cell<bool>,
) -> Result<(Vec<f64>, u64)> {
    let (mut seconds, mut peak_disk_bytes) = (Vec::new(), 0);
    while !is_done.get() {
        let query = Query::new(
            dataset.queries.row(seconds.len() % dataset.queries.rows()),
            LIMIT,
        );
        let started = Instant::now();
        daemon.client.query(COLLECTION, &query).await?;
        seconds.push(started.elapsed().as_secs_f64());
        peak_disk_bytes = peak_disk_bytes.max(daemon.disk_bytes()?);
        tokio::time::sleep(PAUSE_BETWEEN_SEARCHES).await;
    }
    Ok((seconds, peak_disk_bytes))
}
