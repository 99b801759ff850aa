//! Lloyd's k-means, and assignment of points to centroids.

use rayon::prelude::*;

use crate::kernels::{Kernels, TILE_POINTS, TileRow};
use crate::progress::Progress;

const ITERATIONS: usize = 15;
/// The number of tiles that a thread assigns between two reports of progress.
const TILES_PER_TASK: usize = 8;

/// Points that stand for the clusters around them. There is at least one.
pub(crate) struct Centroids {
    dimension: usize,
    values: Vec<f32>,
    half_norms: Vec<f32>,
}

impl Centroids {
    pub(crate) fn new(values: Vec<f32>, dimension: usize) -> Self {
        let half_norm = |row| Kernels::best().dot(row, row) / 2.0;
        let half_norms = values.chunks_exact(dimension).map(half_norm).collect();
        Self {
            dimension,
            values,
            half_norms,
        }
    }

    /// Finds `count` centroids for any number of `points`, which must be in random order.
    pub(crate) fn train(
        points: &[f32],
        dimension: usize,
        count: usize,
        progress: &Progress<'_>,
    ) -> Option<Self> {
        let mut first: Vec<f32> = points
            .iter()
            .copied()
            .cycle()
            .take(count * dimension)
            .collect();
        first.resize(count * dimension, 0.0);
        Self::new(first, dimension).refined(points, ITERATIONS, progress)
    }

    fn refined(self, points: &[f32], rounds: usize, progress: &Progress<'_>) -> Option<Self> {
        (0..rounds).try_fold(self, |centroids, _| {
            let assigned = centroids.assign(points, progress)?;
            Some(centroids.moved_to_means(points, &assigned))
        })
    }

    fn assign(&self, points: &[f32], progress: &Progress<'_>) -> Option<Vec<u32>> {
        let (dimension, tile_values) = (self.dimension, TILE_POINTS * self.dimension);
        let mut assigned = vec![[0; TILE_POINTS]; points.len().div_ceil(tile_values)];
        let tasks = points
            .par_chunks(TILES_PER_TASK * tile_values)
            .zip(assigned.par_chunks_mut(TILES_PER_TASK));
        tasks.try_for_each(|(points, assigned)| {
            // Tiles are made anew each time, as keeping them would double the memory.
            for (rows, assigned) in points.chunks(tile_values).zip(&mut *assigned) {
                *assigned = self.nearest(&tile(rows, dimension));
            }
            progress.advance(assigned.len() * self.values.len())
        })?;
        let mut assigned = assigned.into_flattened();
        assigned.truncate(points.len() / dimension);
        Some(assigned)
    }

    /// How far [`Self::train`] advances its progress.
    pub(crate) fn training_work(points: usize, dimension: usize, count: usize) -> usize {
        ITERATIONS * points.div_ceil(TILE_POINTS) * dimension * count
    }

    pub(crate) fn values(&self) -> &[f32] {
        &self.values
    }

    pub(crate) fn row(&self, index: usize) -> &[f32] {
        &self.values[index * self.dimension..][..self.dimension]
    }

    pub(crate) fn rows(&self) -> impl Iterator<Item = &[f32]> {
        self.values.chunks_exact(self.dimension)
    }

    /// The nearest centroid to each point of a tile.
    pub(crate) fn nearest(&self, tile: &[TileRow]) -> [u32; TILE_POINTS] {
        Kernels::best().nearest(tile, &self.values, &self.half_norms)
    }

    fn moved_to_means(mut self, points: &[f32], assigned: &[u32]) -> Self {
        let dimension = self.dimension;
        let members = || {
            points
                .chunks_exact(dimension)
                .zip(assigned.iter().map(|&c| c as usize))
        };
        let mut sums = vec![0.0; self.values.len()];
        let mut sizes = vec![0_u32; self.half_norms.len()];
        for (point, cluster) in members() {
            sizes[cluster] += 1;
            for (sum, &component) in sums[cluster * dimension..].iter_mut().zip(point) {
                *sum += f64::from(component);
            }
        }
        let mut empty = Vec::new();
        for (cluster, &size) in sizes.iter().enumerate() {
            if size == 0 {
                empty.push(cluster);
                continue;
            }
            let centroid = &mut self.values[cluster * dimension..][..dimension];
            for (mean, sum) in centroid.iter_mut().zip(&sums[cluster * dimension..]) {
                *mean = (sum / f64::from(size)) as f32;
            }
        }
        if !empty.is_empty() {
            let error =
                |(point, cluster)| Kernels::best().squared_distance(point, self.row(cluster));
            let errors: Vec<f64> = members().map(error).map(f64::from).collect();
            self.restart(empty, points, &errors);
        }
        Self::new(self.values, dimension)
    }

    /// Moves the centroids of empty clusters onto points, chosen in proportion to their errors.
    fn restart(&mut self, mut empty: Vec<usize>, points: &[f32], errors: &[f64]) {
        let stride = errors.iter().sum::<f64>() / empty.len() as f64;
        let mut until_next = stride / 2.0;
        for (point, &error) in points.chunks_exact(self.dimension).zip(errors) {
            until_next -= error;
            if until_next < 0.0 && error > 0.0 {
                let Some(cluster) = empty.pop() else { return };
                self.values[cluster * self.dimension..][..self.dimension].copy_from_slice(point);
                until_next += stride;
            }
        }
    }
}

/// Moves `centroids` by so many of Lloyd's rounds. Both they and `points` are given row by row.
pub fn refine_centroids(
    centroids: Vec<f32>,
    points: &[f32],
    dimension: usize,
    rounds: usize,
) -> Vec<f32> {
    let refined =
        Centroids::new(centroids, dimension).refined(points, rounds, &Progress::unobserved());
    refined.expect("only an observer cancels").values
}

/// The number of the first of the nearest `centroids`, for each of `points`.
pub fn nearest_centroids(centroids: &[f32], points: &[f32], dimension: usize) -> Vec<u32> {
    let assigned =
        Centroids::new(centroids.into(), dimension).assign(points, &Progress::unobserved());
    assigned.expect("only an observer cancels")
}

/// Transposes up to [`TILE_POINTS`] rows. Missing points are zero.
pub(crate) fn tile(rows: &[f32], dimension: usize) -> Vec<TileRow> {
    let mut tile = vec![[0.0; TILE_POINTS]; dimension];
    for (point, row) in rows.chunks_exact(dimension).enumerate() {
        for (tile_row, &component) in tile.iter_mut().zip(row) {
            tile_row[point] = component;
        }
    }
    tile
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sorted_centroids(points: &[f32], count: usize) -> Vec<f32> {
        let trained = Centroids::train(points, 1, count, &Progress::unobserved());
        let mut values = trained.unwrap().values;
        values.sort_by(f32::total_cmp);
        values
    }

    #[test]
    fn centroids_settle_on_the_means_of_clusters() {
        assert_eq!(
            sorted_centroids(&[0.0, 2.0, 100.0, 104.0, 1.0], 2),
            [1.0, 102.0]
        );
    }

    #[test]
    fn centroids_that_start_on_duplicates_spread_out() {
        let mut points = vec![5.0; 100];
        points.extend([-20.0, 40.0, 90.0]);
        assert_eq!(sorted_centroids(&points, 4), [-20.0, 5.0, 40.0, 90.0]);
    }
}
