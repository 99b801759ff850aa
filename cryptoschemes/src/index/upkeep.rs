//! Keeping clusters free of deleted rows, and of a useful size.
//!
//! Rows that move are downloaded, verified, shuffled, and uploaded under new salts as a new
//! generation. The server learns how many of a cluster's rows were deleted, but not which.

use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rayon::prelude::*;
use sottovec_annsearch::nearest_centroids;

use super::manifest::{Cluster, Manifest};
use super::point::Item;
use super::transaction::Transaction;
use super::{Writer, ivf};
use crate::Error;
use crate::keys::random;
use crate::message::{CLUSTERS_MAX, SEGMENT_ROWS_MAX};

/// Up to this many points, one cluster does, and hides what queries are near.
const UNTRAINED_POINTS_MAX: usize = 1024;
/// Up to this many components in all, training anew takes a second or two, which a write can wait
/// for. Beyond, clusters are split one at a time.
const QUICK_TRAINING_VALUES: usize = 1 << 23;
/// About the components that one step moves.
const STEP_VALUES: usize = 1 << 21;

impl Writer<'_> {
    /// Does one short step of what writes have made necessary, and says whether there was any.
    pub fn tidy(&mut self) -> Result<bool, Error> {
        self.transact(|transaction| {
            let manifest = transaction.manifest;
            let is_quick = manifest.places.len() * manifest.dimension <= QUICK_TRAINING_VALUES;
            if is_quick && manifest.wants_training() {
                return transaction.retrain().map(|()| true);
            }
            let (mut next_cluster, mut moved) = (manifest.clusters.len(), 0);
            for (number, cluster) in manifest.clusters.iter().enumerate() {
                let pieces = manifest
                    .pieces_for(cluster)
                    .min(1 + CLUSTERS_MAX - next_cluster);
                if pieces > 1 {
                    transaction.split(number, next_cluster..next_cluster + pieces - 1)?;
                    next_cluster += pieces - 1;
                } else if cluster.is_untidy() {
                    transaction.compact(number)?;
                } else {
                    continue;
                }
                moved += cluster.entries.len() * manifest.dimension;
                if moved >= STEP_VALUES {
                    break;
                }
            }
            Ok(moved > 0)
        })
    }

    /// Removes every deleted row from the server. If the number of points has doubled or halved, or
    /// the clusters are skewed, it also trains new centroids, and for that holds every point in memory.
    pub fn compact(&mut self) -> Result<(), Error> {
        let wants_training = self.index.manifest().wants_training();
        if wants_training {
            return self.transact(|transaction| transaction.retrain());
        }
        // In steps, so that the server needs little room to spare.
        let mut clusters = 0..self.index.status().clusters;
        while !clusters.is_empty() {
            self.transact(|transaction| {
                let (manifest, mut moved) = (transaction.manifest, 0);
                while moved < STEP_VALUES
                    && let Some(number) = clusters.next()
                {
                    let cluster = &manifest.clusters[number];
                    if cluster.points < cluster.entries.len() || cluster.is_untidy() {
                        transaction.compact(number)?;
                        moved += cluster.entries.len() * manifest.dimension;
                    }
                }
                Ok(())
            })?;
        }
        Ok(())
    }
}

impl Cluster {
    /// Whether a fifth of its rows are deleted, or it has so many segments that they slow searches.
    fn is_untidy(&self) -> bool {
        let rows = self.entries.len();
        5 * (rows - self.points) > rows || self.segments.len() > 32 + rows / 4
    }
}

impl Manifest {
    fn wants_training(&self) -> bool {
        let (points, trained) = (self.places.len(), self.trained_points);
        let is_skewed = |cluster: &Cluster| {
            cluster.points
                >= (2 * cluster.settled_points)
                    .max(8 * points / self.clusters.len())
                    .max(SEGMENT_ROWS_MAX)
        };
        (points > UNTRAINED_POINTS_MAX && points >= 2 * trained)
            || (trained > UNTRAINED_POINTS_MAX && points <= trained / 2)
            || self.clusters.iter().any(is_skewed)
    }

