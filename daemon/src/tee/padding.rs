//! Padding a reply to a size that follows from public facts.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use axum::body::{Body, HttpBody};
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use axum::response::Response;
use bytes::Bytes;
use hyper::body::{Frame, SizeHint};
use sottovec_client::wire::{self, LENGTH_HEADER};

use crate::routes::PointBytes;
use crate::routes::reply::BINARY;

/// TLS may cut its records where pieces end, so no piece may end where the padding starts. Each
/// fills two records.
const PIECE_BYTES: usize = 32 << 10;
static SPACES: [u8; PIECE_BYTES] = [b' '; PIECE_BYTES];

/// For what surrounds the points of a reply, or an error in their place.
const ENVELOPE_BYTES: usize = 1 << 10;

/// An export or a backup is padded as it is written, and has no length yet.
pub(super) fn pad(mut response: Response) -> Response {
    if response.body().size_hint().exact().is_some() {
        let text = take_whole(response.body_mut());
        let padded_bytes = match response.extensions().get() {
            // Ciphertext has a size that its scheme makes public.
            _ if response.headers().get(CONTENT_TYPE) == Some(&BINARY) => text.len(),
            Some(&PointBytes(bytes)) if text.len() <= ENVELOPE_BYTES + bytes => {
                ENVELOPE_BYTES + bytes
            }
            _ => wire::padded_json_bytes(&text),
        };
        let headers = response.headers_mut();
        headers.insert(LENGTH_HEADER, text.len().into());
        headers.insert(CONTENT_LENGTH, padded_bytes.into());
        *response.body_mut() = Body::new(Padded {
            text,
            padded_bytes,
            sent_bytes: 0,
        });
    }
    wire::pad_reply_head(&mut response);
    response
}

/// A body whose length is known is one piece, which is at hand.
fn take_whole(body: &mut Body) -> Bytes {
    match Pin::new(body).poll_frame(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(Some(Ok(frame))) => frame.into_data().unwrap_or_default(),
        _ => Bytes::new(),
    }
}

/// The padding takes no memory. The text holds its caller's room until all has been sent.
struct Padded {
    text: Bytes,
    padded_bytes: usize,
    sent_bytes: usize,
}

impl HttpBody for Padded {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let start = self.sent_bytes;
        let end = self.padded_bytes.min(start + PIECE_BYTES);
        self.sent_bytes = end;
        let piece = match self.text.get(start..).unwrap_or_default() {
            _ if start == end => return Poll::Ready(None),
            [] => Bytes::from_static(&SPACES[..end - start]),
            rest if rest.len() >= end - start => self.text.slice(start..end),
            rest => [rest, &SPACES[rest.len()..end - start]].concat().into(),
        };
        Poll::Ready(Some(Ok(Frame::data(piece))))
    }

    fn is_end_stream(&self) -> bool {
        self.sent_bytes == self.padded_bytes
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact((self.padded_bytes - self.sent_bytes) as u64)
    }
}

#[cfg(test)]
mod tests {
    use http_body_util::BodyExt;

    use super::*;

    #[tokio::test]
    async fn a_binary_reply_keeps_its_length() {
        let mut response = Response::new(Body::from(&b"[1] \n"[..]));
        response.headers_mut().insert(CONTENT_TYPE, BINARY);
        let (head, body) = pad(response).into_parts();
        assert_eq!(head.headers[LENGTH_HEADER], "5");
        assert_eq!(body.collect().await.unwrap().to_bytes(), b"[1] \n"[..]);
    }

    #[tokio::test]
    async fn pieces_are_cut_alike_wherever_the_text_ends() {
        let bound = 3 * PIECE_BYTES;
        for bytes in [
            0,
            1,
            PIECE_BYTES - 1,
            PIECE_BYTES,
            PIECE_BYTES + 1,
            ENVELOPE_BYTES + bound,
        ] {
            let mut response = Response::new(Body::from(vec![b'x'; bytes]));
            response.extensions_mut().insert(PointBytes(bound));
            let (mut body, mut pieces) = (pad(response).into_body(), Vec::new());
            while let Some(frame) = body.frame().await {
                pieces.push(frame.unwrap().into_data().unwrap());
            }
            let lengths: Vec<_> = pieces.iter().map(Bytes::len).collect();
            assert_eq!(
                lengths,
                [PIECE_BYTES, PIECE_BYTES, PIECE_BYTES, ENVELOPE_BYTES]
            );
            assert_eq!(pieces.concat().trim_ascii_end(), vec![b'x'; bytes]);
        }
    }
}
