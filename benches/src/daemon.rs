//! The real `sottovec` binary, run on one core.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};
use sottovec_client::Client;

use crate::machine::{Cores, Process};

/// A running daemon, which is killed when this is dropped.
pub(crate) struct Daemon {
    child: Reaped,
    pub(crate) client: Client,
}

struct Reaped(Child);

impl Daemon {
    /// Serves the volume in `home`, making it if need be, and waits until it is ready.
    pub(crate) async fn start(cores: &Cores, home: &Path) -> Result<Self> {
        let mut command = Command::new(std::env::current_exe()?.with_file_name("sottovec"));
        command
            .args(["serve", "--listen", "127.0.0.1:0"])
            .env("SOTTOVEC_HOME", home);
        let mut child = Reaped(cores.spawn(command.stderr(Stdio::piped()))?);

        let log = child.0.stderr.take().context("the daemon has no log")?;
        let mut lines = BufReader::new(log)
            .lines()
            .map_while(Result::ok)
            .inspect(|line| eprintln!("  {line}"));
        let url = lines.find_map(|line| Some(line.split_once("listening on ")?.1.to_owned()));
        let client = Client::new(url.context("the daemon did not start")?.trim())?;
        std::thread::spawn(move || lines.for_each(drop));
        client.wait_until_ready().await?;
        Ok(Self { child, client })
    }

    pub(crate) fn process(&self) -> Process {
        Process(self.child.0.id())
    }
}

impl Drop for Reaped {
    fn drop(&mut self) {
        // Both fail only if it has ended already.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
