//! The routes that search.
//!
//! A usual search changes threads twice: to the collection's own thread, and back.

use std::collections::VecDeque;

use axum::response::Response;
use sottovec_collection::Collection;

use super::names::Names;
use super::query_request::{self, Route, Search};
use super::records::{self, Records};
use super::results::Hits;
use super::submit;
use crate::routes::reply::{Refusal, respond_with};
use crate::routes::shares::Gathering;
use crate::routes::{Caller, NameInPath, RequestBody, json};

/// So many searches of a batch share ORAM rounds, and still leave the queue to other requests.
const SEARCHES_AT_ONCE: usize = 32;

pub(super) async fn query(caller: Caller, name: NameInPath, body: RequestBody) -> Response {
    one(caller, name, body, Route::Query).await
}

pub(super) async fn query_batch(caller: Caller, name: NameInPath, body: RequestBody) -> Response {
    batch(caller, name, body, Route::Query).await
}

pub(super) async fn search(caller: Caller, name: NameInPath, body: RequestBody) -> Response {
    one(caller, name, body, Route::Search).await
}

pub(super) async fn search_batch(caller: Caller, name: NameInPath, body: RequestBody) -> Response {
    batch(caller, name, body, Route::Search).await
}

async fn one(caller: Caller, name: NameInPath, body: RequestBody, route: Route) -> Response {
    respond_with(async |stopwatch| {
        let (collection, body) = (caller.collection(name)?, body.whole().await?);
        let names = Names::of(&collection);
        let search = json::work(body.len(), move || query_request::one(&body, route, &names));
        let found = start(&caller, &collection, search.await??).await?;
        records::reply(&caller, stopwatch, found.bytes(), Hits::new(route, found)).await
    })
    .await
}

async fn batch(caller: Caller, name: NameInPath, body: RequestBody, route: Route) -> Response {
    respond_with(async |stopwatch| {
        let (collection, body) = (caller.collection(name)?, body.whole().await?);
        let names = Names::of(&collection);
        let searches = json::work(body.len(), move || {
            query_request::batch(&body, route, &names)
        });
        let mut waiting = VecDeque::from(searches.await??);
        // Its admission paid for one.
        caller.charge_requests(waiting.len().saturating_sub(1))?;

        // Every search runs whatever became of those before it, which may depend on the data.
        let mut gathering = Gathering::new(caller.shares());
        while !waiting.is_empty() {
            let wave = query_request::next_wave(&mut waiting, SEARCHES_AT_ONCE).into_iter();
            let running: Vec<_> = wave
                .map(|search| start(&caller, &collection, search))
                .collect();
            for search in running {
                let outcome = search.await;
                let bytes = outcome.as_ref().map_or(0, Records::bytes);
                gathering.push(outcome.map(|found| Hits::new(route, found)), bytes);
            }
        }
        let (outcomes, bytes) = gathering.finish()?;
        let all_hits = outcomes.into_iter().collect::<Result<Vec<_>, _>>()?;
        records::reply(&caller, stopwatch, bytes, all_hits).await
    })
    .await
}

fn start(
    caller: &Caller,
    collection: &Collection,
    search: Search,
) -> impl Future<Output = Result<Records, Refusal>> {
    let Search { query, parts, .. } = search;
    let bound = parts.bound(query.limit);
    let hits = submit(|done| collection.search_then(query, done));
    async move {
        let hits = hits.await;
        bound.declare(caller, collection);
        Ok(Records::new(hits?, parts))
    }
}
