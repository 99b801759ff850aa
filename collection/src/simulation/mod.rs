//! The real engine on a simulated disk, against a plain model, with everything under one seed.
//!
//! Writes, reads and merges are interleaved, also within a merge and between the rounds of a read.
//! The disk fails I/O, fills up and loses power, and the process dies.
//!
//! `SOTTOVEC_SIMULATION_SEEDS=N` runs seeds 0 to N − 1, and `SOTTOVEC_SIMULATION_SEED=S` replays one.

mod model;
mod requests;
mod world;

use std::panic::{self, AssertUnwindSafe};
use std::sync::Mutex;
use std::{env, thread};

use self::world::{Outcome, World};
use crate::lock;

const DEFAULT_SEEDS: u64 = 100;
const CRASHES_PER_SEED: usize = 20;

/// A pool of one thread makes the merges repeatable, and lets the audit see every seal.
fn run(seed: u64) -> Outcome {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build();
    let simulate = || {
        let world = Mutex::new(World::new(seed));
        let seals = sottovec_disk::audit_nonces(|| {
            while lock(&world).outcome.count("crash") < CRASHES_PER_SEED {
                World::step(&world);
            }
        });
        assert!(seals > 0, "the audit saw nothing");
        std::mem::take(&mut lock(&world).outcome)
    };
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| pool.unwrap().install(simulate)));
    outcome.unwrap_or_else(|_| panic!("replay this with SOTTOVEC_SIMULATION_SEED={seed}"))
}

fn variable(name: &str) -> Option<u64> {
    env::var(name).ok().map(|text| text.parse().expect(name))
}

#[test]
fn no_acknowledged_write_is_lost_and_no_deleted_point_returns() {
    if let Some(seed) = variable("SOTTOVEC_SIMULATION_SEED") {
        return println!("{:#?}", run(seed));
    }
    let count = variable("SOTTOVEC_SIMULATION_SEEDS").unwrap_or(DEFAULT_SEEDS);
    let (seeds, total) = (Mutex::new(0..count), Mutex::new(Outcome::default()));
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                for outcome in std::iter::from_fn(|| lock(&seeds).next()).map(run) {
                    lock(&total).add(outcome);
                }
            });
        }
    });
    let total = lock(&total);
    println!("{:#?}", total.events);
    if count < DEFAULT_SEEDS {
        return;
    }
    assert!(total.count("crash") >= 2_000);
    // A simulation that no longer gets to these proves little.
    for event in [
        "crash in a merge",
        "crash in a restart",
        "write during a merge",
        "write refused for room",
        "write failed",
        "unacknowledged change kept",
        "unacknowledged change lost",
        "merge",
        "merge retried",
        "merge into a larger class",
        "read across a merge",
        "ORAMs healed",
        "park",
        "write while parked",
        "wake",
        "drop",
    ] {
        assert!(total.count(event) >= 10, "too seldom: {event}");
    }
}

#[test]
fn a_seed_replays_every_io() {
    let [first, again, other] = [1, 1, 2].map(run);
    assert_eq!(first, again);
    assert_ne!(first.trace_digest, other.trace_digest);
}
