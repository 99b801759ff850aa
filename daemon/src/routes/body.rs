//! Reading a request's body, within limits of size and time.

use std::convert::Infallible;
use std::mem;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::{FromRequest, Request};
use axum::http::header::EXPECT;
use bytes::{Bytes, BytesMut};
use http_body_util::BodyExt;
use tokio::time::timeout;

use super::reply::Refusal;

/// How long a client may send nothing, within a request or between two.
pub(crate) const STALL_LIMIT: Duration = Duration::from_secs(60);

/// The largest body that is held in memory whole. It is Qdrant's limit.
pub(super) const WHOLE_BYTES_MAX: usize = 32 << 20;

/// How long the unread rest of a body is taken in and thrown away.
const LINGER: Duration = Duration::from_secs(10);

/// A request's body.
///
/// If it is dropped early, the rest is discarded in the background. Closing a socket that has
/// unread bytes resets the connection, and the client would see that in place of the reply.
pub(super) struct RequestBody {
    body: Body,
    flow: Flow,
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
        let flow = if request.headers().contains_key(EXPECT) {
            Flow::Withheld
        } else {
            Flow::Coming
        };
        let body = request.into_body();
        Ok(Self { body, flow })
    }
}

impl RequestBody {
    /// The bytes that `Content-Length` promises and that have not been read.
    pub(super) fn declared_bytes(&self) -> Option<u64> {
        self.body.size_hint().exact()
    }

    /// The next piece, or `None` at the end.
    pub(super) async fn next(&mut self) -> Result<Option<Bytes>, Refusal> {
        self.flow = Flow::Coming;
        let last = match timeout(STALL_LIMIT, self.body.frame()).await {
            // A frame without data holds trailers, which mean nothing here.
            Ok(Some(Ok(frame))) => return Ok(Some(frame.into_data().unwrap_or_default())),
            Ok(None) => Ok(None),
            Ok(Some(Err(_))) => Err(Refusal::invalid("the body broke off; send it again")),
            Err(_) => Err(Refusal::invalid(format!(
                "the body stalled for {STALL_LIMIT:?}; send it again"
            ))),
        };
        self.flow = Flow::Ended;
        last
    }

    /// All of it. A body that arrives in one piece, as a usual query does, is not copied.
    pub(super) async fn whole(mut self) -> Result<Bytes, Refusal> {
        check_size(self.declared_bytes().unwrap_or(0))?;
        let first = self.next().await?.unwrap_or_default();
        if self.body.is_end_stream() {
            return Ok(first);
        }
        let mut whole = BytesMut::from(first);
        while let Some(piece) = self.next().await? {
            check_size((whole.len() + piece.len()) as u64)?;
            whole.extend_from_slice(&piece);
        }
        Ok(whole.freeze())
    }
}

fn check_size(bytes: u64) -> Result<(), Refusal> {
    if bytes <= WHOLE_BYTES_MAX as u64 {
        return Ok(());
    }
    Err(Refusal::invalid(format!(
        "the body is larger than the limit of {} MiB; send less at once",
        WHOLE_BYTES_MAX >> 20
    )))
}

impl Drop for RequestBody {
    fn drop(&mut self) {
        if self.flow == Flow::Coming && !self.body.is_end_stream() {
            let mut body = mem::take(&mut self.body);
            let discard = async move { while let Some(Ok(_)) = body.frame().await {} };
            tokio::spawn(timeout(LINGER, discard));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::pin::Pin;
    use std::task::{Context, Poll};

    use hyper::body::Frame;

    use super::*;

    /// Sends this many mebibytes, with no declared length, and then falls silent.
    struct Stalling(usize);

    impl HttpBody for Stalling {
        type Data = Bytes;
        type Error = Infallible;

        fn poll_frame(
            mut self: Pin<&mut Self>,
            _: &mut Context<'_>,
        ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
            if self.0 == 0 {
                return Poll::Pending;
            }
            self.0 -= 1;
            Poll::Ready(Some(Ok(Frame::data(vec![0; 1 << 20].into()))))
        }
    }

    async fn refusal_of(body: Stalling) -> String {
        let (body, flow) = (Body::new(body), Flow::Coming);
        let whole = RequestBody { body, flow }.whole().await;
        whole.unwrap_err().message
    }

    #[tokio::test(start_paused = true)]
    async fn a_body_that_stalls_is_refused() {
        assert!(refusal_of(Stalling(32)).await.contains("stalled for 60s"));
    }

    #[tokio::test(start_paused = true)]
    async fn a_body_of_unknown_length_is_refused_past_the_limit() {
        assert!(refusal_of(Stalling(33)).await.contains("limit of 32 MiB"));
    }
}
