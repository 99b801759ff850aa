//! What the host learns by interfering: the outcome never depends on which slots are real.

use std::ops::Range;

use sottovec_disk::Fault;

use super::*;

/// One bucket of 12 blocks and 12 dummies, evicted every 8 accesses.
fn one_bucket() -> Shape {
    Shape::new(12, SECTOR_BLOCK_BYTES, tree(1, 2, 1, 12, 8, 12))
}

fn slot_range(rig: &Rig, slots: Range<usize>) -> Range<usize> {
    rig.base as usize + slots.start * 512..rig.base as usize + slots.end * 512
}

#[test]
fn a_damaged_slot_fails_when_it_is_read_or_evicted_real_or_not() {
    let (mut when_read, mut when_evicted) = (0, 0);
    for slot in 0..24 {
        let mut rig = Rig::new(&one_bucket(), 1);
        let place = slot_range(&rig, slot..slot + 1);
        rig.disk.with_contents(|bytes| bytes[place][slot * 21] ^= 1);
        for access in 1.. {
            let outcome = rig.pad(1);
            let was_read = rig.seen().contains(&Seen::SlotRead { bucket: 0, slot });
            if was_read || access == 8 {
                assert!(matches!(outcome, Err(OramError::Tampered)), "slot {slot}");
                *if was_read {
                    &mut when_read
                } else {
                    &mut when_evicted
                } += 1;
                break;
            }
            outcome.unwrap();
        }
    }
    assert_eq!((when_read, when_evicted), (8, 16));
}

#[test]
fn moved_and_replayed_slots_are_refused() {
    let refused = |rig: &mut Rig| matches!(rig.pad(1), Err(OramError::Tampered));

    let mut rig = Rig::new(&one_bucket(), 2);
    let bucket = slot_range(&rig, 0..24);
    rig.disk
        .with_contents(|bytes| bytes[bucket.clone()].rotate_left(512));
    assert!(refused(&mut rig), "another slot");

    let mut rig = Rig::new(
        &Shape::new(12, SECTOR_BLOCK_BYTES, tree(2, 2, 1, 12, 8, 12)),
        2,
    );
    let both = slot_range(&rig, 0..48);
    rig.disk
        .with_contents(|bytes| bytes[both].rotate_left(24 * 512));
    assert!(refused(&mut rig), "another bucket");

    let mut rig = Rig::new(&one_bucket(), 2);
    let old = rig
        .disk
        .with_contents(|bytes| bytes[bucket.clone()].to_vec());
    rig.pad(8).unwrap();
    rig.pad(1).unwrap();
    rig.disk
        .with_contents(|bytes| bytes[bucket].copy_from_slice(&old));
    assert!(refused(&mut rig), "an older version");
}

#[test]
fn a_damaged_bin_fails_the_load() {
    let shape = Shape::plan(3_000, 700, None).unwrap();
    let disk = SimDisk::new(16 << 20, 512, 3);
    let volume = Volume::format(disk.device(), &VolumeKey::generate()).unwrap();
    let mut loader = Loader::new(shape.clone(), &volume).unwrap();
    (0..3_000).for_each(|id| loader.push(&initial_block(id, 700)).unwrap());
    disk.with_contents(|bytes| {
        bytes
            .iter_mut()
            .step_by(100_000)
            .for_each(|byte| *byte ^= 1)
    });
    assert!(matches!(loader.finish(|_| {}), Err(OramError::Tampered)));
}

/// The simulated disk ends a read only when it is waited for, like a host that delays it.
#[test]
fn a_batch_waits_for_all_its_reads() {
    for shape in cramped_shapes() {
        let mut rig = Rig::new(&shape, 4);
        let mut overlapped = 0;
        for id in 0..200 {
            let batch = [
                Access::Read(BlockId(id)),
                Access::Padding,
                Access::Read(BlockId(0)),
            ];
            rig.try_access(&batch).unwrap();
            for event in rig.disk.in_flight() {
                assert!(
                    !matches!(rig.interpret(event), Seen::SlotRead { .. }),
                    "{shape}"
                );
                overlapped += 1;
            }
        }
        assert!(overlapped > 0, "evictions should go on between batches");
    }
}

#[test]
fn any_failed_io_ends_the_oram_for_good() {
    let [_, _, shape] = cramped_shapes();
    let faults = (0..60)
        .map(|n| (IoKind::Read, n))
        .chain((0..9).map(|n| (IoKind::Write, n)));
    for (kind, after) in faults {
        let mut rig = Rig::new(&shape, after);
        rig.disk.inject(Fault::Fail(kind), after);
        let batch = [
            Access::Padding,
            Access::Read(BlockId(5)),
            Access::Read(BlockId(6)),
        ];
        let failure = (0..30).find_map(|_| rig.try_access(&batch).err());
        assert!(
            matches!(failure, Some(OramError::Disk(_))),
            "{kind:?} {after}"
        );

        rig.recorder.take();
        assert!(matches!(rig.try_access(&batch), Err(OramError::Discarded)));
        assert_eq!(rig.recorder.take(), []);
    }
}
