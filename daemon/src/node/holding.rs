//! One shard on this node: a thread that opens it, and opens it anew whenever a write has failed.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{io, thread};

use axum::http::StatusCode;
use sottovec_disk::{DiskError, Shard, ShardId, Store, VolumeKey};

use super::{Node, lock, not_held};
use crate::routes::reply::Refusal;
use crate::tee::Opened;

/// How long a request to the store is repeated. Past that the shard is loaded anew, which is dear.
const PATIENCE: Duration = Duration::from_secs(120);

const LOOK_INTERVAL: Duration = Duration::from_millis(20);
const PAUSE_MIN: Duration = Duration::from_secs(1);
const PAUSE_MAX: Duration = Duration::from_secs(30);

pub(super) struct Holding {
    /// What requests are answered with.
    state: Mutex<Result<Arc<Opened>, Refusal>>,
    is_released: Arc<AtomicBool>,
    is_closed: AtomicBool,
}

impl Holding {
    pub(super) fn start(node: &Arc<Node>, id: ShardId, key: &VolumeKey) -> io::Result<Arc<Self>> {
        let holding = Arc::new(Self {
            state: Mutex::new(Err(opening())),
            is_released: Arc::default(),
            is_closed: false.into(),
        });
        let (own, node, key) = (Arc::clone(&holding), Arc::clone(node), key.clone());
        thread::Builder::new().name("shard".into()).spawn(move || {
            // After a panic, the next round starts another.
            let _ = catch_unwind(AssertUnwindSafe(|| own.hold(&node, id, &key)));
            own.is_closed.store(true, Ordering::SeqCst);
        })?;
        Ok(holding)
    }

    pub(super) fn opened(&self) -> Result<Arc<Opened>, Refusal> {
        match self.is_released() {
            true => Err(not_held()),
            false => lock(&self.state).clone(),
        }
    }

    /// It takes no more requests, and starts to close.
    pub(super) fn release(&self) {
        self.is_released.store(true, Ordering::SeqCst);
    }

    pub(super) fn is_closed(&self) -> bool {
        self.is_closed.load(Ordering::SeqCst)
    }

    fn is_released(&self) -> bool {
        self.is_released.load(Ordering::SeqCst)
    }

    fn hold(&self, node: &Node, id: ShardId, key: &VolumeKey) {
        let is_released = Arc::clone(&self.is_released);
        let tries_again = move |waited| waited < PATIENCE && !is_released.load(Ordering::SeqCst);
        let (store, mut pause) = (Store::new(Arc::clone(&node.bucket), tries_again), PAUSE_MIN);
        // Without a lease, opening would take the shard from the node that now has it by right.
        let is_entitled = || node.current_map().is_ok() && !self.is_released();
        while self.wait_until(is_entitled) {
            let opening_shard = Shard::open(&store, id, key, is_entitled);
            match opening_shard
                .map_err(refusal)
                .and_then(|shard| serve(node, shard))
            {
                Ok((shard, opened)) => {
                    tracing::info!("opened {id}");
                    *lock(&self.state) = Ok(Arc::clone(&opened));
                    if self.wait_until(|| shard.has_failed()) {
                        tracing::warn!("a write to {id} was fenced off or failed, so it is closed");
                    }
                    *lock(&self.state) = Err(opening());
                    opened.database.close();
                    pause = PAUSE_MIN;
                }
                Err(refusal) => {
                    tracing::error!("cannot open {id}: {}", refusal.message);
                    *lock(&self.state) = Err(refusal);
                    pause = PAUSE_MAX.min(2 * pause);
                }
            }
            let ends = Instant::now() + pause;
            self.wait_until(|| Instant::now() >= ends);
        }
        tracing::info!("gave up {id}");
    }

    /// Returns false if the shard is released first.
    fn wait_until(&self, holds: impl Fn() -> bool) -> bool {
        while !self.is_released() && !holds() {
            thread::sleep(LOOK_INTERVAL);
        }
        !self.is_released()
    }
}

fn refusal(error: DiskError) -> Refusal {
    match error {
        DiskError::Store(_) | DiskError::Fenced => Refusal::unavailable(error.to_string()),
        // Not 403, which a client would take to be about its API key.
        DiskError::WrongKey => Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()),
        error => error.into(),
    }
}

fn serve(node: &Node, shard: Shard) -> Result<(Arc<Shard>, Arc<Opened>), Refusal> {
    let shard = Arc::new(shard);
    let database = node.machine.open(&shard);
    let opened =
        database.and_then(|database| Opened::new(database, shard.key(), node.hosting.clone()));
    let opened = opened.map_err(|error| Refusal::unavailable(error.to_string()))?;
    Ok((shard, Arc::new(opened)))
}

fn opening() -> Refusal {
    Refusal::unavailable("its node is opening it; try again shortly")
}
