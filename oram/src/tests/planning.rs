//! The planner's shapes, and its bound on the queues.

use super::*;
use crate::bins::BinPlan;

#[test]
fn the_paper_profile_has_the_papers_parameters() {
    let shape = Shape::paper(1_000_000, 256).unwrap();
    assert_eq!(
        shape.to_string(),
        "P = 1, 5 disk levels, d = 8, Z = 285/285, A = 70, S = 97"
    );
}

#[test]
fn plans_keep_within_their_memory_and_deepen_when_it_is_short() {
    let (blocks, entry_bytes) = (1_000_000, 260);
    let mut depths = Vec::new();
    for queue_blocks in [40_000, 10_000, 2_000, 500] {
        let shape = Shape::plan(blocks, 256, Some(queue_blocks * entry_bytes)).unwrap();
        assert!(shape.queue_bytes() <= queue_blocks * entry_bytes, "{shape}");
        assert!(shape.disk_bytes() < 3 * 256 * u64::from(blocks), "{shape}");
        depths.push(shape.levels.len());
    }
    assert!(
        depths[0] == 1 && depths[3] > 2 && depths.is_sorted(),
        "{depths:?}"
    );
    let refusal = Shape::plan(blocks, 256, Some(20 * entry_bytes));
    assert!(matches!(refusal, Err(OramError::TooLittleMemory(_))));
}

#[test]
fn every_size_has_a_default_shape() {
    for blocks in [1, 2, 513, 1_024, 1_280, 12_345, 20_000_000, u32::MAX] {
        for block_bytes in [1, 200, 3_089, 16_401, 70_000] {
            for shape in [
                Shape::plan(blocks, block_bytes, None),
                Shape::paper(blocks, block_bytes),
            ] {
                let shape = shape.unwrap();
                let slots = shape
                    .levels
                    .iter()
                    .map(|l| u64::from(l.buckets) * l.capacity as u64);
                assert!(slots.sum::<u64>() >= blocks.into(), "{shape}");
            }
        }
    }
    assert!(Shape::plan(0, 8, None).is_err() && Shape::paper(8, 0).is_err());
}

/// A sweep never finds a block in memory, which is the worst case. The bound is checked at a
/// chance that a test can see, and must not be much too large either.
#[test]
fn a_simulation_stays_within_the_queue_bound() {
    const BITS: u32 = 8;
    let blocks = 20_000;
    let shapes = [
        Shape::plan(blocks, 1, Some(5 * 2_000)).unwrap(),
        Shape::paper(blocks, 1).unwrap(),
        // Buckets of barely their mean load, so that overflow is much of the queues.
        Shape::new(blocks, 1, tree(200, 2, 1, 100, 10, 25)),
        Shape::new(blocks, 1, tree(100, 4, 2, 52, 34, 60)),
    ];
    for shape in shapes {
        let mut rig = Rig::new(&shape, 7);
        let sizes: Vec<u64> = (0..4_000)
            .map(|batch| {
                rig.read((0..40).map(|i| (batch * 40 + i) % blocks));
                rig.recorder.take();
                rig.oram.tree.queues.in_use().into()
            })
            .collect();
        let bound = shape.parameters.queue_bound(blocks, BITS);
        let over = sizes.iter().filter(|&&size| size > bound).count();
        assert!(
            over <= sizes.len() >> BITS,
            "{shape}: {over} samples above {bound}"
        );
        if shape.parameters.subtrees > 1 {
            let peak = *sizes.iter().max().unwrap();
            assert!(bound < 2 * peak, "{shape}: peak {peak}, bound {bound}");
        }
    }
}

#[test]
fn the_load_needs_little_memory_and_padding() {
    for (blocks, block_bytes, percent) in [(1_000_000, 529, 3), (20_000_000, 3_089, 1)] {
        let shape = Shape::plan(blocks, block_bytes, None).unwrap();
        let plan = BinPlan::new(&shape);
        assert!(plan.pool_cells < blocks / 100 * percent, "{plan:?}");
        let data_bytes = u64::from(blocks) * shape.entry_bytes() as u64;
        assert!(plan.disk_bytes() < data_bytes / 100 * 120, "{plan:?}");
    }
}
