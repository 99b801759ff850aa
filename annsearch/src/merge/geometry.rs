//! The space in which a merge measures edges: the one in which a build does.

use crate::Metric;
use crate::format::Hint;
use crate::graph::points::{invert, typical_length};
use crate::model::Model;
use crate::space::Space;

/// Places vectors and hints where Euclidean distance picks good edges.
pub(super) struct Geometry {
    /// Under `Dot`, the radius of the sphere in which vectors are inverted.
    inversion: Option<f64>,
}

impl Geometry {
    pub(super) fn new(model: &Model) -> Self {
        let inversion = (model.layout.metric() == Metric::Dot).then(|| {
            let mut centroids = model.centroids.values().to_vec();
            let rows = centroids.chunks_exact_mut(model.layout.dimension());
            typical_length(rows.map(|row| {
                model.space.restore(row);
                &*row
            }))
        });
        Self { inversion }
    }

    pub(super) fn place_vector(&self, model: &Model, vector: &[f32], out: &mut [f32]) {
        match self.inversion {
            Some(radius) => out.copy_from_slice(&invert(vector, radius)),
            None => model.space.project(vector, Space::REACH, out),
        }
    }

    pub(super) fn place_hint(&self, model: &Model, list: usize, hint: Hint<'_>, out: &mut [f32]) {
        model.decode(list, hint, out);
        if let Some(radius) = self.inversion {
            model.space.restore(out);
            out.copy_from_slice(&invert(out, radius));
        }
    }
}
