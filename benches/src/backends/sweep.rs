//! Each contender at a range of efforts, one search at a time.

use anyhow::Result;

use super::contender::Contender;
use super::results::Step;
use super::searcher::{Sample, Searcher};
use super::turns;
use crate::report::{mean, median, quantile};
use crate::stages::Stages;
use crate::traffic::Traffic;

/// Short enough that the machine's drift meets everyone alike.
const TURN_QUERIES: usize = 50;
/// The clusters probed, as multiples of the default.
const PROBE_FACTORS: [f64; 4] = [0.125, 0.25, 0.5, 2.0];
/// The oblivious backend's efforts. The daemon does not tell its default.
const TRAVERSAL_ACCESSES: [usize; 5] = [10, 15, 20, 30, 80];

/// A contender's searches at one effort, or with `None` at its default.
struct Series {
    effort: Option<usize>,
    samples: Vec<Sample>,
}

/// For each contender its steps, the default among them, in the order of their recall.
pub(super) async fn run(contenders: &[Contender<'_>], queries: usize) -> Result<Vec<Vec<Step>>> {
    let mut sides = Vec::new();
    for contender in contenders {
        let mut searcher = contender.searcher().await?;
        sides.push((plan(&mut searcher).await?, searcher));
    }
    for turn in turns(queries, TURN_QUERIES) {
        eprintln!("sweeping: queries {turn:?} of {queries}");
        for (plan, searcher) in &mut sides {
            for Series { effort, samples } in plan {
                for row in turn.clone() {
                    samples.push(searcher.search(row, *effort).await?);
                }
            }
        }
    }

    let mut sweeps = Vec::new();
    for (contender, (plan, _)) in contenders.iter().zip(sides) {
        let mut steps = Vec::new();
        for series in plan {
            let bytes = count_bytes(contender, series.effort, queries.min(TURN_QUERIES)).await?;
            steps.push(series.summary(&bytes));
        }
        steps.sort_by(|a, b| a.recall.total_cmp(&b.recall).then(a.effort.cmp(&b.effort)));
        sweeps.push(steps);
    }
    Ok(sweeps)
}

async fn plan(searcher: &mut Searcher<'_>) -> Result<Vec<Series>> {
    let mut probed = async |effort| {
        let costs = searcher.search(0, effort).await?.costs;
        anyhow::Ok(costs.map(|costs| costs.clusters))
    };
    let efforts = match probed(None).await? {
        Some(default) => {
            let all = probed(Some(usize::MAX)).await?;
            other_probes(default, all.unwrap_or(default))
        }
        None => TRAVERSAL_ACCESSES.into(),
    };
    let efforts = efforts.into_iter().map(Some).chain([None]);
    let series = |effort| Series {
        effort,
        samples: Vec::new(),
    };
    Ok(efforts.map(series).collect())
}

/// The numbers of clusters to probe beside the default, each once.
fn other_probes(default: usize, clusters: usize) -> Vec<usize> {
    let scaled = |factor: f64| ((factor * default as f64).ceil() as usize).min(clusters);
    let mut probes = Vec::from(PROBE_FACTORS.map(scaled));
    probes.retain(|&probes| probes != default);
    probes.dedup();
    probes
}

/// The means for one search.
struct Bytes {
    sent: f64,
    received: f64,
    read_from_disk: f64,
}

/// Counts on the socket, so HTTP's heads are included. The forwarder is slow, so this is not timed.
async fn count_bytes(
    contender: &Contender<'_>,
    effort: Option<usize>,
    queries: usize,
) -> Result<Bytes> {
    let (daemon, traffic) = (
        &contender.daemon,
        Traffic::before(contender.daemon.address)?,
    );
    let mut searcher = contender.searcher_through(traffic.address).await?;
    traffic.take();
    let [read_before, _] = daemon.process().disk_bytes()?;
    for row in 0..queries {
        searcher.search(row, effort).await?;
    }
    let [read, _] = daemon.process().disk_bytes()?;
    let [sent, received] = traffic.take().map(|bytes| bytes as f64 / queries as f64);
    Ok(Bytes {
        sent,
        received,
        read_from_disk: (read - read_before) as f64 / queries as f64,
    })
}

impl Series {
    fn summary(&self, bytes: &Bytes) -> Step {
        let samples = &self.samples;
        let ms = |share| 1e3 * quantile(samples.iter().map(|sample| sample.seconds), share);
        let rate = |turn: &[Sample]| 1.0 / mean(turn.iter().map(|sample| sample.seconds));
        let costs = Vec::from_iter(samples.iter().filter_map(|sample| sample.costs));
        let usual_probes = costs.iter().map(|costs| costs.clusters).min();
        Step {
            effort: self.effort.or(usual_probes),
            is_default: self.effort.is_none(),
            recall: mean(samples.iter().map(|sample| sample.recall)),
            per_second: median(samples.chunks(TURN_QUERIES).map(rate)),
            median_ms: ms(0.5),
            p99_ms: ms(0.99),
            stages_ms: Stages::median(samples.iter().map(|sample| sample.stages)),
            sent_bytes: bytes.sent,
            received_bytes: bytes.received,
            scanned_bytes: match costs.is_empty() {
                true => bytes.read_from_disk,
                false => mean(costs.iter().map(|costs| costs.scanned_bytes as f64)),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::other_probes;

    #[test]
    fn probes_surround_the_default_and_stay_within_the_index() {
        assert_eq!(other_probes(32, 317), [4, 8, 16, 64]);
        assert_eq!(other_probes(4, 6), [1, 2, 6]);
        assert_eq!(other_probes(1, 1), [0; 0]);
    }
}
