//! The client decides which backend a name has. A daemon that says otherwise is sent nothing.

use std::fs::{self, File};
use std::net::TcpListener;
use std::time::{Duration, SystemTime};

use serde_json::Value;
use sottovec_client::ClientError;
use sottovec_client::api::{Backend, Query};

use super::{client, key_folder, live_keys, options, point};
use crate::http::{request, request_as};
use crate::support::{
    ADMIN_KEY, Daemon, Sandbox, block_on, failed, json_lines, random_rows, succeeded,
};
use crate::tenants::add;

const NOT_PINNED: &str = "not the one pinned here";
const SETTINGS: &str = r#"{"vectors": {"size": 2, "distance": "Dot"}}"#;

fn first_hit(output: std::process::Output) -> Value {
    json_lines(&succeeded(output))[0]["ids"][0].clone()
}

#[test]
fn a_daemon_that_swaps_in_an_oblivious_collection_gets_no_point_and_no_query() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve("");
    let client = client(&sandbox, &daemon);
    block_on(async {
        client
            .create_collection("notes", 2, &options(Backend::Emvp))
            .await
            .unwrap();
        request(&daemon, "DELETE /collections/notes", "").result();
        request(&daemon, "PUT /collections/notes", SETTINGS).result();

        let upserted = client.upsert("notes", &[point(1, &[1.0, 2.0], 0)]).await;
        assert!(matches!(upserted, Err(ClientError::NotPinned)));
        assert!(
            client
                .query("notes", &Query::new(vec![1.0, 2.0], 1))
                .await
                .is_err()
        );
        assert_eq!(daemon.client().count("notes").await.unwrap(), 0);
    });
    let metrics = String::from_utf8(request(&daemon, "GET /metrics", "").body).unwrap();
    assert!(metrics.contains("/points/count"), "{metrics}");
    assert!(!metrics.contains("/points/query"), "{metrics}");
}

#[test]
fn a_name_that_was_dropped_or_could_not_be_made_does_not_fall_back_to_the_clear() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve("");
    let (client, options) = (client(&sandbox, &daemon), options(Backend::Sealed));
    block_on(async {
        client
            .create_collection("dropped", 2, &options)
            .await
            .unwrap();
        client.drop_collection("dropped").await.unwrap();
        for name in ["dropped", "taken"] {
            request(&daemon, &format!("PUT /collections/{name}"), SETTINGS).result();
            let created = client.create_collection(name, 2, &options).await;
            assert!(matches!(created, Err(ClientError::Exists)));
            let upserted = client.upsert(name, &[point(1, &[1.0, 2.0], 0)]).await;
            assert!(matches!(upserted, Err(ClientError::NotPinned)));
        }
    });
    // An import stops at the error, so the name stays as it was.
    daemon.import("notes", &random_rows(0, 1, 2));
    failed(
        daemon.run("import notes imported.fbin --backend sealed"),
        1,
        "already exists",
    );
    succeeded(daemon.run("search notes imported.fbin"));
}

#[test]
fn a_weak_backend_on_one_daemon_is_not_open_to_another() {
    let sandbox = Sandbox::new();
    let serve = |name| sandbox.serve(&format!("--volume {name} --key-file {name}.key"));
    let [strong, weak, clear] = ["strong", "weak", "clear"].map(serve);
    let rows = random_rows(1, 3, 4);
    sandbox.write_fbin("query.fbin", &rows[2..]);
    let search = |daemon: &Daemon| daemon.run("search notes query.fbin --json");
    strong.import("--backend sealed notes", &rows);
    weak.import("--backend plaintext notes", &rows[1..]);
    clear.import("notes", &rows[2..]);
    assert_eq!(
        [&strong, &weak, &clear].map(|daemon| first_hit(search(daemon))),
        [2, 1, 0]
    );

    // At other addresses, any of them could be the strong one, lying.
    let _taken = [strong, weak, clear].map(|daemon| {
        let address = daemon.address.clone();
        daemon.stop();
        TcpListener::bind(address)
    });
    let [strong, weak, clear] = ["strong", "weak", "clear"].map(serve);
    assert_eq!(first_hit(search(&strong)), 2);
    failed(search(&weak), 1, NOT_PINNED);
    failed(search(&clear), 1, NOT_PINNED);
    for backend in ["sealed", "oblivious"] {
        failed(
            weak.run(&format!("keys adopt notes --backend {backend}")),
            1,
            "another backend",
        );
    }
    succeeded(weak.run("keys adopt notes --backend plaintext"));
    assert_eq!(first_hit(search(&weak)), 1);
}

#[test]
fn the_daemon_does_not_choose_among_keys_that_could_be_adopted() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with_keys("");
    let [ann, bob] = ["ann", "bob"].map(|name| add(&daemon, name));
    sandbox.write_fbin("rows.fbin", &random_rows(6, 2, 2));
    let import = |key| succeeded(daemon.run_as(key, "import notes rows.fbin --backend sealed"));
    import(&ann);
    let anns = live_keys(&sandbox).remove(0).index;
    import(&bob);
    let adopt = "keys adopt notes --backend sealed";
    failed(daemon.run_as(&bob, adopt), 1, "--index");
    failed(
        daemon.run_as(&bob, &format!("{adopt} --index {anns}")),
        1,
        "its keys are not here",
    );
    succeeded(daemon.run_as(&ann, &format!("{adopt} --index {anns}")));
}

#[test]
fn an_oblivious_collection_that_is_made_here_takes_over_its_name() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve("");
    daemon.import("--backend sealed notes", &random_rows(2, 3, 4));
    request(&daemon, "DELETE /collections/notes", "").result();
    failed(daemon.run("search notes imported.fbin"), 1, "notes");
    daemon.import("notes", &random_rows(3, 3, 4));
    assert_eq!(
        first_hit(daemon.run("search notes imported.fbin --json")),
        0
    );
    // They may be those of a collection on another daemon.
    assert!(key_folder(&sandbox).join("key").exists());
}

