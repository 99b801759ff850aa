//! Power cuts, and a host that damages or rolls back the disk.

use sottovec_disk::{Fault, IoKind, PAGE_BYTES};

use super::*;

fn random_record(rng: &mut StdRng) -> Vec<u8> {
    let bytes = match rng.random_range(0..10) {
        0..3 => return POP.into(),
        3 => rng.random_range(0..150_000),
        _ => rng.random_range(0..6_000),
    };
    vec![rng.random(); bytes]
}

/// Writes until the power fails, and returns the record that was under way, if one was.
fn write_until_cut(database: &Database, model: &mut Stack, rng: &mut StdRng) -> Option<Vec<u8>> {
    let loaded = load(database, NAME).ok()?;
    loop {
        if rng.random_bool(0.15) {
            loaded.compact().ok()?;
        }
        let record = random_record(rng);
        match loaded.write(&record) {
            Ok(reply) => assert!(reply == model.apply(record)),
            Err(_) => return Some(record),
        }
    }
}

#[test]
fn acknowledged_records_and_their_heads_survive_power_cuts() {
    for seed in 0..40 {
        let (disk, mut rng) = (
            SimDisk::new(8 << 20, 512, seed),
            StdRng::seed_from_u64(seed),
        );
        let (device, mut model) = (disk.device(), Stack(Vec::new()));
        let mut database = create(&device);
        database.create_opaque(NAME, HEADER).unwrap();
        for _ in 0..10 {
            disk.inject(Fault::PowerCut, rng.random_range(0..120));
            let in_doubt = write_until_cut(&database, &mut model, &mut rng);
            assert!(!disk.is_powered(), "seed {seed}");
            let head = handle(&database, NAME).head();
            drop(database);
            disk.reboot();

            database = reopen(&device);
            let found = records(&database, NAME);
            if let Some(record) = in_doubt.filter(|_| found != model.0) {
                model.apply(record);
            }
            assert!(found == model.0, "seed {seed}");
            (head.iter()).for_each(|head| handle(&database, NAME).check_head(head).unwrap());
        }
    }
}

#[test]
fn after_a_failed_append_it_can_be_read_but_not_written() {
    let disk = disk();
    let database = create(&disk.device());
    fill(&database, NAME);
    disk.inject(Fault::Fail(IoKind::Write), 0);
    assert_refused(
        write(&database, NAME, b"lost"),
        ErrorKind::Internal,
        "cannot",
    );
    // The record may be on the disk, so not even an answer that changes nothing can be relied on.
    for record in [b"next", PING] {
        assert_refused(
            write(&database, NAME, record),
            ErrorKind::Internal,
            "restart",
        );
    }
    assert_eq!(records(&database, NAME), filling());
}

#[test]
fn a_cut_log_is_reported_without_a_load_and_after_a_snapshot() {
    let disk = disk();
    let database = create(&disk.device());
    fill(&database, NAME);
    let kept = handle(&database, NAME).head().unwrap();
    let older = disk.with_contents(|bytes| bytes.to_vec());
    write(&database, NAME, b"cut off").unwrap();
    let (lost, catalogue) = (handle(&database, NAME).head().unwrap(), database.head());
    drop(database);

    disk.with_contents(|bytes| bytes.copy_from_slice(&older));
    for _ in 0..3 {
        let database = reopen(&disk.device());
        database.check_head(&catalogue).unwrap();
        let collection = database.find(NAME).unwrap();
        assert_refused(collection.check_head(&lost), ErrorKind::RolledBack, "took");
        collection.check_head(&kept).unwrap();
        write(&database, NAME, b"more").unwrap();
        load(&database, NAME).unwrap().compact().unwrap();
    }
}

#[test]
fn a_damaged_page_fails_one_collection_which_can_be_dropped() {
    let (disk, names) = (SimDisk::new(1 << 20, 4096, 1), ["first", "second"]);
    let database = create(&disk.device());
    names.iter().for_each(|name| fill(&database, name));
    drop(database);
    let (pristine, mut failures) = (disk.with_contents(|bytes| bytes.to_vec()), [0; 3]);

    let used = (pristine.chunks(PAGE_BYTES).enumerate()).filter(|(_, page)| page[8..16] != [0; 8]);
    for (page, _) in used.skip(2) {
        disk.with_contents(|bytes| {
            bytes.copy_from_slice(&pristine);
            bytes[page * PAGE_BYTES + 8] ^= 1;
        });
        let (database, mut failed) = (reopen(&disk.device()), 0);
        for name in database.names() {
            match load(&database, &name) {
                Ok(loaded) => assert_eq!(loaded.read().0, filling()),
                damaged => {
                    assert_refused(damaged, ErrorKind::Internal, "damaged");
                    assert!(database.drop_collection(&name).unwrap());
                    failed += 1;
                }
            }
        }
        failures[failed] += 1;
    }
    // Each has a manifest, two pages of snapshot, a mark and nine records.
    assert_eq!(failures[1..], [2 * 13, 0]);
}
