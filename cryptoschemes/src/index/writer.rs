//! Changing an index. Each change is atomic, and durable on both sides before it returns.
//!
//! The journal gets a write's edit before the server gets its last part, and its outcome after. If
//! the outcome is lost, the next writer has the server abandon the write, and learns whether that
//! came too late.

use std::sync::{MutexGuard, PoisonError};

use super::edit::{ABANDONED, TOOK_EFFECT};
use super::manifest::Manifest;
use super::point::length;
use super::transaction::{Finished, Transaction};
use super::{Index, Journal, Parts, Point, PointId, ivf};
use crate::codec::Malformed;
use crate::error::Cause;
use crate::keys::random;
use crate::message::{Stamp, Write};
use crate::{Error, Link, Route};

/// The right to change an [`Index`].
pub struct Writer<'a> {
    pub(super) index: &'a Index,
    link: &'a dyn Link,
    journal: &'a mut dyn Journal,
    _turn: MutexGuard<'a, ()>,
}

impl Index {
    /// Waits for any other writer, and finds out what became of a write that is in doubt.
    pub fn writer<'a>(
        &'a self,
        link: &'a dyn Link,
        journal: &'a mut dyn Journal,
    ) -> Result<Writer<'a>, Error> {
        let mut writer = Writer {
            _turn: self
                .turn_to_write
                .lock()
                .unwrap_or_else(PoisonError::into_inner),
            index: self,
            link,
            journal,
        };
        writer.settle().map(|()| writer)
    }
}

