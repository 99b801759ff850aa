//! `sottovec unlock`.

mod nodes;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use sottovec_attestation::Endorsements;
use sottovec_client::wire::SHARDS_MAX;
use sottovec_client::{ClientError, UnlockOptions, UnlockOutcome, Upstream};
use sottovec_disk::VolumeKey;
use tokio::time::{sleep, timeout};
use tracing::Level;

use super::upstream_arguments::{check_alone, with_any};
use super::{UpstreamArguments, block_on, evidence_files};
use crate::cluster::Cluster;
use crate::terminal::{self, Troubles};
use crate::{key_file, server};

/// Each look takes the daemon's head, and so witnesses what tenants have done since the last.
const LOOK_INTERVAL: Duration = Duration::from_secs(1);

/// A try may cost the daemon a report.
const RETRY_INTERVAL: Duration = Duration::from_secs(3);

const LOOK_WAIT_MAX: Duration = Duration::from_secs(10);

/// For nodes that have just been unlocked to take their shards, which may be under an old lease.
const SHARD_WAIT_MAX: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub(crate) struct Unlock {
    #[command(flatten)]
    daemon: UpstreamArguments,

    /// The volume's key, as `sottovec owner init` writes it
    #[arg(long, value_name = "PATH")]
    key_file: PathBuf,

    /// Format the disk if it is blank. Pass this the first time only
    #[arg(long)]
    init: bool,

    /// With --init, allow overwriting a disk that holds something other than a sottovec volume
    #[arg(long, requires = "init")]
    format: bool,

    /// With --init, for a node: make a cluster of so many shards. Their number never changes
    #[arg(long, value_name = "N", requires = "init", value_parser = clap::value_parser!(u32).range(1..=i64::from(SHARDS_MAX)))]
    shards: Option<u32>,

    /// A folder that `fetch-certs` wrote, or that has one such for each node under its host's name.
    /// The daemon passes its files on to other clients
    #[arg(long, value_name = "FOLDER")]
    certs: Option<PathBuf>,

    /// Keep running: unlock the daemon, or each node, whenever it starts, and pass on new files
    /// in --certs
    #[arg(long)]
    watch: bool,
}

impl Unlock {
    pub(crate) fn run(self) -> Result<()> {
        terminal::start_logging(Level::INFO);
        let first = self.daemon.open()?;
        let owner = Arc::new(Owner {
            key: key_file::require(&self.key_file)?,
            certs: self.certs.clone(),
        });
        owner.certificates(&self.daemon.upstream[0])?;
        block_on(async {
            if !self.watch {
                return self.unlock_all(&owner, &first).await;
            }
            let stop = server::stop_signal()?;
            tokio::select! {
                () = stop => Ok(()),
                outcome = self.unlock_all(&owner, &first) => outcome,
            }
        })
    }

    async fn unlock_all(&self, owner: &Arc<Owner>, first: &Upstream) -> Result<()> {
        let seeds = &self.daemon.upstream;
        let daemon = self.unlock_first(owner, first).await?;
        if !daemon.upstream.is_node().await {
            check_alone(seeds)?;
            return match self.watch {
                true => Err(owner.watch(daemon).await),
                false => Ok(()),
            };
        }
        let cluster = Cluster::new(daemon.upstream.clone(), seeds.clone(), SHARD_WAIT_MAX);
        match self.watch {
            true => nodes::watch(owner, &cluster, seeds, daemon).await,
            false => nodes::unlock_rest(owner, &cluster, seeds, &daemon.address).await,
        }
    }

    /// Only this one may format. From then on, a blank disk is one that the host has swapped in.
    async fn unlock_first(&self, owner: &Owner, first: &Upstream) -> Result<Daemon> {
        let mut options = UnlockOptions::default();
        (options.init, options.format, options.shards) = (self.init, self.format, self.shards);
        let attempt = async |address: &str| {
            let mut daemon = Daemon::new(address, first.at(address)?);
            owner.unlock(&mut daemon, options.clone()).await?;
            Ok(daemon)
        };
        let mut troubles = Troubles::default();
        loop {
            match with_any(&self.daemon.upstream, attempt).await {
                Err(error) if self.watch => outlast(error, &mut troubles).await?,
                outcome => return outcome,
            }
        }
    }
}

/// Who has the key.
struct Owner {
    key: VolumeKey,
    certs: Option<PathBuf>,
}

/// A daemon or a node.
struct Daemon {
    address: String,
    upstream: Upstream,
    /// What it was last unlocked with, unless it may need unlocking.
    certificates: Option<Endorsements>,
}

impl Daemon {
    fn new(address: &str, upstream: Upstream) -> Self {
        Self {
            address: address.into(),
            upstream,
            certificates: None,
        }
    }
}

impl Owner {
    /// Outlasts every fault but a key that can never fit. No fault makes it send the key.
    async fn watch(&self, mut daemon: Daemon) -> anyhow::Error {
        let mut troubles = Troubles::default();
        loop {
            match self.keep_unlocked(&mut daemon).await {
                Ok(()) => troubles.clear(),
                Err(error) => match outlast(error, &mut troubles).await {
                    Ok(()) => {}
                    Err(fatal) => return fatal,
                },
            }
        }
    }

    /// Returns when the daemon may need its key, or new certificates.
    async fn keep_unlocked(&self, daemon: &mut Daemon) -> Result<()> {
        if daemon.certificates.is_none() {
            self.unlock(daemon, UnlockOptions::default()).await?;
        }
        let given = daemon.certificates.take();
        loop {
            sleep(LOOK_INTERVAL).await;
            let looked = timeout(LOOK_WAIT_MAX, daemon.upstream.witness()).await;
            let looked =
                looked.context("the daemon does not answer, so its changes go unwitnessed")?;
            let are_new = |now| Some(now) != given;
            if looked.is_err() || self.certificates(&daemon.address).is_ok_and(are_new) {
                return Ok(());
            }
        }
    }

    async fn unlock(&self, daemon: &mut Daemon, mut options: UnlockOptions) -> Result<()> {
        options.endorsements = self.certificates(&daemon.address)?;
        let done = match daemon
            .upstream
            .unlock(self.key.as_bytes(), &options)
            .await?
        {
            UnlockOutcome::Formatted if options.shards.is_some() => "unlocked, with a new cluster",
            UnlockOutcome::Formatted => "unlocked, with a new volume",
            UnlockOutcome::WasOpen => "already unlocked",
            _ => "unlocked",
        };
        daemon.certificates = Some(options.endorsements);
        terminal::print(|out| writeln!(out, "{} is {done}", daemon.address))
    }

    /// Each processor has its own, so a node's are in a folder with its host's name, if there is one.
    fn certificates(&self, address: &str) -> Result<Endorsements> {
        let Some(folder) = &self.certs else {
            return Ok(Endorsements::default());
        };
        let host = address.rsplit_once(':').map_or(address, |(host, _)| host);
        // etcd chooses the address.
        let is_plain = !host.starts_with('.') && !host.contains('/');
        let own = Some(folder.join(host)).filter(|own| is_plain && own.is_dir());
        evidence_files::read_folder(own.as_ref().unwrap_or(folder))
    }
}

/// Warns and pauses, unless no later attempt can succeed.
async fn outlast(error: anyhow::Error, troubles: &mut Troubles) -> Result<()> {
    if let Some(ClientError::AnotherOwner) = error.downcast_ref() {
        return Err(error);
    }
    troubles.warn(&format!("{error:#}"));
    sleep(RETRY_INTERVAL).await;
    Ok(())
}
