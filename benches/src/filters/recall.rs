//! Recall and cost under filters, beside those under none.

use std::collections::HashMap;

use anyhow::Result;
use rand::prelude::*;
use sottovec_client::api::Query;
use sottovec_client::recall;

use super::corpus::{Condition, Corpus, nearest};
use crate::daemon::{COLLECTION, Daemon};
use crate::dataset::LIMIT;
use crate::meter::{Cost, Meter, Pass};
use crate::report::{self, quantile};

const SHARES: [f64; 4] = [0.001, 0.01, 0.1, 0.5];

/// One row of the table: a kind of filter.
struct Line {
    name: String,
    cases: Vec<Case>,
    passes: Vec<Pass>,
}

/// One query under one filter.
struct Case {
    query: Query,
    condition: Condition,
    matches: usize,
    truth: Vec<u32>,
}

pub(super) async fn run(
    daemon: &Daemon,
    corpus: &Corpus,
    queries: &[Vec<f32>],
    rounds: usize,
) -> Result<()> {
    let mut lines = prepare(corpus, queries)?;
    for line in &lines {
        // A field's first use builds its column. That is timed with the other requests.
        daemon
            .client
            .query(COLLECTION, &line.cases[0].query)
            .await?;
    }
    for _ in 0..rounds {
        for line in &mut lines {
            line.passes.push(pass(daemon, corpus, &line.cases).await?);
        }
    }

    Cost::header(&[
        "Filter",
        "Median matches",
        "Recall@10",
        "Searches/s",
        "No filter is",
        "p99 ms",
    ]);
    let rates = |line: &Line| Vec::from_iter(line.passes.iter().map(|pass| pass.per_second));
    for line in &lines {
        let median = |measure: fn(&Pass) -> f64| quantile(line.passes.iter().map(measure), 0.5);
        report::row(&[
            &line.name,
            &quantile(line.cases.iter().map(|case| case.matches as f64), 0.5),
            &format!("{:.3}", median(|pass| pass.recall)),
            &report::spread(&rates(line)),
            &report::ratio(&rates(&lines[0]), &rates(line)),
            &format!("{:.2}", median(|pass| pass.p99_ms)),
            &Cost::cells(line.passes.iter().map(|pass| pass.cost)),
        ]);
    }
    Ok(())
}

/// Draws each query's filters, and finds the true hits by a scan.
fn prepare(corpus: &Corpus, queries: &[Vec<f32>]) -> Result<Vec<Line>> {
    let line = |name| Line {
        name,
        cases: Vec::new(),
        passes: Vec::new(),
    };
    let mut lines = vec![line("none".into())];
    lines.extend(SHARES.map(|share| line(format!("random, {}%", 100.0 * share))));
    lines.push(line("`category`".into()));

    let (mut rng, mut matching) = (StdRng::seed_from_u64(2), HashMap::new());
    for vector in queries {
        let mut conditions = vec![Condition::Any];
        for share in SHARES {
            // A few sets of each share, so that no one lucky draw decides its recall.
            let turns = ((1.0 / share) as usize).min(10);
            conditions.push(corpus.share(share, rng.random_range(0..turns)));
        }
        conditions.push(corpus.like_a_random_point("category", &mut rng)?);

        let distances = corpus.distances(vector);
        for (line, condition) in lines.iter_mut().zip(conditions) {
            let rows =
                (matching.entry(condition.filter())).or_insert_with(|| corpus.matching(&condition));
            let mut query = Query::new(vector.clone(), LIMIT);
            query.filter = condition.optional_filter();
            line.cases.push(Case {
                query,
                condition,
                matches: rows.len(),
                truth: nearest(&distances, rows, LIMIT),
            });
        }
    }
    Ok(lines)
}

async fn pass(daemon: &Daemon, corpus: &Corpus, cases: &[Case]) -> Result<Pass> {
    let (mut meter, mut recalls) = (Meter::start(daemon)?, 0.0);
    for case in cases {
        let hits = meter
            .time(daemon.client.query(COLLECTION, &case.query))
            .await?;
        let rows = hits
            .iter()
            .map(|hit| Ok(corpus.row_of(hit.id, &case.condition)? as u64));
        recalls += recall(rows.collect::<Result<Vec<_>>>()?, &case.truth, LIMIT);
    }
    meter.pass(recalls)
}
