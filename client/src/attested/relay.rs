//! The proxy's work: passing another client's request on to the daemon, and its reply back.

use std::io;
use std::pin::Pin;
use std::sync::atomic::Ordering;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::{Body, Frame, Incoming, SizeHint};
use hyper::header::{self, HeaderName};
use hyper::{Method, Request, Response, StatusCode};

use super::heads::{KEY_HEADERS, collection_route, copy_headers};
use crate::connection::{self, BoxError, Connection, RequestBody};
use crate::wire::{
    self, BODY_BYTES_MAX, COMPUTE_HEADER, LENGTH_HEADER, PADDED_TO_HEADER, PaddedTo, SHARD_HEADER,
    Shard,
};
use crate::{Client, ClientError, upload};

/// Beside the keys, all that the daemon reads. A client cannot set the heads or the padding.
const REQUEST_HEADERS: [HeaderName; 1] = [HeaderName::from_static("sottovec-backup-key")];

const REPLY_HEADERS: [HeaderName; 7] = [
    header::ALLOW,
    header::CONTENT_TYPE,
    header::RETRY_AFTER,
    header::WWW_AUTHENTICATE,
    COMPUTE_HEADER,
    HeaderName::from_static("sottovec-dimension"),
    HeaderName::from_static("sottovec-payload-bytes"),
];

impl Client {
    /// Sends any client's request to the daemon **as it is**, with that client's key, and returns
    /// the reply without its padding.
    ///
    /// Nothing is repeated. After an error, a write may have happened or not.
    #[doc(hidden)]
    pub async fn relay<B>(&self, request: Request<B>) -> Result<Response<RelayedBody>, ClientError>
    where
        B: Body<Data = Bytes, Error: Into<BoxError>> + Send + Unpin + 'static,
    {
        let departure = request.extensions().get::<wire::Departure>().cloned();
        let (request, endpoint) = (self.outgoing(request).await?, &*self.endpoint);
        let mut connection = match self.take_idle() {
            Some(connection) => connection,
            None => endpoint.connect().await?,
        };
        let is_upload = is_upload(request.method(), request.uri().path());
        departure
            .iter()
            .for_each(|departure| departure.0.store(true, Ordering::Relaxed));
        let reply = endpoint.send(&mut connection, request).await?;
        let mut relayed = Response::new(RelayedBody(Source::Whole(None)));
        *relayed.status_mut() = reply.status();
        copy_headers(reply.headers(), &REPLY_HEADERS, relayed.headers_mut());

        let has_length = reply.headers().contains_key(LENGTH_HEADER)
            || reply.body().size_hint().exact().is_some();
        relayed.body_mut().0 = if has_length {
            // The padding is awaited too. Otherwise the host could hold it back, and learn from the
            // application's next request where it began.
            let whole = endpoint.read_whole(&mut connection, reply).await?;
            if !is_upload {
                self.keep(connection);
            }
            Source::Whole(Some(whole.into_body()))
        } else {
            Source::Download(Box::new(connection), reply.into_body())
        };
        Ok(relayed)
    }

    async fn outgoing<B>(&self, request: Request<B>) -> Result<Request<RequestBody>, ClientError>
    where
        B: Body<Data = Bytes, Error: Into<BoxError>> + Send + Unpin + 'static,
    {
        let (head, body) = request.into_parts();
        let target = head.uri.path_and_query().map(|target| target.as_str());
        let target = target
            .filter(|target| target.starts_with('/'))
            .unwrap_or("/");
        let nothing = connection::whole(Bytes::new());
        let mut outgoing = self.endpoint.request(head.method.clone(), target, nothing);
        copy_headers(&head.headers, &KEY_HEADERS, outgoing.headers_mut());
        copy_headers(&head.headers, &REQUEST_HEADERS, outgoing.headers_mut());
        // Only the proxy itself can set extensions.
        let (shard, padded) = (
            head.extensions.get::<Shard>(),
            head.extensions.get::<PaddedTo>(),
        );
        let headers = outgoing.headers_mut();
        headers.extend(shard.map(|&shard| (SHARD_HEADER, shard.into())));
        headers.extend(padded.map(|&padded| (PADDED_TO_HEADER, padded.into())));
        if !is_upload(&head.method, head.uri.path()) {
            let mut body = collect(body).await?;
            if self.endpoint.guard.is_some() && padded.is_none() && !is_ciphertext(head.uri.path())
            {
                body = wire::pad_request_body(body);
            }
            *outgoing.body_mut() = connection::whole(body);
            return Ok(outgoing);
        }
        let body = body.map_err(|cause| io::Error::other(cause.into()));
        *outgoing.body_mut() = body.boxed_unsync();
        if head.headers.contains_key(header::EXPECT) {
            upload::withhold_body(&mut outgoing);
        }
        Ok(outgoing)
    }
}

/// Its body may be larger than memory, and has a size that follows from public facts as it is.
fn is_upload(method: &Method, path: &str) -> bool {
    let is_import = collection_route(path).is_some_and(|(_, route)| route == "import");
    method == Method::PUT && (is_import || path == "/restore")
}

/// Every byte of its body counts, and its scheme makes its size public.
fn is_ciphertext(path: &str) -> bool {
    collection_route(path).is_some_and(|(_, route)| route.starts_with("ciphertext"))
}

async fn collect<B>(body: B) -> Result<Bytes, ClientError>
where
    B: Body<Data = Bytes, Error: Into<BoxError>>,
{
    let refusal = |message| ClientError::Refused {
        status: StatusCode::BAD_REQUEST.as_u16(),
        message,
    };
    let too_large = || {
        let mib = BODY_BYTES_MAX >> 20;
        refusal(format!(
            "the body is larger than the limit of {mib} MiB; send less at once"
        ))
    };
    if body.size_hint().lower() > BODY_BYTES_MAX as u64 {
        return Err(too_large());
    }
    match Limited::new(body, BODY_BYTES_MAX).collect().await {
        Ok(collected) => Ok(collected.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => Err(too_large()),
        Err(_) => Err(refusal("the body broke off; send it again".into())),
    }
}

/// The body of a reply that was [relayed](Client::relay). That of an export or a backup is still
/// coming, and fails if it breaks off.
#[doc(hidden)]
pub struct RelayedBody(Source);

enum Source {
    Whole(Option<Bytes>),
    Download(Box<Connection>, Incoming),
}

impl Body for RelayedBody {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        match &mut self.0 {
            Source::Whole(bytes) => Poll::Ready(bytes.take().map(|bytes| Ok(Frame::data(bytes)))),
            Source::Download(connection, body) => {
                connection.drive(context, |context| Pin::new(&mut *body).poll_frame(context))
            }
        }
    }

    fn size_hint(&self) -> SizeHint {
        match &self.0 {
            Source::Whole(bytes) => {
                SizeHint::with_exact(bytes.as_ref().map_or(0, Bytes::len) as u64)
            }
            Source::Download(..) => SizeHint::default(),
        }
    }
}
