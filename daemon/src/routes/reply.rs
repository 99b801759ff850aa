//! Qdrant's envelope around every result and every error.

use std::fmt::Display;
use std::time::Instant;

use axum::http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::Response;
use serde::Serialize;
use sottovec_collection::ErrorKind;

/// The type of a body that is not JSON.
pub(crate) const BINARY: HeaderValue = HeaderValue::from_static("application/octet-stream");

/// A message may quote the request, which may be huge.
const MESSAGE_CHARS_MAX: usize = 1000;

/// Holds the reply to a usual search without growing.
const REPLY_BYTES_USUAL: usize = 1024;

/// Why a request is not served. Qdrant's client shows 200 bytes of it, so the cause goes first.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Refusal {
    pub(crate) status: StatusCode,
    pub(crate) message: String,
}

impl Refusal {
    pub(crate) fn new(status: StatusCode, message: impl AsRef<str>) -> Self {
        let message = message.as_ref().chars().take(MESSAGE_CHARS_MAX).collect();
        Self { status, message }
    }

    pub(crate) fn invalid(message: impl AsRef<str>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    /// For a part of a request that would change its result, and so cannot be ignored.
    pub(crate) fn unsupported(feature: &str) -> Self {
        Self::invalid(format!("{feature} is not supported; leave it out"))
    }

    /// For what another backend could do.
    pub(crate) fn unsupported_by(backend: impl Display, feature: &str, remedy: &str) -> Self {
        Self::invalid(format!(
            "{feature} is not supported by the `{backend}` backend; {remedy}"
        ))
    }

    pub(crate) fn too_large_batch(bytes_max: usize) -> Self {
        let mib = bytes_max >> 20;
        Self::invalid(format!(
            "the hits come to more than {mib} MiB; split the batch"
        ))
    }

    pub(crate) fn out_of_range(message: impl AsRef<str>) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, message)
    }

    pub(crate) fn not_found(message: impl AsRef<str>) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }

    pub(crate) fn unauthorized(message: impl AsRef<str>) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, message)
    }

    pub(crate) fn forbidden(message: impl AsRef<str>) -> Self {
        Self::new(StatusCode::FORBIDDEN, message)
    }

    pub(crate) fn too_slow(message: impl AsRef<str>) -> Self {
        Self::new(StatusCode::REQUEST_TIMEOUT, message)
    }

    pub(crate) fn busy(message: impl AsRef<str>) -> Self {
        Self::new(StatusCode::TOO_MANY_REQUESTS, message)
    }

    pub(crate) fn unavailable(message: impl AsRef<str>) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, message)
    }

    pub(crate) fn rolled_back(cause: impl Display) -> Self {
        let remedy = "have the host attach the current disk or store, or, if the older state is wanted, run \
                      `sottovec accept-rollback`";
        Self::new(
            StatusCode::PRECONDITION_FAILED,
            format!("{cause}; {remedy}"),
        )
    }

    /// Whether it is about the daemon or its storage, and not about the request. It then quotes nothing.
    pub(crate) fn is_fault(&self) -> bool {
        self.status.is_server_error() || self.status == StatusCode::PRECONDITION_FAILED
    }

    /// For what only a bug can cause, such as a thread that ends without giving its answer.
    pub(crate) fn bug() -> Self {
        let message = "the daemon met a bug while serving this request; report it, with the log";
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, message)
    }
}

impl From<sottovec_collection::Error> for Refusal {
    fn from(error: sottovec_collection::Error) -> Self {
        let status = match error.kind() {
            ErrorKind::Invalid => StatusCode::BAD_REQUEST,
            ErrorKind::OutOfRange => StatusCode::UNPROCESSABLE_ENTITY,
            ErrorKind::NotFound => StatusCode::NOT_FOUND,
            ErrorKind::UnknownKey => StatusCode::UNAUTHORIZED,
            ErrorKind::AlreadyExists => StatusCode::CONFLICT,
            ErrorKind::Busy => StatusCode::TOO_MANY_REQUESTS,
            ErrorKind::Loading | ErrorKind::Cancelled => StatusCode::SERVICE_UNAVAILABLE,
            ErrorKind::RolledBack => return Self::rolled_back(error),
            ErrorKind::NoRoom => StatusCode::INSUFFICIENT_STORAGE,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self::new(status, error.to_string())
    }
}

/// Times a request, and writes its reply.
#[derive(Clone, Copy)]
pub(crate) struct Stopwatch(Instant);

#[derive(Serialize)]
struct Envelope<'a, T> {
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<&'a T>,
    status: Status<'a>,
    time: f32,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Status<'a> {
    Ok,
    Error(&'a str),
}

impl Stopwatch {
    pub(crate) fn start() -> Self {
        Self(Instant::now())
    }

    pub(crate) fn reply(self, outcome: Result<impl Serialize, Refusal>) -> Response {
        match outcome {
            Ok(result) => self.success(&result),
            Err(refusal) => self.failure(&refusal),
        }
    }

    pub(crate) fn success(self, result: &impl Serialize) -> Response {
        json(StatusCode::OK, &self.envelope(Some(result), Status::Ok))
    }

    pub(crate) fn failure(self, refusal: &Refusal) -> Response {
        let envelope = self.envelope::<()>(None, Status::Error(&refusal.message));
        let mut response = json(refusal.status, &envelope);
        let (name, value) = match refusal.status {
            StatusCode::SERVICE_UNAVAILABLE | StatusCode::TOO_MANY_REQUESTS => (RETRY_AFTER, "1"),
            StatusCode::UNAUTHORIZED => (WWW_AUTHENTICATE, "Bearer"),
            _ => return response,
        };
        (response.headers_mut()).insert(name, HeaderValue::from_static(value));
        response
    }

    fn envelope<'a, T>(self, result: Option<&'a T>, status: Status<'a>) -> Envelope<'a, T> {
        Envelope {
            result,
            status,
            time: self.0.elapsed().as_secs_f32(),
        }
    }
}

/// Times a handler's work, and writes its reply.
pub(crate) async fn respond<T: Serialize>(
    work: impl Future<Output = Result<T, Refusal>>,
) -> Response {
    Stopwatch::start().reply(work.await)
}

/// Like [`respond`], for work that writes the reply of its own success, perhaps on another thread.
pub(crate) async fn respond_with<Work: Future<Output = Result<Response, Refusal>>>(
    work: impl FnOnce(Stopwatch) -> Work,
) -> Response {
    let stopwatch = Stopwatch::start();
    (work(stopwatch).await).unwrap_or_else(|refusal| stopwatch.failure(&refusal))
}

pub(crate) fn json(status: StatusCode, body: &impl Serialize) -> Response {
    let mut encoded = Vec::with_capacity(REPLY_BYTES_USUAL);
    serde_json::to_writer(&mut encoded, body).expect("replies have only string keys");
    let mut response = Response::new(encoded.into());
    *response.status_mut() = status;
    let content_type = HeaderValue::from_static("application/json");
    response.headers_mut().insert(CONTENT_TYPE, content_type);
    response
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_refusal_that_may_pass_says_when_to_retry() {
        let retry_after = |refusal| {
            let response = Stopwatch::start().failure(&refusal);
            response.headers().get(RETRY_AFTER).cloned()
        };
        assert_eq!(retry_after(Refusal::unavailable("")).unwrap(), "1");
        assert_eq!(retry_after(Refusal::invalid("")), None);
    }
}
