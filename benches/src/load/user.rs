//! One connection, the requests that it makes, and what it expects of them.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use hyper::body::Bytes;
use hyper::{Method, Response, StatusCode};
use rand::prelude::*;
use serde::Deserialize;
use serde_json::{Value, json};
use sottovec_client::api::Point;

use super::model::{GROUPS, Model, State, vector};
use super::tally::{FLOOD, Outcome, PERIODS, Tally};
use crate::dataset::LIMIT;
use crate::meter::timed;
use crate::wire::Wire;

const POINTS_PER_UPSERT: usize = 4;
const SCROLL_LIMIT: usize = 32;
/// Far less than `Retry-After` asks, as from impatient clients.
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_millis(100);
/// A request that takes this long is taken to hang.
const PATIENCE: Duration = Duration::from_secs(120);

pub(super) struct User<'a> {
    number: usize,
    wire: Wire,
    models: &'a [Model],
    tally: &'a Tally,
    rng: SmallRng,
}

struct Request {
    kind: &'static str,
    method: Method,
    route: &'static str,
    body: Value,
    effect: Effect,
}

/// What a 200 stands for.
enum Effect {
    /// Full hits from this group, or from any.
    Hits(Option<usize>),
    /// The first of the user's points.
    Page,
    Stored(Vec<usize>, State),
    Marked(Vec<usize>, u32),
    Deleted(Vec<usize>),
    /// Nothing: it must be a 404.
    Missing,
}

impl<'a> User<'a> {
    /// The first of `models` is behind ORAM.
    pub(super) fn new(
        number: usize,
        address: SocketAddr,
        models: &'a [Model],
        tally: &'a Tally,
    ) -> Self {
        let (wire, rng) = (Wire::new(address), SmallRng::seed_from_u64(number as u64));
        Self {
            number,
            wire,
            models,
            tally,
            rng,
        }
    }

    /// Reads and writes until the run ends. Half of the requests go behind ORAM.
    pub(super) async fn work(mut self) {
        let mut version = 0;
        while self.tally.period() < PERIODS {
            let model = match self.rng.random() {
                true => &self.models[0],
                false => &self.models[self.rng.random_range(1..self.models.len())],
            };
            version += 1;
            let request = self.draw(model, version);
            self.send(model, request).await;
        }
    }

    /// Searches behind ORAM for one period.
    pub(super) async fn flood(mut self, period: usize) {
        self.tally.wait_for(period).await;
        while self.tally.period() <= period {
            let body =
                json!({"query": vector(&mut self.rng), "limit": LIMIT, "with_payload": true});
            self.send(
                &self.models[0],
                post(FLOOD, "/query", body, Effect::Hits(None)),
            )
            .await;
        }
    }

    fn draw(&mut self, model: &Model, version: u32) -> Request {
        let (rng, own) = (&mut self.rng, Vec::from_iter(model.ids_of(self.number)));
        let (id, group) = (
            own[rng.random_range(0..own.len())],
            rng.random_range(0..GROUPS),
        );
        let is_own = json!({"key": "owner", "match": {"value": self.number}});
        let is_in_group = json!({"key": "group", "match": {"value": group}});
        let own_group = json!({"must": [is_own, is_in_group]});
        let in_own_group =
            Vec::from_iter(own.iter().copied().filter(|&id| model.group(id) == group));
        let mark = json!({"mark": version});
        // In percent. Upserts outweigh deletes, so that most ids are stored at any time.
        match rng.random_range(0..100) {
            0..30 => {
                let ids = Vec::from_iter(own.choose_multiple(rng, POINTS_PER_UPSERT).copied());
                let state = State { version, mark: 0 };
                let points = Vec::from_iter(ids.iter().map(|&id| model.point(id, state)));
                let request = post(
                    "upsert",
                    "",
                    json!({"points": points}),
                    Effect::Stored(ids, state),
                );
                Request {
                    method: Method::PUT,
                    ..request
                }
            }
            30..65 => {
                let body = json!({
                    "query": vector(rng),
                    "filter": {"must": [is_in_group]},
                    "limit": LIMIT,
                    "with_payload": true,
                });
                post(
                    "search by filter",
                    "/query",
                    body,
                    Effect::Hits(Some(group)),
                )
            }
            65..80 => {
                let body = json!({"filter": {"must": [is_own]}, "limit": SCROLL_LIMIT});
                post("scroll by filter", "/scroll", body, Effect::Page)
            }
            80..90 => {
                let effect = match model.state(id).get() {
                    Some(_) => Effect::Marked(vec![id], version),
                    None => Effect::Missing,
                };
                post(
                    "set payload",
                    "/payload",
                    json!({"points": [id], "payload": mark}),
                    effect,
                )
            }
            90 => {
                let body = json!({"filter": own_group, "payload": mark});
                post(
                    "set payload by filter",
                    "/payload",
                    body,
                    Effect::Marked(in_own_group, version),
                )
            }
            91..99 => post(
                "delete",
                "/delete",
                json!({"points": [id]}),
                Effect::Deleted(vec![id]),
            ),
            _ => post(
                "delete by filter",
                "/delete",
                json!({"filter": own_group}),
                Effect::Deleted(in_own_group),
            ),
        }
    }