    /// A cluster is split once it has twice the size that training aims at. One that stayed large,
    /// as one of equal vectors does, is left until it has grown by half again.
    fn pieces_for(&self, cluster: &Cluster) -> usize {
        let points = self.places.len();
        let aim = points.div_ceil(ivf::clusters_for(points)).max(1);
        let has_grown = 2 * cluster.points >= 3 * cluster.settled_points;
        let is_early = points * self.dimension <= QUICK_TRAINING_VALUES;
        if has_grown && !is_early {
            (cluster.points / aim).max(1)
        } else {
            1
        }
    }
}

impl Transaction<'_> {
    pub(super) fn clear(&mut self) -> Result<(), Error> {
        self.reset(0, &vec![0.0; self.manifest.dimension])?;
        self.truncate(1)?;
        self.edit.set_trained();
        Ok(())
    }

    fn download(&self, cluster: usize) -> Result<Vec<Item>, Error> {
        self.index
            .fetcher(self.manifest, self.link)
            .cluster(cluster)
    }

    fn compact(&mut self, cluster: usize) -> Result<(), Error> {
        let items = self.download(cluster)?.into_iter();
        self.reset(cluster, self.manifest.centroid(cluster))?;
        self.edit
            .set_settled(cluster, self.manifest.clusters[cluster].settled_points);
        self.append_shuffled(items.map(|item| (cluster as u32, item)).collect())
    }

    fn split(&mut self, cluster: usize, new: std::ops::Range<usize>) -> Result<(), Error> {
        let items = self.download(cluster)?;
        self.regroup(items, &Vec::from_iter([cluster].into_iter().chain(new)))
    }

    fn retrain(&mut self) -> Result<(), Error> {
        let mut items = Vec::new();
        for cluster in 0..self.manifest.clusters.len() {
            items.extend(self.download(cluster)?);
        }
        if items.is_empty() {
            return self.clear();
        }
        let clusters = if items.len() > UNTRAINED_POINTS_MAX {
            ivf::clusters_for(items.len())
        } else {
            1
        };
        self.regroup(items, &Vec::from_iter(0..clusters))?;
        self.truncate(clusters)?;
        self.edit.set_trained();
        Ok(())
    }

    /// Trains new centroids for these clusters on the items, and deals the items out among them.
    fn regroup(&mut self, items: Vec<Item>, clusters: &[usize]) -> Result<(), Error> {
        let (manifest, dimension) = (self.manifest, self.manifest.dimension);
        let vector = |item: &Item| manifest.half.vector(&item.row, manifest.scale);
        let sample = ivf::sample(items.len(), clusters.len(), dimension);
        let sample: Vec<_> = sample
            .par_iter()
            .flat_map_iter(|&row| vector(&items[row]))
            .collect();
        let centroids = ivf::train(&sample, clusters.len(), dimension);
        drop(sample);
        let nearest = items.par_chunks(SEGMENT_ROWS_MAX).flat_map_iter(|items| {
            nearest_centroids(
                &centroids,
                &Vec::from_iter(items.iter().flat_map(vector)),
                dimension,
            )
        });
        let nearest: Vec<u32> = nearest.collect();

        let mut sizes = vec![0; clusters.len()];
        nearest.iter().for_each(|&piece| sizes[piece as usize] += 1);
        for ((&cluster, centroid), size) in
            clusters.iter().zip(centroids.chunks(dimension)).zip(sizes)
        {
            self.reset(cluster, centroid)?;
            self.edit.set_settled(cluster, size);
        }
        let targets = nearest
            .into_iter()
            .map(|piece| clusters[piece as usize] as u32);
        self.append_shuffled(targets.zip(items).collect())
    }

    /// In their old order, the server could follow rows from one generation to the next.
    fn append_shuffled(&mut self, mut items: Vec<(u32, Item)>) -> Result<(), Error> {
        items.shuffle(&mut StdRng::from_seed(random()));
        self.append(items).map(drop)
    }
}
