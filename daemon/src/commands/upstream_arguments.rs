//! How a command reaches a daemon in a TEE.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use sottovec_client::{Policy, Upstream};

use crate::home;
use crate::terminal::printable;

/// For a node that has others to stand in for it.
const ATTEMPT_MAX: Duration = Duration::from_secs(20);

#[derive(clap::Args)]
pub(super) struct UpstreamArguments {
    /// Where the daemon listens. For a cluster, some of its nodes, separated by commas
    #[arg(long, value_name = "HOST:PORT", required = true, value_delimiter = ',')]
    pub(super) upstream: Vec<String>,

    /// What the daemon must prove, as `sottovec owner init` writes it
    #[arg(long, value_name = "FILE")]
    policy: PathBuf,
}

impl UpstreamArguments {
    pub(super) fn open(&self) -> Result<Upstream> {
        open(&self.upstream[0], &self.policy)
    }
}

pub(super) fn open(address: &str, policy: &Path) -> Result<Upstream> {
    Ok(Upstream::new(
        address,
        Policy::load(policy)?,
        &heads_folder()?,
    )?)
}

/// The outcome for the first address that succeeds, or else the last failure.
pub(super) async fn with_any<T>(
    addresses: &[String],
    attempt: impl AsyncFn(&str) -> Result<T>,
) -> Result<T> {
    let (last, earlier) = addresses.split_last().expect("the flag is required");
    for address in earlier {
        match tokio::time::timeout(ATTEMPT_MAX, attempt(address)).await {
            Ok(Ok(done)) => return Ok(done),
            Ok(Err(error)) => tracing::warn!("{}", printable(&format!("{error:#}"))),
            Err(_) => tracing::warn!("{address} does not answer"),
        }
    }
    attempt(last).await
}

/// The address of a daemon that is not a node.
pub(super) fn check_alone(addresses: &[String]) -> Result<&str> {
    ensure!(
        addresses.len() == 1,
        "only the nodes of a cluster, under a --policy, take several addresses; give --upstream one"
    );
    Ok(&addresses[0])
}

pub(super) fn heads_folder() -> Result<PathBuf> {
    home::path("heads")
}
