//! Searches: each part finds its own best, and the best of those are the hits.

use std::collections::{HashMap, VecDeque};

use axum::response::Response;
use serde::{Deserialize, Serialize};
use sottovec_collection::{MAX_LIMIT, MAX_REPLY_BYTES, Point, PointId, Query, rules};

use super::collection::Collection;
use super::reads::{Filtered, Shown, Wanted, bytes_of};
use super::{result, work};
use crate::cluster::malformed;
use crate::routes::qdrant::COMPONENT_BYTES;
use crate::routes::qdrant::query_request::{self, Route, Search};
use crate::routes::qdrant::records::{Record, Records};
use crate::routes::qdrant::results::Hits;
use crate::routes::reply::{Refusal, Stopwatch};

/// The most that the vectors of the searches which go together may take as JSON.
const WAVE_VECTOR_BYTES: usize = 2 << 20;

#[derive(Deserialize, Serialize)]
struct Batch<T> {
    searches: Vec<T>,
}

/// A search as each part gets it. Offsets, MMR and searching by a point need all parts' hits.
#[derive(Serialize)]
struct Request<'a> {
    query: &'a [f32],
    using: &'a str,
    limit: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    score_threshold: Option<f32>,
    params: Params,
    #[serde(flatten)]
    filter: Filtered<'a>,
    #[serde(flatten)]
    wanted: Wanted<'a>,
}

#[derive(Serialize)]
struct Params {
    effort: Option<usize>,
    exact: bool,
}

#[derive(Deserialize)]
struct Found<'a> {
    #[serde(borrow)]
    points: Vec<Shown<'a>>,
}

