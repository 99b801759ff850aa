//! Which slot of a snapshot holds which id.

use sottovec_annsearch::{NodeId, NodeSet};

use crate::point::StoredId;

pub(crate) struct Ids {
    by_slot: Vec<StoredId>,
    /// The slots that hold a point, in the order of their ids.
    slots_in_order: Vec<u32>,
    pub(crate) empty_slots: NodeSet,
}

impl Ids {
    pub(crate) const BYTES_PER_SLOT: usize = size_of::<StoredId>() + size_of::<u32>();

    /// `None` if an id repeats.
    pub(crate) fn new(by_slot: Vec<StoredId>) -> Option<Self> {
        let mut slots_in_order: Vec<u32> = (0..by_slot.len() as u32).collect();
        slots_in_order.retain(|&slot| by_slot[slot as usize] != StoredId::NONE);
        slots_in_order.sort_unstable_by_key(|&slot| &by_slot[slot as usize]);
        let is_before = |&a: &u32, &b: &u32| by_slot[a as usize] < by_slot[b as usize];
        let is_unique = slots_in_order.is_sorted_by(is_before);
        is_unique.then(|| Self {
            empty_slots: by_slot.iter().map(|&id| id == StoredId::NONE).collect(),
            by_slot,
            slots_in_order,
        })
    }

    pub(crate) fn points(&self) -> usize {
        self.slots_in_order.len()
    }

    pub(crate) fn id_in(&self, slot: NodeId) -> StoredId {
        self.by_slot[slot.0 as usize]
    }

    pub(crate) fn slot_of(&self, id: StoredId) -> Option<NodeId> {
        (self.in_id_order(id).next()).filter(|&slot| self.id_in(slot) == id)
    }

    /// The slots whose ids are `first` or later.
    pub(crate) fn in_id_order(&self, first: StoredId) -> impl Iterator<Item = NodeId> {
        let start = (self.slots_in_order).partition_point(|&slot| self.id_in(NodeId(slot)) < first);
        self.slots_in_order[start..].iter().copied().map(NodeId)
    }
}
