//! What an owner chooses for a collection, and the public sizes that follow.

use sottovec_annsearch::{Layout, Metric, Start};

use crate::error::Cause;
use crate::payload::PayloadClass;

pub(crate) const MAX_NAME_CHARS: usize = 255;
pub(crate) const MAX_NOTES_BYTES: usize = 16 << 10;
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

/// The settings of a collection. The host may learn all of them but the notes.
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
    /// Payloads are padded to at least this size from the start, so that the host learns nothing
    /// of smaller ones. An import takes none that is larger.
    pub payload_bytes: usize,
    /// Up to 16 KiB that are kept for the caller, and hidden from the host.
    pub notes: String,
}

impl Settings {
    /// The default settings for such vectors.
    pub fn new(dimension: usize, metric: Metric) -> Self {
        Self {
            dimension,
            metric,
            profile: Profile::Default,
            hint_bytes: None,
            payload_bytes: 0,
            notes: String::new(),
        }
    }

    pub(crate) fn of(layout: &Layout) -> Self {
        Self {
            profile: match layout.start() {
                Start::Medoid => Profile::Paper,
                _ => Profile::Default,
            },
            hint_bytes: Some(layout.hint_bytes()),
            ..Self::new(layout.dimension(), layout.metric())
        }
    }

    pub(crate) fn payload_class(&self) -> Result<PayloadClass, Cause> {
        PayloadClass::holding(self.payload_bytes)
    }

    pub(crate) fn layout(&self, points: usize) -> Result<Layout, Cause> {
        check_points(points)?;
        if self.notes.len() > MAX_NOTES_BYTES {
            return Err(Cause::Notes);
        }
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

/// The host learns this instead of the number of points.
pub(crate) fn capacity_class(points: usize) -> usize {
    round_to_class(points, SMALLEST_CLASS)
}

/// Rounds up to 4, 5, 6 or 7 times a power of two, which adds less than a quarter.
pub(crate) fn round_to_class(size: usize, least: usize) -> usize {
    let size = size.max(least);
    size.next_multiple_of(1 << (size.ilog2() - 2))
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
