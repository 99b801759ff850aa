//! Which slot of a snapshot holds which id.

use sottovec_annsearch::NodeId;

use crate::point::StoredId;

pub(crate) struct Ids {
    by_slot: Vec<StoredId>,
    /// The slots that hold a point, in the order of their ids.
    slots_in_order: Vec<u32>,
}

impl Ids {
    pub(crate) const BYTES_PER_SLOT: usize = size_of::<StoredId>() + size_of::<u32>();

    /// `None` if an id repeats.
    pub(crate) fn new(by_slot: Vec<StoredId>) -> Option<Self> {
        let mut slots_in_order: Vec<u32> = (0..by_slot.len() as u32).collect();
        slots_in_order.retain(|&slot| by_slot[slot as usize] != StoredId::NONE);
        slots_in_order.sort_unstable_by_key(|&slot| &by_slot[slot as usize]);
        let is_before = |&a: &u32, &b: &u32| by_slot[a as usize] < by_slot[b as usize];
        slots_in_order.is_sorted_by(is_before).then_some(Self {
            by_slot,
            slots_in_order,
        })
    }

    pub(crate) fn points(&self) -> usize {
        self.slots_in_order.len()
    }

    pub(crate) fn slot_of(&self, id: StoredId) -> Option<NodeId> {
        let id_in = |&slot: &u32| self.by_slot[slot as usize];
        let place = self.slots_in_order.binary_search_by_key(&id, id_in).ok()?;
        Some(NodeId(self.slots_in_order[place]))
    }
}
