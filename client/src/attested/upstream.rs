//! What an application or an owner does with a daemon in a TEE.

use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use http_body_util::{BodyExt, Empty};
use hyper::{Method, Response};
use serde::de::IgnoredAny;
use sottovec_attestation::channel::{self, OwnerKey};
use sottovec_attestation::{Claims, Endorsements, Evidence, Policy};
use zeroize::Zeroizing;

use super::{Guard, HeadStore, Stranger, in_time};
use crate::endpoint::Endpoint;
use crate::wire::{self, UnlockOutcome};
use crate::{Client, ClientError, connection};

/// A daemon that runs in a TEE, and the policy that it must meet. Clones share their connections.
///
/// Nothing is sent on a connection until a report has vouched for its other end, and there is no
/// other way to connect. Messages are padded. Each request presents the heads seen so far, and is
/// refused with status 412 by a daemon whose volume has been rolled back. One that has not been
/// unlocked refuses with 423. A cluster is reached through `sottovec proxy` instead.
#[derive(Clone, Debug)]
pub struct Upstream(pub(super) Client);

/// How to [unlock](Upstream::unlock).
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct UnlockOptions {
    /// Formats a blank volume. Without it, or once heads have been seen, a blank one is an error:
    /// the host may have swapped it in.
    pub init: bool,
    /// With `init`, also overwrites a device that holds something other than a volume.
    pub format: bool,
    /// With `init`, for a node of a cluster: the number of shards to make. It never changes.
    pub shards: Option<u32>,
    /// Used in place of the daemon's own, and left with it for other clients.
    pub endorsements: Endorsements,
}

impl Upstream {
    /// The daemon at `address`, such as `db.example.com:6333`. It connects on first use.
    ///
    /// Heads are kept under the folder `heads`, which must outlast the process and be out of the
    /// host's reach. Any number of processes and policies may share one.
    pub fn new(address: &str, policy: Policy, heads: &Path) -> Result<Self, ClientError> {
        let store = HeadStore::new(heads, policy.host_data());
        Self::with_store(address, policy, store)
    }

    fn with_store(address: &str, policy: Policy, store: HeadStore) -> Result<Self, ClientError> {
        let guard = Guard {
            store,
            policy,
            latest: None.into(),
        };
        let mut endpoint = Endpoint::of_address(address)?;
        endpoint.guard = Some(Arc::new(guard));
        Ok(Self(Client::at(endpoint)))
    }

    /// A client of it, which still needs [a key](Client::with_api_key).
    pub fn client(&self) -> Client {
        self.0.clone()
    }

    /// Connects now, and returns what the daemon's report says.
    pub async fn attest(&self) -> Result<Claims, ClientError> {
        let connection = self.0.endpoint.connect().await?;
        let proof = connection.proof().expect("a guard made the connection");
        let claims = proof.verified.claims().clone();
        self.0.keep(connection);
        Ok(claims)
    }

    /// Hands the daemon its volume's key, on a connection with a report of its own. To a daemon
    /// that has it already, this only brings new endorsements.
    ///
    /// It logs a warning if the VM is another than the last that was unlocked from here.
    pub async fn unlock(
        &self,
        key: &[u8; 32],
        options: &UnlockOptions,
    ) -> Result<UnlockOutcome, ClientError> {
        let (endpoint, guard, owner) = (&*self.0.endpoint, self.guard(), OwnerKey::derive(key));
        if owner.host_data() != *guard.policy.host_data() {
            return Err(ClientError::AnotherOwner);
        }
        let mut attested = in_time(endpoint, guard.attest(endpoint, &options.endorsements)).await?;
        let (address, proof) = (endpoint.to_string(), &attested.proof);
        if !proof.is_node {
            self.check_no_cluster_was_seen()?;
        }
        // Before the key goes, since the host could let that through and drop the reply.
        let node = proof.is_node.then_some(&address[..]);
        if (guard.store).note_launch(node, &proof.verified.claims().report_id)? {
            tracing::warn!(
                "this is another launch of the VM than the last one unlocked from here; if nobody \
                 restarted it, the host may be running two"
            );
        }
        let signed = owner.prove(&attested.session, &attested.nonce);
        let message = wire::Unlock {
            public_key: signed.public_key,
            signature: signed.signature,
            key: *key,
            // An empty store is then one that the host has swapped in.
            init: options.init && guard.store.shards()?.is_none(),
            shards: options.shards,
            format: options.format,
            certificates: options.endorsements.clone().into(),
        };
        // With room to spare, the buffer never moves and so leaves no copy of the key behind.
        let mut body = Zeroizing::new(Vec::with_capacity(wire::MESSAGE_BYTES_MAX));
        serde_json::to_writer(&mut *body, &message).expect("it is plain");
        let body = connection::whole(Bytes::from_owner(body));
        let request = endpoint.request(Method::PUT, wire::UNLOCK_PATH, body);
        let reply = endpoint.exchange(&mut attested.connection, request).await?;
        let outcome = endpoint.decode(&reply)?;
        *guard.latest.lock().await = Some(attested.proof);
        self.0.keep(attested.connection);
        Ok(outcome)
    }

