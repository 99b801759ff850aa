//! `sottovec keys`.

use anyhow::Result;
use sottovec_client::ClientError;

use super::{BackendName, DaemonArguments, InsecureFlag, block_on};
use crate::{home, terminal};

#[derive(clap::Subcommand)]
pub(crate) enum Keys {
    /// Show the encrypted collections whose keys are in SOTTOVEC_HOME
    List,
    /// Pin the daemon's collection of a name for the API key in SOTTOVEC_API_KEY
    Adopt(Adopt),
}

#[derive(clap::Args)]
pub(crate) struct Adopt {
    /// The collection
    name: String,

    /// The backend that you know it to have. The daemon's word is not taken for that
    #[arg(long, value_enum)]
    backend: BackendName,

    #[command(flatten)]
    daemon: DaemonArguments,

    #[command(flatten)]
    _insecure: InsecureFlag,
}

impl Keys {
    pub(crate) fn run(self) -> Result<()> {
        let Self::Adopt(Adopt {
            name,
            backend,
            daemon,
            ..
        }) = self
        else {
            return list();
        };
        block_on(async { Ok(daemon.client.adopt(&name, backend.0).await?) })?;
        terminal::print(|out| writeln!(out, "adopted {name:?}"))
    }
}

fn list() -> Result<()> {
    let kept = home::keyring().ok_or(ClientError::NoKeyring)?.list()?;
    terminal::print(|out| {
        writeln!(out, "backend    settings  name and folder")?;
        kept.iter().try_for_each(|key| {
            let settings = if key.is_insecure {
                "insecure"
            } else {
                "hardened"
            };
            let name =
                (key.collection.as_ref()).map_or("(not pinned)".into(), |name| format!("{name:?}"));
            writeln!(
                out,
                "{:<9}  {settings}  {name} {:?}",
                key.backend, key.folder
            )
        })
    })
}