impl Writer<'_> {
    /// Stores the points, in place of any with their ids. If an id repeats, the last counts.
    pub fn upsert(
        &mut self,
        points: impl IntoIterator<Item = Result<Point, Error>>,
    ) -> Result<(), Error> {
        self.transact(|transaction| transaction.upsert(points.into_iter(), None))
    }

    /// Trains the centroids of an empty index on these `count` points, and then stores them. It goes
    /// through them twice, and holds only a sample and a batch.
    pub fn import<Points: IntoIterator<Item = Result<Point, Error>>>(
        &mut self,
        count: usize,
        points: impl Fn() -> Points,
    ) -> Result<(), Error> {
        let (settings, clusters) = (&self.index.settings, ivf::clusters_for(count));
        if self.index.status().rows > 0 {
            return Err(Cause::NotEmpty.into());
        }
        let mut picked = ivf::sample(count, clusters, settings.dimension)
            .into_iter()
            .peekable();
        let (mut sample, mut longest) = (Vec::new(), 0.0_f32);
        for (number, point) in points().into_iter().enumerate() {
            let mut point = point?;
            point.check(settings, 1.0, number)?;
            longest = longest.max(length(&point.vector));
            sample.extend(
                picked
                    .next_if_eq(&number)
                    .iter()
                    .flat_map(|_| &point.vector),
            );
        }
        if sample.is_empty() {
            // There may be points all the same, if `count` is wrong.
            return self.upsert(points());
        }
        let centroids = ivf::train(sample, clusters, settings.dimension);
        self.transact(|transaction| {
            let mut each = centroids.chunks(settings.dimension).enumerate();
            each.try_for_each(|(cluster, centroid)| transaction.reset(cluster, centroid))?;
            transaction.truncate(clusters)
        })?;
        self.transact(|transaction| {
            transaction.upsert(points().into_iter(), Some(longest))?;
            transaction.set_trained();
            Ok(())
        })
    }

    /// Changes the points with these ids, and gives the ids that no point has. `change` gets the
    /// place of the point's id in `ids`. The server sees which rows are read, and new ones appended.
    pub fn update(
        &mut self,
        ids: &[PointId],
        change: impl FnMut(usize, &mut Point) -> Result<(), Error>,
    ) -> Result<Vec<PointId>, Error> {
        self.transact(|transaction| transaction.update(ids, change))
    }

    /// Deletes the points with these ids, where there are any. Their ciphertext stays until their
    /// cluster is compacted.
    pub fn delete(&mut self, ids: &[PointId]) -> Result<(), Error> {
        self.transact(|transaction| {
            let places = ids
                .iter()
                .filter_map(|id| transaction.manifest.places.get(id));
            transaction.hide(places.copied().collect())?;
            transaction.edit.delete(ids);
            Ok(())
        })
    }

    /// Deletes every point, and the centroids.
    pub fn clear(&mut self) -> Result<(), Error> {
        self.transact(|transaction| transaction.clear())
    }

    /// Sets the number of clusters that a search for up to ten hits probes if it names none. `None`
    /// brings the default back.
    pub fn set_probes(&mut self, probes: Option<usize>) -> Result<(), Error> {
        if probes == Some(0) {
            return Err(Cause::NoProbes.into());
        }
        self.transact(|transaction| {
            transaction.edit.set_probes(probes);
            Ok(())
        })
    }

    /// Shows every point to `visit`, cluster by cluster, while searches go on.
    pub fn export(
        &mut self,
        mut visit: impl FnMut(Point) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.transact(
            |Transaction {
                 index,
                 manifest,
                 link,
                 ..
             }| {
                let fetcher = index.fetcher(manifest, *link);
                (0..manifest.clusters.len()).try_for_each(|cluster| {
                    let mut items = fetcher.cluster(cluster)?.into_iter();
                    items.try_for_each(|item| visit(manifest.point(item, Parts::ALL)))
                })
            },
        )
    }

    /// Appends to `fresh` what can take the place of all the journal's records. They may also be
    /// replayed by an index that has seen only some of those.
    pub fn rewrite_journal(&mut self, fresh: &mut dyn Journal) -> Result<(), Error> {
        self.settle()?;
        (self.index.manifest().records()).try_for_each(|record| fresh.append(&record))
    }

    pub(super) fn transact<T>(
        &mut self,
        build: impl FnOnce(&mut Transaction<'_>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.settle()?;
        let (stamp, manifest) = (random(), self.index.manifest());
        let mut transaction = Transaction::new(self.index, &manifest, self.link, stamp);
        let outcome = build(&mut transaction).inspect_err(|_| {
            if transaction.has_sent_parts() {
                // The next write would end it too.
                let _ = self.send(Write::abandon(self.index.keys.id, stamp));
            }
        })?;
        let finished = transaction.finish();
        drop(manifest);
        self.commit(stamp, finished).map(|()| outcome)
    }

    fn commit(
        &mut self,
        stamp: Stamp,
        Finished { edit, last_part }: Finished,
    ) -> Result<(), Error> {
        if edit.is_empty() {
            return Ok(());
        }
        // Searches wait from here, since the table is about to drop rows that they would ask for.
        let manifest = &mut *self.index.manifest_mut();
        let Some(last_part) = last_part else {
            return self.record(manifest, &edit.local_record());
        };
        self.record(manifest, &edit.intent_record(&stamp))?;
        let failure = match self.send(last_part) {
            Ok(found) if found == stamp => return self.record(manifest, &[TOOK_EFFECT]),
            Ok(_) => Cause::MalformedReply.into(),
            Err(error) => error,
        };
        match self.resolve(manifest, stamp) {
            Ok(true) => Ok(()),
            _ => Err(failure),
        }
    }

    fn settle(&mut self) -> Result<(), Error> {
        if self.index.manifest().may_lag_journal {
            return Err(Cause::JournalFailed.into());
        }
        let in_doubt = self
            .index
            .manifest()
            .in_doubt
            .as_ref()
            .map(|&(stamp, _)| stamp);
        in_doubt.map_or(Ok(()), |stamp| {
            self.resolve(&mut self.index.manifest_mut(), stamp)
                .map(drop)
        })
    }

    /// Says whether the write took effect.
    fn resolve(&mut self, manifest: &mut Manifest, stamp: Stamp) -> Result<bool, Error> {
        let took_effect = self.send(Write::abandon(self.index.keys.id, stamp))? == stamp;
        self.record(
            manifest,
            &[if took_effect { TOOK_EFFECT } else { ABANDONED }],
        )?;
        Ok(took_effect)
    }

    fn record(&mut self, manifest: &mut Manifest, record: &[u8]) -> Result<(), Error> {
        (self.journal.append(record)).inspect_err(|_| manifest.may_lag_journal = true)?;
        Ok(manifest.replay(record).map_err(Malformed::stored)?)
    }

    /// Gives the table's stamp.
    fn send(&self, message: Vec<u8>) -> Result<Stamp, Error> {
        let reply = self.link.exchange(Route::Write, message, &mut || {})?;
        Ok(reply.body.try_into().or(Err(Cause::MalformedReply))?)
    }
}
