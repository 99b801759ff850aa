//! One HTTP/1.1 connection to the daemon, and the address that it goes to.
//!
//! No proxy variable is read and no redirect is followed: a request goes where the URL says.

use std::convert::Infallible;
use std::pin::pin;
use std::time::Duration;
use std::{fmt, io};

use bytes::Bytes;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Limited};
use hyper::client::conn::http1;
use hyper::http::uri::Authority;
use hyper::{Request, Response, Uri};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

use crate::ClientError;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Above the daemon's largest reply: its most hits, each with a vector of its largest dimension.
const REPLY_BYTES_MAX: usize = 1 << 30;

pub(crate) type RequestBody = UnsyncBoxBody<Bytes, Infallible>;
type BoxError = Box<dyn std::error::Error + Send + Sync>;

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
    /// `None` once the connection has ended.
    driver: Option<Box<http1::Connection<TokioIo<TcpStream>, RequestBody>>>,
}

impl Connection {
    /// Sends a request and reads the whole reply.
    pub(crate) async fn exchange(
        &mut self,
        request: Request<RequestBody>,
    ) -> Result<Response<Bytes>, BoxError> {
        let Self { sender, driver } = self;
        let mut reply = pin!(async {
            sender.ready().await?;
            let (head, body) = sender.send_request(request).await?.into_parts();
            let body = Limited::new(body, REPLY_BYTES_MAX).collect().await?;
            Ok(Response::from_parts(head, body.to_bytes()))
        });
        if let Some(running) = driver {
            tokio::select! {
                biased;
                reply = &mut reply => return reply,
                _ = running => {}
            }
        }
        // What the driver had read, or its error, is waiting in `reply`.
        *driver = None;
        reply.await
    }

    pub(crate) fn is_open(&self) -> bool {
        self.driver.is_some()
    }
}
