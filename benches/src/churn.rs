//! What deleting and replacing points, round after round, does to recall.

use anyhow::{Result, ensure};
use rand::prelude::*;
use sottovec_client::api::PointId;

use crate::daemon::{COLLECTION, Daemon};
use crate::dataset::Dataset;
use crate::report;
use crate::setup::Setup;

const ROUNDS: usize = 10;
/// A round replaces one point in this many.
const SHARE: usize = 5;
const POINTS_PER_REQUEST: usize = 500;
/// The default, and one at which a worse graph would show more.
const EFFORTS: [Option<usize>; 2] = [None, Some(20)];

/// Each round deletes a random fifth of the points, and then stores them again, so that the true
/// neighbours stay the same. Merges come when the daemon chooses.
pub(crate) async fn run(setup: &Setup) -> Result<()> {
    let (dataset, home) = (Dataset::open(&setup.data)?, setup.temporary_folder()?);
    let daemon = Daemon::start(home.path(), None, &[]).await?;
    let (client, rows) = (&daemon.client, dataset.base.rows());
    daemon
        .import(&dataset.base, &setup.collection_options())
        .await?;
    let measure = async |when: &str| {
        ensure!(client.count(COLLECTION).await? == rows, "points were lost");
        let mut recalls = Vec::new();
        for effort in EFFORTS {
            recalls.push(format!(
                "{:.3}",
                dataset.pass(&daemon, effort).await?.recall
            ));
        }
        report::row(&[&when, &recalls[0], &recalls[1]]);
        Ok(())
    };

    report::header(&["When", "Recall@10", "At effort 20"]);
    measure("after the import").await?;
    let mut rng = StdRng::seed_from_u64(1);
    for _ in 0..ROUNDS {
        let chosen = rand::seq::index::sample(&mut rng, rows, rows / SHARE).into_vec();
        for rows in chosen.chunks(POINTS_PER_REQUEST) {
            let ids: Vec<_> = rows
                .iter()
                .map(|&row| PointId::Integer(row as u64))
                .collect();
            client.delete(COLLECTION, &ids).await?;
        }
        for rows in chosen.chunks(POINTS_PER_REQUEST) {
            let points: Vec<_> = rows.iter().map(|&row| dataset.point(row)).collect();
            client.upsert(COLLECTION, &points).await?;
        }
    }
    measure(&format!("after {ROUNDS} rounds")).await?;
    client.compact(COLLECTION).await?;
    measure("after those and a compact").await
}
