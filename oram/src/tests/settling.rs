//! Settling, as a thread does before it exits.

use sottovec_disk::Fault;

use super::*;

#[test]
fn settling_ends_all_io_and_changes_none() {
    for shape in cramped_shapes() {
        let run = |settles: bool| {
            let mut rig = Rig::new(&shape, 1);
            for id in 0..200 {
                assert!(rig.read([id]) == initial_block(id, shape.block_bytes));
                if settles {
                    rig.oram.settle();
                    assert!(rig.disk.in_flight().is_empty());
                }
            }
            rig.seen()
        };
        assert!(run(true) == run(false));
    }
}

#[test]
fn the_next_access_reports_what_failed_while_settling() {
    let mut rig = Rig::new(&cramped_shapes()[0], 1);
    while !(rig.disk.in_flight().iter()).any(|event| event.kind == IoKind::Write) {
        rig.pad(1).unwrap();
    }
    rig.disk.inject(Fault::Fail(IoKind::Write), 0);
    rig.oram.settle();
    assert!(matches!(rig.pad(1), Err(OramError::Disk(_))));
    assert!(matches!(rig.pad(1), Err(OramError::Discarded)));
}
