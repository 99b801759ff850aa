//! The times of the requests that move payloads or pass over the collection. Every reply is checked.

use anyhow::{Result, ensure};
use hyper::{Method, StatusCode};
use rand::prelude::*;
use serde_json::json;
use sottovec_client::api::{Query, Scroll};

use super::corpus::{Condition, Corpus, nearest, squared_distance};
use crate::daemon::{COLLECTION, Daemon};
use crate::dataset::LIMIT;
use crate::meter::{Cost, Meter};
use crate::report::{self, milliseconds, quantile};
use crate::wire::Wire;

const SEARCH_LIMIT: usize = 60;
const SCROLL_LIMIT: usize = 10_000;
const WORDS: [&str; 5] = ["water", "person", "small", "music", "plant"];
/// What rounding may add to a squared distance, as a share of it or of 1.
const TOLERANCE: f32 = 1e-4;

#[derive(Clone, Copy)]
enum Action {
    Search,
    ExactSearch,
    Scroll,
    ScrollWithVectors,
    SetPayload,
    Delete,
}

/// How each turn's filter is drawn.
#[derive(Clone, Copy)]
enum Choice {
    Any,
    OneHundredth,
    ValueOf(&'static str),
    WordIn(&'static str),
}

/// Writes come last, so that the reads find nothing in the delta.
#[rustfmt::skip]
const LINES: [(&str, Action, Choice); 10] = [
    ("search for 60, with payloads", Action::Search, Choice::Any),
    ("the same by `pos`, a new field", Action::Search, Choice::ValueOf("pos")),
    ("the same by a word of `gloss`", Action::Search, Choice::WordIn("gloss")),
    ("exact search for 10", Action::ExactSearch, Choice::Any),
    ("scroll of 10,000, with payloads", Action::Scroll, Choice::Any),
    ("the same with vectors", Action::ScrollWithVectors, Choice::Any),
    ("set a payload key on a random 1%", Action::SetPayload, Choice::OneHundredth),
    ("delete by `word`, a new field", Action::Delete, Choice::ValueOf("word")),
    ("delete a random 1%", Action::Delete, Choice::OneHundredth),
    ("delete by `category`", Action::Delete, Choice::ValueOf("category")),
];

struct Requester<'a> {
    daemon: &'a Daemon,
    corpus: Corpus,
    meter: Meter<'a>,
}

/// A time includes the client's decoding of the reply. Costs leave out the first request.
pub(super) async fn run(
    daemon: &Daemon,
    corpus: Corpus,
    queries: &[Vec<f32>],
    repeats: usize,
) -> Result<()> {
    let (meter, mut rng) = (Meter::start(daemon)?, StdRng::seed_from_u64(3));
    let mut requester = Requester {
        daemon,
        corpus,
        meter,
    };
    Cost::header(&[
        "Request",
        "Median matches",
        "First ms",
        "Later median ms",
        "Later worst ms",
    ]);
    for (name, action, choice) in LINES {
        let (mut first_seconds, mut matches) = (Vec::new(), Vec::new());
        for turn in 0..=repeats {
            let condition = match choice {
                Choice::Any => Condition::Any,
                Choice::OneHundredth => requester.corpus.share(0.01, turn),
                Choice::ValueOf(key) => requester.corpus.like_a_random_point(key, &mut rng)?,
                Choice::WordIn(key) => Condition::Text(key, WORDS[turn % WORDS.len()]),
            };
            let rows = requester.corpus.matching(&condition);
            requester
                .act(action, &condition, &rows, &queries[turn % queries.len()])
                .await?;
            matches.push(rows.len() as f64);
            if turn == 0 {
                first_seconds =
                    std::mem::replace(&mut requester.meter, Meter::start(daemon)?).seconds;
            }
        }
        let [first] = milliseconds(&first_seconds, [0.5]);
        let [median, worst] = milliseconds(&requester.meter.seconds, [0.5, 1.0]);
        let cost = Cost::cells([requester.meter.cost()?]);
        report::row(&[
            &name,
            &quantile(matches, 0.5),
            &first,
            &median,
            &worst,
            &cost,
        ]);
        // Checking a write after each turn would add to its counts.
        if matches!(action, Action::SetPayload | Action::Delete) {
            let rows = requester.corpus.matching(&Condition::Any);
            requester
                .scroll(&Condition::Any, &rows, requester.corpus.rows(), false)
                .await?;
        }
        requester.meter = Meter::start(daemon)?;
    }
    Ok(())
}

impl Requester<'_> {
    /// `rows` are those that match.
    async fn act(
        &mut self,
        action: Action,
        condition: &Condition,
        rows: &[usize],
        vector: &[f32],
    ) -> Result<()> {
        match action {
            Action::Search => self.search(condition, rows, vector).await,
            Action::ExactSearch => self.search_exactly(condition, rows, vector).await,
            Action::Scroll => self.scroll(condition, rows, SCROLL_LIMIT, false).await,
            Action::ScrollWithVectors => self.scroll(condition, rows, SCROLL_LIMIT, true).await,
            Action::SetPayload => self.set_payload(condition, rows).await,
            Action::Delete => self.delete(condition, rows).await,
        }
    }

