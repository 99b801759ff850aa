//! What the host learns by watching. Every mistake that these catch still returns right answers.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::*;

/// Runs mixed batches, and calls `check` with the slots that each bucket served between writes.
fn for_each_bucket_lifetime(shape: &Shape, mut check: impl FnMut(&[usize])) -> Rig {
    let mut rig = Rig::new(shape, 1);
    for round in 0..300 {
        rig.read((0..20).map(|i| (round * 7 + i * i) % shape.blocks));
        rig.pad(round as usize % 70).unwrap();
    }
    let mut reads: HashMap<u32, Vec<usize>> = HashMap::new();
    for seen in rig.seen() {
        match seen {
            Seen::SlotRead { bucket, slot } => reads.entry(bucket).or_default().push(slot),
            Seen::BucketWrite(bucket) => check(&reads.remove(&bucket).unwrap_or_default()),
            Seen::BucketRead(_) => {}
        }
    }
    rig
}

fn slot_reads(seen: &[Seen]) -> impl Iterator<Item = (u32, usize)> {
    seen.iter().filter_map(|seen| match *seen {
        Seen::SlotRead { bucket, slot } => Some((bucket, slot)),
        _ => None,
    })
}

/// If dummy reads went uncounted, the time of a reshuffle would show how many reads were real.
#[test]
fn a_bucket_serves_at_most_s_reads_real_or_not() {
    for shape in cramped_shapes() {
        let mut most = 0;
        for_each_bucket_lifetime(&shape, |slots| most = most.max(slots.len()));
        assert_eq!(most, shape.parameters.dummy_slots as usize, "{shape}");
    }
}

#[test]
fn no_slot_is_read_twice_between_writes() {
    for shape in cramped_shapes() {
        for_each_bucket_lifetime(&shape, |slots| {
            assert_eq!(
                slots.iter().collect::<HashSet<_>>().len(),
                slots.len(),
                "{shape}"
            );
        });
    }
}

#[test]
fn no_bucket_is_read_while_it_is_written() {
    for shape in cramped_shapes() {
        assert_eq!(
            for_each_bucket_lifetime(&shape, |_| {}).disk.races(),
            0,
            "{shape}"
        );
    }
}

#[test]
fn real_and_dummy_reads_fall_evenly_on_a_buckets_slots() {
    let shape = Shape::new(400, SECTOR_BLOCK_BYTES, tree(16, 2, 1, 32, 4, 12));
    for real in [false, true] {
        let mut rig = Rig::new(&shape, 2);
        for start in (0..4_000).step_by(8) {
            let access = |id: u32| {
                if real {
                    Access::Read(BlockId(id % 400))
                } else {
                    Access::Padding
                }
            };
            rig.try_access(&(start..start + 8).map(access).collect::<Vec<_>>())
                .unwrap();
        }
        let mut counts = vec![0; shape.levels[0].slots];
        slot_reads(&rig.seen()).for_each(|(_, slot)| counts[slot] += 1);
        assert_uniform(&counts, "slots");
    }
}

/// A block that has reached the disk again is under a path that was evicted lately. Only the
/// assigned paths of the blocks that are still in memory even that out.
#[test]
fn a_repeated_query_reads_evenly_around_the_eviction_pointer() {
    let subtrees = 20;
    let shape = Shape::new(400, SECTOR_BLOCK_BYTES, tree(subtrees, 2, 1, 30, 4, 40));
    let mut rig = Rig::new(&shape, 3);
    for _ in 0..300 {
        (0..6).for_each(|round| drop(rig.read(round * 4..round * 4 + 4)));
    }
    let (mut pointer, mut by_age, mut by_place) = (0, [0; 20], [0; 20]);
    for seen in rig.seen() {
        match seen {
            Seen::BucketWrite(bucket) => pointer = bucket,
            Seen::SlotRead { bucket, .. } => {
                by_age[((pointer + subtrees - bucket) % subtrees) as usize] += 1;
                by_place[bucket as usize] += 1;
            }
            Seen::BucketRead(_) => {}
        }
    }
    assert_uniform(&by_place, "buckets");
    assert_uniform(&by_age, "ages of buckets");
}

#[test]
fn a_repeat_takes_a_path_of_its_own() {
    let shape = Shape::new(400, SECTOR_BLOCK_BYTES, tree(16, 2, 1, 32, 4, 40));
    let mut rig = Rig::new(&shape, 4);
    (0..500).for_each(|_| drop(rig.read([9, 9])));
    let buckets: Vec<u32> = slot_reads(&rig.seen()).map(|(bucket, _)| bucket).collect();
    let mut steps = [0; 16];
    buckets
        .windows(2)
        .for_each(|pair| steps[((16 + pair[1] - pair[0]) % 16) as usize] += 1);
    assert_uniform(&steps, "steps between paths");
}

/// A real access cannot change its path, so neither may padding.
#[test]
fn the_access_that_causes_a_reshuffle_reads_the_reshuffled_bucket() {
    // Evictions never come due, so every write is a reshuffle.
    let shape = Shape::new(400, SECTOR_BLOCK_BYTES, tree(16, 2, 1, 32, 10_000, 3));
    let mut rig = Rig::new(&shape, 5);
    rig.pad(500).unwrap();
    let seen = rig.seen();
    let mut reshuffles = 0;
    for (index, event) in seen.iter().enumerate() {
        if let Seen::BucketWrite(bucket) = *event {
            assert_eq!(slot_reads(&seen[index..]).next().unwrap().0, bucket);
            reshuffles += 1;
        }
    }
    assert!(reshuffles > 100);
}

