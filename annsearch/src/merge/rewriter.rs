//! The last pass, which writes the new index.

use rayon::prelude::*;

use super::Slot;
use super::candidates::Pairs;
use super::linker::Linker;
use super::survey::Surveyed;
use crate::format::{HintRecord, TraversalBlock};
use crate::kernels::TILE_POINTS;

/// The last stage of a merge.
pub struct Rewriter {
    surveyed: Surveyed,
    pairs: Pairs,
    next_node: u32,
}

impl Rewriter {
    pub(super) fn new(surveyed: Surveyed, pairs: Pairs) -> Self {
        Self {
            surveyed,
            pairs,
            next_node: 0,
        }
    }

    /// Takes the next slots, and gives for each its hint record followed by its traversal block.
    /// An empty slot's are zeros.
    pub fn take(&mut self, slots: &[Slot<'_>]) -> Vec<u8> {
        let first_node = self.next_node;
        self.next_node += slots.len() as u32;
        let Surveyed { index, facts } = &self.surveyed;
        let layout = &index.model.layout;
        let record_bytes = layout.hint_record_bytes();
        let node_bytes = record_bytes + layout.traversal_block_bytes();
        let pruning_hints = self.fresh_pruning_hints(first_node, slots);

        let mut nodes = vec![0; slots.len() * node_bytes];
        let tasks = (nodes
            .par_chunks_mut(node_bytes)
            .zip(slots)
            .zip(&pruning_hints))
        .enumerate();
        tasks.for_each_init(
            || Linker::new(&self.surveyed, &self.pairs),
            |linker, (i, ((out, slot), fresh_pruning_hint))| {
                let (Some(vector), node) = (slot.vector, first_node + i as u32) else {
                    return;
                };
                let (edges, pruning_hint) = match slot.kept_point().map(|p| p.traversal_block) {
                    Some(block) => {
                        let old = TraversalBlock::read(&facts.old_layout, block);
                        let slots = facts.old_layout.capacity();
                        let edges = old.neighbours().filter(|&end| end < slots);
                        let stored = &block[facts.old_layout.neighbour_list_bytes()..];
                        (linker.relink(node, vector, edges), stored)
                    }
                    None => (linker.link(node, vector), &[][..]),
                };
                let (record, block) = out.split_at_mut(record_bytes);
                self.hint_record(node).write(record);
                let pruning_hint = fresh_pruning_hint.as_deref().unwrap_or(pruning_hint);
                TraversalBlock::write(layout, &edges, pruning_hint, block);
            },
        );
        nodes
    }

    /// For each slot whose point has no pruning hint by the model yet, that hint.
    fn fresh_pruning_hints(&self, first_node: u32, slots: &[Slot<'_>]) -> Vec<Option<Vec<u8>>> {
        let Surveyed { index, facts } = &self.surveyed;
        let vector_to_encode = |slot: &Slot<'_>| facts.is_retrained || !slot.is_kept;
        let (nodes, vectors): (Vec<_>, Vec<_>) = (first_node..)
            .zip(slots)
            .filter(|(_, slot)| vector_to_encode(slot))
            .filter_map(|(node, slot)| Some((node, slot.vector?)))
            .unzip();
        let tiles = nodes
            .par_chunks(TILE_POINTS)
            .zip(vectors.par_chunks(TILE_POINTS));
        let encoded: Vec<_> = tiles
            .map(|(nodes, vectors)| {
                let records = nodes.iter().map(|&node| self.hint_record(node));
                index.model.pruning_hints(vectors, records)
            })
            .collect();
        let hint_bytes = index.model.layout.pruning_record_bytes();
        let mut hints = vec![None; slots.len()];
        for (node, hint) in nodes
            .iter()
            .zip(encoded.iter().flat_map(|t| t.chunks(hint_bytes)))
        {
            hints[(node - first_node) as usize] = Some(hint.to_vec());
        }
        hints
    }

    fn hint_record(&self, node: u32) -> HintRecord<'_> {
        let index = &self.surveyed.index;
        let row = index.row_of(node).expect("every pass has the same slots");
        HintRecord {
            list: index.list_of(row) as u16,
            hint: index.rows.hint(row),
        }
    }
}
