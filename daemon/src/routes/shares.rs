//! What requests use up, and how it is shared out.
//!
//! Each resource has a limit for the daemon and a lower one for each caller. A request queues for
//! its caller's share first, so a flood queues behind itself and not in front of others.

use std::sync::Arc;
use std::time::Duration;

use sottovec_client::wire::BODY_BYTES_MAX;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use super::reply::Refusal;

const MIB: usize = 1 << 20;

pub(crate) const BLOCKING_THREADS_MAX: usize = 512;

/// A body or a reply up to this size needs no room: the limit on requests bounds their sum.
pub(super) const SMALL_BYTES_MAX: usize = 64 << 10;

/// Bodies up to this size have room of their own, so that huge ones do not hold them up. The
/// batches of the usual clients take up to 2.5 MB.
pub(super) const USUAL_BODY_BYTES_MAX: usize = 4 * MIB;

/// How long a request waits for room. Most clients raise on a 429, so it outlasts a burst.
const WAIT_MAX: Duration = Duration::from_secs(10);

/// The daemon's whole stock.
pub(crate) struct Resources {
    connections: usize,
    threads: Pool,
    usual_bodies: Pool,
    large_bodies: Pool,
    replies: Pool,
    waiting_replies: Pool,
}

impl Resources {
    pub(crate) fn new(connections: usize) -> Self {
        Self {
            connections,
            threads: Pool::new(BLOCKING_THREADS_MAX),
            usual_bodies: Pool::new(64 * MIB),
            large_bodies: Pool::new(2 * BODY_BYTES_MAX),
            replies: Pool::new(256 * MIB),
            waiting_replies: Pool::new(512 * MIB),
        }
    }

    /// For the admin, or everyone if no key is asked.
    pub(super) fn admins_shares(&self) -> Shares {
        Shares {
            requests: Pool::new(self.connections * 3 / 4),
            threads: self.threads.share(BLOCKING_THREADS_MAX / 2),
            usual_bodies: self.usual_bodies.share(32 * MIB),
            large_bodies: self.large_bodies.share(BODY_BYTES_MAX),
            replies: self.replies.share(128 * MIB),
            waiting_replies: self.waiting_replies.share(256 * MIB),
        }
    }

    pub(super) fn tenants_shares(&self) -> Shares {
        Shares {
            requests: Pool::new((self.connections / 4).min(128)),
            threads: self.threads.share(16),
            usual_bodies: self.usual_bodies.share(16 * MIB),
            large_bodies: self.large_bodies.share(BODY_BYTES_MAX),
            replies: self.replies.share(64 * MIB),
            waiting_replies: self.waiting_replies.share(128 * MIB),
        }
    }
}

/// One caller's part of the [`Resources`].
pub(super) struct Shares {
    requests: Pool,
    threads: Share,
    usual_bodies: Share,
    large_bodies: Share,
    replies: Share,
    waiting_replies: Share,
}

impl Shares {
    /// Does not wait, since a request that waits holds a connection.
    pub(super) fn request(&self) -> Result<OwnedSemaphorePermit, Refusal> {
        Arc::clone(&self.requests.0)
            .try_acquire_owned()
            .map_err(|_| {
                Refusal::busy("too many requests are in flight; send fewer at once, and try again")
            })
    }

    pub(super) fn idle_thread(&self) -> Option<Held> {
        self.threads.try_take(1)
    }

    pub(super) async fn thread(&self) -> Held {
        self.threads.take(1).await
    }

    pub(super) async fn body(&self, bytes: usize) -> Result<Held, Refusal> {
        let share = match bytes {
            ..=USUAL_BODY_BYTES_MAX => &self.usual_bodies,
            _ => &self.large_bodies,
        };
        timeout(WAIT_MAX, share.take(bytes)).await.map_err(|_| {
            Refusal::busy("too many large bodies are in flight; send fewer at once, and try again")
        })
    }

    /// Unlike a body, which waits in its sender, a reply's points are in memory while it waits.
    pub(super) async fn reply(&self, bytes: usize) -> Result<Held, Refusal> {
        let bytes = bytes.min(self.replies.units);
        let _waiting = self
            .waiting_replies
            .try_take(bytes)
            .ok_or_else(no_reply_room)?;
        (timeout(WAIT_MAX, self.replies.take(bytes)).await).map_err(|_| no_reply_room())
    }
}

fn no_reply_room() -> Refusal {
    Refusal::busy("too many large replies are in flight; ask for less, and try again")
}

