//! Tenants: their keys, and what each can see.

use std::fs::File;

use serde_json::{Value, json};

use crate::http::{Connection, request, request_as};
use crate::support::{ADMIN_KEY, Daemon, Sandbox, assert_contains, failed, random_rows, succeeded};

pub(crate) const SETTINGS: &str = r#"{"vectors": {"size": 1, "distance": "Dot"}}"#;

/// Returns the new tenant's key.
pub(crate) fn add(daemon: &Daemon, arguments: &str) -> String {
    let printed = succeeded(daemon.run_as(ADMIN_KEY, &format!("tenant add {arguments}")));
    printed.strip_suffix('\n').unwrap().to_owned()
}

/// Makes the collection, with one point whose payload is `note`. Returns the write's number.
fn store(daemon: &Daemon, key: &str, collection: &str, note: &str) -> Value {
    let path = format!("PUT /collections/{collection}");
    request_as(daemon, key, &path, SETTINGS).result();
    let points = json!({"points": [{"id": 1, "vector": [1], "payload": {"note": note}}]});
    let reply = request_as(daemon, key, &format!("{path}/points"), points.to_string());
    reply.result()["operation_id"].clone()
}

fn note(daemon: &Daemon, key: &str, collection: &str) -> Value {
    let target = format!("POST /collections/{collection}/points");
    request_as(daemon, key, &target, r#"{"ids": [1]}"#).result()[0]["payload"]["note"].clone()
}

fn names(daemon: &Daemon, key: &str) -> Vec<Value> {
    let reply = request_as(daemon, key, "GET /collections", "");
    let listed = reply.result()["collections"].as_array().unwrap();
    listed.iter().map(|entry| entry["name"].clone()).collect()
}

#[track_caller]
fn assert_unknown(daemon: &Daemon, key: &str) {
    request_as(daemon, key, "GET /collections", "").assert_refusal(401, "wrong");
}

#[test]
fn each_key_reaches_its_own_collections_and_no_others() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with_keys("");
    let (ann, bob) = (add(&daemon, "ann"), add(&daemon, "bob"));
    let owners = [("ann", &ann[..]), ("bob", &bob), ("admin", ADMIN_KEY)];
    for (owner, key) in owners {
        assert_eq!(store(&daemon, key, "common", owner), 0);
        assert_eq!(store(&daemon, key, owner, owner), 1);
    }
    for key in [&bob, ADMIN_KEY] {
        for target in ["GET /collections/ann", "GET /collections/ann/export"] {
            assert_eq!(request_as(&daemon, key, target, "").status, 404);
        }
        let dropped = request_as(&daemon, key, "DELETE /collections/ann", "");
        assert_eq!(dropped.result(), false);
    }
    let check = |daemon: &Daemon| {
        for (owner, key) in owners {
            assert_eq!(names(daemon, key), [owner, "common"]);
            assert_eq!(note(daemon, key, "common"), owner);
        }
    };
    check(&daemon);
    daemon.kill();
    let daemon = sandbox.serve_with_keys("");
    daemon.wait_until_ready();
    check(&daemon);

    let changed = if ann.ends_with('0') { "1" } else { "0" };
    let shorter = &ann[..ann.len() - 1];
    assert_unknown(&daemon, shorter);
    assert_unknown(&daemon, &format!("{shorter}{changed}"));
}

#[test]
fn an_import_in_progress_shows_to_its_own_tenant_only() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with_keys("");
    let (ann, bob) = (add(&daemon, "ann"), add(&daemon, "bob"));
    let key = format!("api-key: {ann}");
    let target = "PUT /collections/c/import?points=1&dimension=1";
    let headers = [&key, "content-length: 4", "expect: 100-continue"];
    let mut import = Connection::start(&daemon, target, &headers);
    assert_eq!(import.reply().status, 100);

    let progress = |key| request_as(&daemon, key, "GET /collections/c/import", "").status;
    assert_eq!([&ann, &bob, ADMIN_KEY].map(progress), [200, 404, 404]);
    // Neither the name nor the right to import is taken.
    request_as(&daemon, &bob, target, 1f32.to_le_bytes()).result();
    import.send(1f32.to_le_bytes());
    import.reply().result();
}

#[test]
fn a_tenant_cannot_do_what_is_the_admins() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with_keys("");
    let ann = add(&daemon, "ann");
    for target in [
        "GET /tenants",
        "PUT /tenants/eve",
        "DELETE /tenants/ann",
        "DELETE /tenants/nobody",
        "GET /metrics",
        "GET /backup",
        "PUT /restore",
    ] {
        request_as(&daemon, &ann, target, "{}").assert_refusal(403, "admin's key");
    }
    let rotation = daemon.run_as(ADMIN_KEY, "tenant rotate");
    failed(rotation, 1, "a tenant's own key");
}

