//! The run's clock, and what was seen in each of its periods.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::report::{self, megabytes, milliseconds};

pub(super) const PERIODS: usize = 5;
/// The kind of request whose times are left out of the periods', so that those stay comparable.
pub(super) const FLOOD: &str = "search, in the flood";
const FAULTS_SHOWN_MAX: usize = 10;

pub(super) struct Tally {
    started: Instant,
    period_length: Duration,
    seen: RefCell<Seen>,
}

pub(super) enum Outcome {
    Done,
    /// A 404 for a point that had been deleted.
    Missing,
    Throttled,
    /// Another status, no reply, or a wrong one.
    Fault(String),
}

#[derive(Default)]
struct Seen {
    /// A request counts when it ends. The last takes those that end after the run.
    periods: [Period; PERIODS + 1],
    kinds: BTreeMap<&'static str, Counts>,
    faults: Vec<String>,
}

#[derive(Default)]
struct Period {
    steady: Counts,
    flood: Counts,
    resident_bytes: Vec<u64>,
}

#[derive(Default)]
struct Counts {
    /// Of the requests that were answered: done or missing.
    seconds: Vec<f64>,
    missing: usize,
    throttled: usize,
    faults: usize,
}

impl Tally {
    pub(super) fn start(length: Duration) -> Self {
        Self {
            started: Instant::now(),
            period_length: length / PERIODS as u32,
            seen: RefCell::default(),
        }
    }

    /// [`PERIODS`] once the run is over.
    pub(super) fn period(&self) -> usize {
        PERIODS.min(self.started.elapsed().div_duration_f64(self.period_length) as usize)
    }

    pub(super) async fn wait_for(&self, period: usize) {
        tokio::time::sleep_until((self.started + self.period_length * period as u32).into()).await;
    }

    pub(super) fn note_memory(&self, bytes: u64) {
        self.seen.borrow_mut().periods[self.period()]
            .resident_bytes
            .push(bytes);
    }

    pub(super) fn note(&self, kind: &'static str, outcome: &Outcome, seconds: f64) {
        let Seen {
            periods,
            kinds,
            faults,
        } = &mut *self.seen.borrow_mut();
        let Period { steady, flood, .. } = &mut periods[self.period()];
        if kind == FLOOD { flood } else { steady }.add(outcome, seconds);
        kinds.entry(kind).or_default().add(outcome, seconds);
        if let Outcome::Fault(fault) = outcome
            && faults.len() < FAULTS_SHOWN_MAX
        {
            faults.push(format!("{kind}: {fault}"));
        }
    }

    pub(super) fn report(&self) {
        let (seen, length) = (self.seen.borrow(), self.period_length.as_secs_f64());
        report::header(&[
            "Until s",
            "Answers/s",
            "Median ms",
            "p99 ms",
            "429s",
            "Flood's answers/s",
            "Flood's 429s",
            "Least MB",
            "Most MB",
        ]);
        for (index, period) in seen.periods[..PERIODS].iter().enumerate() {
            let rate = |counts: &Counts| format!("{:.0}", counts.seconds.len() as f64 / length);
            let [median, p99] = milliseconds(&period.steady.seconds, [0.5, 0.99]);
            let memory = period.resident_bytes.iter().copied();
            report::row(&[
                &format!("{:.0}", (index + 1) as f64 * length),
                &rate(&period.steady),
                &median,
                &p99,
                &period.steady.throttled,
                &rate(&period.flood),
                &period.flood.throttled,
                &memory.clone().min().map(megabytes).unwrap_or_default(),
                &memory.max().map(megabytes).unwrap_or_default(),
            ]);
        }

        report::header(&[
            "Request",
            "200",
            "Expected 404",
            "429",
            "Faults",
            "Median ms",
            "p99 ms",
            "Slowest ms",
        ]);
        for (kind, counts) in &seen.kinds {
            let [median, p99, slowest] = milliseconds(&counts.seconds, [0.5, 0.99, 1.0]);
            let done = counts.seconds.len() - counts.missing;
            report::row(&[
                kind,
                &done,
                &counts.missing,
                &counts.throttled,
                &counts.faults,
                &median,
                &p99,
                &slowest,
            ]);
        }
        seen.faults.iter().for_each(|fault| eprintln!("{fault}"));
    }

    pub(super) fn check(&self) -> Result<()> {
        let faults: usize = self
            .seen
            .borrow()
            .kinds
            .values()
            .map(|counts| counts.faults)
            .sum();
        ensure!(
            faults == 0,
            "{faults} requests got a wrong reply or none; the first are above"
        );
        Ok(())
    }
}

impl Counts {
    fn add(&mut self, outcome: &Outcome, seconds: f64) {
        match outcome {
            Outcome::Done => self.seconds.push(seconds),
            Outcome::Missing => {
                self.seconds.push(seconds);
                self.missing += 1;
            }
            Outcome::Throttled => self.throttled += 1,
            Outcome::Fault(_) => self.faults += 1,
        }
    }
}
