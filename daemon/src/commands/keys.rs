//! `sottovec keys`.

use std::path::PathBuf;

use anyhow::Result;
use sottovec_client::{ClientError, KeptKey};

use super::{
    BackendName, DaemonArguments, InsecureFlag, block_on, daemon_arguments, upstream_arguments,
};
use crate::{home, terminal};

#[derive(clap::Subcommand)]
pub(crate) enum Keys {
    /// Show the encrypted collections whose keys are in SOTTOVEC_HOME
    List,
    /// Pin the daemon's collection of a name for the API key in SOTTOVEC_API_KEY
    Adopt(Box<Adopt>),
}

#[derive(clap::Args)]
pub(crate) struct Adopt {
    /// The collection
    name: String,

    /// The backend that you know it to have. The daemon's word is not taken for that
    #[arg(long, value_enum)]
    backend: BackendName,

    /// The id of its index, if several keys here have that name and backend
    #[arg(long, value_name = "ID")]
    index: Option<String>,

    #[command(flatten)]
    daemon: DaemonArguments,

    /// A daemon in a TEE, in place of --url: the one that a proxy's pins name
    #[arg(long, value_name = "HOST:PORT", requires = "policy")]
    upstream: Option<String>,

    /// What that daemon must prove
    #[arg(long, value_name = "FILE", requires = "upstream")]
    policy: Option<PathBuf>,

    #[command(flatten)]
    insecure: InsecureFlag,
}

impl Keys {
    pub(crate) fn run(self) -> Result<()> {
        match self {
            Self::List => list(),
            Self::Adopt(adopt) => adopt.run(),
        }
    }
}

impl Adopt {
    fn run(self) -> Result<()> {
        let client = match self.upstream.zip(self.policy) {
            Some((address, policy)) => {
                let client = upstream_arguments::open(&address, &policy)?.client();
                daemon_arguments::equipped(client, self.insecure.insecure)?
            }
            None => self.daemon.client,
        };
        let (name, index) = (self.name, self.index);
        block_on(async {
            Ok(client
                .adopt(&name, self.backend.0, index.as_deref())
                .await?)
        })?;
        terminal::print(|out| writeln!(out, "adopted {name:?}"))
    }
}

fn list() -> Result<()> {
    let kept = home::keyring().ok_or(ClientError::NoKeyring)?.list()?;
    terminal::print(|out| {
        writeln!(out, "{:32}  backend    state     name and folder", "index")?;
        kept.iter().try_for_each(|key| {
            let state = match (key.is_dropped, key.is_insecure) {
                (true, _) => "dropped",
                (_, true) => "insecure",
                _ => "kept",
            };
            let KeptKey {
                index,
                backend,
                collection,
                folder,
                ..
            } = key;
            writeln!(
                out,
                "{index}  {backend:9}  {state:8}  {collection:?} {folder:?}"
            )
        })
    })
}
