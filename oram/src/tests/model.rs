//! An ORAM behaves as a plain array, in every shape.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rand::Rng;

use super::*;

fn check_against_an_array(shape: &Shape, sector_bytes: usize, seed: u64) {
    let mut rig = Rig::with(shape, sector_bytes, seed, |loader| {
        loader.tree.rng = StdRng::seed_from_u64(seed);
    });
    let block_bytes = shape.block_bytes;
    let mut model: Vec<_> = (0..shape.blocks)
        .map(|id| initial_block(id, block_bytes))
        .collect();
    let mut rng = StdRng::seed_from_u64(!seed);
    for _ in 0..30 {
        // A narrow range makes repeats within a batch; a long batch is split.
        let range = [3, 50, shape.blocks][rng.random_range(0..3)].min(shape.blocks);
        let values: Vec<Vec<u8>> = (0..rng.random_range(0..150))
            .map(|_| initial_block(rng.random(), block_bytes))
            .collect();
        let (mut accesses, mut expected) = (Vec::new(), Vec::new());
        for value in &values {
            let id = rng.random_range(0..range);
            let (access, found) = match rng.random_range(0..5) {
                0 => (Access::Padding, vec![0; block_bytes]),
                1 | 2 => (Access::Read(BlockId(id)), model[id as usize].clone()),
                _ => {
                    let old = std::mem::replace(&mut model[id as usize], value.clone());
                    (Access::Write(BlockId(id), value), old)
                }
            };
            accesses.push(access);
            expected.extend(found);
        }
        assert!(rig.try_access(&accesses).unwrap() == expected, "{shape}");
    }
    assert!(rig.read(0..shape.blocks) == model.concat(), "{shape}");
    assert_eq!(rig.disk.races(), 0, "{shape}");
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 60,
        rng_seed: RngSeed::Fixed(1),
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_tree_acts_as_an_array(
        blocks in 1..1_500_u32,
        block_bytes in prop::sample::select(&[1, 16, 256, 492, 700]),
        sector_bytes in prop::sample::select(&[512, 4096]),
        (subtrees, fanout, levels) in (1..6_u32, 2..5_u32, 1..4_usize),
        (z, a, s) in (1..60_u32, 1..40_u32, 1..50_u32),
        seed: u64,
    ) {
        let shape = Shape::new(blocks, block_bytes, tree(subtrees, fanout, levels, z, a, s));
        check_against_an_array(&shape, sector_bytes, seed);
    }
}

#[test]
fn planned_shapes_act_as_an_array() {
    let sizes = [
        (1, 8),
        (70, 5_000),
        (1_024, 1_553),
        (6_000, 200),
        (30_000, 24),
    ];
    for (seed, (blocks, block_bytes)) in (0..).zip(sizes) {
        let lean = Some(400 * (block_bytes as u64 + 4));
        for shape in [
            Shape::plan(blocks, block_bytes, None),
            Shape::plan(blocks, block_bytes, lean),
            Shape::paper(blocks, block_bytes),
        ] {
            check_against_an_array(&shape.unwrap(), [512, 4096][seed as usize % 2], seed);
        }
    }
}