/// The results of a batch, which count as a waiting reply from the moment that each comes.
///
/// It never waits, or batches that each held a part could wait for each other.
pub(super) struct Gathering<'a, T> {
    shares: &'a Shares,
    bytes: usize,
    charged_bytes: usize,
    /// `None` once a result has found no room.
    kept: Option<(Vec<T>, Vec<Held>)>,
}

impl<'a, T> Gathering<'a, T> {
    pub(super) fn new(shares: &'a Shares) -> Self {
        Self {
            shares,
            bytes: 0,
            charged_bytes: 0,
            kept: Some((Vec::new(), Vec::new())),
        }
    }

    /// Without room for this result, it drops all, and only counts from then on.
    pub(super) fn push(&mut self, result: T, bytes: usize) {
        self.bytes += bytes;
        self.kept = self.kept.take().and_then(|(mut results, mut room)| {
            if self.bytes > self.bytes_max() {
                return None;
            }
            if self.bytes > SMALL_BYTES_MAX {
                let uncharged = self.bytes - self.charged_bytes;
                room.push(self.shares.waiting_replies.try_take(uncharged)?);
                self.charged_bytes = self.bytes;
            }
            results.push(result);
            Some((results, room))
        });
    }

    /// The results and their size. Their room goes back, for [`Shares::reply`] to take at once.
    pub(super) fn finish(self) -> Result<(Vec<T>, usize), Refusal> {
        if self.bytes > self.bytes_max() {
            return Err(Refusal::too_large_batch(self.bytes_max()));
        }
        let (results, _room) = self.kept.ok_or_else(no_reply_room)?;
        Ok((results, self.bytes))
    }

    /// A larger reply would be charged for less than it takes.
    fn bytes_max(&self) -> usize {
        self.shares.replies.units
    }
}

#[derive(Clone)]
struct Pool(Arc<Semaphore>);

impl Pool {
    fn new(units: usize) -> Self {
        Self(Arc::new(Semaphore::new(units)))
    }

    fn share(&self, units: usize) -> Share {
        Share {
            units,
            pools: [Self::new(units), self.clone()],
        }
    }
}

struct Share {
    units: usize,
    /// The caller's own, and then the daemon's.
    pools: [Pool; 2],
}

/// Goes back when it is dropped.
pub(super) struct Held {
    _permits: [OwnedSemaphorePermit; 2],
}

impl Share {
    /// What needs more than the share gets all of it, and so runs alone.
    async fn take(&self, units: usize) -> Held {
        let units = units.min(self.units) as u32;
        let take = async |Pool(pool)| {
            let permit = Semaphore::acquire_many_owned(pool, units).await;
            permit.expect("no pool is ever closed")
        };
        let [own, common] = self.pools.clone();
        Held {
            _permits: [take(own).await, take(common).await],
        }
    }

    fn try_take(&self, units: usize) -> Option<Held> {
        let units = units as u32;
        let take = |Pool(pool)| Semaphore::try_acquire_many_owned(pool, units).ok();
        let [own, common] = self.pools.clone();
        Some(Held {
            _permits: [take(own)?, take(common)?],
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn batches_are_charged_as_they_grow_and_one_without_room_lets_go() {
        let shares = Resources::new(2048).tenants_shares();
        let mut batches = [(); 3].map(|()| Gathering::new(&shares));
        for _ in 0..60 {
            batches.iter_mut().for_each(|batch| batch.push((), MIB));
        }
        let statuses = batches.map(|batch| batch.finish().err().map(|no| no.status.as_u16()));
        assert_eq!(statuses, [None, None, Some(429)]);
        assert!(shares.waiting_replies.try_take(128 * MIB).is_some());
    }

    #[tokio::test(start_paused = true)]
    async fn a_caller_that_takes_all_it_can_leaves_some_of_everything() {
        let resources = Resources::new(2048);
        for greedy in [resources.tenants_shares(), resources.admins_shares()] {
            let mut held: Vec<_> = std::iter::from_fn(|| greedy.idle_thread()).collect();
            for bytes in [USUAL_BODY_BYTES_MAX, BODY_BYTES_MAX] {
                while let Ok(room) = greedy.body(bytes).await {
                    held.push(room);
                }
            }
            while let Ok(room) = greedy.reply(MIB).await {
                held.push(room);
            }

            let quiet = resources.tenants_shares();
            assert!(quiet.idle_thread().is_some());
            assert!(quiet.body(USUAL_BODY_BYTES_MAX).await.is_ok());
            assert!(quiet.body(BODY_BYTES_MAX).await.is_ok());
            assert!(quiet.reply(usize::MAX).await.is_ok());
        }
    }
}
