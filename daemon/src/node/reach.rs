//! Whether this node reaches the store. One that does not must not keep shards from one that does.
//!
//! When the store itself fails or returns, all nodes notice at about the same time, but not at once.
//! So each passes through doubt, for long enough that no shard moves on that account.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{io, thread};

use serde::{Deserialize, Serialize};
use sottovec_disk::Store;

use super::lock;

#[derive(Clone, Copy, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Reach {
    Fine,
    InDoubt,
    CutOff,
}

/// Probes the store until it is dropped.
pub(super) struct Gauge {
    /// The first and the last of the answers that have come with no long gap between.
    answers: Arc<Mutex<(Instant, Instant)>>,
    lease_life: Duration,
}

impl Gauge {
    pub(super) fn start(store: Store, lease_life: Duration) -> io::Result<Self> {
        let answers = Arc::new(Mutex::new((Instant::now(), Instant::now())));
        let noted = Arc::downgrade(&answers);
        thread::Builder::new().name("probe".into()).spawn(move || {
            while let Some(noted) = noted.upgrade() {
                if store.answers() {
                    let (mut answers, now) = (lock(&noted), Instant::now());
                    let (first, last) = *answers;
                    *answers = (if now - last < lease_life { first } else { now }, now);
                }
                thread::sleep(lease_life / 4);
            }
        })?;
        Ok(Self {
            answers,
            lease_life,
        })
    }

    pub(super) fn reach(&self) -> Reach {
        let (first, last) = *lock(&self.answers);
        if last.elapsed() > 2 * self.lease_life {
            Reach::CutOff
        } else if last.elapsed() < self.lease_life && last - first > self.lease_life {
            Reach::Fine
        } else {
            Reach::InDoubt
        }
    }
}
