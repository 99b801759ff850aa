//! `backup` and `restore`.

use std::os::unix::fs::MetadataExt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use serde_json::json;

use crate::collection::{Collection, numbered, point};
use crate::http::{Connection, request};
use crate::support::{Sandbox, failed, random_rows, succeeded};

#[test]
fn a_backup_amid_writes_restores_to_a_new_volume_as_of_one_moment() {
    const BATCH: usize = 10;
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve("--delta-limit 8KiB --resident-limit 0");
    daemon.import("telling-name", &random_rows(1, 50, 4));
    let c = Collection::create(&daemon, "c", "Euclid", 2);
    let written = AtomicUsize::new(0);
    let write = || {
        let first = written.load(Ordering::SeqCst);
        c.upsert((first..first + BATCH).map(|id| point(id, [id, 0])));
        written.store(first + BATCH, Ordering::SeqCst);
    };
    (0..40).for_each(|_| write());
    thread::scope(|scope| {
        let backup = scope.spawn(|| succeeded(daemon.run("backup b")));
        while !backup.is_finished() {
            write();
        }
    });
    assert_eq!(sandbox.path("b").metadata().unwrap().mode() & 0o777, 0o600);
    assert!(!String::from_utf8_lossy(&sandbox.read("b")).contains("telling-name"));

    let new = sandbox.serve("--volume new --key-file new.key");
    let report = succeeded(new.run("restore b --key-file home/volume.key"));
    assert_eq!(report, "restored 2 collections\n\"c\"\n\"telling-name\"\n");
    assert_eq!(Collection::named(&new, "telling-name").count(), 50);
    let restored = Collection::named(&new, "c");
    let points = restored.count();
    assert!(
        points >= 40 * BATCH && points.is_multiple_of(BATCH),
        "{points}"
    );
    let ids = json!(Vec::from_iter(0..points));
    assert_eq!(restored.retrieve(ids.clone()), c.retrieve(ids));
    restored.upsert([point(u64::MAX, [-1, 0])]);
    assert_eq!(restored.count(), points + 1);
}

#[test]
fn a_backup_replaces_only_a_backup() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve("");
    for precious in ["home/volume.key", "home/volume"] {
        let before = sandbox.read(precious);
        failed(
            daemon.run(&format!("backup {precious}")),
            1,
            "other than a backup",
        );
        assert!(sandbox.read(precious) == before);
    }
    let [first, second] = [(); 2].map(|()| {
        succeeded(daemon.run("backup nightly"));
        sandbox.read("nightly")
    });
    assert_ne!(first, second);
}

#[test]
fn a_restore_that_is_refused_adds_nothing() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve("");
    for name in ["a", "b"] {
        Collection::create(&daemon, name, "Dot", 512).upsert(numbered(0, &random_rows(2, 9, 512)));
    }
    Collection::named(&daemon, "b").compact();
    succeeded(daemon.run("backup whole"));
    assert_eq!(request(&daemon, "DELETE /collections/a", "").result(), true);
    failed(daemon.run("restore whole"), 1, "first drop \"b\"");
    assert_eq!(request(&daemon, "DELETE /collections/b", "").result(), true);

    let mut backup = sandbox.read("whole");
    sandbox.write("cut", &backup[..backup.len() - 1]);
    *backup.last_mut().unwrap() ^= 1;
    sandbox.write("changed", &backup);
    sandbox.write("empty", "");
    sandbox.write("wrong.key", [7; 32]);
    for (arguments, cause) in [
        ("cut", "cut off"),
        ("changed", "damaged"),
        ("empty", "not one that sottovec made"),
        ("missing", "cannot read \"missing\""),
        ("tmp", "cannot read \"tmp\""),
        ("whole --key-file wrong.key", "does not open this backup"),
        ("whole --key-file missing.key", "does not exist"),
    ] {
        failed(daemon.run(&format!("restore {arguments}")), 1, cause);
    }
    let mut bad_key = Connection::start(&daemon, "PUT /restore", &["sottovec-backup-key: 12"]);
    bad_key.reply().assert_refusal(400, "64 hex digits");
    let listed = request(&daemon, "GET /collections", "");
    assert_eq!(listed.result()["collections"], json!([]));

    succeeded(daemon.run("restore whole"));
    assert_eq!(Collection::named(&daemon, "a").count(), 9);
}

#[test]
fn transfers_whose_clients_have_gone_do_not_hold_up_a_stop() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve("");
    // A snapshot is padded to its class, so this is more than the sockets can buffer.
    daemon.import("c", &random_rows(3, 1, 4096));
    let unread = ["GET /backup", "GET /collections/c/export"].map(|target| {
        let mut connection = Connection::start(&daemon, target, &[]);
        assert_eq!(connection.reply().status, 200);
        connection
    });
    drop((unread, Connection::admitted(&daemon, "PUT /restore", 999)));
    let log = daemon.stop();
    assert!(!log.contains("WARN") && !log.contains("ERROR"), "{log}");
}
