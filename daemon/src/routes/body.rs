//! Reading a request's body, within limits of size, time and memory.

use std::convert::Infallible;
use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::{FromRequest, Request};
use axum::http::header::EXPECT;
use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Frame, SizeHint};
use sottovec_client::wire::BODY_BYTES_MAX;
use tokio::time::{Instant, timeout};

use super::Caller;
use super::reply::Refusal;
use super::shares::{SMALL_BYTES_MAX, USUAL_BODY_BYTES_MAX};
use crate::pace::{BYTES_PER_SECOND_MIN, Pace, STALL_LIMIT};

/// The patience with a body that is held whole, and so takes memory while it comes.
const WHOLE_PATIENCE: Duration = Duration::from_secs(10);

/// The longest that the unread rest of a body is taken in and thrown away.
const LINGER_MAX: Duration = Duration::from_secs(30);

/// A request's body.
///
/// If it is dropped early, the rest is discarded in the background. Closing a socket that has
/// unread bytes resets the connection, and the client would see that in place of the reply.
pub(crate) struct RequestBody {
    body: Body,
    flow: Flow,
    pace: Pace,
}

#[derive(PartialEq)]
enum Flow {
    /// The client waits for `100 Continue`, which the first read sends.
    Withheld,
    Coming,
    Ended,
}

impl<S: Sync> FromRequest<S> for RequestBody {
    type Rejection = Infallible;

    async fn from_request(request: Request, _: &S) -> Result<Self, Infallible> {
        Ok(Self::of(request))
    }
}

impl RequestBody {
    pub(crate) fn of(request: Request) -> Self {
        Self::within(request).into_body()
    }

    /// Keeps the rest of the request, for the proxy to pass on.
    pub(crate) fn within(request: Request) -> Request<Self> {
        let flow = if request.headers().contains_key(EXPECT) {
            Flow::Withheld
        } else {
            Flow::Coming
        };
        let pace = Pace::new(STALL_LIMIT);
        request.map(|body| Self { body, flow, pace })
    }

    /// The bytes that `Content-Length` promises and that have not been read.
    pub(crate) fn declared_bytes(&self) -> Option<u64> {
        self.body.size_hint().exact()
    }

    pub(super) fn allow_silence(&mut self, longest: Duration) {
        self.pace = Pace::new(longest);
    }

    /// The next piece, or `None` at the end.
    pub(crate) async fn next(&mut self) -> Result<Option<Bytes>, Refusal> {
        self.flow = Flow::Coming;
        let piece = next_piece(&mut self.body, &mut self.pace).await;
        if !matches!(piece, Ok(Some(_))) {
            self.flow = Flow::Ended;
        }
        piece
    }

    /// All of a JSON body, less the spaces that pad it.
    pub(super) async fn whole(self) -> Result<Bytes, Refusal> {
        let body = self.exact().await?;
        Ok(body.slice(..body.trim_ascii_end().len()))
    }

    /// Every byte. A body that arrives in one piece, as a usual query does, is not copied.
    pub(super) async fn exact(mut self) -> Result<Bytes, Refusal> {
        let declared = self.declared_bytes().map(checked_size).transpose()?;
        self.pace = Pace::new(WHOLE_PATIENCE);
        let (mut whole, mut room, mut room_bytes) = (Vec::new(), None, SMALL_BYTES_MAX);
        while let Some(piece) = self.next().await? {
            let bytes = checked_size((whole.len() + piece.len()) as u64)?;
            // Not before, so that a promise of many bytes takes nothing. But then for all of it,
            // since bodies that each held a part could wait for each other.
            if bytes > room_bytes {
                room_bytes = declared.unwrap_or(match bytes {
                    ..=USUAL_BODY_BYTES_MAX => USUAL_BODY_BYTES_MAX,
                    _ => BODY_BYTES_MAX,
                });
                room = Some(Caller::current()?.shares().body(room_bytes).await?);
                whole.reserve_exact(room_bytes - whole.len());
            } else if whole.is_empty() && self.body.is_end_stream() {
                return Ok(piece);
            }
            whole.extend_from_slice(&piece);
        }
        if let Some(room) = room {
            Caller::current()?.keep_body_room(room);
        }
        Ok(whole.into())
    }

    /// All of a body, for the proxy, whose clients are local and share its memory freely.
    pub(crate) async fn whole_uncharged(mut self) -> Result<Bytes, Refusal> {
        self.declared_bytes().map(checked_size).transpose()?;
        let mut whole = Vec::new();
        while let Some(piece) = self.next().await? {
            checked_size((whole.len() + piece.len()) as u64)?;
            whole.extend_from_slice(&piece);
        }
        whole.truncate(whole.trim_ascii_end().len());
        Ok(whole.into())
    }
}

async fn next_piece(body: &mut Body, pace: &mut Pace) -> Result<Option<Bytes>, Refusal> {
    let started = Instant::now();
    let frame = timeout(pace.patience(), body.frame()).await.map_err(|_| {
        Refusal::too_slow(format!(
            "the body stalled, or came at less than {} KiB a second; send it again",
            BYTES_PER_SECOND_MIN >> 10
        ))
    })?;
    let frame = frame.transpose();
    let frame = frame.map_err(|_| Refusal::invalid("the body broke off; send it again"))?;
    // A frame without data holds trailers, which mean nothing here.
    let piece = frame.map(|frame| frame.into_data().unwrap_or_default());
    pace.record(started.elapsed(), piece.as_ref().map_or(0, Bytes::len));
    Ok(piece)
}

fn checked_size(bytes: u64) -> Result<usize, Refusal> {
    if bytes <= BODY_BYTES_MAX as u64 {
        return Ok(bytes as usize);
    }
    Err(Refusal::invalid(format!(
        "the body is larger than the limit of {} MiB; send less at once",
        BODY_BYTES_MAX >> 20
    )))
}

/// For the proxy, whose clients are local. Read this way, a body has no limit of size or time.
impl HttpBody for RequestBody {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        self.flow = Flow::Coming;
        Pin::new(&mut self.body).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Drop for RequestBody {
    fn drop(&mut self) {
        if self.flow == Flow::Coming && !self.body.is_end_stream() {
            let (mut body, mut pace) = (mem::take(&mut self.body), Pace::new(WHOLE_PATIENCE));
            let discard =
                async move { while let Ok(Some(_)) = next_piece(&mut body, &mut pace).await {} };
            tokio::spawn(timeout(LINGER_MAX, discard));
        }
    }
}
