//! Checking a request's key, and admitting it. Nothing of its body is read before that.

use std::env;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use anyhow::ensure;
use aws_lc_rs::constant_time;
use aws_lc_rs::digest::{Digest, SHA256, digest};
use axum::body::{Body, HttpBody};
use axum::extract::{Request, State};
use axum::http::HeaderMap;
use axum::http::header::{AUTHORIZATION, ORIGIN};
use axum::middleware::Next;
use axum::response::Response;
use bytes::Bytes;
use hyper::body::{Frame, SizeHint};
use sottovec_collection::{ApiKey, Tenant};
use zeroize::Zeroizing;

use super::reply::{Refusal, Stopwatch};
use super::{Caller, Daemon, RequestBody};
use crate::server::Activity;

/// A shorter key is likely to be a password, which can be guessed.
const ADMIN_KEY_BYTES_ADVISED: usize = 16;

/// The hash of the admin's key. Comparing hashes hides the key's length too.
pub(crate) struct AdminKey(Digest);

impl AdminKey {
    pub(crate) fn new(key: &[u8]) -> Self {
        Self(digest(&SHA256, key))
    }

    pub(crate) fn from_environment() -> anyhow::Result<Option<Self>> {
        let Some(key) = env::var_os("SOTTOVEC_ADMIN_KEY") else {
            return Ok(None);
        };
        let key = Zeroizing::new(key.into_encoded_bytes());
        let remedy = "set it to the output of `openssl rand -hex 32`, or unset it to ask no key";
        // This is what a script leaves that failed to fetch the key.
        ensure!(!key.is_empty(), "SOTTOVEC_ADMIN_KEY is empty; {remedy}");
        ensure!(
            key.iter().all(u8::is_ascii_graphic),
            "SOTTOVEC_ADMIN_KEY holds a space, a line break or something other than ASCII; {remedy}"
        );
        if key.len() < ADMIN_KEY_BYTES_ADVISED {
            tracing::warn!(
                "the admin's key may be guessed; `openssl rand -hex 32` makes a good one"
            );
        }
        Ok(Some(Self::new(&key)))
    }

    fn matches(&self, presented: &[u8]) -> bool {
        let presented = digest(&SHA256, presented);
        constant_time::verify_slices_are_equal(self.0.as_ref(), presented.as_ref()).is_ok()
    }
}

/// A browser lets any page post to loopback, and marks such a request with `Origin`. Where a key is
/// asked, that keeps pages out.
pub(super) async fn refuse_web_pages(
    State(daemon): State<Arc<Daemon>>,
    request: Request,
    next: Next,
) -> Response {
    if daemon.admin_key.is_some() || !request.headers().contains_key(ORIGIN) {
        return next.run(request).await;
    }
    drop(RequestBody::of(request));
    Stopwatch::start().failure(&Refusal::forbidden(
        "a daemon that asks for no key refuses requests with `Origin`, as web pages send; leave \
         that header out, or set SOTTOVEC_ADMIN_KEY",
    ))
}

/// Stands before every route that needs a key.
pub(super) async fn admit(
    State(daemon): State<Arc<Daemon>>,
    mut request: Request,
    next: Next,
) -> Response {
    let stopwatch = Stopwatch::start();
    let connection = request.extensions_mut().remove::<Arc<Activity>>();
    let admitted = match identify(&daemon, request.headers()) {
        Ok(tenant) => Caller::admit(daemon, tenant, connection).await,
        Err(refusal) => Err(refusal),
    };
    let caller = match admitted {
        Ok(caller) => caller,
        Err(refusal) => {
            drop(RequestBody::of(request));
            return stopwatch.failure(&refusal);
        }
    };
    let response = caller.clone().serve(next.run(request)).await;
    let bytes = response.body().size_hint().exact().unwrap_or(0);
    // Only reads have large replies, so this refuses nothing that has changed data.
    let point_bytes = caller.point_bytes();
    let mut response = match caller.make_room_for_reply(bytes as usize).await {
        Ok(()) => response.map(|body| Body::new(Charged { body, caller })),
        Err(refusal) => stopwatch.failure(&refusal),
    };
    if let Some(point_bytes) = point_bytes {
        response.extensions_mut().insert(point_bytes);
    }
    response
}

/// The tenant whose key the request has, or `None` for the admin.
fn identify(daemon: &Daemon, headers: &HeaderMap) -> Result<Option<Tenant>, Refusal> {
    let Some(admin_key) = &daemon.admin_key else {
        return Ok(None);
    };
    let key = presented_key(headers).ok_or_else(|| {
        Refusal::unauthorized(
            "an API key is needed; set SOTTOVEC_API_KEY or the client's `api_key`, or send the \
             header `api-key: KEY`",
        )
    })?;
    if admin_key.matches(key) {
        return Ok(None);
    }
    let key = str::from_utf8(key).ok().and_then(ApiKey::parse);
    let tenant = key.and_then(|key| daemon.database.tenant(&key).ok());
    tenant.map(Some).ok_or_else(|| {
        Refusal::unauthorized(
            "the API key is wrong, or was rotated or removed; present a current one",
        )
    })
}

pub(crate) fn presented_key(headers: &HeaderMap) -> Option<&[u8]> {
    if let Some(key) = headers.get("api-key") {
        return Some(key.as_bytes());
    }
    let (scheme, key) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    (scheme.eq_ignore_ascii_case("bearer")).then(|| key.trim_start().as_bytes())
}

/// A reply, or a piece of one, that counts against its caller until the socket has taken it.
struct Charged<T> {
    body: T,
    caller: Caller,
}

impl AsRef<[u8]> for Charged<Bytes> {
    fn as_ref(&self) -> &[u8] {
        &self.body
    }
}

impl HttpBody for Charged<Body> {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let frame = Pin::new(&mut self.body).poll_frame(context);
        frame.map_ok(|frame| {
            let caller = self.caller.clone();
            frame.map_data(|body| Bytes::from_owner(Charged { body, caller }))
        })
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
