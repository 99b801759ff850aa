//! `sottovec compact`.

use anyhow::Result;

use super::{DaemonArguments, InsecureFlag, block_on};
use crate::terminal;

#[derive(clap::Args)]
pub(crate) struct Compact {
    /// The collection to compact
    name: String,

    #[command(flatten)]
    daemon: DaemonArguments,

    #[command(flatten)]
    _insecure: InsecureFlag,
}

impl Compact {
    pub(crate) fn run(self) -> Result<()> {
        let spinner = terminal::spinner("compacting");
        block_on(async { Ok(self.daemon.client.compact(&self.name).await?) })?;
        drop(spinner);
        terminal::print(|out| writeln!(out, "compacted {:?}", self.name))
    }
}
