//! Moves vectors of any magnitude to where `f32` arithmetic on them is safe and precise.

/// A shift and a uniform scaling, so it changes no ranking.
pub(crate) struct Space {
    pub(crate) centre: Vec<f32>,
    pub(crate) scale: f64,
}

impl Space {
    /// The largest component of a projected vector. Far below where its square would overflow.
    pub(crate) const REACH: f32 = (1 << 28) as f32;
    /// The most rows that [`Self::fit`] looks at.
    pub(crate) const SAMPLE_ROWS: usize = 2048;

    /// Centres the rows, and gives the typical one a largest component of 1. Both come from
    /// medians, so a few enormous vectors do not crush the rest.
    pub(crate) fn fit(sample: &[f32], dimension: usize) -> Self {
        let rows = || sample.chunks_exact(dimension).take(Self::SAMPLE_ROWS);
        let centre = (0..dimension)
            .map(|i| median(rows().map(|row| row[i].into())).unwrap_or(0.0) as f32)
            .collect();
        let unscaled = Self { centre, scale: 1.0 };
        let extents = rows()
            .map(|row| unscaled.extent(row))
            .filter(|&extent| extent > 0.0);
        Self {
            scale: median(extents).map_or(1.0, f64::recip),
            ..unscaled
        }
    }

    /// The largest component that `vector` would have here, with no limit on its reach.
    pub(crate) fn extent(&self, vector: &[f32]) -> f64 {
        // Non-negative floats sort as their bits do, and an integer maximum is much quicker.
        let bits = self
            .centred(vector)
            .map(|component| component.abs().to_bits());
        f64::from_bits(bits.max().unwrap_or(0)) * self.scale
    }

    /// Shifts and scales `vector`, then pulls it towards the centre until it is within `reach`.
    pub(crate) fn project(&self, vector: &[f32], reach: f32, out: &mut [f32]) {
        let mut scale_by = |scale: f64| {
            let mut is_within_reach = true;
            for (out, component) in out.iter_mut().zip(self.centred(vector)) {
                *out = (component * scale) as f32;
                is_within_reach &= out.abs() <= reach;
            }
            is_within_reach
        };
        // Nearly every vector is, and finding its extent would take longer than all the rest.
        if !scale_by(self.scale) {
            scale_by(self.scale / (self.extent(vector) / f64::from(reach)));
        }
    }

    /// Projects each of a run of vectors to within [`Self::REACH`].
    pub(crate) fn project_rows<'a>(
        &self,
        vectors: impl ExactSizeIterator<Item = &'a [f32]>,
    ) -> Vec<f32> {
        let mut rows = vec![0.0; vectors.len() * self.centre.len()];
        for (vector, row) in vectors.zip(rows.chunks_exact_mut(self.centre.len())) {
            self.project(vector, Self::REACH, row);
        }
        rows
    }

    /// Undoes [`Self::project`], for a vector that was within reach.
    pub(crate) fn restore(&self, projected: &mut [f32]) {
        for (component, &centre) in projected.iter_mut().zip(&self.centre) {
            let restored = f64::from(*component) / self.scale + f64::from(centre);
            *component = (restored as f32).clamp(f32::MIN, f32::MAX);
        }
    }

    fn centred(&self, vector: &[f32]) -> impl Iterator<Item = f64> {
        vector
            .iter()
            .zip(&self.centre)
            .map(|(&x, &centre)| f64::from(x) - f64::from(centre))
    }
}

pub(crate) fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<f64> = values.collect();
    let middle = values.len().checked_sub(1)? / 2;
    Some(*values.select_nth_unstable_by(middle, f64::total_cmp).1)
}
