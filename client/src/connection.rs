//! One HTTP/1.1 connection to the daemon, and the address that it goes to.
//!
//! No proxy variable is read and no redirect is followed: a request goes where the URL says.

use std::error::Error;
use std::pin::pin;
use std::time::Duration;
use std::{fmt, io};

use bytes::Bytes;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::client::conn::http1;
use hyper::http::uri::Authority;
use hyper::{Request, Response, Uri};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

use crate::ClientError;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Above the daemon's largest reply: its most hits, each with a vector of its largest dimension.
const REPLY_BYTES_MAX: usize = 1 << 30;

pub(crate) type RequestBody = UnsyncBoxBody<Bytes, io::Error>;
type BoxError = Box<dyn Error + Send + Sync>;

/// Where a daemon listens.
#[derive(Debug)]
pub(crate) struct Endpoint {
    authority: Authority,
    port: u16,
}

impl Endpoint {
    pub(crate) fn parse(url: &str) -> Result<Self, ClientError> {
        let bad = |reason| ClientError::BadUrl { reason };
        let uri: Uri = url.parse().map_err(|_| bad("is malformed"))?;
        match uri.scheme_str() {
            Some("http") => {}
            Some("https") => return Err(bad("asks for TLS, which this client does not speak")),
            _ => return Err(bad("does not start with http://")),
        }
        let authority = uri.authority().filter(|found| !found.host().is_empty());
        let authority = authority.ok_or(bad("has no host"))?.clone();
        if authority.as_str().contains('@') {
            return Err(bad("has a user name"));
        }
        if uri.path() != "/" || uri.query().is_some() {
            return Err(bad("has a path or a query"));
        }
        let port = match authority.port_u16() {
            Some(port) => port,
            None if authority.as_str() == authority.host() => 80,
            None => return Err(bad("has a port that is not a number up to 65535")),
        };
        Ok(Self { authority, port })
    }

    /// The value of the `Host` header.
    pub(crate) fn authority(&self) -> &str {
        self.authority.as_str()
    }

    pub(crate) async fn connect(&self) -> Result<Connection, ClientError> {
        let stream = self.open_socket().await.map_err(|cause| {
            let url = self.to_string();
            ClientError::Unreachable { url, cause }
        })?;
        let handshake = http1::handshake(TokioIo::new(stream)).await;
        let (sender, driver) = handshake.map_err(|cause| self.broken(cause.into()))?;
        let driver = Some(Box::new(driver));
        Ok(Connection { sender, driver })
    }

    async fn open_socket(&self) -> io::Result<TcpStream> {
        let host = self.authority.host().trim_matches(['[', ']']);
        let connecting = TcpStream::connect((host, self.port));
        let stream = tokio::time::timeout(CONNECT_TIMEOUT, connecting).await??;
        stream.set_nodelay(true)?;
        Ok(stream)
    }

    pub(crate) fn broken(&self, cause: BoxError) -> ClientError {
        // Hyper blames its user when the request's own body fails.
        let of_user = cause
            .downcast_ref::<hyper::Error>()
            .filter(|error| error.is_user());
        if let Some(own) = of_user.and_then(|error| error.source()?.downcast_ref::<io::Error>()) {
            let cause = io::Error::new(own.kind(), own.to_string());
            return ClientError::Local { cause };
        }
        let url = self.to_string();
        ClientError::Connection { url, cause }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "http://{}", self.authority)
    }
}

/// A connection that is driven by the task that uses it.
///
/// With no task of its own, a request costs no hop between threads, and dropping a request closes
/// the socket at once, which is how the daemon learns that an import is abandoned.
pub(crate) struct Connection {
    sender: http1::SendRequest<RequestBody>,
    driver: Driver,
}

/// `None` once the connection has ended.
type Driver = Option<Box<http1::Connection<TokioIo<TcpStream>, RequestBody>>>;

impl Connection {
    /// Sends a request and reads the whole reply.
    pub(crate) async fn exchange(
        &mut self,
        request: Request<RequestBody>,
    ) -> Result<Response<Bytes>, BoxError> {
        let reply = self.send(request).await?;
        self.read_whole(reply).await
    }

    /// Sends a request and reads the head of its reply.
    pub(crate) async fn send(
        &mut self,
        request: Request<RequestBody>,
    ) -> Result<Response<Incoming>, BoxError> {
        let Self { sender, driver } = self;
        let reply = drive(driver, async {
            sender.ready().await?;
            sender.send_request(request).await
        });
        Ok(reply.await?)
    }

    pub(crate) async fn read_whole(
        &mut self,
        reply: Response<Incoming>,
    ) -> Result<Response<Bytes>, BoxError> {
        let (head, body) = reply.into_parts();
        let body = drive(
            &mut self.driver,
            Limited::new(body, REPLY_BYTES_MAX).collect(),
        )
        .await?;
        Ok(Response::from_parts(head, body.to_bytes()))
    }

    /// The next piece of a reply's body, or `None` at its end.
    pub(crate) async fn read_piece(&mut self, body: &mut Incoming) -> hyper::Result<Option<Bytes>> {
        let frame = drive(&mut self.driver, body.frame()).await.transpose()?;
        Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
    }

    pub(crate) fn is_open(&self) -> bool {
        self.driver.is_some()
    }
}

/// Moves the connection's bytes until `work` is done.
async fn drive<T>(driver: &mut Driver, work: impl Future<Output = T>) -> T {
    let mut work = pin!(work);
    if let Some(running) = driver {
        tokio::select! {
            biased;
            done = &mut work => return done,
            _ = running => {}
        }
    }
    // What the driver had read, or its error, is waiting for `work`.
    *driver = None;
    work.await
}