impl Collection<'_> {
    pub(super) async fn query(
        &self,
        body: &[u8],
        route: Route,
        stopwatch: Stopwatch,
    ) -> Result<Response, Refusal> {
        let search = work(body.len(), || {
            query_request::one(body, route, &self.entry.names)
        })?;
        let filter = Filtered::of(body, search.query.filter.is_some())?;
        let found = self.search(vec![search], vec![filter]).await?.remove(0);
        Ok(work(found.bytes(), || {
            stopwatch.success(&Hits::new(route, found))
        }))
    }

    pub(super) async fn batch(
        &self,
        body: &[u8],
        route: Route,
        stopwatch: Stopwatch,
    ) -> Result<Response, Refusal> {
        let searches = work(body.len(), || {
            query_request::batch(body, route, &self.entry.names)
        })?;
        let filters: Batch<_> =
            work(body.len(), || serde_json::from_slice(body)).map_err(|_| Refusal::bug())?;
        let found = self.search(searches, filters.searches).await?;
        let bytes = found.iter().map(Records::bytes).sum();
        let hits = Vec::from_iter(found.into_iter().map(|found| Hits::new(route, found)));
        Ok(work(bytes, || stopwatch.success(&hits)))
    }

    /// Gives the hits of each. They go in waves that fit a shard's limits whatever the vectors, and
    /// a refusal that may depend on the data ends none of the later ones.
    async fn search(
        &self,
        searches: Vec<Search>,
        filters: Vec<Filtered<'_>>,
    ) -> Result<Vec<Records>, Refusal> {
        // So that a batch which is refused shows the host nothing.
        for search in &searches {
            rules::check_query(&search.query, self.entry.dimension)?;
        }
        let most = (WAVE_VECTOR_BYTES / (self.entry.dimension * COMPONENT_BYTES)).max(1);
        let (mut waiting, mut filters) = (VecDeque::from(searches), filters.into_iter());
        let (mut all, mut bytes) = (Ok(Vec::new()), 0);
        while !waiting.is_empty() {
            let wave = query_request::next_wave(&mut waiting, most);
            let filters = filters.by_ref().take(wave.len()).collect();
            let found = match self.search_wave(wave, filters).await {
                Err(refusal) if refusal.is_fault() => return Err(refusal),
                found => found,
            };
            bytes += found.iter().flatten().map(Records::bytes).sum::<usize>();
            all = all.and_then(|mut all| {
                all.extend(found?);
                let fits = bytes <= MAX_REPLY_BYTES || all.len() == 1;
                fits.then_some(all)
                    .ok_or_else(|| Refusal::too_large_batch(MAX_REPLY_BYTES))
            });
        }
        all
    }

    async fn search_wave(
        &self,
        mut searches: Vec<Search>,
        filters: Vec<Filtered<'_>>,
    ) -> Result<Vec<Records>, Refusal> {
        let check = |search: &Search| rules::check_query(&search.query, self.entry.dimension);
        let candidates = searches.iter().map(check).collect::<Result<Vec<_>, _>>()?;
        let missing = self.fetch_liked_vectors(&mut searches).await?;
        let asked = searches.iter().zip(candidates).zip(filters);
        let asked = asked.map(|((search, count), filter)| self.request(search, count, filter));
        let call = self.read(
            "/points/query/batch",
            &Batch {
                searches: asked.collect(),
            },
        );
        let replies = self.ask_all(call).await?;
        if let Some(id) = missing {
            return Err(rules::no_such_point(id).into());
        }
        work(bytes_of(&replies), || {
            let mut found = Vec::from_iter(searches.iter().map(|_| Vec::new()));
            for reply in &replies {
                let of_part: Vec<Found> = result(reply)?;
                if of_part.len() != found.len() {
                    return Err(malformed());
                }
                (found.iter_mut().zip(of_part)).for_each(|(all, own)| all.extend(own.points));
            }
            let choose = |(search, found): (Search, _)| {
                Ok(Records::new(
                    self.choose(&search.query, found)?,
                    search.parts,
                ))
            };
            searches.into_iter().zip(found).map(choose).collect()
        })
    }

    /// Gives a vector to each search by a point, and returns one such point that does not exist. Its
    /// search runs all the same, or the host would learn that.
    async fn fetch_liked_vectors(
        &self,
        searches: &mut [Search],
    ) -> Result<Option<PointId>, Refusal> {
        let liked = Vec::from_iter(searches.iter().filter_map(|search| search.query.like));
        let wanted = Wanted {
            with_payload: false,
            with_vector: vec![&self.entry.names.dense],
        };
        let found = match liked.is_empty() {
            true => HashMap::new(),
            false => self.fetch(&liked, &wanted).await?,
        };
        for Search { query, .. } in searches {
            if let Some(id) = query.like {
                let vector = found.get(&id).map(|point| point.vector.clone());
                query.vector = vector.unwrap_or_else(|| vec![0.0; self.entry.dimension]);
            }
        }
        Ok(liked.into_iter().find(|id| !found.contains_key(id)))
    }

    fn request<'a>(
        &'a self,
        search: &'a Search,
        candidates: usize,
        filter: Filtered<'a>,
    ) -> Request<'a> {
        let (query, using) = (&search.query, &self.entry.names.dense[..]);
        let mut wanted = Wanted::of(&search.parts);
        wanted.with_vector.extend(query.mmr.map(|_| using));
        Request {
            query: &query.vector,
            using,
            limit: candidates.min(MAX_LIMIT),
            // JSON has no infinity.
            score_threshold: (query.score_threshold).map(|score| score.clamp(f32::MIN, f32::MAX)),
            params: Params {
                effort: query.effort,
                exact: query.exact,
            },
            filter,
            wanted,
        }
    }

    /// The query's page of all that the parts have found. Equal scores come in the order of ids.
    fn choose(&self, query: &Query, mut found: Vec<Shown<'_>>) -> Result<Vec<Record>, Refusal> {
        let metric = self.entry.metric;
        let score = |shown: &Shown| shown.score.unwrap_or(f32::INFINITY);
        // Adding zero makes the two zeros equal.
        let cost =
            |shown: &Shown| score(shown) * if metric.higher_is_better() { -1.0 } else { 1.0 } + 0.0;
        found.retain(|shown| Some(shown.id.0) != query.like);
        found.sort_unstable_by(|a, b| cost(a).total_cmp(&cost(b)).then(a.id.0.cmp(&b.id.0)));

        let ranked = query.offset + query.limit;
        let best = found
            .iter()
            .take(query.mmr.map_or(ranked, |mmr| mmr.candidates));
        let best = best.map(|shown| Ok((shown.point(&self.entry.names)?, score(shown))));
        let mut best: Vec<(Point, f32)> = best.collect::<Result<_, Refusal>>()?;
        if let Some(mmr) = query.mmr {
            best = rules::pick_by_mmr(
                best,
                |hit| (hit.1, &hit.0.vector),
                metric,
                mmr.diversity,
                ranked,
            );
        }
        let page = best.into_iter().skip(query.offset);
        Ok(page
            .map(|(point, score)| Record::hit(point, score))
            .collect())
    }
}
