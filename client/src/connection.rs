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
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::{ClientError, trust};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Above the daemon's largest reply: its most hits, each with a vector of its largest dimension.
const REPLY_BYTES_MAX: usize = 1 << 30;

pub(crate) type RequestBody = UnsyncBoxBody<Bytes, io::Error>;
type BoxError = Box<dyn Error + Send + Sync>;

/// Where a daemon listens.
#[derive(Clone)]
pub(crate) struct Endpoint {
    authority: Authority,
    port: u16,
    /// With TLS, the name that the certificate must have.
    certified_name: Option<ServerName<'static>>,
    /// `None` trusts the system's authorities.
    pub(crate) trust: Option<TlsConnector>,
}

impl Endpoint {
    pub(crate) fn parse(url: &str) -> Result<Self, ClientError> {
        let bad = |reason| ClientError::BadUrl { reason };
        let uri: Uri = url.parse().map_err(|_| bad("is malformed"))?;
        let (has_tls, default_port) = match uri.scheme_str() {
            Some("http") => (false, 80),
            Some("https") => (true, 443),
            _ => return Err(bad("does not start with http:// or https://")),
        };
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
            None if authority.as_str() == authority.host() => default_port,
            None => return Err(bad("has a port that is not a number up to 65535")),
        };
        let name = has_tls.then(|| ServerName::try_from(bare_host(&authority).to_owned()));
        let name = name.transpose();
        Ok(Self {
            authority,
            port,
            certified_name: name.map_err(|_| bad("has a host that no certificate can name"))?,
            trust: None,
        })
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
        let stream: Box<dyn Stream> = match &self.certified_name {
            Some(name) => Box::new(self.secure(stream, name.clone()).await?),
            None => Box::new(stream),
        };
        let handshake = http1::handshake(TokioIo::new(stream)).await;
        let (sender, driver) = handshake.map_err(|cause| self.broken(cause.into()))?;
        let driver = Some(Box::new(driver));
        Ok(Connection { sender, driver })
    }

    async fn open_socket(&self) -> io::Result<TcpStream> {
        let connecting = TcpStream::connect((bare_host(&self.authority), self.port));
        let stream = tokio::time::timeout(CONNECT_TIMEOUT, connecting).await??;
        stream.set_nodelay(true)?;
        Ok(stream)
    }

    async fn secure(
        &self,
        socket: TcpStream,
        name: ServerName<'static>,
    ) -> Result<TlsStream<TcpStream>, ClientError> {
        let trust = self.trust.clone().unwrap_or_else(trust::system);
        let secured = tokio::time::timeout(CONNECT_TIMEOUT, trust.connect(name, socket)).await;
        (secured.unwrap_or_else(|late| Err(late.into()))).map_err(|cause| ClientError::Tls {
            url: self.to_string(),
            remedy: trust::remedy(&cause),
            cause,
        })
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
        match self.certified_name {
            Some(_) => write!(f, "https://{}", self.authority),
            None => write!(f, "http://{}", self.authority),
        }
    }
}

/// Without the brackets of an IPv6 address.
fn bare_host(authority: &Authority) -> &str {
    authority.host().trim_matches(['[', ']'])
}

/// A socket, with or without TLS.
trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// A connection that is driven by the task that uses it.
///
/// With no task of its own, a request costs no hop between threads, and dropping a request closes
/// the socket at once, which is how the daemon learns that an import is abandoned.
pub(crate) struct Connection {
    sender: http1::SendRequest<RequestBody>,
    driver: Driver,
}

/// `None` once the connection has ended.
type Driver = Option<Box<http1::Connection<TokioIo<Box<dyn Stream>>, RequestBody>>>;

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