#[test]
fn tenants_are_added_listed_and_removed() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with_keys("");
    let run = |arguments| daemon.run_as(ADMIN_KEY, arguments);
    let bob = add(&daemon, "bob --space 64MiB --rate 50");
    let ann = add(&daemon, "ann");
    failed(run("tenant add ann"), 1, "already exists");
    failed(run("tenant add eve --rate 0"), 2, "--rate");
    let quota = r#"{"requests_per_second": 0}"#;
    request_as(&daemon, ADMIN_KEY, "PUT /tenants/eve", quota).assert_refusal(422, "at least one");

    let listed = succeeded(run("tenant list"));
    let rows = listed.lines().skip(1);
    let rows: Vec<Vec<_>> = rows.map(|row| row.split_whitespace().collect()).collect();
    assert_eq!(rows.len(), 2);
    assert_eq!(rows[0][3..], ["4.0", "GiB", "1000/s", "ann"]);
    assert_eq!(rows[1][3..], ["64.0", "MiB", "50/s", "bob"]);

    store(&daemon, &ann, "c", "ann");
    store(&daemon, &bob, "c", "bob");
    succeeded(run("tenant remove bob"));
    failed(run("tenant remove bob"), 1, "bob");
    let new_bob = add(&daemon, "bob");
    let check = |daemon: &Daemon| {
        assert_unknown(daemon, &bob);
        assert!(names(daemon, &new_bob).is_empty());
        assert_eq!(note(daemon, &ann, "c"), "ann");
    };
    check(&daemon);
    daemon.kill();
    check(&sandbox.serve_with_keys(""));
}

#[test]
fn rotation_voids_the_old_key_and_keeps_the_data() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with_keys("");
    let old = add(&daemon, "ann");
    store(&daemon, &old, "logged", "kept");
    sandbox.write_fbin("rows.fbin", &random_rows(1, 300, 8));
    succeeded(daemon.run_as(&old, "import merged rows.fbin"));
    let hits = |daemon: &Daemon, key: &str| {
        let printed = succeeded(daemon.run_as(key, "search merged rows.fbin --json"));
        printed.rsplit_once(r#"{"queries""#).unwrap().0.to_owned()
    };
    let before = hits(&daemon, &old);

    let printed = succeeded(daemon.run_as(&old, "tenant rotate"));
    let new = printed.strip_suffix('\n').unwrap();
    failed(daemon.run_as(&old, "tenant rotate"), 1, "wrong");
    let check = |daemon: &Daemon| {
        assert_unknown(daemon, &old);
        assert_eq!(note(daemon, new, "logged"), "kept");
        assert_eq!(hits(daemon, new), before);
    };
    check(&daemon);
    daemon.kill();
    check(&sandbox.serve_with_keys(""));
}

#[test]
fn a_key_that_cannot_be_printed_or_is_another_tenants_is_not_rotated_to() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with_keys("");
    let (ann, bob) = (add(&daemon, "ann"), add(&daemon, "bob"));
    store(&daemon, &ann, "c", "ann");
    store(&daemon, &bob, "c", "bob");

    let mut command = daemon.command("tenant rotate");
    let full = File::options().write(true).open("/dev/full").unwrap();
    command.env("SOTTOVEC_API_KEY", &ann).stdout(full);
    failed(command.output().unwrap(), 1, "the old one still holds");
    for key in [&bob, "password"] {
        let body = json!({"api_key": key}).to_string();
        let status = request_as(&daemon, &ann, "PUT /tenant/key", body).status;
        assert!((400..500).contains(&status), "{status}");
    }
    assert_eq!(note(&daemon, &ann, "c"), "ann");
    assert_eq!(note(&daemon, &bob, "c"), "bob");
}

#[test]
fn tenants_need_a_daemon_that_asks_for_keys() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with_keys("");
    add(&daemon, "ann");
    succeeded(daemon.run_as(ADMIN_KEY, "backup all.backup"));
    daemon.stop();
    let log = sandbox.try_serve("").err().expect("it started");
    assert_contains(&log, "SOTTOVEC_ADMIN_KEY");

    let daemon = sandbox.serve("--volume other");
    request(&daemon, "PUT /tenants/bob", "").assert_refusal(403, "SOTTOVEC_ADMIN_KEY");
}

#[test]
fn a_backup_carries_the_tenants_under_their_own_keys() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with_keys("--volume old --key-file old.key");
    let (awake, asleep) = (add(&daemon, "awake"), add(&daemon, "asleep"));
    store(&daemon, &asleep, "c", "asleep");
    daemon.stop();
    let daemon = sandbox.serve_with_keys("--volume old --key-file old.key");
    store(&daemon, &awake, "c", "awake");
    succeeded(daemon.run_as(ADMIN_KEY, "backup all.backup"));

    let daemon = sandbox.serve_with_keys("--volume new --key-file new.key");
    let printed = succeeded(daemon.run_as(ADMIN_KEY, "restore all.backup --key-file old.key"));
    assert!(!printed.contains(r#""c""#) && names(&daemon, ADMIN_KEY).is_empty());
    assert_eq!(note(&daemon, &awake, "c"), "awake");
    assert_eq!(note(&daemon, &asleep, "c"), "asleep");
}
