//! `sottovec serve`.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use sottovec_collection::{Database, Options};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tracing::Level;

use crate::routes::AdminKey;
use crate::server::{self, Protection, Server, Tls};
use crate::volume::VolumeArguments;
use crate::{allocator, size, terminal};

#[derive(clap::Args)]
pub(crate) struct Serve {
    #[command(flatten)]
    volume: VolumeArguments,

    /// An address and port. Beyond loopback it needs TLS, and the admin's key in
    /// SOTTOVEC_ADMIN_KEY. Port 0 takes a free one, which is logged
    #[arg(
        long,
        value_name = "ADDR",
        default_value = "127.0.0.1:6333",
        value_parser = parse_address
    )]
    listen: SocketAddr,

    /// Speak TLS, with this PEM file: the daemon's certificate, and then those of its issuers
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,

    /// The certificate's private key, as a PEM file
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,

    /// The memory for all collections, merges included [default: 4/5 of what is available]
    #[arg(long, value_name = "SIZE", value_parser = size::at_least_a_mib)]
    memory: Option<u64>,

    /// Collections below this size are held in memory. 0 puts every snapshot behind ORAM
    /// [default: 16MiB]
    #[arg(long, value_name = "SIZE", value_parser = size::any)]
    resident_limit: Option<u64>,

    /// Start a merge no later than when a collection's log reaches this size [default: chosen from
    /// the collection's size]
    #[arg(long, value_name = "SIZE", value_parser = size::at_least_a_kib)]
    delta_limit: Option<u64>,
}

impl Serve {
    pub(crate) fn run(self) -> Result<()> {
        allocator::return_freed_memory();
        terminal::start_logging(Level::INFO);
        terminal::log_panics_without_messages();
        let protection = self.protection()?;
        let asks_for_keys = protection.admin_key.is_some();
        // First, so that a daemon that cannot listen has touched no volume.
        let server = Server::bind_with(self.listen, protection)?;
        let runtime = server::runtime()?;
        // From here on a signal waits its turn, and cannot cut a format short.
        let stop = {
            let _in_runtime = runtime.enter();
            stop_signal()?
        };
        let database = Arc::new(Database::open_with(self.volume.open()?, &self.options())?);
        // Their keys would be ignored, and they would all write to the admin's collections.
        ensure!(
            asks_for_keys || database.tenants().is_empty(),
            "the volume has tenants, so the daemon must ask for keys; set SOTTOVEC_ADMIN_KEY"
        );

        tracing::info!("listening on {}", server.url());
        let served = runtime.block_on(server.run(Arc::clone(&database), stop));
        // Dropping the runtime waits for its blocking threads, and this cancels their long work.
        database.close();
        drop(runtime);
        served
    }

    fn protection(&self) -> Result<Protection> {
        let files = self.tls_cert.as_ref().zip(self.tls_key.as_ref());
        Ok(Protection {
            tls: (files.map(|(chain, key)| Tls::load(chain, key))).transpose()?,
            admin_key: AdminKey::from_environment()?,
        })
    }

    fn options(&self) -> Options {
        let mut options = Options::default();
        options.memory_bytes = self.memory;
        options.delta_limit_bytes = self.delta_limit;
        if let Some(limit) = self.resident_limit {
            options.resident_limit_bytes = limit;
        }
        options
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
