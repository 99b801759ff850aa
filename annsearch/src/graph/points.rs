//! Copies of the vectors in 16-bit fixed point, between which Euclidean distance picks good edges.

use std::borrow::Cow;

use rayon::prelude::*;

use super::POINTS_PER_TASK;
use crate::kernels::{Kernels, Line};
use crate::memory::{self, large_vec};
use crate::metric::length;
use crate::progress::Progress;
use crate::ranked::Ranked;
use crate::space::{self, Space};
use crate::{Layout, Metric};

/// Outliers are pulled in to this many times the typical extent, so the rest keep 7 bits or more.
const MAX_REACH: f64 = 256.0;
/// Inversion treats lengths beyond this factor from the typical one as equal.
const MAX_LENGTH_RATIO: f64 = 16.0;

pub(super) struct Points {
    kernels: &'static Kernels,
    lines_per_point: usize,
    lines: Vec<Line>,
}

impl Points {
    /// Copies the rows that `node_of_point` names. The start of `shuffled` serves as a sample.
    pub(super) fn new(
        layout: &Layout,
        vectors: &[&[f32]],
        shuffled: &[u32],
        node_of_point: &[u32],
        progress: &Progress<'_>,
    ) -> Option<Self> {
        let dimension = layout.dimension();
        let row = |node: &u32| vectors[*node as usize];
        let sample = || shuffled.iter().take(Space::SAMPLE_ROWS).map(row);
        let typical_length = typical_length(sample());
        let place = |vector| match layout.metric() {
            Metric::Cosine | Metric::Euclid | Metric::Manhattan => Cow::Borrowed(vector),
            Metric::Dot => Cow::Owned(invert(vector, typical_length)),
        };

        let sample = sample().map(place).collect::<Vec<_>>().concat();
        let space = Space::fit(&sample, dimension);
        let widest = sample
            .chunks_exact(dimension)
            .map(|row| space.extent(row))
            .fold(1.0, f64::max);
        let reach = (2.0 * widest).min(MAX_REACH) as f32;
        let steps_per_unit = f32::from(Line::MAX) / reach;

        let lines_per_point = dimension.div_ceil(Line::COMPONENTS);
        let line_count = node_of_point.len() * lines_per_point;
        let mut lines = large_vec(line_count);
        lines.resize(line_count, Line([0; Line::COMPONENTS]));
        (lines.par_chunks_mut(POINTS_PER_TASK * lines_per_point))
            .zip(node_of_point.par_chunks(POINTS_PER_TASK))
            .try_for_each(|(lines, nodes)| {
                let mut projected = vec![0.0; dimension];
                for (lines, node) in lines.chunks_exact_mut(lines_per_point).zip(nodes) {
                    let components = lines.iter_mut().flat_map(|line| &mut line.0);
                    space.project(&place(row(node)), reach, &mut projected);
                    for (fixed, value) in components.zip(&projected) {
                        *fixed = (value * steps_per_unit) as i16;
                    }
                }
                progress.advance(0)
            })?;
        Some(Self {
            kernels: Kernels::best(),
            lines_per_point,
            lines,
        })
    }

    pub(super) fn bytes_per_point(layout: &Layout) -> usize {
        layout.dimension().div_ceil(Line::COMPONENTS) * size_of::<Line>()
    }

    pub(super) fn len(&self) -> usize {
        self.lines.len() / self.lines_per_point
    }

    /// The point nearest to the centre, or 0 if there are none.
    pub(super) fn medoid(&self) -> u32 {
        let centre = vec![Line([0; Line::COMPONENTS]); self.lines_per_point];
        let ranked = (0..self.len() as u32).into_par_iter().map(|point| {
            Ranked::new(
                self.kernels
                    .fixed_squared_distance(&centre, self.get(point)),
                point,
            )
        });
        ranked.min().map_or(0, Ranked::id)
    }

    pub(super) fn squared_distance(&self, a: u32, b: u32) -> f32 {
        self.kernels
            .fixed_squared_distance(self.get(a), self.get(b))
    }

    /// Fetches the start of a point. The hardware follows on from there.
    pub(super) fn prefetch(&self, point: u32) {
        memory::prefetch(&self.get(point)[..self.lines_per_point.min(4)]);
    }

    fn get(&self, point: u32) -> &[Line] {
        &self.lines[point as usize * self.lines_per_point..][..self.lines_per_point]
    }
}

pub(crate) fn typical_length<'a>(sample: impl Iterator<Item = &'a [f32]>) -> f64 {
    let lengths = sample.map(length).filter(|&length| length > 0.0);
    space::median(lengths).unwrap_or(1.0)
}

/// Inverts a vector in a sphere. Long vectors, which win most inner products, land near the centre
/// and become the graph's hubs. Left as they are, they would be outliers with few edges to them.
pub(crate) fn invert(vector: &[f32], typical_length: f64) -> Vec<f32> {
    let length = length(vector);
    let radius = (typical_length / length).clamp(MAX_LENGTH_RATIO.recip(), MAX_LENGTH_RATIO);
    let factor = if length > 0.0 { radius / length } else { 0.0 };
    vector
        .iter()
        .map(|&component| (f64::from(component) * factor) as f32)
        .collect()
}
