//! The requests that change the keyring: creating and dropping a collection, and rotating a key.

use axum::body::{Body, HttpBody};
use axum::extract::Request;
use axum::http::Method;
use axum::http::request::Parts;
use axum::response::Response;
use bytes::Bytes;
use sottovec_client::{Client, ClientError};
use tokio::runtime::Handle;

use super::single::{Single, without_query};
use super::{BackendChoice, Failure, blocking, to_the_end};
use crate::routes::qdrant::create_request;
use crate::routes::reply::{Refusal, Stopwatch};
use crate::routes::{RequestBody, parse_new_key};

impl Single {
    pub(super) async fn create(
        &self,
        name: String,
        head: Parts,
        body: RequestBody,
        stopwatch: Stopwatch,
    ) -> Result<Response, Failure> {
        let (client, body) = (
            self.client_for(&head.headers)?,
            body.whole_uncharged().await?,
        );
        let text = body.clone();
        let named = blocking(move || Ok(create_request::backend(&text)?)).await;
        let named = after_admission(named, client.collection_exists(&name)).await?;
        // A daemon that hides a collection must not get it made anew with a weaker backend.
        let pinned = client.pinned_backend(&name)?.map(BackendChoice::Encrypted);
        let backend = match named.or(self.rules.backend).or(pinned) {
            Some(BackendChoice::Encrypted(backend)) => backend,
            None if !self.rules.is_attested => return Err(no_backend().into()),
            Some(BackendChoice::Oblivious) | None => {
                self.rules.allow_oblivious()?;
                // The body has the names of vectors, which an encrypted collection keeps secret.
                if pinned.is_some() && client.collection_exists(&name).await? {
                    return Err(ClientError::Exists.into());
                }
                return to_the_end(relay_and_pin(client, name, head, Body::from(body))).await;
            }
        };
        let settings =
            blocking(move || Ok(create_request::parse_encrypted(&body, backend)?)).await?;
        to_the_end(
            async move { Ok::<_, Failure>(client.create_encrypted(&name, &settings).await?) },
        )
        .await?;
        Ok(stopwatch.success(&true))
    }

    pub(super) async fn drop_collection(
        &self,
        name: String,
        head: Parts,
        stopwatch: Stopwatch,
    ) -> Result<Response, Failure> {
        let client = self.client_for(&head.headers)?;
        // A pin that is damaged must not keep a collection from being dropped.
        if !matches!(client.pinned_backend(&name), Ok(Some(_))) {
            return self.relay(without_query(head)?, Body::empty()).await;
        }
        let dropped =
            to_the_end(async move { Ok::<_, Failure>(client.drop_collection(&name).await?) });
        Ok(stopwatch.success(&dropped.await?))
    }

    pub(super) async fn rotate_key(
        &self,
        head: Parts,
        body: RequestBody,
        stopwatch: Stopwatch,
    ) -> Result<Response, Failure> {
        let (client, body) = (
            self.client_for(&head.headers)?,
            body.whole_uncharged().await?,
        );
        let key = blocking(move || Ok(parse_new_key(&body)?)).await;
        let key = after_admission(key, client.own_quota()).await?;
        // It copies and syncs every pin, so it takes a thread of its own.
        blocking(move || Ok(Handle::current().block_on(client.rotate_api_key(&key))?)).await?;
        Ok(stopwatch.success(&true))
    }
}

/// The daemon refuses a wrong key, or says that it is locked, before it looks at a body. So a bad
/// body is reported only once `probe`, which holds nothing of it, has passed.
async fn after_admission<T>(
    parsed: Result<T, Failure>,
    probe: impl Future<Output = Result<impl Sized, ClientError>>,
) -> Result<T, Failure> {
    if parsed.is_err() {
        probe.await?;
    }
    parsed
}

/// Relays a create or an import, and pins the oblivious collection if that made one.
pub(super) async fn relay_and_pin(
    client: Client,
    name: String,
    head: Parts,
    body: impl HttpBody<Data = Bytes, Error = axum::Error> + Send + Unpin + 'static,
) -> Result<Response, Failure> {
    let may_make_one = head.method == Method::PUT;
    let reply = client.relay(Request::from_parts(head, body)).await?;
    if may_make_one && reply.status().is_success() {
        client.pin_oblivious(&name).await?;
    }
    Ok(reply.map(Body::new))
}

fn no_backend() -> Refusal {
    Refusal::invalid(
        "a new collection needs a cryptographic backend, since the daemon is not attested; start \
         the proxy with --backend, or give `backend` in the body",
    )
}
