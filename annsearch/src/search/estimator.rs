//! Estimates of a point's cost from its hints, by the formulas in [`crate::format`].

use super::table::Table;
use crate::format::Hint;
use crate::kernels::Kernels;
use crate::metric::normalise;
use crate::space::Space;
use crate::{Index, Metric};

/// A query, in the form in which it is compared with hints.
pub(super) struct Estimator {
    metric: Metric,
    query: Vec<f32>,
    pub(super) table: Table,
    /// The cost of each list's centroid.
    pub(super) list_costs: Vec<f32>,
    decoded: Vec<f32>,
}

impl Estimator {
    pub(super) fn new(index: &Index, prepared_query: &[f32]) -> Self {
        let (model, metric) = (&index.model, index.model.layout.metric());
        let query = match metric {
            Metric::Cosine | Metric::Euclid => {
                model.space.project(prepared_query, Space::REACH).collect()
            }
            Metric::Dot => {
                let mut direction = prepared_query.to_vec();
                normalise(&mut direction);
                direction
            }
        };
        Self {
            metric,
            table: index.table_maker.table(&query),
            list_costs: model
                .centroids
                .rows()
                .map(|row| cost(metric, &query, row))
                .collect(),
            decoded: vec![0.0; query.len()],
            query,
        }
    }

    /// The rough cost of a point in `list`, from what memory holds.
    pub(super) fn traversal_cost(&self, list: usize, hint: Hint<'_>) -> f32 {
        self.list_costs[list] + (hint.offset - hint.gain.value() * self.table.dot(hint.code))
    }

    /// The cost of the point in `row`, from both of its hints.
    pub(super) fn pruning_cost(&mut self, index: &Index, row: usize, pruning: Hint<'_>) -> f32 {
        let (model, traversal) = (&index.model, index.rows.hint(row));
        self.decoded
            .copy_from_slice(model.centroids.row(index.list_of(row)));
        model
            .traversal
            .add_decoded(traversal.code, traversal.gain.value(), &mut self.decoded);
        model
            .pruning
            .add_decoded(pruning.code, pruning.gain.value(), &mut self.decoded);
        cost(self.metric, &self.query, &self.decoded) + pruning.offset
    }
}

fn cost(metric: Metric, query: &[f32], point: &[f32]) -> f32 {
    match metric {
        Metric::Cosine | Metric::Euclid => Kernels::best().squared_distance(query, point) / 2.0,
        Metric::Dot => -Kernels::best().dot(query, point),
    }
}
