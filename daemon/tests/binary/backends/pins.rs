//! The client decides which backend a name has. A daemon that says otherwise is sent nothing.

use std::fs;

use serde_json::Value;
use sottovec_client::ClientError;
use sottovec_client::api::{Backend, Query};

use super::{client, key_folder, keyring, options, point};
use crate::http::{request, request_as};
use crate::support::{ADMIN_KEY, Sandbox, block_on, failed, json_lines, random_rows, succeeded};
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
fn a_name_serves_several_daemons_but_never_with_a_backend_that_it_has_left() {
    let sandbox = Sandbox::new();
    let daemons = ["a", "b", "c"]
        .map(|name| sandbox.serve(&format!("--volume {name} --key-file {name}.key")));
    let rows = random_rows(1, 3, 4);
    sandbox.write_fbin("query.fbin", &rows[2..]);
    let search = |daemon: usize| daemons[daemon].run("search notes query.fbin --json");

    daemons[0].import("--backend plaintext notes", &rows);
    daemons[1].import("--backend sealed notes", &rows[1..]);
    daemons[2].import("--backend sealed notes", &rows[2..]);
    assert_eq!([first_hit(search(1)), first_hit(search(2))], [1, 0]);
    failed(search(0), 1, NOT_PINNED);

    failed(
        daemons[0].run("keys adopt notes --backend sealed"),
        1,
        "another backend",
    );
    failed(
        daemons[0].run("keys adopt notes --backend oblivious"),
        1,
        "another backend",
    );
    succeeded(daemons[0].run("keys adopt notes --backend plaintext"));
    assert_eq!(first_hit(search(0)), 2);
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
fn without_its_keys_a_collection_is_not_searched_and_a_drop_destroys_them() {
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

    fs::rename(sandbox.path("elsewhere"), sandbox.path("home/keys")).unwrap();
    let folder = key_folder(&sandbox);
    assert!(block_on(client(&sandbox, &daemon).drop_collection("notes")).unwrap());
    assert!(!folder.parent().unwrap().exists() && keyring(&sandbox).list().unwrap().is_empty());
}
