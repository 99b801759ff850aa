//! Training a model on a sample of slots that pass by once.

use std::ops::ControlFlow;

use rand::prelude::*;

use super::Slot;
use crate::model::Model;
use crate::{BuildStage, Layout};

/// A uniform sample, in random order, of the vectors that an index will hold.
pub struct Sampler {
    layout: Layout,
    rows: Vec<f32>,
    rows_max: usize,
    seen: usize,
    rng: StdRng,
}

impl Sampler {
    /// Starts a sample of about `sample_bytes` at most, for a model of `layout`.
    pub fn new(layout: &Layout, sample_bytes: usize, seed: u64) -> Self {
        let rows_max = Model::training_rows(layout, sample_bytes);
        Self {
            layout: *layout,
            rows: Vec::with_capacity(rows_max * layout.dimension()),
            rows_max,
            seen: 0,
            rng: StdRng::seed_from_u64(seed),
        }
    }

    /// Takes the next slots.
    pub fn take(&mut self, slots: &[Slot<'_>]) {
        let dimension = self.layout.dimension();
        // The start of an inside-out Fisher–Yates shuffle of all the vectors.
        for vector in slots.iter().filter_map(|slot| slot.vector) {
            let row = self.rng.random_range(0..=self.seen);
            let place = row * dimension..(row + 1) * dimension;
            if row == self.seen && row < self.rows_max {
                self.rows.extend(vector);
            } else if row < self.rows_max {
                if self.seen < self.rows_max {
                    self.rows.extend_from_within(place.clone());
                }
                self.rows[place].copy_from_slice(vector);
            }
            self.seen += 1;
        }
    }

    /// The new model's bytes. `progress` is as for [`build`](crate::build()).
    pub fn train(
        self,
        progress: &(dyn Fn(BuildStage, f32) -> ControlFlow<()> + Sync),
    ) -> Option<Vec<u8>> {
        Model::train(&self.layout, self.rows, progress).map(|model| model.to_bytes())
    }
}
