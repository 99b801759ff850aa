//! What an owner chooses for a collection, and the public sizes that follow.

use sottovec_annsearch::{Layout, Metric, Start};

use crate::error::Cause;

pub(crate) const MAX_NAME_CHARS: usize = 255;
pub(crate) const MAX_POINTS: usize = 1 << 30;
pub(crate) const SMALLEST_CLASS: usize = 1024;

/// How a collection is searched and laid out.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
#[non_exhaustive]
pub enum Profile {
    /// Searches start at seeds from memory, and the tops of the ORAMs are in memory.
    #[default]
    Default,
    /// The Onyx paper's design, as a baseline: as private, and several times slower.
    Paper,
}

/// The settings of a collection. The host may learn all of them.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// The components of each vector, from 1 to 4,096.
    pub dimension: usize,
    /// How points are scored.
    pub metric: Metric,
    /// How the collection is searched and laid out.
    pub profile: Profile,
    /// The bytes of each point that stay in memory. More make a search cheaper.
    pub hint_bytes: Option<usize>,
}

impl Settings {
    /// The default settings for such vectors.
    pub fn new(dimension: usize, metric: Metric) -> Self {
        Self {
            dimension,
            metric,
            profile: Profile::Default,
            hint_bytes: None,
        }
    }

    pub(crate) fn of(layout: &Layout) -> Self {
        Self {
            dimension: layout.dimension(),
            metric: layout.metric(),
            profile: match layout.start() {
                Start::Medoid => Profile::Paper,
                _ => Profile::Default,
            },
            hint_bytes: Some(layout.hint_bytes()),
        }
    }

    pub(crate) fn layout(&self, points: usize) -> Result<Layout, Cause> {
        check_points(points)?;
        let start = match self.profile {
            Profile::Default => Start::Seeded,
            Profile::Paper => Start::Medoid,
        };
        let capacity = capacity_class(points) as u32;
        Layout::new(
            self.metric,
            start,
            self.dimension,
            capacity,
            self.hint_bytes,
        )
        .map_err(Cause::Settings)
    }
}

/// The host learns this instead of the number of points: 4, 5, 6 or 7 times a power of two.
pub(crate) fn capacity_class(points: usize) -> usize {
    let points = points.max(SMALLEST_CLASS);
    points.next_multiple_of(1 << (points.ilog2() - 2))
}

pub(crate) fn check_points(points: usize) -> Result<(), Cause> {
    (points <= MAX_POINTS).then_some(()).ok_or(Cause::Points)
}

/// Qdrant's rule for names.
pub(crate) fn check_name(name: &str) -> Result<(), Cause> {
    let forbidden = ['<', '>', ':', '"', '/', '\\', '|', '?', '*', '\0', '\u{1f}'];
    if name.is_empty() || name.chars().nth(MAX_NAME_CHARS).is_some() || name.contains(forbidden) {
        return Err(Cause::Name);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn classes_start_at_1024_and_grow_by_at_most_a_quarter() {
        let mut class = capacity_class(0);
        assert_eq!(class, 1024);
        while class < MAX_POINTS {
            let next = capacity_class(class + 1);
            assert!(class + class / 8 < next && next <= class + class / 4);
            assert_eq!(capacity_class(next), next);
            class = next;
        }
    }
}
