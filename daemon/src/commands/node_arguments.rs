//! What makes a daemon a node of a cluster.

use std::path::PathBuf;

#[derive(clap::Args)]
#[command(next_help_heading = "As a node of a cluster")]
pub(crate) struct NodeArguments {
    /// Keep the data here, and only ORAMs on the volume. The store's keys go in AWS_ACCESS_KEY_ID
    /// and AWS_SECRET_ACCESS_KEY, and its place in AWS_REGION or AWS_ENDPOINT_URL
    #[arg(long, value_name = "s3://BUCKET/PREFIX", requires = "etcd")]
    pub(crate) store: Option<String>,

    /// The members of etcd, separated by commas
    #[arg(long, value_name = "URL", value_delimiter = ',', requires = "store")]
    pub(crate) etcd: Vec<String>,

    /// For an https:// URL, the certificate of etcd's authority, as a PEM file
    #[arg(long, value_name = "FILE", requires = "etcd")]
    pub(crate) etcd_ca: Option<PathBuf>,

    /// The certificate to present to etcd, as a PEM file
    #[arg(long, value_name = "FILE", requires_all = ["etcd_ca", "etcd_key"])]
    pub(crate) etcd_cert: Option<PathBuf>,

    /// That certificate's private key, as a PEM file
    #[arg(long, value_name = "FILE", requires = "etcd_cert")]
    pub(crate) etcd_key: Option<PathBuf>,

    /// Where proxies and the owner reach this node [default: the address that it listens on]
    #[arg(long, value_name = "HOST:PORT", env = "SOTTOVEC_ADVERTISE")]
    pub(crate) advertise: Option<String>,

    /// How long its shards wait for a node that has gone silent
    #[arg(
        long,
        value_name = "N",
        default_value_t = 10,
        value_parser = clap::value_parser!(u32).range(2..=600),
        requires = "etcd"
    )]
    pub(crate) lease_seconds: u32,
}

#[cfg(feature = "cluster")]
impl NodeArguments {
    pub(super) fn address(&self, listening: std::net::SocketAddr) -> anyhow::Result<String> {
        let Some(address) = &self.advertise else {
            anyhow::ensure!(
                !listening.ip().is_unspecified(),
                "nobody can connect to {listening}; say where this node is reached with --advertise"
            );
            return Ok(listening.to_string());
        };
        let parsed = address.parse::<axum::http::uri::Authority>();
        anyhow::ensure!(
            parsed.is_ok_and(|parsed| parsed.port_u16().is_some()) && !address.contains('@'),
            "--advertise must be a host and a port, like node-0.example.com:6333"
        );
        Ok(address.clone())
    }
}
