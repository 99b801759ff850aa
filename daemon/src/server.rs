//! Accepting connections, and stopping cleanly.

mod connections;
mod paced;
mod tls;

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::num::NonZero;
use std::pin::pin;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use axum::Router;
use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use sottovec_collection::Database;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::runtime::{self, Runtime};
use tokio::sync::watch;
use tokio::task::JoinSet;

use self::connections::Connections;
pub(crate) use self::connections::{Activity, Busy};
use self::paced::Paced;
pub(crate) use self::tls::Tls;
use crate::pace::STALL_LIMIT;
use crate::routes::{self, AdminKey};

/// Network threads only parse and copy, so a few serve many cores.
const NETWORK_THREADS_MAX: usize = 4;

/// How long the requests in flight get to finish, so that a stuck client cannot prevent a stop.
const STOP_GRACE: Duration = Duration::from_secs(20);

/// The pause after a failed `accept`, which usually means that file descriptors have run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(250);

/// Connections that the kernel queues. With the usual 128, a burst waits a second for a resend.
const BACKLOG: i32 = 4096;

const HEAD_BYTES_MAX: usize = 16 << 10;

/// Each connection may have a buffer this large.
const READ_BYTES_MAX: usize = 64 << 10;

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

/// What keeps strangers out. Without both parts, only the machine's own users may connect.
#[derive(Default)]
pub(crate) struct Protection {
    pub(crate) tls: Option<Tls>,
    pub(crate) admin_key: Option<AdminKey>,
}

/// A bound port. Connections queue on it until it is [run](Self::run).
pub(crate) struct Server {
    listener: TcpListener,
    address: SocketAddr,
    protection: Protection,
}

impl Server {
    /// Binds a loopback address, for plain HTTP with no key.
    pub(crate) fn bind(address: SocketAddr) -> Result<Self> {
        Self::bind_with(address, Protection::default())
    }

    pub(crate) fn bind_with(address: SocketAddr, protection: Protection) -> Result<Self> {
        let Protection { tls, admin_key } = &protection;
        check_address(address, tls.is_some(), admin_key.is_some())?;
        let bind = || -> io::Result<Self> {
            let listener = TcpListener::bind(address)?;
            listener.set_nonblocking(true)?;
            rustix::net::listen(&listener, BACKLOG)?;
            Ok(Self {
                address: listener.local_addr()?,
                listener,
                protection,
            })
        };
        bind().with_context(|| format!("cannot listen on {address}, so try another --listen"))
    }

    pub(crate) fn url(&self) -> String {
        match self.protection.tls {
            Some(_) => format!("https://{}", self.address),
            None => format!("http://{}", self.address),
        }
    }

    /// Serves until `stop` completes. Then it cancels imports and finishes the other requests.
    pub(crate) async fn run(self, database: Arc<Database>, stop: impl Future) -> Result<()> {
        let listener = tokio::net::TcpListener::from_std(self.listener)?;
        let Protection { tls, admin_key } = self.protection;
        let connections = Connections::within_descriptor_limit();
        let (stopping, stop_notice) = watch::channel(false);
        let router = routes::router(database, admin_key, connections.max(), stop_notice.clone());
        let protocol = Protocol {
            tls,
            router,
            stop_notice,
        };

        let mut tasks = JoinSet::new();
        let accept = async {
            loop {
                let stream = accept(&listener).await;
                let (place, protocol) = (connections.enter().await, protocol.clone());
                tasks.spawn(async move {
                    tokio::select! {
                        // A request that has just come saves its connection.
                        biased;
                        () = protocol.serve(stream, place.activity()) => {}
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

/// What is spoken on each connection. Its errors are its client's doing, and are not logged.
#[derive(Clone)]
struct Protocol {
    tls: Option<Tls>,
    router: Router,
    stop_notice: watch::Receiver<bool>,
}

impl Protocol {
    async fn serve(&self, stream: TcpStream, activity: &Arc<Activity>) {
        let Some(tls) = &self.tls else {
            return self.serve_http(Paced::new(stream), activity).await;
        };
        let secured = tokio::select! {
            secured = tls.accept(stream) => secured,
            () = self.stopping() => return,
        };
        if let Ok(stream) = secured {
            self.serve_http(stream, activity).await;
        }
    }

    async fn serve_http(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin,
        activity: &Arc<Activity>,
    ) {
        let router = TowerToHyperService::new(self.router.clone());
        let service = service_fn(|mut request: Request<Incoming>| {
            activity.note_request();
            request.extensions_mut().insert(Arc::clone(activity));
            router.call(request)
        });
        let mut served = pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(STALL_LIMIT)
                .max_header_size(HEAD_BYTES_MAX)
                .max_buf_size(READ_BYTES_MAX)
                // A reply is then queued and not copied, so it holds its room until it is sent.
                .writev(true)
                .serve_connection(TokioIo::new(stream), service)
        );
        tokio::select! {
            biased;
            _ = &mut served => return,
            () = self.stopping() => served.as_mut().graceful_shutdown(),
        }
        let _ = served.await;
    }

    async fn stopping(&self) {
        let mut notice = self.stop_notice.clone();
        let _ = notice.wait_for(|&stopping| stopping).await;
    }
}

fn check_address(address: SocketAddr, has_tls: bool, has_admin_key: bool) -> Result<()> {
    let missing = match (has_tls, has_admin_key) {
        _ if address.ip().to_canonical().is_loopback() => return Ok(()),
        (true, true) => return Ok(()),
        (true, false) => "set SOTTOVEC_ADMIN_KEY",
        (false, true) => "pass --tls-cert and --tls-key",
        (false, false) => "pass --tls-cert and --tls-key, and set SOTTOVEC_ADMIN_KEY",
    };
    bail!(
        "{address} is not a loopback address, so it needs both TLS and an admin's key; {missing}, \
         or listen on 127.0.0.1"
    )
}

#[cfg(test)]
mod tests {
    use super::check_address;

    #[test]
    fn addresses_beyond_loopback_need_both_tls_and_a_key() {
        for (has_tls, has_key) in [(false, false), (false, true), (true, false), (true, true)] {
            let allowed =
                |address: &str| check_address(address.parse().unwrap(), has_tls, has_key).is_ok();
            for address in ["127.0.0.1:0", "127.9.9.9:1", "[::1]:0"] {
                assert!(allowed(address), "{address}");
            }
            for address in ["0.0.0.0:0", "[::]:0", "192.0.2.1:0", "[::ffff:192.0.2.1]:0"] {
                assert_eq!(allowed(address), has_tls && has_key, "{address}");
            }
        }
    }
}
