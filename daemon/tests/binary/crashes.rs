//! The daemon is stopped or killed amid writes and merges, and compared with a plain model.

use std::collections::BTreeMap;
use std::time::Duration;
use std::{env, thread};

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use rustix::process::Signal;
use sottovec_client::Client;
use sottovec_client::api::{CollectionOptions, Distance, Point, PointId};
use sottovec_client::rows::Row;

use crate::support::{Daemon, Sandbox, assert_contains, block_on};

const NAME: &str = "crashing";
const DIMENSION: usize = 8;
const WRITERS: u64 = 3;
const IDS_EACH: u64 = 200;

type Points = BTreeMap<PointId, Vec<f32>>;

/// Writes to ids of its own, one batch at a time.
struct Writer {
    number: u64,
    rng: StdRng,
    acknowledged: Points,
    /// What there is if the batch that got no reply has landed.
    in_doubt: Points,
    batches: usize,
}

impl Writer {
    fn all() -> Vec<Self> {
        let writer = |number| Self {
            number,
            rng: StdRng::seed_from_u64(number),
            acknowledged: Points::new(),
            in_doubt: Points::new(),
            batches: 0,
        };
        (0..WRITERS).map(writer).collect()
    }

    async fn write_until_cut_off(&mut self, client: &Client) {
        loop {
            let ids: Vec<_> = (0..self.rng.random_range(1..=16))
                .map(|_| self.number * IDS_EACH + self.rng.random_range(0..IDS_EACH))
                .map(PointId::Integer)
                .collect();
            self.in_doubt = self.acknowledged.clone();
            let written = if self.rng.random_bool(0.3) {
                self.in_doubt.retain(|id, _| !ids.contains(id));
                client.delete(NAME, &ids).await
            } else {
                let point = |id| Point::new(id, self.rng.random::<[f32; DIMENSION]>().into());
                let points: Vec<_> = ids.into_iter().map(point).collect();
                self.in_doubt.extend(points.iter().map(entry));
                client.upsert(NAME, &points).await
            };
            if let Err(error) = written {
                return assert_eq!(error.status(), None, "{error}");
            }
            self.acknowledged = self.in_doubt.clone();
            self.batches += 1;
        }
    }

    fn own(&self, stored: &Points) -> Points {
        let [first, end] = [0, 1].map(|next| PointId::Integer((self.number + next) * IDS_EACH));
        let own = stored.range(first..end);
        own.map(|(id, vector)| (*id, vector.clone())).collect()
    }
}

fn entry(point: &Point) -> (PointId, Vec<f32>) {
    (point.id, point.vector().to_vec())
}

fn create(daemon: &Daemon) {
    let options = CollectionOptions::new(Distance::Euclid);
    block_on(daemon.client().create_collection(NAME, DIMENSION, &options)).unwrap();
}

/// Every point, on which export, retrieval and count must agree.
fn stored(daemon: &Daemon) -> Points {
    let (client, mut exported) = (daemon.client(), Points::new());
    let ids: Vec<_> = (0..WRITERS * IDS_EACH).map(PointId::Integer).collect();
    block_on(async {
        let visit = |point: Row<'_>| {
            assert_eq!(exported.insert(point.id, point.vector.into()), None);
            Ok(())
        };
        client.export(NAME, visit).await.unwrap();
        let retrieved = client.retrieve(NAME, &ids).await.unwrap();
        assert!(Points::from_iter(retrieved.iter().map(entry)) == exported);
        assert_eq!(client.count(NAME).await.unwrap(), exported.len());
    });
    exported
}

/// Ends the daemon while the writers write, and returns its log.
fn interrupt(
    daemon: Daemon,
    writers: &mut [Writer],
    after: Duration,
    end: impl FnOnce(Daemon) -> String,
) -> String {
    thread::scope(|scope| {
        for writer in writers {
            let client = daemon.client();
            scope.spawn(move || block_on(writer.write_until_cut_off(&client)));
        }
        thread::sleep(after);
        end(daemon)
    })
}

/// The volume is a file, or the blank device that `SOTTOVEC_TEST_DEVICE` names.
#[test]
fn sigkill_loses_no_acknowledged_write_and_splits_no_batch() {
    let sandbox = Sandbox::new();
    let volume = env::var("SOTTOVEC_TEST_DEVICE").unwrap_or("volume".into());
    let arguments = format!("--volume {volume} --delta-limit 8KiB --resident-limit 0");
    let (mut writers, mut log, mut rng) = (Writer::all(), String::new(), rand::rng());
    let mut daemon = sandbox.serve(&arguments);
    create(&daemon);

    for round in 0..25 {
        let after = Duration::from_micros(rng.random_range(0..300_000));
        log += &interrupt(daemon, &mut writers, after, |daemon| daemon.kill());
        if round % 5 == 0 {
            // A second kill, while it recovers from the first.
            let recovering = sandbox.serve(&arguments);
            thread::sleep(after / 20);
            recovering.kill();
        }
        daemon = sandbox.serve(&arguments);
        let stored = stored(&daemon);
        for writer in &mut writers {
            let found = writer.own(&stored);
            let is_whole = found == writer.acknowledged || found == writer.in_doubt;
            assert!(is_whole, "round {round}, writer {}:\n{log}", writer.number);
            writer.acknowledged = found;
        }
    }
    assert!(writers.iter().all(|writer| writer.batches > 0));
    assert_contains(&log, "merged");
    assert!(!log.contains("ERROR") && !log.contains("panicked"), "{log}");
}

#[test]
fn sigterm_answers_every_write_that_it_keeps() {
    let sandbox = Sandbox::new();
    let arguments = "--delta-limit 8KiB --resident-limit 0";
    let (daemon, mut writers) = (sandbox.serve(arguments), Writer::all());
    create(&daemon);
    let log = interrupt(
        daemon,
        &mut writers,
        Duration::from_secs(1),
        |mut daemon| {
            daemon.signal(Signal::TERM);
            daemon.wait()
        },
    );
    assert!(!log.contains("WARN") && !log.contains("ERROR"), "{log}");

    let stored = stored(&sandbox.serve(arguments));
    assert!(!stored.is_empty());
    for writer in writers {
        assert!(writer.own(&stored) == writer.acknowledged);
    }
}
