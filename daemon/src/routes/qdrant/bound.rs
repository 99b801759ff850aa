//! The most that the points of a reply can take, by public facts. In a TEE it is padded to that.

use sottovec_collection::{Collection, MAX_REPLY_BYTES};

use crate::routes::Caller;

/// A point's keys, id and score, and the envelope of its search in a batch.
const RECORD_BYTES: usize = 144;
/// The longest `f32`, and a comma.
pub(crate) const COMPONENT_BYTES: usize = 17;
/// The name of a vector shows only as a power of two, from this.
const NAME_BYTES_MIN: usize = 64;

/// What the host may know of a read.
#[derive(Clone, Copy)]
pub(super) struct Bound {
    points: usize,
    has_payloads: bool,
    /// If it has dense vectors, the room for the name of each.
    name_bytes: Option<usize>,
}

impl Bound {
    pub(super) fn new(points: usize, has_payloads: bool, vector_name: Option<&str>) -> Self {
        let quoted_bytes = |name| serde_json::Value::from(name).to_string().len();
        let class = |name| quoted_bytes(name).max(NAME_BYTES_MIN).next_power_of_two();
        Self {
            points,
            has_payloads,
            name_bytes: vector_name.map(class),
        }
    }

    /// Must follow the read, whether that found all, nothing, or failed.
    pub(super) fn declare(self, caller: &Caller, collection: &Collection) {
        let held = collection.bounds();
        let points = self.points.min(held.points);
        // The engine refuses a read that comes to more than these.
        let payload_bytes = usize::from(self.has_payloads) * points * held.payload_bytes;
        let vector_bytes = self.name_bytes.map_or(0, |name_bytes| {
            let components = points * collection.settings().dimension;
            components.min(MAX_REPLY_BYTES / size_of::<f32>()) * COMPONENT_BYTES
                + points * name_bytes
        });
        caller.expect_point_bytes(
            points * RECORD_BYTES + payload_bytes.min(MAX_REPLY_BYTES) + vector_bytes,
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_component_is_longer_than_its_room() {
        let negative = (0x8000_0000..0xff80_0000_u32)
            .step_by(4_099)
            .map(f32::from_bits);
        let lengths = negative.map(|component| serde_json::to_string(&component).unwrap().len());
        assert_eq!(lengths.max(), Some(COMPONENT_BYTES - ",".len()));
    }
}
