//! Presenting heads with each request, and keeping those of its reply before anyone else sees it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use aws_lc_rs::digest::{Context, SHA256};
use bytes::Bytes;
use hyper::body::Incoming;
use hyper::header::{AUTHORIZATION, HeaderMap, HeaderName};
use hyper::{Method, Request, Response, StatusCode};
use percent_encoding::percent_decode_str;

use super::Guard;
use super::store::Seen;
use crate::ClientError;
use crate::connection::{self, Connection, RequestBody};
use crate::endpoint::Endpoint;
use crate::wire::{
    self, HEAD_HEADER, Head, LOG_HEAD_HEADER, LogHead, SHARD_HEADER, Shard, TENANT_HEADER,
};

pub(super) const KEY_HEADERS: [HeaderName; 2] = [HeaderName::from_static("api-key"), AUTHORIZATION];

/// Past this, the numbers are forgotten and asked for again.
const TENANTS_KEPT_MAX: usize = 1 << 16;

/// The numbers that one daemon has given for API keys, by a hash of key and shard. Heads are kept
/// under a tenant's number, which outlasts a rotation of its key.
#[derive(Default)]
pub(super) struct Tenants(Mutex<HashMap<[u8; 32], u32>>);

/// The collection that a request is about.
#[derive(Clone, Copy)]
struct Subject<'a> {
    tenant: u32,
    name: &'a [u8],
}

impl Guard {
    /// Sends a request whose body has been padded, and reads the head of its reply.
    pub(crate) async fn send(
        &self,
        endpoint: &Endpoint,
        connection: &mut Connection,
        request: Request<RequestBody>,
    ) -> Result<Response<Incoming>, ClientError> {
        let Some((name, route)) = collection_route(request.uri().path()) else {
            return self.send_about(None, endpoint, connection, request).await;
        };
        // Neither shows a point, and both must work on a collection that cannot be read.
        let is_drop = request.method() == Method::DELETE && route.is_empty();
        let checks_log = !is_drop && route != "exists";
        let name = &Vec::from_iter(percent_decode_str(name))[..];

        let proof = Arc::clone(
            connection
                .proof()
                .expect("a guard makes its own connections"),
        );
        let key = key_hash(request.headers());
        let tenant = match proof.tenants.get(&key) {
            Some(tenant) => tenant,
            None => {
                let question = tenant_question(endpoint, request.headers());
                let reply = self
                    .send_about(None, endpoint, connection, question)
                    .await?;
                if reply.status() != StatusCode::OK {
                    return Ok(reply);
                }
                let tenant = endpoint.decode(&endpoint.read_whole(connection, reply).await?)?;
                proof.tenants.set(key, tenant);
                tenant
            }
        };

        let log = (self.store.of_shard(shard_of(request.headers()))).log(tenant, name);
        let dropped = if is_drop { log.read()? } else { None };
        let subject = checks_log.then_some(Subject { tenant, name });
        let reply = self
            .send_about(subject, endpoint, connection, request)
            .await?;
        if let Some(renumbered) = tenant_of(&reply).filter(|&number| number != tenant) {
            proof.tenants.set(key, renumbered);
        }
        if let Some(dropped) = dropped.filter(|_| reply.status().is_success()) {
            log.remove_if(dropped)?;
        }
        Ok(reply)
    }

