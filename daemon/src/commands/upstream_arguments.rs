//! How a command reaches a daemon in a TEE.

use std::path::{Path, PathBuf};

use anyhow::Result;
use sottovec_client::{Policy, Upstream};

use crate::home;

#[derive(clap::Args)]
pub(super) struct UpstreamArguments {
    /// Where the daemon listens
    #[arg(long, value_name = "HOST:PORT")]
    pub(super) upstream: String,

    /// What the daemon must prove, as `sottovec owner init` writes it
    #[arg(long, value_name = "FILE")]
    policy: PathBuf,
}

impl UpstreamArguments {
    pub(super) fn open(&self) -> Result<Upstream> {
        open(&self.upstream, &self.policy)
    }
}

pub(super) fn open(address: &str, policy: &Path) -> Result<Upstream> {
    Ok(Upstream::new(
        address,
        Policy::load(policy)?,
        &heads_folder()?,
    )?)
}

pub(super) fn heads_folder() -> Result<PathBuf> {
    home::path("heads")
}
