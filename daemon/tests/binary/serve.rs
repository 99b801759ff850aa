//! `serve`: the port, the volume, the key file, the log and stopping.

use std::os::unix::fs::MetadataExt;

use rustix::process::Signal;

use crate::http::Connection;
use crate::support::{Sandbox, assert_contains, random_rows, succeeded};

#[track_caller]
fn assert_refused(sandbox: &Sandbox, arguments: &str, cause: &str) {
    let log = sandbox.try_serve(arguments).err().expect("it started");
    assert_contains(&log, cause);
}

#[test]
fn a_volume_opens_with_its_own_key_only() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve("");
    daemon.import("kept", &random_rows(1, 10, 4));
    daemon.stop();
    let mode = sandbox.path("home/volume.key").metadata().unwrap().mode();
    assert_eq!(mode & 0o777, 0o600);

    let volume = sandbox.read("home/volume");
    sandbox.write("wrong.key", [7; 32]);
    sandbox.write("malformed.key", "not a key");
    for (key, cause) in [
        ("wrong.key", "does not open this volume"),
        ("malformed.key", "64 hex digits"),
        ("missing.key", "does not exist"),
        ("tmp", "cannot read the key file"),
    ] {
        assert_refused(&sandbox, &format!("--key-file {key} --format"), cause);
    }
    assert!(sandbox.read("home/volume") == volume);
    assert!(!sandbox.path("missing.key").exists());

    // The same key as raw bytes opens it, and --format leaves a volume alone.
    let digits = sandbox.read("home/volume.key");
    sandbox.write("raw.key", hex::decode(digits.trim_ascii()).unwrap());
    let daemon = sandbox.serve("--key-file raw.key --format");
    succeeded(daemon.run("search kept imported.fbin"));
}

#[test]
fn a_volume_or_port_in_use_is_refused() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve("--volume first --key-file first.key");
    let volume = sandbox.read("first");

    assert_refused(&sandbox, "--volume first --key-file second.key", "in use");
    let same_port = format!("--volume second --listen {}", daemon.address);
    assert_refused(&sandbox, &same_port, "cannot listen");
    assert!(sandbox.read("first") == volume);
    for untouched in ["second", "second.key", "home"] {
        assert!(!sandbox.path(untouched).exists(), "{untouched}");
    }
}

#[test]
fn a_file_that_holds_something_else_needs_format() {
    let sandbox = Sandbox::new();
    sandbox.write("thesis", [b'x'; 32]);
    assert_refused(&sandbox, "--volume thesis", "--format");
    assert_refused(
        &sandbox,
        "--volume thesis --key-file thesis --format",
        "both",
    );
    assert_eq!(sandbox.read("thesis"), [b'x'; 32]);
    assert!(!sandbox.path("home/volume.key").exists());

    sandbox.serve("--volume thesis --format").stop();
    sandbox.serve("--volume thesis").stop();
}

#[test]
fn a_volume_whose_start_was_overwritten_is_not_formatted() {
    let sandbox = Sandbox::new();
    sandbox.serve("--volume v").stop();
    let mut volume = sandbox.read("v");
    volume[..512].fill(b'x');
    sandbox.write("v", &volume);
    assert_refused(&sandbox, "--volume v --format", "zero its first 4096 bytes");
    assert!(sandbox.read("v") == volume);

    volume[..4096].fill(0);
    sandbox.write("v", &volume);
    assert!(!sandbox.serve("--volume v").stop().contains("formatted"));
}

#[test]
fn a_signal_lets_a_request_in_flight_finish() {
    for signal in [Signal::TERM, Signal::INT] {
        let sandbox = Sandbox::new();
        let mut daemon = sandbox.serve("");
        daemon.import("c", &[vec![1.0]]);
        let mut idle = Connection::start(&daemon, "GET /readyz", &[]);
        assert_eq!(idle.reply().result(), true);

        let query = r#"{"query": [1]}"#;
        let target = "POST /collections/c/points/query";
        let mut in_flight = Connection::admitted(&daemon, target, query.len());
        daemon.signal(signal);
        in_flight.send(query);
        assert_eq!(in_flight.reply().result()["points"][0]["id"], 0);
        assert!(!daemon.wait().contains("did not finish"));
    }
}

#[test]
fn a_second_signal_does_not_wait_for_requests() {
    let sandbox = Sandbox::new();
    let mut daemon = sandbox.serve("");
    daemon.import("c", &[vec![1.0]]);
    let _stuck = Connection::admitted(&daemon, "POST /collections/c/points/query", 9);
    daemon.signal(Signal::INT);
    daemon.signal(Signal::INT);
    assert_contains(&daemon.wait_for_status(1), "second signal");
}
