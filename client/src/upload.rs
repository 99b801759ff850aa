//! The bodies of an import and a restore, read from their files as the socket takes them.

use std::io::{self, Read};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body, Frame, SizeHint};
use hyper::header::{EXPECT, HeaderValue};
use hyper::{Request, StatusCode};
use tokio::sync::Notify;

use crate::connection::RequestBody;
use crate::{Vectors, rows};

const CHUNK_BYTES: usize = 256 << 10;

/// Tells whether the daemon accepted an import and asked for its rows.
#[derive(Default)]
pub(crate) struct Invitation {
    given: AtomicBool,
    wake: Notify,
}

impl Invitation {
    pub(crate) fn was_given(&self) -> bool {
        self.given.load(Ordering::Relaxed)
    }
}

/// Makes `vectors` the body of `request`, to be sent once the daemon says `100 Continue`.
///
/// A daemon that refuses the import thus does so on a quiet connection. Were rows under way, its
/// closing the socket could reset the connection and destroy the reply.
pub(crate) fn attach(request: &mut Request<RequestBody>, vectors: &Vectors) -> Arc<Invitation> {
    let invitation = Arc::new(Invitation::default());

    let given = Arc::clone(&invitation);
    hyper::ext::on_informational(request, move |reply| {
        if reply.status() == StatusCode::CONTINUE {
            given.given.store(true, Ordering::Relaxed);
            given.wake.notify_one();
        }
    });
    let expect = HeaderValue::from_static("100-continue");
    request.headers_mut().insert(EXPECT, expect);

    let awaited = Arc::clone(&invitation);
    let upload = Upload {
        invited: Some(Box::pin(async move { awaited.wake.notified().await })),
        vectors: vectors.clone(),
        next_row: 0,
    };
    *request.body_mut() = upload.boxed_unsync();
    invitation
}

struct Upload {
    /// `None` once the daemon has asked for the rows.
    invited: Option<Pin<Box<dyn Future<Output = ()> + Send>>>,
    vectors: Vectors,
    next_row: usize,
}

impl Upload {
    fn row_bytes(&self) -> usize {
        let id_bytes = if self.vectors.has_ids() {
            rows::ID_BYTES
        } else {
            0
        };
        id_bytes + self.vectors.dimension() * size_of::<f32>()
    }

    fn rows_left(&self) -> usize {
        self.vectors.rows() - self.next_row
    }

    fn next_chunk(&mut self) -> Bytes {
        let rows = CHUNK_BYTES.div_ceil(self.row_bytes()).min(self.rows_left());
        let mut chunk = Vec::with_capacity(rows * self.row_bytes());
        let mut row = vec![0.0; self.vectors.dimension()];
        for index in self.next_row..self.next_row + rows {
            let id = self.vectors.read_point(index, &mut row);
            if self.vectors.has_ids() {
                rows::encode_id(id, &mut chunk);
            }
            chunk.extend(row.iter().flat_map(|component| component.to_le_bytes()));
        }
        self.next_row += rows;
        chunk.into()
    }
}

impl Body for Upload {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        if let Some(invited) = &mut self.invited {
            ready!(invited.as_mut().poll(context));
            self.invited = None;
        }
        Poll::Ready((self.rows_left() > 0).then(|| Ok(Frame::data(self.next_chunk()))))
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.rows_left() as u64 * self.row_bytes() as u64)
    }
}

/// Makes all that `reader` yields the body of `request`.
pub(crate) fn attach_reader(
    request: &mut Request<RequestBody>,
    reader: impl Read + Send + Unpin + 'static,
) {
    *request.body_mut() = Reading(reader).boxed_unsync();
}

struct Reading<R>(R);

impl<R: Read + Unpin> Body for Reading<R> {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let mut chunk = Vec::with_capacity(CHUNK_BYTES);
        (&mut self.0)
            .take(CHUNK_BYTES as u64)
            .read_to_end(&mut chunk)?;
        Poll::Ready((!chunk.is_empty()).then(|| Ok(Frame::data(chunk.into()))))
    }
}
