//! One request's dealings with the parts of a collection.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::http::{Method, StatusCode};
use axum::response::Response;
use bytes::Bytes;
use serde_json::Value;

use super::directory::Entry;
use super::{Call, Caller, all, result};
use crate::cluster::Effect;
use crate::proxy::route::Operation;
use crate::routes::qdrant::description;
use crate::routes::qdrant::results::Update;
use crate::routes::reply::{Refusal, Stopwatch};

pub(super) struct Collection<'a> {
    pub(super) caller: &'a Caller,
    pub(super) entry: Arc<Entry>,
    /// Whether the parts have been asked, and none was gone.
    is_confirmed: AtomicBool,
}

impl Caller {
    /// `query` is that of the request's URL.
    pub(super) async fn operate(
        &self,
        name: &str,
        (operation, query): (&Operation, &str),
        body: &Bytes,
        stopwatch: Stopwatch,
    ) -> Result<Response, Refusal> {
        let mut entry = self.recall(name).await?;
        loop {
            let collection = Collection {
                caller: self,
                entry,
                is_confirmed: false.into(),
            };
            let outcome = collection.answer(operation, query, body, stopwatch).await;
            // The host sees a second look, so a refusal that depends on the data must not cause one.
            if outcome.is_ok() || collection.is_confirmed.into_inner() {
                return outcome;
            }
            entry = self.look_up(name).await?;
            if entry.part == collection.entry.part {
                return outcome;
            }
        }
    }
}

impl Collection<'_> {
    async fn answer(
        &self,
        operation: &Operation,
        query: &str,
        body: &Bytes,
        stopwatch: Stopwatch,
    ) -> Result<Response, Refusal> {
        match operation {
            Operation::Query(route) => self.query(body, *route, stopwatch).await,
            Operation::Batch(route) => self.batch(body, *route, stopwatch).await,
            Operation::Retrieve => self.retrieve(body, stopwatch).await,
            Operation::OnePoint(id) => self.one_point(id, stopwatch).await,
            Operation::Scroll => self.scroll(body, stopwatch).await,
            Operation::Count => Ok(stopwatch.success(&self.count(body).await?)),
            Operation::Export => self.export(query).await,
            Operation::Write(write) => {
                self.write(*write, body).await?;
                let number = self.caller.proxy.writes.fetch_add(1, Ordering::Relaxed);
                Ok(stopwatch.success(&Update::completed(number)))
            }
            Operation::Describe => {
                let replies = self.ask_all(Call::get(self.entry.path(""))).await?;
                let parts: Result<Vec<Value>, _> = replies.iter().map(|one| result(one)).collect();
                Ok(stopwatch.success(&description::of_parts(&parts?)?))
            }
            Operation::Compact => {
                let call = self.call(Method::POST, "/compact", Bytes::new(), Effect::Repeatable);
                self.ask_all(call).await.map(|_| stopwatch.success(&true))
            }
            Operation::SetEffort => {
                let call = self.call(Method::PUT, "/effort", body.clone(), Effect::Repeatable);
                self.ask_all(call).await.map(|_| stopwatch.success(&true))
            }
            Operation::Import => Err(Refusal::bug()),
        }
    }

    pub(super) fn call(
        &self,
        method: Method,
        route: &str,
        body: impl Into<Bytes>,
        effect: Effect,
    ) -> Call {
        Call::new(method, self.entry.path(route), body, effect)
    }

    /// Sends every part the same request.
    pub(super) async fn ask_all(&self, call: Call) -> Result<Vec<Bytes>, Refusal> {
        self.ask_each(vec![call; self.entry.shards.len()]).await
    }

    /// Sends every part its own request.
    pub(super) async fn ask_each(&self, calls: Vec<Call>) -> Result<Vec<Bytes>, Refusal> {
        let is_write = calls.iter().any(|call| call.effect == Effect::Once);
        let calls = self.entry.shards.iter().copied().zip(calls).collect();
        let outcomes = self.caller.ask_each(calls).await;
        let is_any_done = outcomes.iter().any(Result::is_ok);
        let mut outcome = self.gather(outcomes);
        // An update that names a missing point changes the others on a single daemon too.
        if let Err(refusal) = &mut outcome
            && is_write
            && refusal.status != StatusCode::NOT_FOUND
            && (is_any_done || refusal.status.is_server_error())
        {
            (refusal.message).push_str(". The write may have happened in part");
        }
        outcome
    }

    /// All the parts' replies, or why there is no whole answer.
    pub(super) fn gather<T>(&self, outcomes: Vec<Result<T, Refusal>>) -> Result<Vec<T>, Refusal> {
        // No other refusal names the part.
        let is_gone = |refusal: &Refusal| {
            refusal.status == StatusCode::NOT_FOUND && refusal.message.contains(&self.entry.part)
        };
        let gone = (outcomes.iter()).position(|outcome| outcome.as_ref().is_err_and(is_gone));
        self.is_confirmed.store(gone.is_none(), Ordering::Relaxed);
        match (all(outcomes), gone) {
            (Err(refusal), Some(part)) if !refusal.is_fault() => Err(Refusal::not_found(format!(
                "shard {} lacks its part of the collection; if a drop was cut short, repeat it, and \
                 otherwise have the host restore the shard",
                self.entry.shards[part]
            ))),
            (outcome, _) => outcome,
        }
    }
}
