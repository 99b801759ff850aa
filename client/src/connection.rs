//! One HTTP/1.1 connection to the daemon.

use std::error::Error;
use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Incoming};
use hyper::client::conn::http1;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};

use crate::attested::Proof;
use crate::wire::LENGTH_HEADER;

/// The most that is set aside for a reply before it has come.
const RESERVED_BYTES_MAX: usize = 64 << 20;

pub(crate) type RequestBody = UnsyncBoxBody<Bytes, io::Error>;
pub(crate) type BoxError = Box<dyn Error + Send + Sync>;

pub(crate) fn whole(body: Bytes) -> RequestBody {
    let body = Full::new(body).map_err(|never| match never {});
    body.boxed_unsync()
}

/// A socket, with or without TLS.
pub(crate) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// A connection that is driven by the task that uses it.
///
/// With no task of its own, a request costs no hop between threads, and dropping a request closes
/// the socket at once, which is how the daemon learns that an import is abandoned.
pub(crate) struct Connection {
    sender: http1::SendRequest<RequestBody>,
    driver: Driver,
}

type Running = http1::Connection<TokioIo<Box<dyn Stream>>, RequestBody>;

struct Driver {
    /// `None` once the connection has ended.
    running: Option<Box<Running>>,
    /// What vouches for the other end, if that is in a TEE.
    proof: Option<Arc<Proof>>,
}

impl Connection {
    pub(crate) async fn over(stream: Box<dyn Stream>) -> Result<Self, BoxError> {
        let (sender, running) = http1::handshake(TokioIo::new(stream)).await?;
        let (running, proof) = (Some(Box::new(running)), None);
        let driver = Driver { running, proof };
        Ok(Self { sender, driver })
    }

    pub(crate) fn with_proof(mut self, proof: Arc<Proof>) -> Self {
        self.driver.proof = Some(proof);
        self
    }

    pub(crate) fn proof(&self) -> Option<&Arc<Proof>> {
        self.driver.proof.as_ref()
    }

    /// Sends a request and reads the head of its reply.
    pub(crate) async fn send(
        &mut self,
        request: Request<RequestBody>,
    ) -> Result<Response<Incoming>, BoxError> {
        let Self { sender, driver } = self;
        let mut reply = pin!(async {
            sender.ready().await?;
            sender.send_request(request).await
        });
        let polled = |context: &mut Context<'_>| reply.as_mut().poll(context);
        Ok(driver.run(polled).await?)
    }

    /// Reads to the end of any padding, and leaves that out.
    pub(crate) async fn read_up_to(
        &mut self,
        reply: Response<Incoming>,
        bytes_max: usize,
    ) -> Result<Response<Bytes>, BoxError> {
        let (head, mut body) = reply.into_parts();
        let length = head.headers.get(LENGTH_HEADER);
        let length = length.and_then(|length| length.to_str().ok()?.parse().ok());
        // Room that is never written takes no memory, so a false length costs little.
        let promised = (body.size_hint().lower() as usize).min(RESERVED_BYTES_MAX);
        let (mut kept, mut read_bytes) = (
            Vec::with_capacity(length.unwrap_or(promised).min(promised)),
            0,
        );
        while let Some(piece) = self.read_piece(&mut body).await? {
            read_bytes += piece.len();
            if read_bytes > bytes_max {
                return Err("the reply is too long".into());
            }
            let wanted = length.unwrap_or(usize::MAX) - kept.len();
            kept.extend_from_slice(&piece[..wanted.min(piece.len())]);
        }
        Ok(Response::from_parts(head, kept.into()))
    }

    /// The next piece of a reply's body, or `None` at its end.
    pub(crate) async fn read_piece(&mut self, body: &mut Incoming) -> hyper::Result<Option<Bytes>> {
        let polled = |context: &mut Context<'_>| Pin::new(&mut *body).poll_frame(context);
        let frame = self.driver.run(polled).await.transpose()?;
        Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
    }

    /// Polls something that needs the connection's bytes to move.
    pub(crate) fn drive<T>(
        &mut self,
        context: &mut Context<'_>,
        work: impl FnMut(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        self.driver.poll(context, work)
    }

    /// Whether it can take another request, as far as is known without waiting.
    pub(crate) fn is_usable(&mut self) -> bool {
        self.driver.advance(&mut Context::from_waker(Waker::noop()));
        self.driver.running.is_some() && self.proof().is_none_or(|proof| proof.holds())
    }
}

impl Driver {
    async fn run<T>(&mut self, mut work: impl FnMut(&mut Context<'_>) -> Poll<T>) -> T {
        poll_fn(|context| self.poll(context, &mut work)).await
    }

    fn poll<T>(
        &mut self,
        context: &mut Context<'_>,
        mut work: impl FnMut(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        if let done @ Poll::Ready(_) = work(context) {
            return done;
        }
        self.advance(context);
        // What has just been read, or the error, is waiting for it.
        work(context)
    }

    fn advance(&mut self, context: &mut Context<'_>) {
        if let Some(running) = &mut self.running
            && Pin::new(running).poll(context).is_ready()
        {
            self.running = None;
            self.proof.iter().for_each(|proof| proof.withdraw());
        }
    }
}
