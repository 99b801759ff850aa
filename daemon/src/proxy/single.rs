//! The proxy of one daemon.
//!
//! A request about an encrypted collection is answered here, and only ciphertext goes on. One about
//! any other collection is relayed if the daemon is attested and the user has not ruled that out.

use std::sync::atomic::AtomicU64;

use axum::body::{Body, HttpBody};
use axum::extract::Request;
use axum::http::HeaderMap;
use axum::http::request::Parts;
use axum::response::Response;
use sottovec_client::{Client, ClientError};

use super::encrypted::Collection;
use super::route::{Operation, Route};
use super::{BackendChoice, Failure, lifecycle};
use crate::routes::reply::{Refusal, Stopwatch};
use crate::routes::{RequestBody, presented_key};

const RESTORE_UNATTESTED: &str = "a backup may hold oblivious collections, and this daemon is not \
                                  attested; if it may read them, restore with its own URL";

/// What the user has said, on the command line.
#[derive(Clone, Copy)]
pub(crate) struct Rules {
    pub(crate) is_attested: bool,
    /// That of new collections.
    pub(crate) backend: Option<BackendChoice>,
}

impl Rules {
    /// Fails unless the daemon may see content in the clear.
    pub(super) fn allow_oblivious(self) -> Result<(), Refusal> {
        let reason = match self.backend {
            _ if !self.is_attested => "it has no --policy",
            Some(BackendChoice::Encrypted(_)) => "it was given a cryptographic --backend",
            _ => return Ok(()),
        };
        Err(Refusal::invalid(format!(
            "this proxy serves only collections that it encrypts, since {reason}; create one with \
             a cryptographic --backend, or use the SOTTOVEC_HOME that has its keys"
        )))
    }
}

pub(super) struct Single {
    /// It has the keyring, and no API key.
    client: Client,
    pub(super) rules: Rules,
    /// Numbers the writes to encrypted collections, from the start of this process.
    writes: AtomicU64,
}

impl Single {
    pub(super) fn new(client: Client, rules: Rules) -> Self {
        Self {
            client,
            rules,
            writes: AtomicU64::new(0),
        }
    }

    pub(super) async fn answer(
        &self,
        route: Route,
        head: Parts,
        body: RequestBody,
        stopwatch: Stopwatch,
    ) -> Result<Response, Failure> {
        match route {
            Route::Bare => self.relay(without_query(head)?, Body::empty()).await,
            Route::Opaque => self.relay(without_query(head)?, body).await,
            Route::Restore if self.rules.is_attested => {
                self.relay(without_query(head)?, body).await
            }
            Route::Restore => Err(Refusal::invalid(RESTORE_UNATTESTED).into()),
            Route::RotateKey => self.rotate_key(head, body, stopwatch).await,
            Route::Create(name) => self.create(name, head, body, stopwatch).await,
            Route::Drop(name) => self.drop_collection(name, head, stopwatch).await,
            Route::Content(name, operation) => {
                let client = self.client_for(&head.headers)?;
                let found = match client.encrypted(&name).await {
                    // Whoever imports without a backend has chosen the oblivious one.
                    Err(error)
                        if error.status() == Some(404)
                            && matches!(operation, Operation::Import)
                            && self.rules.allow_oblivious().is_ok() =>
                    {
                        return lifecycle::relay_and_pin(client, name, head, body).await;
                    }
                    found => found?,
                };
                if let Some(encrypted) = found {
                    let collection = Collection::new(encrypted);
                    return collection
                        .answer(operation, body, &self.writes, stopwatch)
                        .await;
                }
                let Err(refusal) = self.rules.allow_oblivious() else {
                    return self.relay(head, body).await;
                };
                // An import makes its collection, so that it is missing would be no answer.
                if !matches!(operation, Operation::Import) {
                    // It fails for a missing collection and for a table of records, and says so.
                    client.stored_index(&name).await?;
                }
                Err(refusal.into())
            }
        }
    }

    /// One with the caller's key, which also selects the caller's pins.
    pub(super) fn client_for(&self, headers: &HeaderMap) -> Result<Client, ClientError> {
        let client = self.client.clone();
        match presented_key(headers) {
            None | Some(b"") => Ok(client),
            Some(key) => client.with_api_key(&String::from_utf8_lossy(key)),
        }
    }

    pub(super) async fn relay(
        &self,
        head: Parts,
        body: impl HttpBody<Data = bytes::Bytes, Error = axum::Error> + Send + Unpin + 'static,
    ) -> Result<Response, Failure> {
        let reply = self.client.relay(Request::from_parts(head, body)).await?;
        Ok(reply.map(Body::new))
    }
}

/// For a route that takes no parameters, so that nothing can ride along in their place.
pub(super) fn without_query(mut head: Parts) -> Result<Parts, Refusal> {
    head.uri = head.uri.path().parse().map_err(|_| Refusal::bug())?;
    Ok(head)
}
