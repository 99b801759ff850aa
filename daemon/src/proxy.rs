//! The daemon's routes on loopback, for clients that know nothing of attestation, keys or shards.
//!
//! It runs on the user's own machine, which is trusted. Still, its log holds no part of a request.

mod encrypted;
mod failure;
mod lifecycle;
mod local;
mod route;
mod sharded;
mod single;
pub(crate) mod unattested;

use std::sync::{Arc, Mutex, PoisonError};

use axum::body::Body;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::Response;
use http_body_util::BodyExt;
use sottovec_client::Client;
use tokio::net::TcpStream;

use self::failure::Failure;
use self::route::Route;
use self::sharded::Sharded;
pub(crate) use self::single::Rules;
use self::single::Single;
use crate::cluster::Cluster;
use crate::pace::STALL_LIMIT;
use crate::routes::RequestBody;
pub(crate) use crate::routes::qdrant::create_request::BackendChoice;
use crate::routes::reply::{Refusal, Stopwatch};
use crate::server::{Activity, Http, Paced, Site};
use crate::terminal::Troubles;

const ROLLED_BACK: &str = "the daemon lacks something that was seen here, so its volume may have \
                           been rolled back; the reply to the request says more";

pub(crate) struct Proxy {
    target: Target,
    troubles: Mutex<Troubles>,
}

enum Target {
    Single(Single),
    Sharded(Arc<Sharded>),
}

impl Proxy {
    /// `client` has the keyring, and no API key.
    pub(crate) fn of_daemon(client: Client, rules: Rules) -> Self {
        Self::new(Target::Single(Single::new(client, rules)))
    }

    pub(crate) fn of_cluster(cluster: Cluster) -> Self {
        Self::new(Target::Sharded(Sharded::new(cluster)))
    }

    fn new(target: Target) -> Self {
        let troubles = Mutex::default();
        Self { target, troubles }
    }

    async fn answer(&self, mut request: Request) -> Response {
        let stopwatch = Stopwatch::start();
        let busy = (request.extensions_mut().remove::<Arc<Activity>>()).map(Activity::busy);
        let (head, body) = RequestBody::within(request).into_parts();
        let reply = match self.dispatch(head, body, stopwatch).await {
            Ok(reply) => reply,
            Err(Failure::Refused(refusal)) => stopwatch.failure(&refusal),
            Err(Failure::Trouble(refusal)) => {
                self.warn(&refusal.message);
                stopwatch.failure(&refusal)
            }
        };
        // A cluster's refusal has been logged above.
        if reply.status() == StatusCode::PRECONDITION_FAILED
            && matches!(self.target, Target::Single(_))
        {
            self.warn(ROLLED_BACK);
        }
        // The closure keeps the connection busy until the body has been sent.
        reply.map(|body| Body::new(body.map_err(move |error| (&busy, error).1)))
    }

    async fn dispatch(
        &self,
        head: Parts,
        body: RequestBody,
        stopwatch: Stopwatch,
    ) -> Result<Response, Failure> {
        local::refuse_web_pages(&head.headers)?;
        let route = Route::of(&head.method, head.uri.path())?;
        match &self.target {
            Target::Single(single) => single.answer(route, head, body, stopwatch).await,
            Target::Sharded(sharded) => match sharded.answer(route, head, body, stopwatch).await {
                Err(refusal) if refusal.is_fault() => Err(Failure::Trouble(refusal)),
                outcome => Ok(outcome?),
            },
        }
    }

    fn warn(&self, message: &str) {
        (self.troubles.lock().unwrap_or_else(PoisonError::into_inner)).warn(message);
    }
}

impl Site for Proxy {
    async fn serve(&self, stream: TcpStream, http: Http) {
        let answer = |request| self.answer(request);
        http.serve(Paced::new(stream), STALL_LIMIT, answer).await;
    }
}

/// Runs work that blocks or takes long, off the network threads. It goes on if its client goes away.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Failure> + Send + 'static,
) -> Result<T, Failure> {
    let outcome = tokio::task::spawn_blocking(work).await;
    outcome.map_err(|_| Refusal::bug())?
}

/// Goes on if its client goes away, which would otherwise leave it half done.
async fn to_the_end<T: Send + 'static, E: From<Refusal> + Send + 'static>(
    work: impl Future<Output = Result<T, E>> + Send + 'static,
) -> Result<T, E> {
    tokio::spawn(work).await.map_err(|_| Refusal::bug())?
}