#[test]
fn evictions_follow_the_access_count_however_full_the_queues_are() {
    // So many dummies that no bucket is reshuffled early.
    let shape = Shape::new(600, SECTOR_BLOCK_BYTES, tree(3, 3, 2, 80, 10, 90));
    let schedule = |access: fn(u32) -> Access<'static>| {
        let mut rig = Rig::new(&shape, 6);
        for start in (0..900).step_by(12) {
            rig.try_access(&(start..start + 12).map(access).collect::<Vec<_>>())
                .unwrap();
        }
        let whole_buckets = |seen| Some(seen).filter(|s| !matches!(s, Seen::SlotRead { .. }));
        rig.seen()
            .into_iter()
            .map(whole_buckets)
            .collect::<Vec<_>>()
    };
    let empty = schedule(|_| Access::Padding);
    assert_eq!(empty, schedule(|n| Access::Read(BlockId(n % 600))));
    assert_eq!(
        empty,
        schedule(|_| Access::Write(BlockId(1), &[7; SECTOR_BLOCK_BYTES]))
    );

    let leaves = empty.iter().filter_map(|seen| match *seen {
        Some(Seen::BucketWrite(bucket)) => bucket.checked_sub(3),
        _ => None,
    });
    let expected = [0, 3, 6, 1, 4, 7, 2, 5, 8].repeat(10);
    assert_eq!(leaves.collect::<Vec<_>>(), expected);
}

#[test]
fn leaves_are_evicted_in_reverse_lexicographic_order() {
    let shape = Shape::new(10, 1, tree(1, 2, 4, 4, 1, 1));
    let order: Vec<u32> = (0..9).map(|n| shape.eviction_leaf(n).0).collect();
    assert_eq!(order, [0, 4, 2, 6, 1, 5, 3, 7, 0]);
}

#[test]
fn two_loads_of_the_same_blocks_share_no_positions_and_no_ciphertext() {
    let [shape, ..] = cramped_shapes();
    let run = || {
        let mut rig = Rig::with(&shape, 512, 0, |_| {});
        let tree = rig.base as usize..(rig.base + shape.disk_bytes()) as usize;
        let sectors: HashSet<Vec<u8>> = rig.disk.with_contents(|bytes| {
            bytes[tree]
                .chunks(512)
                .filter(|s| *s != [0; 512])
                .map(Vec::from)
                .collect()
        });
        assert_eq!(
            sectors.len(),
            16 * shape.levels[0].slots,
            "a ciphertext repeats"
        );
        rig.read(0..100);
        (slot_reads(&rig.seen()).collect::<Vec<_>>(), sectors)
    };
    let ((reads, sectors), (other_reads, other_sectors)) = (run(), run());
    assert!(sectors.is_disjoint(&other_sectors));
    // About 6 of 100 buckets agree by chance.
    let same_bucket = reads.iter().zip(&other_reads).filter(|(a, b)| a.0 == b.0);
    assert!(same_bucket.count() < 30);
}

#[test]
fn the_load_looks_the_same_wherever_blocks_go() {
    for shape in [Shape::plan(9_000, 700, None), Shape::paper(9_000, 700)] {
        let shape = shape.unwrap();
        let rig = Rig::new(&shape, 1);
        let outside_tree = |event: &&IoEvent| event.offset >= rig.base + shape.disk_bytes();
        let chunks: Vec<_> = rig.load_trace.iter().filter(outside_tree).collect();
        assert!(chunks.len() > 50 && chunks.iter().all(|c| c.bytes == chunks[0].bytes));
        assert_eq!(rig.load_trace, Rig::new(&shape, 2).load_trace);

        let plaintext = initial_block(4_321, 12);
        let readable = rig
            .disk
            .with_contents(|bytes| bytes.windows(12).any(|w| w == plaintext));
        assert!(!readable);
    }
}

#[test]
fn no_key_seals_more_than_its_share() {
    let [_, shape, _] = cramped_shapes();
    let limit = 10 * shape.levels[0].bucket_bytes as u64;
    let mut rig = Rig::with(&shape, 512, 8, |loader| {
        assert!(loader.tree.keyring.bytes_per_key <= 1 << 36);
        loader.tree.keyring.bytes_per_key = limit;
    });
    // The keys are kept alive so that their addresses tell them apart.
    let (mut keys, mut sealed) = (Vec::new(), HashMap::new());
    for id in 0..400 {
        assert_eq!(rig.read([id]), initial_block(id, shape.block_bytes));
        for seen in rig.seen() {
            if let Seen::BucketWrite(bucket) = seen {
                let key = rig.oram.tree.buckets[bucket as usize].key.clone();
                *sealed.entry(Arc::as_ptr(&key)).or_insert(0) +=
                    shape.levels[0].bucket_bytes as u64;
                keys.push(key);
            }
        }
    }
    // A bucket that is written twice in one access is counted under its later key.
    let slack = shape.levels[0].bucket_bytes as u64 * 2;
    assert!(sealed.len() > 5 && sealed.values().all(|&bytes| bytes <= limit + slack));
}