    async fn search(
        &mut self,
        condition: &Condition,
        rows: &[usize],
        vector: &[f32],
    ) -> Result<()> {
        let mut query = Query::new(vector.into(), SEARCH_LIMIT);
        (query.filter, query.with_payload) = (condition.optional_filter(), true);
        let hits = self
            .meter
            .time(self.daemon.client.query(COLLECTION, &query))
            .await?;
        ensure!(
            hits.len() == rows.len().min(SEARCH_LIMIT),
            "a search gave {} of {} matches",
            hits.len(),
            rows.len()
        );
        for hit in hits {
            let expected = &self.corpus.payloads()[self.corpus.row_of(hit.id, condition)?];
            ensure!(
                hit.payload.as_ref() == Some(expected),
                "point {} has a wrong payload",
                hit.id
            );
        }
        Ok(())
    }

    async fn search_exactly(
        &mut self,
        condition: &Condition,
        rows: &[usize],
        vector: &[f32],
    ) -> Result<()> {
        let mut query = Query::new(vector.into(), LIMIT);
        (query.filter, query.exact) = (condition.optional_filter(), true);
        let hits = self
            .meter
            .time(self.daemon.client.query(COLLECTION, &query))
            .await?;
        let distances = self.corpus.distances(vector);
        let truth = nearest(&distances, rows, LIMIT);
        ensure!(
            hits.len() == truth.len(),
            "an exact search gave {} hits",
            hits.len()
        );
        // By distance, since ties may come in any order.
        for (hit, best) in hits.iter().zip(truth) {
            let (found, best) = (
                distances[self.corpus.row_of(hit.id, condition)?],
                distances[best as usize],
            );
            ensure!(
                (found - best).abs() <= TOLERANCE * best.max(1.0),
                "an exact search missed a point"
            );
        }
        Ok(())
    }

    async fn scroll(
        &mut self,
        condition: &Condition,
        rows: &[usize],
        limit: usize,
        with_vector: bool,
    ) -> Result<()> {
        let mut scroll = Scroll::new(limit);
        (scroll.filter, scroll.with_vector) = (condition.optional_filter(), with_vector);
        let page = self
            .meter
            .time(self.daemon.client.scroll(COLLECTION, &scroll))
            .await?;
        let ids = page.points.iter().map(|point| point.id.as_integer());
        ensure!(
            ids.eq(rows.iter().take(limit).map(|&row| Some(row as u64))),
            "a scroll listed wrong points"
        );
        for (point, &row) in page.points.iter().zip(rows) {
            ensure!(
                point.payload == self.corpus.payloads()[row],
                "point {row} has a wrong payload"
            );
            let (found, expected) = (point.vector(), self.corpus.vector(row));
            let is_same =
                found.len() == expected.len() && squared_distance(found, expected) <= TOLERANCE;
            ensure!(is_same || !with_vector, "point {row} has a wrong vector");
        }
        Ok(())
    }

    async fn set_payload(&mut self, condition: &Condition, rows: &[usize]) -> Result<()> {
        let path = format!("/collections/{COLLECTION}/points/payload");
        let body = json!({"filter": condition.filter(), "payload": {"seen": true}});
        let mut wire = Wire::new(self.daemon.address);
        let reply = self
            .meter
            .time(wire.send(Method::POST, &path, body.to_string()))
            .await?;
        ensure!(
            reply.status() == StatusCode::OK,
            "a payload was refused: {:?}",
            reply.body()
        );
        rows.iter()
            .for_each(|&row| self.corpus.set(row, "seen", true.into()));
        Ok(())
    }

    async fn delete(&mut self, condition: &Condition, rows: &[usize]) -> Result<()> {
        let filter = condition.filter();
        self.meter
            .time(self.daemon.client.delete_matching(COLLECTION, &filter))
            .await?;
        rows.iter().for_each(|&row| self.corpus.delete(row));
        Ok(())
    }
}
