//! `sottovec proxy`.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use sottovec_client::{ClientError, Upstream};
use tracing::Level;

use super::upstream_arguments::{self, check_alone};
use super::{BackendName, InsecureFlag};
use crate::cluster::Cluster;
use crate::gpu::ClientGpuFlag;
use crate::proxy::{self, BackendChoice, Rules, unattested};
use crate::server::{self, Server};
use crate::{home, terminal};

#[derive(clap::Args)]
pub(crate) struct Proxy {
    /// Where the daemon listens. Without --policy, HOST:PORT must be on loopback; any other daemon
    /// takes an https:// URL, and the path of a private authority's certificate in SOTTOVEC_CA_FILE.
    /// For a cluster, some of its nodes, separated by commas
    #[arg(
        long,
        value_name = "HOST:PORT|URL",
        required = true,
        value_delimiter = ','
    )]
    upstream: Vec<String>,

    /// What a daemon in a TEE must prove, as `sottovec owner init` writes it. Without it, only
    /// encrypted collections are served
    #[arg(long, value_name = "FILE", required_if_eq("backend", "oblivious"))]
    policy: Option<PathBuf>,

    /// The backend of new collections. With any but oblivious, only encrypted collections are served,
    /// and their keys are kept in SOTTOVEC_HOME
    #[arg(long, value_enum)]
    backend: Option<BackendName>,

    #[command(flatten)]
    insecure: InsecureFlag,

    #[command(flatten)]
    gpu: ClientGpuFlag,

    /// A loopback address and port. Port 0 takes a free one, which is logged
    #[arg(
        long,
        value_name = "ADDR",
        default_value = "127.0.0.1:6333",
        value_parser = server::parse_address
    )]
    listen: SocketAddr,

    /// On a cluster, how long a request waits for a shard that is moving or loading
    #[arg(long, value_name = "N", default_value_t = 30, value_parser = clap::value_parser!(u64).range(..=3600))]
    shard_wait_seconds: u64,
}

impl Proxy {
    pub(crate) fn run(self) -> Result<()> {
        terminal::start_logging(Level::INFO);
        terminal::log_panics_without_messages();
        ensure!(
            server::is_loopback(self.listen),
            "{} is not a loopback address, and the proxy speaks plain HTTP; run one on each \
             client's machine, on 127.0.0.1",
            self.listen
        );
        server::runtime()?.block_on(async {
            // Before the port is taken, or a proxy that is its own upstream would wait for itself.
            let proxy = self.connect().await?;
            if let Some(warning) = self.backend.and_then(BackendName::warning) {
                tracing::warn!("{warning}");
            }
            let (server, stop) = (Server::bind(self.listen)?, server::stop_signal()?);
            tracing::info!("listening on http://{}", server.address());
            server.run(proxy, stop).await
        })
    }

    async fn connect(&self) -> Result<proxy::Proxy> {
        let keyring = self
            .gpu
            .equip(home::keyring().context(ClientError::NoKeyring)?)?;
        let rules = Rules {
            is_attested: self.policy.is_some(),
            backend: (self.backend).map(|BackendName(backend)| {
                backend.map_or(BackendChoice::Oblivious, BackendChoice::Encrypted)
            }),
        };
        let client = match &self.policy {
            Some(policy) => {
                let upstream = self.attest_any(policy).await?;
                if upstream.is_node().await {
                    return self.of_cluster(upstream, rules);
                }
                check_alone(&self.upstream)?;
                upstream.check_no_cluster_was_seen()?;
                upstream.client()
            }
            None => {
                let address = check_alone(&self.upstream)?;
                let client = unattested::connect(address).await?;
                tracing::warn!(
                    "{address} is NOT attested, so only encrypted collections are served"
                );
                client
            }
        };
        let client = client.with_keyring(keyring.allow_insecure(self.insecure.insecure));
        Ok(proxy::Proxy::of_daemon(client, rules))
    }

    async fn attest_any(&self, policy: &Path) -> Result<Upstream> {
        let first = upstream_arguments::open(&self.upstream[0], policy)?;
        let attest = async |address: &str| {
            let upstream = first.at(address)?;
            let image = hex::encode(upstream.attest().await?.measurement);
            tracing::info!("attested {address}, which runs the image {image}");
            Ok(upstream)
        };
        upstream_arguments::with_any(&self.upstream, attest).await
    }

    fn of_cluster(&self, node: Upstream, rules: Rules) -> Result<proxy::Proxy> {
        ensure!(
            !matches!(rules.backend, Some(BackendChoice::Encrypted(_))),
            "a cluster has only the oblivious backend; leave out --backend, or use a single daemon"
        );
        let patience = Duration::from_secs(self.shard_wait_seconds);
        Ok(proxy::Proxy::of_cluster(Cluster::new(
            node,
            self.upstream.clone(),
            patience,
        )))
    }
}