    async fn send_about(
        &self,
        subject: Option<Subject<'_>>,
        endpoint: &Endpoint,
        connection: &mut Connection,
        mut request: Request<RequestBody>,
    ) -> Result<Response<Incoming>, ClientError> {
        let shard = shard_of(request.headers());
        let other_shards = |shard: Shard| ClientError::OtherShards {
            url: endpoint.to_string(),
            seen: shard.count,
        };
        let is_node = connection.proof().is_some_and(|proof| proof.is_node);
        if let Some(shard) = shard.filter(|_| !is_node) {
            return Err(other_shards(shard));
        }
        let store = self.store.of_shard(shard);
        // A log's head means something only with a catalogue's that is no older. So it is read
        // first, and stored last.
        let of_log = subject.map(|subject| store.log(subject.tenant, subject.name).read());
        let of_log = of_log.transpose()?.flatten();
        let of_catalogue = store.catalogue().read()?;
        let headers = request.headers_mut();
        let head = of_catalogue.map_or_else(Head::default, |seen| seen.head);
        headers.insert(HEAD_HEADER, head.into());
        headers.extend(of_log.and_then(|seen| Some((LOG_HEAD_HEADER, seen.log?.into()))));
        wire::pad_request_head(&mut request);
        let changes_catalogue = matches!(*request.method(), Method::PUT | Method::DELETE);

        let reply = connection.send(request).await;
        let reply = reply.map_err(|cause| endpoint.broken(cause))?;
        let header = |name| reply.headers().get(name).map(AsRef::as_ref);
        let Some(head) = header(HEAD_HEADER).and_then(Head::parse) else {
            let (status, is_refusal) = (reply.status(), !reply.status().is_success());
            return (is_refusal.then_some(reply)).ok_or_else(|| endpoint.unexpected(status));
        };
        if let Some(shard) = shard.filter(|&shard| shard_of(reply.headers()) != Some(shard)) {
            return Err(other_shards(shard));
        }
        // A restore gives a tenant a new number, so the reply's is the one that counts.
        let log_update = subject.and_then(|subject| {
            let log = Some(LogHead::parse(header(LOG_HEAD_HEADER)?)?);
            let slot = store.log(tenant_of(&reply)?, subject.name);
            Some(slot.update(of_log, Seen { head, log })).filter(|update| update.is_news())
        });
        let update = store
            .catalogue()
            .update(of_catalogue, Seen { head, log: None });
        // Others' commits move the catalogue's head too, and a read need not wait for those.
        let is_durable = changes_catalogue || log_update.is_some();
        if is_durable || update.is_news() {
            let updates = [update].into_iter().chain(log_update);
            let store = move || { updates }.try_for_each(|update| update.store(is_durable));
            let stored = tokio::task::spawn_blocking(store).await;
            stored.map_err(|cause| endpoint.broken(cause.into()))??;
        }
        Ok(reply)
    }
}

impl Tenants {
    fn get(&self, key: &[u8; 32]) -> Option<u32> {
        self.lock().get(key).copied()
    }

    fn set(&self, key: [u8; 32], number: u32) {
        let mut numbers = self.lock();
        if numbers.len() >= TENANTS_KEPT_MAX {
            numbers.clear();
        }
        numbers.insert(key, number);
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<[u8; 32], u32>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn key_hash(headers: &HeaderMap) -> [u8; 32] {
    let mut hash = Context::new(&SHA256);
    for name in KEY_HEADERS.into_iter().chain([SHARD_HEADER]) {
        hash.update(headers.get(name).map_or(b"", |value| value.as_bytes()));
        hash.update(b"\n");
    }
    hash.finish().as_ref().try_into().expect("it is SHA-256")
}

fn tenant_question(endpoint: &Endpoint, headers: &HeaderMap) -> Request<RequestBody> {
    let nothing = connection::whole(Bytes::new());
    let mut question = endpoint.request(Method::GET, wire::TENANT_PATH, nothing);
    copy_headers(headers, &KEY_HEADERS, question.headers_mut());
    copy_headers(headers, &[SHARD_HEADER], question.headers_mut());
    question
}

fn shard_of(headers: &HeaderMap) -> Option<Shard> {
    Shard::parse(headers.get(SHARD_HEADER)?.as_bytes())
}

fn tenant_of(reply: &Response<Incoming>) -> Option<u32> {
    reply
        .headers()
        .get(TENANT_HEADER)?
        .to_str()
        .ok()?
        .parse()
        .ok()
}

pub(super) fn copy_headers(from: &HeaderMap, names: &[HeaderName], to: &mut HeaderMap) {
    let present = |name: &HeaderName| Some((name.clone(), from.get(name)?.clone()));
    to.extend(names.iter().filter_map(present));
}

/// The collection that a path names, still percent-encoded, and what follows it.
pub(super) fn collection_route(path: &str) -> Option<(&str, &str)> {
    let rest = path.strip_prefix("/collections/")?;
    Some(rest.split_once('/').unwrap_or((rest, "")))
}
