//! Getting points back from the server.
//!
//! Rows come by whole clusters, since only a whole cluster can be verified. Attachments come one by
//! one, so the server sees which.

use std::collections::{BTreeMap, HashSet};

use super::attachments::Sealer;
use super::manifest::{Manifest, Place};
use super::point::Item;
use super::{Index, Parts, Point, PointId};
use crate::codec::{Malformed, Reader, require};
use crate::error::Cause;
use crate::keys::Keys;
use crate::message::{MESSAGE_BYTES_MAX, Read, Run};
use crate::schemes::Row;
use crate::{Error, Link, Route};

/// The attachments that one request names.
const ATTACHMENTS_AT_ONCE: usize = 1 << 14;

/// The most that the vectors and attachments of one search, retrieval or update may come to.
pub(crate) const FETCHED_BYTES_MAX: usize = 128 << 20;

impl Index {
    /// The points with these ids, in this order, each once. Ids that no point has are left out.
    pub fn retrieve(
        &self,
        link: &dyn Link,
        ids: &[PointId],
        parts: Parts,
    ) -> Result<Vec<Point>, Error> {
        let (manifest, mut seen) = (self.manifest(), HashSet::new());
        let places = ids
            .iter()
            .filter(|&id| seen.insert(id))
            .filter_map(|id| manifest.places.get(id));
        self.fetcher(&manifest, link)
            .points(&Vec::from_iter(places.copied()), parts)
    }

    pub(super) fn fetcher<'a>(&'a self, manifest: &'a Manifest, link: &'a dyn Link) -> Fetcher<'a> {
        Fetcher {
            keys: &self.keys,
            manifest,
            link,
        }
    }
}

impl Manifest {
    pub(super) fn point(&self, item: Item, parts: Parts) -> Point {
        let vector = parts
            .vectors
            .then(|| self.half.vector(&item.row, self.scale));
        Point {
            id: item.id,
            vector: vector.unwrap_or_default(),
            attachment: item.attachment,
        }
    }
}

pub(super) struct Fetcher<'a> {
    keys: &'a Keys,
    manifest: &'a Manifest,
    link: &'a dyn Link,
}

