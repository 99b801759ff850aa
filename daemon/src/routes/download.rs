//! A reply that a blocking thread writes while the client reads it.
//!
//! It goes in chunks of one size, so its traffic follows from its length alone. A failure before
//! the first chunk is an ordinary refusal. A later one drops the connection with no last chunk,
//! which every HTTP client reports as an error.

use std::io::{self, Write};
use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use axum::body::{Body, HttpBody};
use axum::http::header::CONTENT_TYPE;
use axum::response::Response;
use bytes::Bytes;
use hyper::body::Frame;
use tokio::runtime::Handle;
use tokio::sync::mpsc;

use super::blocking;
use super::reply::{BINARY, Refusal};
use crate::pace::STALL_LIMIT;

const CHUNK_BYTES: usize = 256 << 10;
const CHUNKS_QUEUED_MAX: usize = 4;

enum Piece {
    Chunk(Bytes),
    /// Without this, the reply is incomplete.
    End,
}

pub(super) async fn start(
    action: &'static str,
    write: impl FnOnce(&mut Outflow) -> Result<(), Refusal> + Send + 'static,
) -> Result<Response, Refusal> {
    let (sender, mut rest) = mpsc::channel(CHUNKS_QUEUED_MAX);
    let writer = blocking(action, move || {
        let chunk = Vec::with_capacity(CHUNK_BYTES);
        let mut out = Outflow { chunk, sender };
        write(&mut out)?;
        // This fails only if nobody is left to tell.
        let _ = out.send_chunk().and_then(|()| out.send(Piece::End));
        Ok(())
    });
    let Some(first) = rest.recv().await else {
        return Err(writer.await.err().unwrap_or_else(Refusal::bug));
    };
    let first = Some(first);
    let mut response = Response::new(Body::new(Pieces { first, rest }));
    response.headers_mut().insert(CONTENT_TYPE, BINARY);
    Ok(response)
}

/// Writing fails once the client has gone, or has stopped reading.
pub(super) struct Outflow {
    chunk: Vec<u8>,
    sender: mpsc::Sender<Piece>,
}

impl Outflow {
    fn send_chunk(&mut self) -> io::Result<()> {
        let chunk = mem::replace(&mut self.chunk, Vec::with_capacity(CHUNK_BYTES));
        self.send(Piece::Chunk(chunk.into()))
    }

    /// A client that stalls must not keep an old snapshot on the volume for ever.
    fn send(&self, piece: Piece) -> io::Result<()> {
        let sent = Handle::current().block_on(self.sender.send_timeout(piece, STALL_LIMIT));
        sent.map_err(|_| io::ErrorKind::BrokenPipe.into())
    }
}

impl Write for Outflow {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.chunk.len() == CHUNK_BYTES {
            self.send_chunk()?;
        }
        let taken = bytes.len().min(CHUNK_BYTES - self.chunk.len());
        self.chunk.extend_from_slice(&bytes[..taken]);
        Ok(taken)
    }

    /// Only the last chunk may be short, and [`start`] sends it.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Pieces {
    first: Option<Piece>,
    rest: mpsc::Receiver<Piece>,
}

impl HttpBody for Pieces {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let piece = match self.first.take() {
            None => ready!(self.rest.poll_recv(context)),
            first => first,
        };
        Poll::Ready(match piece {
            Some(Piece::Chunk(chunk)) => Some(Ok(Frame::data(chunk))),
            Some(Piece::End) => None,
            None => Some(Err(io::ErrorKind::UnexpectedEof.into())),
        })
    }
}
