//! `sottovec serve`.

use std::net::SocketAddr;
use std::process;
use std::sync::Arc;

use anyhow::{Context, Result};
use sottovec_collection::Database;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tracing::Level;

use crate::server::{self, Server};
use crate::terminal;
use crate::volume::VolumeArguments;

#[derive(clap::Args)]
pub(crate) struct Serve {
    #[command(flatten)]
    volume: VolumeArguments,

    /// A loopback address and port. Port 0 takes a free one, which is logged
    #[arg(
        long,
        value_name = "ADDR",
        default_value = "127.0.0.1:6333",
        value_parser = parse_address
    )]
    listen: SocketAddr,
}

impl Serve {
    pub(crate) fn run(self) -> Result<()> {
        terminal::start_logging(Level::INFO);
        // First, so that a daemon that cannot listen has touched no volume.
        let server = Server::bind(self.listen)?;
        let runtime = server::runtime()?;
        // From here on a signal waits its turn, and cannot cut a format short.
        let stop = {
            let _in_runtime = runtime.enter();
            stop_signal()?
        };
        let database = Arc::new(Database::open(self.volume.open()?)?);

        tracing::info!("listening on {}", server.url());
        let served = runtime.block_on(server.run(Arc::clone(&database), stop));
        // In this order, the database is closed here rather than on a network thread.
        drop(runtime);
        drop(database);
        served
    }
}

/// Catches SIGTERM and SIGINT from now on. The future completes at the first. A second ends the
/// process at once, which a volume survives as it does any crash.
fn stop_signal() -> Result<impl Future<Output = ()>> {
    let catch = |kind| signal(kind).context("cannot catch signals");
    let mut terminate = catch(SignalKind::terminate())?;
    let mut interrupt = catch(SignalKind::interrupt())?;
    Ok(async move {
        either(&mut terminate, &mut interrupt).await;
        tokio::spawn(async move {
            either(&mut terminate, &mut interrupt).await;
            tracing::warn!("stopped by a second signal, with requests unfinished");
            process::exit(1);
        });
    })
}

async fn either(one: &mut Signal, other: &mut Signal) {
    tokio::select! {
        _ = one.recv() => {}
        _ = other.recv() => {}
    }
}

fn parse_address(text: &str) -> Result<SocketAddr, &'static str> {
    let address = match text.strip_prefix("localhost:") {
        Some(port) => format!("127.0.0.1:{port}").parse(),
        None => text.parse(),
    };
    address.or(Err("write an address and a port, like 127.0.0.1:6333"))
}
