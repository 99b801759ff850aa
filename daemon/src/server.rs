//! Accepting connections, and stopping cleanly.

mod connections;
mod http;
mod ordinary;
mod paced;
mod signals;
mod tls;

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::num::NonZero;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use sottovec_gpu::Gpu;
use tokio::net::TcpStream;
use tokio::runtime::{self, Runtime};
use tokio::sync::watch;
use tokio::task::JoinSet;

use self::connections::Connections;
pub(crate) use self::connections::{Activity, Busy};
pub(crate) use self::http::{Http, is_plain_http, route};
pub(crate) use self::ordinary::{Ordinary, Protection};
pub(crate) use self::paced::Paced;
pub(crate) use self::signals::stop_signal;
pub(crate) use self::tls::Tls;
use crate::routes::{self, Hosting, Resources};

/// Network threads only parse and copy, so a few serve many cores.
const NETWORK_THREADS_MAX: usize = 4;

/// How long the requests in flight get to finish, so that a stuck client cannot prevent a stop.
const STOP_GRACE: Duration = Duration::from_secs(20);

/// The pause after a failed `accept`, which usually means that file descriptors have run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(250);

/// Connections that the kernel queues. With the usual 128, a burst waits a second for a resend.
const BACKLOG: i32 = 4096;

/// The threads that a [`Server`] runs on.
pub(crate) fn runtime() -> Result<Runtime> {
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    runtime::Builder::new_multi_thread()
        .worker_threads(cores.min(NETWORK_THREADS_MAX))
        .max_blocking_threads(routes::BLOCKING_THREADS_MAX)
        .enable_all()
        .build()
        .context("cannot start the network threads")
}

/// What a [`Server`] serves.
pub(crate) trait Site: Send + Sync + 'static {
    /// Secures a connection if need be, and answers its requests through `http`.
    fn serve(&self, stream: TcpStream, http: Http) -> impl Future<Output = ()> + Send;
}

/// A bound port. Connections queue on it until it is [run](Self::run).
pub(crate) struct Server {
    listener: TcpListener,
    address: SocketAddr,
    connections: Connections,
    stopping: watch::Sender<bool>,
    gpu: Option<Gpu>,
}

impl Server {
    pub(crate) fn bind(address: SocketAddr) -> Result<Self> {
        let bind = || -> io::Result<Self> {
            let listener = TcpListener::bind(address)?;
            listener.set_nonblocking(true)?;
            rustix::net::listen(&listener, BACKLOG)?;
            Ok(Self {
                address: listener.local_addr()?,
                listener,
                connections: Connections::within_descriptor_limit(),
                stopping: watch::Sender::new(false),
                gpu: None,
            })
        };
        bind().with_context(|| format!("cannot listen on {address}, so try another --listen"))
    }

    pub(crate) fn with_gpu(self, gpu: Option<Gpu>) -> Self {
        Self { gpu, ..self }
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.address
    }

    pub(crate) fn hosting(&self) -> Hosting {
        Hosting {
            resources: Arc::new(Resources::new(self.connections.max())),
            stopping: self.stopping.subscribe(),
            gpu: self.gpu.clone(),
            is_shard: false,
        }
    }

    /// Serves until `stop` completes. Then it cancels imports and finishes the other requests.
    pub(crate) async fn run(self, site: impl Site, stop: impl Future) -> Result<()> {
        let listener = tokio::net::TcpListener::from_std(self.listener)?;
        let (site, connections, stopping) = (Arc::new(site), self.connections, self.stopping);

        let mut tasks = JoinSet::new();
        let accept = async {
            loop {
                let stream = accept(&listener).await;
                let (place, site) = (connections.enter().await, Arc::clone(&site));
                let http = Http {
                    activity: Arc::clone(place.activity()),
                    stop_notice: stopping.subscribe(),
                };
                tasks.spawn(async move {
                    tokio::select! {
                        // A request that has just come saves its connection.
                        biased;
                        () = site.serve(stream, http) => {}
                        () = place.lost() => {}
                    }
                });
                while tasks.try_join_next().is_some() {}
            }
        };
        tokio::select! {
            _ = stop => {}
            () = accept => {}
        }

        drop(listener);
        tracing::info!("stopping");
        stopping.send_replace(true);
        let finished = async { while tasks.join_next().await.is_some() {} };
        if tokio::time::timeout(STOP_GRACE, finished).await.is_err() {
            tracing::warn!("closing the connections that did not finish in {STOP_GRACE:?}");
        }
        // This frees any thread that waits to send to a connection, or to hear from one.
        tasks.shutdown().await;
        Ok(())
    }
}

async fn accept(listener: &tokio::net::TcpListener) -> TcpStream {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                // This fails only on a dead socket, which serving it will notice.
                let _ = stream.set_nodelay(true);
                return stream;
            }
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}

pub(crate) fn is_loopback(address: SocketAddr) -> bool {
    address.ip().to_canonical().is_loopback()
}

/// Reads `--listen`.
pub(crate) fn parse_address(text: &str) -> Result<SocketAddr, &'static str> {
    let address = match text.strip_prefix("localhost:") {
        Some(port) => format!("127.0.0.1:{port}").parse(),
        None => text.parse(),
    };
    address.or(Err("write an address and a port, like 127.0.0.1:6333"))
}
