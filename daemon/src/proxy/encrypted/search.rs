//! Searches, alone and in batches.

use std::collections::{BTreeMap, VecDeque};
use std::mem;

use sottovec_collection::{MAX_LIMIT, MAX_REPLY_BYTES, Metric, PointId, Query, rules};
use sottovec_cryptoschemes::{self as schemes, Hit};
use tokio::task::JoinSet;

use super::{Collection, points};
use crate::proxy::{Failure, blocking};
use crate::routes::RequestBody;
use crate::routes::qdrant::query_request::{self, Route, Search};
use crate::routes::qdrant::records::{Record, Records};
use crate::routes::qdrant::results::Hits;
use crate::routes::reply::Refusal;

/// Enough for the daemon to score them in one pass, and few, since each holds its hits meanwhile.
const SEARCHES_AT_ONCE: usize = 8;

impl Collection {
    pub(super) async fn query(&self, body: RequestBody, route: Route) -> Result<Hits, Failure> {
        let parse = move |body: &[u8], names: &_| query_request::one(body, route, names);
        let search = self.parse(body, parse).await?;
        Ok(Hits::new(route, self.clone().search(search).await?))
    }

    pub(super) async fn batch(
        &self,
        body: RequestBody,
        route: Route,
    ) -> Result<Vec<Hits>, Failure> {
        let parse = move |body: &[u8], names: &_| query_request::batch(body, route, names);
        let mut waiting = VecDeque::from(self.parse(body, parse).await?);
        // So that a batch which is refused shows the daemon nothing.
        for search in &waiting {
            self.check(&search.query)?;
        }
        let (mut all_hits, mut bytes) = (BTreeMap::new(), 0);
        while !waiting.is_empty() {
            // Dropping it ends the searches, if one fails or the client goes away.
            let mut running = JoinSet::new();
            let wave = query_request::next_wave(&mut waiting, SEARCHES_AT_ONCE);
            for (place, search) in (all_hits.len()..).zip(wave) {
                let found = self.clone().search(search);
                running.spawn(async move { (place, found.await) });
            }
            while let Some(outcome) = running.join_next().await {
                let (place, found) = outcome.map_err(|_| Refusal::bug())?;
                let found = found?;
                bytes += found.bytes();
                if bytes > MAX_REPLY_BYTES {
                    return Err(Refusal::too_large_batch(MAX_REPLY_BYTES).into());
                }
                all_hits.insert(place, Hits::new(route, found));
            }
        }
        Ok(all_hits.into_values().collect())
    }

    /// Gives the number of nearest points that it must find.
    fn check(&self, query: &Query) -> Result<usize, Failure> {
        self.refuse_filter(query.filter.as_ref())?;
        Ok(rules::check_query(query, self.index.settings().dimension)?)
    }

    async fn search(self, search: Search) -> Result<Records, Failure> {
        let Search {
            mut query, parts, ..
        } = search;
        let candidates = self.check(&query)?;
        let vector = match query.like {
            Some(id) => self.vector_of(id).await?,
            None => mem::take(&mut query.vector),
        };
        let mut request = schemes::Search::new(vector, candidates.min(MAX_LIMIT));
        // The index passes over the offset before it fetches, unless hits are to be chosen here.
        if query.like.is_none() && query.mmr.is_none() {
            (request.offset, request.limit) = (mem::take(&mut query.offset), query.limit);
        }
        request.score_threshold = query.score_threshold;
        request.probes = query.exact.then_some(usize::MAX).or(query.effort);
        request.parts = points::fetched(&parts);
        request.parts.vectors |= query.mmr.is_some();

        let (hits, _costs) = self.index.search(request).await?;
        let metric = self.index.settings().metric;
        blocking(move || Ok(Records::new(choose(hits, &query, metric)?, parts))).await
    }

    async fn vector_of(&self, id: PointId) -> Result<Vec<f32>, Failure> {
        let parts = schemes::Parts {
            vectors: true,
            attachments: false,
        };
        let point = self.fetch(&[id], parts).await?.pop();
        Ok(point.ok_or_else(|| rules::no_such_point(id))?.vector)
    }
}

/// The query's page of these hits, which come best first.
fn choose(mut hits: Vec<Hit>, query: &Query, metric: Metric) -> Result<Vec<Record>, Refusal> {
    let like = query.like.map(points::stored_id).transpose()?;
    hits.retain(|hit| Some(hit.point.id) != like);
    if let Some(mmr) = query.mmr {
        hits.truncate(mmr.candidates);
        let picks = query.offset + query.limit;
        hits = rules::pick_by_mmr(
            hits,
            |hit| (hit.score, &hit.point.vector),
            metric,
            mmr.diversity,
            picks,
        );
    }
    let page = hits.into_iter().skip(query.offset).take(query.limit);
    page.map(|hit| Ok(Record::hit(points::opened(hit.point)?, hit.score)))
        .collect()
}