    /// Presents the catalogue's head, and stores the daemon's. This needs no API key.
    pub async fn witness(&self) -> Result<(), ClientError> {
        let alive = self
            .0
            .call::<IgnoredAny>(Method::GET, "/livez", Bytes::new());
        alive.await.map(drop)
    }

    /// Forgets the heads that are kept for this policy's owner, and says whether there were any.
    /// The next state that a daemon shows is then accepted, however old.
    pub fn accept_rollback(policy: &Policy, heads: &Path) -> Result<bool, ClientError> {
        HeadStore::new(heads, policy.host_data()).forget()
    }

    /// The evidence of whoever answers at `address`, **unverified**. Its report says which VCEK to
    /// fetch.
    #[doc(hidden)]
    pub async fn evidence(address: &str) -> Result<Evidence, ClientError> {
        let endpoint = Endpoint::of_address(address)?;
        let mut stranger = Stranger::connect(&endpoint).await?;
        let asked = in_time(&endpoint, stranger.evidence(&endpoint, channel::nonce())).await;
        asked.map(|(evidence, _)| evidence)
    }

    /// Another daemon, under the same policy and with the same heads.
    #[doc(hidden)]
    pub fn at(&self, address: &str) -> Result<Self, ClientError> {
        let Guard { policy, store, .. } = self.guard();
        Self::with_store(address, policy.clone(), store.clone())
    }

    /// Whether the daemon that was last attested or unlocked is a node of a cluster.
    #[doc(hidden)]
    pub async fn is_node(&self) -> bool {
        (self.guard().latest.lock().await.as_ref()).is_some_and(|proof| proof.is_node)
    }

    /// Asks a node who serves what. The first answer pins the number of shards.
    #[doc(hidden)]
    pub async fn cluster_map(&self) -> Result<wire::ClusterMap, ClientError> {
        let request = hyper::Request::get(wire::CLUSTER_PATH).body(Empty::new());
        let reply = self.0.relay(request.expect("the path is valid")).await?;
        let (endpoint, (head, body)) = (&self.0.endpoint, reply.into_parts());
        let body = body
            .collect()
            .await
            .map_err(|cause| endpoint.broken(cause.into()))?;
        let map: wire::ClusterMap =
            endpoint.decode(&Response::from_parts(head, body.to_bytes()))?;
        let count = map.holders.len() as u32;
        match self.guard().store.pin_shards(count)? {
            seen if seen == count => Ok(map),
            seen => Err(self.other_shards(seen)),
        }
    }

    /// For a daemon with a volume of its own, which must not pass for the owner's cluster.
    #[doc(hidden)]
    pub fn check_no_cluster_was_seen(&self) -> Result<(), ClientError> {
        (self.guard().store.shards()?).map_or(Ok(()), |seen| Err(self.other_shards(seen)))
    }

    fn other_shards(&self, seen: u32) -> ClientError {
        let url = self.0.endpoint.to_string();
        ClientError::OtherShards { url, seen }
    }

    fn guard(&self) -> &Guard {
        (self.0.endpoint.guard.as_ref()).expect("`new` gave it one")
    }
}
