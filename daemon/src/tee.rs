//! The daemon in a TEE: it boots locked, proves what it is, and pads all that it sends.
//!
//! On an attested connection anyone may ask for one report, and the owner may unlock. All other
//! requests go to the usual routes, once there is a volume and it has what their heads stand for.

mod opened;
mod padding;
mod probes;
mod unlock;
mod vault;

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use axum::extract::Request;
use axum::http::Method;
use axum::response::Response;
use futures_util::future::BoxFuture;
use serde::de::DeserializeOwned;
use sottovec_attestation::channel::{Identity, Session};
use sottovec_attestation::guest::{Reporter, Tee, TeeError};
use sottovec_attestation::{Endorsements, Report};
use sottovec_client::wire::{self, HEAD_HEADER, UnlockOutcome};
use sottovec_disk::{Head, VolumeKey};
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;
use zeroize::Zeroizing;

pub(crate) use self::opened::{Opened, check_key, locked};
pub(crate) use self::vault::Vault;
use crate::pace::STALL_LIMIT;
use crate::routes::reply::{Refusal, Stopwatch, respond};
use crate::routes::{RequestBody, heads};
use crate::server::{self, Http, Paced, Site};

/// Between requests to the hardware, so that the host has no cause to throttle them.
pub(crate) const REPORT_INTERVAL: Duration = Duration::from_secs(1);

/// Longer than a client relies on a report, so that no idle connection costs it a new one.
const IDLE_MAX: Duration = Duration::from_secs(65 * 60);

/// The sender of a message here has shown no key, so it gets little time and memory.
const MESSAGE_WAIT_MAX: Duration = Duration::from_secs(10);
const ATTEST_BYTES_MAX: usize = 1 << 10;
const UNLOCKS_AT_ONCE_MAX: usize = 16;

/// What waits behind a [`Gate`] for its key: a volume, or a node's place in a cluster.
pub(crate) trait Keeper: Send + Sync {
    fn is_node(&self) -> bool;

    fn is_locked(&self) -> bool;

    /// It stays locked unless what it holds descends from `seen`. This waits for I/O.
    fn open(&self, key: &VolumeKey, seen: &Head, terms: Terms) -> Result<UnlockOutcome, Refusal>;

    /// The head for the gate's own replies, if that descends from `seen`.
    fn head_after(&self, seen: &Head) -> Option<Head>;

    /// Answers a client that has seen this head.
    fn serve(&self, request: Request, seen: Head) -> BoxFuture<'_, Response>;

    /// Answers `GET /readyz` for the host.
    fn probe(&self, request: Request) -> BoxFuture<'_, Response>;
}

/// What the owner allows if there is no volume or cluster yet.
#[derive(Clone, Copy)]
pub(crate) struct Terms {
    pub(crate) may_create: bool,
    pub(crate) may_overwrite: bool,
    pub(crate) shards: Option<u32>,
}

/// What a [`Gate`] is started with, beside its TEE.
#[derive(Clone, Copy)]
pub(crate) struct Launch {
    pub(crate) is_simulated: bool,
    /// The pause after each report.
    pub(crate) pace: Duration,
    /// Takes the place of the launch's `host_data`. Every client is told.
    pub(crate) owner: Option<[u8; 32]>,
}

pub(crate) struct Gate {
    identity: Identity,
    reporter: Reporter,
    is_simulated: bool,
    /// As the host named it.
    owner: [u8; 32],
    /// From the host's table, which is empty on many hosts.
    offered: Endorsements,
    /// From the owner.
    uploaded: Mutex<Endorsements>,
    unlocks: Semaphore,
    keeper: Arc<dyn Keeper>,
}

/// One attested connection.
struct Visit {
    session: Session,
    /// That of its one report.
    nonce: OnceLock<[u8; 32]>,
}

impl Gate {
    /// Spends one report, to learn who the owner is.
    pub(crate) fn new(
        mut tee: Box<dyn Tee>,
        launch: Launch,
        keeper: Arc<dyn Keeper>,
    ) -> Result<Self> {
        let evidence = tee.evidence(&[0; 64])?;
        let report = Report::parse(&evidence.report).context("cannot read the VM's own report")?;
        let owner = launch.owner.unwrap_or(*report.host_data());
        tracing::info!("locked, for the owner {}", hex::encode(owner));
        Ok(Self {
            identity: Identity::generate(),
            reporter: Reporter::start(tee, launch.pace),
            is_simulated: launch.is_simulated,
            owner,
            offered: evidence.endorsements,
            uploaded: Mutex::default(),
            unlocks: Semaphore::new(UNLOCKS_AT_ONCE_MAX),
            keeper,
        })
    }