#[test]
fn tenants_share_a_name_and_a_home_and_a_rotation_keeps_the_pin() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with_keys("");
    let [ann, bob, cy] = ["ann", "bob", "cy"].map(|name| add(&daemon, name));
    let rows = random_rows(4, 2, 2);
    sandbox.write_fbin("both.fbin", &rows);
    sandbox.write_fbin("last.fbin", &rows[1..]);
    succeeded(daemon.run_as(&ann, "import notes both.fbin --backend emvp"));
    succeeded(daemon.run_as(&bob, "import notes last.fbin --backend sap"));
    let search = |key: &str| daemon.run_as(key, "search notes last.fbin --json");
    assert_eq!([first_hit(search(&ann)), first_hit(search(&bob))], [1, 0]);
    failed(search(ADMIN_KEY), 1, "notes");

    // For all that this home can tell, cy's key is a new one of ann's, and the daemon lies.
    request_as(&daemon, &cy, "PUT /collections/notes", SETTINGS).result();
    failed(search(&cy), 1, NOT_PINNED);
    succeeded(daemon.run_as(&cy, "keys adopt notes --backend oblivious"));
    succeeded(search(&cy));

    let rotated = succeeded(daemon.run_as(&ann, "tenant rotate"));
    assert_eq!(first_hit(search(rotated.trim())), 1);
    failed(search(&ann), 1, "wrong");
}

#[test]
fn without_its_keys_a_collection_is_not_searched() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve("");
    daemon.import("--backend sealed notes", &random_rows(5, 3, 4));
    fs::rename(sandbox.path("home/keys"), sandbox.path("elsewhere")).unwrap();
    failed(
        daemon.run("search notes imported.fbin"),
        1,
        "encrypted by its client",
    );
    failed(
        daemon.run("keys adopt notes --backend sealed"),
        1,
        "its keys are not here",
    );
}

#[test]
fn a_drop_leaves_a_week_to_adopt_a_copy_and_then_the_keys_are_destroyed() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve("");
    let drop = |name| assert!(block_on(client(&sandbox, &daemon).drop_collection(name)).unwrap());
    daemon.import("--backend sealed notes", &random_rows(5, 3, 4));
    let folder = key_folder(&sandbox);
    succeeded(daemon.run("backup copy"));
    drop("notes");
    succeeded(daemon.run("restore copy"));
    failed(daemon.run("search notes imported.fbin"), 1, NOT_PINNED);
    succeeded(daemon.run("keys adopt notes --backend sealed"));
    succeeded(daemon.run("search notes imported.fbin"));
    assert_eq!(key_folder(&sandbox), folder);

    drop("notes");
    for (days, is_kept) in [(6, true), (8, false)] {
        let then = SystemTime::now() - Duration::from_secs(days * 24 * 3600);
        File::open(folder.join("dropped"))
            .unwrap()
            .set_modified(then)
            .unwrap();
        daemon.import("--backend sealed other", &random_rows(5, 3, 4));
        drop("other");
        assert_eq!(folder.exists(), is_kept);
    }
}

#[test]
fn another_daemon_cannot_take_over_a_weak_pin() {
    let sandbox = Sandbox::new();
    let serve = |name| sandbox.serve(&format!("--volume {name} --key-file {name}.key"));
    let [own, other] = ["own", "other"].map(serve);
    own.import("--backend plaintext notes", &random_rows(7, 3, 2));
    request(&other, "PUT /collections/notes", SETTINGS).result();
    let client = client(&sandbox, &other);
    assert_eq!(client.pinned_backend("notes").unwrap(), None);
    let found = block_on(client.query("notes", &Query::new(vec![1.0, 2.0], 1)));
    assert!(matches!(found, Err(ClientError::NotPinned)));
    let metrics = String::from_utf8(request(&other, "GET /metrics", "").body).unwrap();
    assert!(!metrics.contains("/query"), "{metrics}");
}

#[test]
fn a_drop_keeps_the_keys_of_a_copy_that_another_api_key_has_adopted() {
    let sandbox = Sandbox::new();
    let old = sandbox.serve("--volume old --key-file volume.key");
    let new = sandbox.serve_with_keys("--volume new --key-file volume.key");
    old.import("--backend sealed notes", &random_rows(8, 3, 2));
    succeeded(old.run("backup copy"));
    succeeded(new.run_as(ADMIN_KEY, "restore copy"));
    succeeded(new.run_as(ADMIN_KEY, "keys adopt notes --backend sealed"));
    assert!(block_on(client(&sandbox, &old).drop_collection("notes")).unwrap());
    assert_eq!(live_keys(&sandbox).len(), 1);
}

#[test]
fn a_rotation_that_is_refused_passes_no_pin_on() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with_keys("");
    let ann = add(&daemon, "ann");
    sandbox.write_fbin("rows.fbin", &random_rows(9, 2, 2));
    succeeded(daemon.run_as(&ann, "import notes rows.fbin --backend sealed"));
    let with_key = |key| client(&sandbox, &daemon).with_api_key(key).unwrap();
    for (bad, holder) in [
        ("", client(&sandbox, &daemon)),
        ("short", with_key("short")),
    ] {
        assert!(block_on(with_key(&ann).rotate_api_key(bad)).is_err());
        assert_eq!(holder.pinned_backend("notes").unwrap(), None);
    }
    assert!(with_key(&ann).pinned_backend("notes").unwrap().is_some());
}
