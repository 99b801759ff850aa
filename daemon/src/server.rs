//! Accepting connections, and stopping cleanly.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::num::NonZero;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use sottovec_collection::Database;
use tokio::runtime::{self, Runtime};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::routes;

/// Network threads only parse and copy, so a few serve many cores.
const NETWORK_THREADS_MAX: usize = 4;

/// How long the requests in flight get to finish, so that a stuck client cannot prevent a stop.
const STOP_GRACE: Duration = Duration::from_secs(20);

/// The pause after a failed `accept`, which usually means that file descriptors have run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(250);

/// The threads that a [`Server`] runs on.
pub(crate) fn runtime() -> Result<Runtime> {
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    runtime::Builder::new_multi_thread()
        .worker_threads(cores.min(NETWORK_THREADS_MAX))
        .enable_all()
        .build()
        .context("cannot start the network threads")
}

/// A bound port. Connections queue on it until it is [run](Self::run).
pub(crate) struct Server {
    listener: TcpListener,
    address: SocketAddr,
}

impl Server {
    pub(crate) fn bind(address: SocketAddr) -> Result<Self> {
        check_loopback(address)?;
        let bind = || -> io::Result<Self> {
            let listener = TcpListener::bind(address)?;
            listener.set_nonblocking(true)?;
            let address = listener.local_addr()?;
            Ok(Self { listener, address })
        };
        bind().with_context(|| format!("cannot listen on {address}, so try another --listen"))
    }

    pub(crate) fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Serves until `stop` completes. Then it cancels imports and finishes the other requests.
    pub(crate) async fn run(self, database: Arc<Database>, stop: impl Future) -> Result<()> {
        let listener = tokio::net::TcpListener::from_std(self.listener)?;
        let (stopping, stop_notice) = watch::channel(false);
        let service = TowerToHyperService::new(routes::router(database, stop_notice));
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new())
            .header_read_timeout(routes::STALL_LIMIT);

        let (connections, mut tasks) = (GracefulShutdown::new(), JoinSet::new());
        let accept = async {
            loop {
                match listener.accept().await {
                    Ok((stream, _)) => {
                        // This fails only on a dead socket, which serving it will notice.
                        let _ = stream.set_nodelay(true);
                        let served = http.serve_connection(TokioIo::new(stream), service.clone());
                        // A connection's errors are its client's doing, and are not logged.
                        tasks.spawn(connections.watch(served));
                        while tasks.try_join_next().is_some() {}
                    }
                    Err(error) => {
                        tracing::warn!("cannot accept a connection: {error}");
                        tokio::time::sleep(ACCEPT_PAUSE).await;
                    }
                }
            }
        };
        tokio::select! {
            _ = stop => {}
            _ = accept => {}
        }

        drop(listener);
        tracing::info!("stopping");
        stopping.send_replace(true);
        let finished = tokio::time::timeout(STOP_GRACE, connections.shutdown());
        if finished.await.is_err() {
            tracing::warn!("closing the connections that did not finish in {STOP_GRACE:?}");
        }
        // This frees any thread that waits to send to a connection, or to hear from one.
        tasks.shutdown().await;
        Ok(())
    }
}

fn check_loopback(address: SocketAddr) -> Result<()> {
    ensure!(
        address.ip().to_canonical().is_loopback(),
        "{address} is not a loopback address, and the daemon speaks plain HTTP and asks for no \
         key; listen on 127.0.0.1 or [::1], and reach it from elsewhere through an SSH tunnel"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::check_loopback;

    #[test]
    fn only_loopback_addresses_are_allowed() {
        let allowed = |address: &str| check_loopback(address.parse().unwrap()).is_ok();
        for address in ["127.0.0.1:0", "127.9.9.9:1", "[::1]:0"] {
            assert!(allowed(address), "{address}");
        }
        for address in ["0.0.0.0:0", "[::]:0", "192.0.2.1:0", "[::ffff:192.0.2.1]:0"] {
            assert!(!allowed(address), "{address}");
        }
    }
}