    async fn send(&mut self, model: &Model, request: Request) {
        let path = format!("/collections/{}/points{}", model.name, request.route);
        let reply = self
            .wire
            .send(request.method, &path, request.body.to_string());
        let (reply, seconds) = timed(tokio::time::timeout(PATIENCE, reply)).await;
        let outcome = (reply.context("no reply").flatten())
            .and_then(|reply| self.judge(model, request.effect, &reply));
        let outcome =
            outcome.unwrap_or_else(|fault| Outcome::Fault(format!("in {}, {fault:#}", model.name)));
        self.tally.note(request.kind, &outcome, seconds);
        if matches!(outcome, Outcome::Throttled | Outcome::Fault(_)) {
            tokio::time::sleep(PAUSE_AFTER_REFUSAL).await;
        }
    }

    /// Checks a read against the model, or enters a write in it. A refused write must do nothing.
    fn judge(&self, model: &Model, effect: Effect, reply: &Response<Bytes>) -> Result<Outcome> {
        match (reply.status(), effect) {
            (StatusCode::TOO_MANY_REQUESTS, _) => return Ok(Outcome::Throttled),
            (StatusCode::NOT_FOUND, Effect::Missing) => return Ok(Outcome::Missing),
            (StatusCode::OK, Effect::Hits(group)) => {
                self.check_hits(model, group, &points(reply)?)?
            }
            (StatusCode::OK, Effect::Page) => self.check_page(model, points(reply)?)?,
            (StatusCode::OK, Effect::Stored(ids, state)) => ids
                .into_iter()
                .for_each(|id| model.state(id).set(Some(state))),
            (StatusCode::OK, Effect::Marked(ids, mark)) => {
                for id in ids {
                    model
                        .state(id)
                        .update(|state| Some(State { mark, ..state? }));
                }
            }
            (StatusCode::OK, Effect::Deleted(ids)) => {
                ids.into_iter().for_each(|id| model.state(id).set(None))
            }
            (status, _) => bail!("status {status}: {}", String::from_utf8_lossy(reply.body())),
        }
        Ok(Outcome::Done)
    }

    /// Other users' points may be changing, so only the fixed part of theirs is checked.
    fn check_hits(&self, model: &Model, group: Option<usize>, hits: &[Point]) -> Result<()> {
        ensure!(hits.len() == LIMIT, "a search gave {} hits", hits.len());
        for hit in hits {
            let id = hit
                .id
                .as_integer()
                .map(|id| id as usize)
                .filter(|&id| id < model.ids());
            let id = id.with_context(|| format!("point {} was never stored", hit.id))?;
            ensure!(
                group.is_none_or(|group| group == model.group(id)),
                "point {id} does not match"
            );
            let is_right = match model.owner(id) == self.number {
                true => (model.state(id).get())
                    .is_some_and(|state| hit.payload == model.payload(id, state)),
                false => hit.payload.get("owner") == Some(&model.owner(id).into()),
            };
            ensure!(is_right, "point {id} is stale, or has another's payload");
        }
        Ok(())
    }

    /// This finds lost writes that a later one would cover before the end.
    fn check_page(&self, model: &Model, page: Vec<Point>) -> Result<()> {
        let stored = |id| Some((Some(id as u64), model.payload(id, model.state(id).get()?)));
        let expected = model
            .ids_of(self.number)
            .filter_map(stored)
            .take(SCROLL_LIMIT);
        let found = page
            .into_iter()
            .map(|point| (point.id.as_integer(), point.payload));
        ensure!(
            found.eq(expected),
            "connection {} did not read what it wrote",
            self.number
        );
        Ok(())
    }
}

fn post(kind: &'static str, route: &'static str, body: Value, effect: Effect) -> Request {
    Request {
        kind,
        method: Method::POST,
        route,
        body,
        effect,
    }
}

/// The points of a search's reply, or a scroll's.
fn points(reply: &Response<Bytes>) -> Result<Vec<Point>> {
    #[derive(Deserialize)]
    struct Envelope {
        result: Points,
    }
    #[derive(Deserialize)]
    struct Points {
        points: Vec<Point>,
    }

    Ok(serde_json::from_slice::<Envelope>(reply.body())?
        .result
        .points)
}
