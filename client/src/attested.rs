//! Connections to a daemon in a TEE.
//!
//! A new connection is a [`Stranger`], on which only a report can be asked for. It becomes a
//! [`Connection`] through a [`Proof`], which only a verified report gives.

mod heads;
mod relay;
mod store;
mod upstream;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;
use hyper::{Method, StatusCode};
use sottovec_attestation::channel::{self, Session};
use sottovec_attestation::{Endorsements, Evidence, Policy, Verified};

use self::heads::Tenants;
pub use self::relay::RelayedBody;
use self::store::HeadStore;
pub use self::upstream::{UnlockOptions, Upstream};
use crate::connection::{self, Connection};
use crate::endpoint::Endpoint;
use crate::{ClientError, wire};

/// How long a report is relied on. The policy's dates, and its CRL, are then checked again.
const PROOF_LIFE: Duration = Duration::from_secs(3600);

/// For a connection and its report, which a throttled guest may take a minute to get.
const REPORT_WAIT_MAX: Duration = Duration::from_secs(90);
const BUSY_PAUSE: Duration = Duration::from_millis(500);

/// Of an error that came from a server which has proved nothing.
const UNTRUSTED_CHARS_MAX: usize = 300;

/// What a client demands of its daemon, and remembers of it.
pub(crate) struct Guard {
    policy: Policy,
    store: HeadStore,
    /// Held while a report is awaited, so that a burst of connections spends only one.
    latest: tokio::sync::Mutex<Option<Arc<Proof>>>,
}

/// That the holder of a TLS key is a guest which the policy allows. The key lasts as long as the
/// daemon's process, so all connections with one proof reach one process.
pub(crate) struct Proof {
    key_hash: [u8; 32],
    verified: Verified,
    is_node: bool,
    ends: Instant,
    is_withdrawn: AtomicBool,
    tenants: Tenants,
}

impl Proof {
    pub(crate) fn holds(&self) -> bool {
        !self.is_withdrawn.load(Ordering::Relaxed) && Instant::now() < self.ends
    }

    /// Once a connection is lost, the next one attests again.
    pub(crate) fn withdraw(&self) {
        self.is_withdrawn.store(true, Ordering::Relaxed);
    }
}

impl Guard {
    pub(crate) async fn connect(&self, endpoint: &Endpoint) -> Result<Connection, ClientError> {
        in_time(endpoint, self.connect_in_turn(endpoint)).await
    }

    /// Reports are scarce, so a connection that only adds to those of a proof needs none.
    async fn connect_in_turn(&self, endpoint: &Endpoint) -> Result<Connection, ClientError> {
        loop {
            let mut latest = self.latest.lock().await;
            let Some(proof) = latest.clone().filter(|proof| proof.holds()) else {
                let attested = self.attest(endpoint, &Endorsements::default()).await?;
                *latest = Some(attested.proof);
                return Ok(attested.connection);
            };
            drop(latest);
            let stranger = Stranger::connect(endpoint).await?;
            if proof.key_hash == stranger.session.key_hash() {
                return Ok(self.admit(stranger, proof));
            }
            proof.withdraw();
        }
    }

    /// Connects with a report of its own. What is `given` overrides the daemon's certificates.
    async fn attest(
        &self,
        endpoint: &Endpoint,
        given: &Endorsements,
    ) -> Result<Attested, ClientError> {
        let (mut stranger, nonce) = (Stranger::connect(endpoint).await?, channel::nonce());
        let (mut evidence, role) = stranger.evidence(endpoint, nonce).await?;
        evidence.endorsements = given.clone().or(evidence.endorsements);
        let (session, now) = (stranger.session.clone(), SystemTime::now());
        let expected = session.report_data(&nonce);
        let verified = sottovec_attestation::verify(&evidence, &self.policy, &expected, now);
        let verified = verified.map_err(|cause| ClientError::Untrusted {
            url: endpoint.to_string(),
            cause,
        })?;
        // Where the launch does not name the owner, a flag does, which the host may have set.
        let launched = || hex::encode(verified.claims().host_data);
        if role.owner.unwrap_or_else(launched) != hex::encode(self.policy.host_data()) {
            let url = endpoint.to_string();
            return Err(ClientError::ServesAnotherOwner { url });
        }
        if self.policy.is_simulated() {
            tracing::warn!("the TEE of {endpoint} is SIMULATED: nothing keeps its host out");
        }
        let proof = Arc::new(Proof {
            key_hash: session.key_hash(),
            verified,
            is_node: role.is_node,
            ends: Instant::now() + PROOF_LIFE,
            is_withdrawn: false.into(),
            tenants: Tenants::default(),
        });
        Ok(Attested {
            connection: self.admit(stranger, Arc::clone(&proof)),
            proof,
            session,
            nonce,
        })
    }

    fn admit(&self, stranger: Stranger, proof: Arc<Proof>) -> Connection {
        if self.policy.allows_debug() {
            tracing::warn!("the policy allows debugging, so the host may read all that is sent");
        }
        stranger.connection.with_proof(proof)
    }
}

async fn in_time<T>(
    endpoint: &Endpoint,
    attesting: impl Future<Output = Result<T, ClientError>>,
) -> Result<T, ClientError> {
    let outcome = tokio::time::timeout(REPORT_WAIT_MAX, attesting).await;
    outcome.map_err(|_| ClientError::NoEvidence {
        url: endpoint.to_string(),
        cause: format!("none came in {REPORT_WAIT_MAX:?}; try again later"),
    })?
}

/// A connection that its own report has vouched for.
struct Attested {
    connection: Connection,
    proof: Arc<Proof>,
    session: Session,
    nonce: [u8; 32],
}

/// A connection to anyone at all.
struct Stranger {
    connection: Connection,
    session: Session,
}

impl Stranger {
    async fn connect(endpoint: &Endpoint) -> Result<Self, ClientError> {
        let (connection, session) = endpoint.connect_unverified().await?;
        Ok(Self {
            connection,
            session,
        })
    }

    async fn evidence(
        &mut self,
        endpoint: &Endpoint,
        nonce: [u8; 32],
    ) -> Result<(Evidence, wire::Role), ClientError> {
        match self.ask(endpoint, nonce).await {
            Ok(wire::Attestation::Snp {
                report,
                certificates,
                role,
            }) => {
                let endorsements = certificates.into();
                Ok((
                    Evidence {
                        report,
                        endorsements,
                    },
                    role,
                ))
            }
            Err(ClientError::Refused { message, .. }) => {
                let message: String = message.chars().take(UNTRUSTED_CHARS_MAX).collect();
                let (url, cause) = (endpoint.to_string(), format!("it says {message:?}"));
                Err(ClientError::NoEvidence { url, cause })
            }
            Err(error) => Err(error),
        }
    }

    async fn ask(
        &mut self,
        endpoint: &Endpoint,
        nonce: [u8; 32],
    ) -> Result<wire::Attestation, ClientError> {
        let broken = |cause| endpoint.broken(cause);
        let body = Bytes::from(serde_json::to_vec(&wire::Attest { nonce }).expect("it is plain"));
        loop {
            let body = connection::whole(body.clone());
            let request = endpoint.request(Method::POST, wire::ATTEST_PATH, body);
            let reply = self.connection.send(request).await.map_err(broken)?;
            let reply = self.connection.read_up_to(reply, wire::MESSAGE_BYTES_MAX);
            let reply = reply.await.map_err(broken)?;
            if reply.status() != StatusCode::TOO_MANY_REQUESTS {
                return endpoint.decode(&reply);
            }
            tokio::time::sleep(BUSY_PAUSE).await;
        }
    }
}