impl Fetcher<'_> {
    pub(super) fn points(&self, places: &[Place], parts: Parts) -> Result<Vec<Point>, Error> {
        let items = self.items(places, parts)?.into_iter();
        Ok(items.map(|item| self.manifest.point(item, parts)).collect())
    }

    /// The points at these distinct places, in their order. The server sees them in its own.
    pub(super) fn items(&self, places: &[Place], parts: Parts) -> Result<Vec<Item>, Error> {
        self.items_within(places, parts, FETCHED_BYTES_MAX)
    }

    fn items_within(
        &self,
        places: &[Place],
        parts: Parts,
        mut room: usize,
    ) -> Result<Vec<Item>, Error> {
        let mut take = |bytes| {
            room = room.checked_sub(bytes).ok_or(Cause::FetchSize)?;
            Ok::<_, Cause>(())
        };
        let blank = |&place: &Place| {
            let entry = self.manifest.entry(place);
            let row = Row {
                bytes: Vec::new(),
                gauge: entry.gauge,
            };
            let (id, attachment) = (entry.id, Vec::new());
            (
                place,
                Item {
                    id,
                    row,
                    attachment,
                },
            )
        };
        let mut items = BTreeMap::from_iter(places.iter().map(blank));
        if parts.vectors {
            take(places.len() * self.manifest.dimension * size_of::<f32>())?;
            let mut downloaded = (None, Vec::new());
            for (place, item) in &mut items {
                if downloaded.0 != Some(place.cluster) {
                    downloaded = (Some(place.cluster), self.rows(place.cluster as usize)?);
                }
                item.row.bytes = std::mem::take(&mut downloaded.1[place.row as usize]);
            }
        }
        if parts.attachments {
            let wanted = items
                .keys()
                .filter(|&&place| self.manifest.entry(place).has_attachment);
            self.attachments(&Vec::from_iter(wanted.copied()), |place, attachment| {
                take(attachment.len())?;
                items
                    .entry(place)
                    .and_modify(|item| item.attachment = attachment);
                Ok(())
            })?;
        }
        Ok(places
            .iter()
            .filter_map(|place| items.remove(place))
            .collect())
    }

    /// The points of a cluster. The deleted are fetched too, or the server would see which they are.
    pub(super) fn cluster(&self, cluster: usize) -> Result<Vec<Item>, Error> {
        let entries = &self.manifest.clusters[cluster].entries;
        let places = Vec::from_iter((0..entries.len()).map(|row| Place::new(cluster, row)));
        let items = self.items_within(&places, Parts::ALL, usize::MAX)?;
        Ok((items.into_iter().zip(entries))
            .filter_map(|(item, entry)| (!entry.is_deleted).then_some(item))
            .collect())
    }

    fn rows(&self, cluster: usize) -> Result<Vec<Vec<u8>>, Error> {
        let (half, segments) = (
            &self.manifest.half,
            &self.manifest.clusters[cluster].segments,
        );
        let (mut ciphertext, mut rows, mut bytes) = (Vec::new(), 0..0, 0);
        for (number, segment) in segments.iter().enumerate() {
            rows.end += segment.rows;
            bytes += half.segment_bytes(segment.rows);
            if bytes >= MESSAGE_BYTES_MAX || number + 1 == segments.len() {
                let reply =
                    self.read(Read::Ciphertext(self.manifest.run(cluster, rows.clone())))?;
                require(reply.len() == bytes).map_err(Malformed::reply)?;
                ciphertext.extend(reply);
                (rows.start, bytes) = (rows.end, 0);
            }
        }
        Ok(half.decrypt(cluster, segments, &ciphertext)?)
    }

    /// `places` ascend.
    fn attachments(
        &self,
        mut places: &[Place],
        mut found: impl FnMut(Place, Vec<u8>) -> Result<(), Cause>,
    ) -> Result<(), Error> {
        let mut opener = Opener::new(self);
        while !places.is_empty() {
            let asked = &places[..places.len().min(ATTACHMENTS_AT_ONCE)];
            let reply = self.read(Read::Attachments(self.runs(asked)))?;
            let (mut reader, mut asked) = (Reader(&reply), asked.iter());
            // A reply may stop early, but not before the first.
            loop {
                let &place = asked.next().ok_or(Cause::MalformedReply)?;
                found(
                    place,
                    opener.open(place, reader.counted().map_err(Malformed::reply)?)?,
                )?;
                places = &places[1..];
                if reader.is_empty() {
                    break;
                }
            }
        }
        Ok(())
    }

    fn runs(&self, places: &[Place]) -> Vec<Run> {
        let runs = places.chunk_by(|a, b| (a.cluster, a.row + 1) == (b.cluster, b.row));
        let run = |run: &[Place]| {
            let first = run[0].row as usize;
            self.manifest
                .run(run[0].cluster as usize, first..first + run.len())
        };
        runs.map(run).collect()
    }

    fn read(&self, read: Read<'_>) -> Result<Vec<u8>, Error> {
        let reply = self
            .link
            .exchange(Route::Read, read.encode(self.keys.id), &mut || {});
        Ok(reply?.body)
    }
}

/// Opens attachments in ascending order of their places, and so passes each segment once.
struct Opener<'a> {
    fetcher: &'a Fetcher<'a>,
    /// The segment that it has come to, and its first row.
    segment: usize,
    first: Place,
    sealer: Option<Sealer>,
}

impl<'a> Opener<'a> {
    fn new(fetcher: &'a Fetcher<'a>) -> Self {
        Self {
            fetcher,
            segment: 0,
            first: Place::new(0, 0),
            sealer: None,
        }
    }

    fn open(&mut self, place: Place, sealed: &[u8]) -> Result<Vec<u8>, Cause> {
        if place.cluster != self.first.cluster {
            *self = Self::new(self.fetcher);
            self.first.cluster = place.cluster;
        }
        let segments = &self.fetcher.manifest.clusters[place.cluster as usize].segments;
        while (place.row - self.first.row) as usize >= segments[self.segment].rows {
            self.first.row += segments[self.segment].rows as u32;
            (self.segment, self.sealer) = (self.segment + 1, None);
        }
        let new = || Sealer::new(self.fetcher.keys, &segments[self.segment].salt);
        (self.sealer.get_or_insert_with(new)).open((place.row - self.first.row) as usize, sealed)
    }
}