    #[cfg(feature = "cluster")]
    pub(crate) fn owner(&self) -> &[u8; 32] {
        &self.owner
    }

    async fn answer(&self, visit: &Visit, request: Request) -> Response {
        let head = match heads::presented(request.headers()) {
            Ok(head) => head,
            Err(refusal) => return padding::pad(refuse(request, &refusal)),
        };
        let mut response = match (request.method(), request.uri().path()) {
            (&Method::POST, wire::ATTEST_PATH) => respond(self.attest(visit, request)).await,
            (&Method::PUT, wire::UNLOCK_PATH) => respond(self.unlock(visit, request, head)).await,
            _ => return padding::pad(self.keeper.serve(request, head).await),
        };
        stamp(&mut response, self.keeper.head_after(&head));
        padding::pad(response)
    }

    async fn attest(&self, visit: &Visit, request: Request) -> Result<wire::Attestation, Refusal> {
        let wire::Attest { nonce } = message(request, ATTEST_BYTES_MAX).await?;
        if visit.nonce.get().is_some() {
            return Err(Refusal::invalid(
                "a connection gets one report; open another",
            ));
        }
        // Anyone can ask, so what is known already is not logged again.
        let was_lost = self.reporter.has_lost_key();
        let evidence = self.reporter.evidence(visit.session.report_data(&nonce));
        let evidence = evidence.await.map_err(|error| match error {
            TeeError::Busy => Refusal::busy(error.to_string()),
            _ if was_lost => Refusal::unavailable(error.to_string()),
            _ => {
                tracing::error!("{error}");
                Refusal::unavailable(error.to_string())
            }
        })?;
        visit.nonce.get_or_init(|| nonce);
        Ok(wire::Attestation::Snp {
            report: evidence.report,
            certificates: self.uploaded().clone().or(evidence.endorsements).into(),
            role: wire::Role {
                is_node: self.keeper.is_node(),
                owner: Some(hex::encode(self.owner)),
            },
        })
    }

    fn uploaded(&self) -> MutexGuard<'_, Endorsements> {
        self.uploaded.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Site for Gate {
    async fn serve(&self, stream: TcpStream, http: Http) {
        if http.unless_stopping(server::is_plain_http(&stream)).await == Some(true) {
            let probe = |request| self.probe(request);
            return http.serve(Paced::new(stream), STALL_LIMIT, probe).await;
        }
        let handshake = TlsAcceptor::from(self.identity.server_config()).accept(Paced::new(stream));
        if let Some(Ok(stream)) = http.unless_stopping(handshake).await
            && let Ok(session) = Session::of_server(stream.get_ref().1, &self.identity)
        {
            // Any other TLS client would neither attest nor pad.
            let is_ours = stream.get_ref().1.alpn_protocol().is_some();
            let nonce = OnceLock::new();
            let visit = &Visit { session, nonce };
            let answer = |request| async move {
                match is_ours {
                    true => self.answer(visit, request).await,
                    false => self.probe(request).await,
                }
            };
            http.serve(wire::EvenlyCut(stream), IDLE_MAX, answer).await;
        }
    }
}

/// The client takes this head in place of its own, so it must descend from that.
pub(crate) fn stamp(response: &mut Response, head: Option<Head>) {
    let header = head.map(|head| (HEAD_HEADER, heads::on_wire(head).into()));
    response.headers_mut().extend(header);
}

pub(crate) fn refuse(request: Request, refusal: &Refusal) -> Response {
    drop(RequestBody::of(request));
    Stopwatch::start().failure(refusal)
}

/// The parser's own error could quote a key.
async fn message<T: DeserializeOwned>(request: Request, bytes_max: usize) -> Result<T, Refusal> {
    let malformed = || {
        Refusal::invalid(format!(
            "the message is malformed, or longer than {bytes_max} bytes; use a client of this release"
        ))
    };
    let read = async {
        // It never grows, and so leaves no copy of a key behind.
        let (mut body, mut text) = (
            RequestBody::of(request),
            Zeroizing::new(Vec::with_capacity(bytes_max)),
        );
        while let Some(piece) = body.next().await? {
            if text.len() + piece.len() > bytes_max {
                return Err(malformed());
            }
            text.extend_from_slice(&piece);
        }
        serde_json::from_slice(&text).map_err(|_| malformed())
    };
    let read = tokio::time::timeout(MESSAGE_WAIT_MAX, read).await;
    read.map_err(|_| Refusal::too_slow("the message stalled; send it again"))?
}
