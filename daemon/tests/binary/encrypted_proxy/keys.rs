//! Whose keys the proxy uses, and that they outlast it.

use serde_json::{Value, json};
use sottovec_client::Keyring;

use super::{BACKENDS, NOT_PINNED, SETTINGS, create, noted, proxy};
use crate::collection::Collection;
use crate::deployment::own_loopback_address;
use crate::http::{request, request_as, request_with};
use crate::support::{ADMIN_KEY, Daemon, Sandbox, json_lines, random_rows, succeeded};
use crate::tenants::add;

const POINT: &str = "GET /collections/c/points/1";

fn note(proxy: &Daemon, key: &str) -> Value {
    request_as(proxy, key, POINT, "").result()["payload"]["note"].clone()
}

#[test]
fn tenants_share_a_name_and_a_proxy_and_keep_their_own_points() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with_keys("");
    let proxy = proxy(&sandbox, &daemon.address, "--backend emvp");
    let [ann, bob, cy] = ["ann", "bob", "cy"].map(|name| add(&proxy, name));
    for (key, text) in [(&ann, "ann's"), (&bob, "bob's")] {
        request_as(&proxy, key, "PUT /collections/c", SETTINGS).result();
        request_as(&proxy, key, "PUT /collections/c/points", noted(text)).result();
    }
    assert_eq!([note(&proxy, &ann), note(&proxy, &bob)], ["ann's", "bob's"]);
    let (bearer, plain) = (
        format!("authorization: Bearer {ann}"),
        format!("api-key: {bob}"),
    );
    for (headers, text) in [(&[&bearer[..]][..], "ann's"), (&[&bearer, &plain], "bob's")] {
        assert_eq!(
            request_with(&proxy, POINT, headers, "").result()["payload"]["note"],
            text
        );
    }
    request_as(&proxy, &cy, POINT, "").assert_refusal(404, "does not exist");
    request_as(&proxy, "guess", POINT, "").assert_refusal(401, "wrong");
    request_as(&proxy, "two words", POINT, "").assert_refusal(401, "API key");
    request(&proxy, POINT, "").assert_refusal(401, "is needed");

    assert_eq!(
        request_as(&proxy, &bob, "DELETE /collections/c", "").result(),
        true
    );
    assert_eq!(note(&proxy, &ann), "ann's");

    // The manifest alone could answer these, and must not for a key that has been revoked.
    succeeded(proxy.run_as(ADMIN_KEY, "tenant remove ann"));
    for target in [
        "POST /collections/c/points/count",
        "POST /collections/c/points/scroll",
    ] {
        request_as(&proxy, &ann, target, "{}").assert_refusal(401, "removed");
    }
}

#[test]
fn a_rotation_through_the_proxy_carries_the_pins_over() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with_keys("");
    let proxy = proxy(&sandbox, &daemon.address, "--backend sealed");
    let old = add(&daemon, "ann");
    request_as(&proxy, &old, "PUT /collections/c", SETTINGS).result();
    request_as(&proxy, &old, "PUT /collections/c/points", noted("kept")).result();
    let rotate = |new: &str| {
        request_as(
            &proxy,
            &old,
            "PUT /tenant/key",
            json!({"api_key": new}).to_string(),
        )
    };
    rotate("short").assert_refusal(400, "`api_key`");
    assert_eq!(note(&proxy, &old), "kept");

    let new = format!("sv_{}", "5".repeat(old.len() - "sv_".len()));
    assert_eq!(rotate(&new).result(), true);
    assert_eq!(note(&proxy, &new), "kept");
    request_as(&proxy, &old, POINT, "").assert_refusal(401, "rotated");
    // This command shares the proxy's home, so both carry the pins over.
    let newest = succeeded(proxy.run_as(&new, "tenant rotate"));
    assert_eq!(note(&proxy, newest.trim()), "kept");
}

#[test]
fn another_key_is_another_user_even_to_a_daemon_that_asks_for_none() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve("");
    let proxy = proxy(&sandbox, &daemon.address, "--backend sealed");
    request_as(&proxy, "one", "PUT /collections/c", SETTINGS).result();
    request_as(&proxy, "other", POINT, "").assert_refusal(502, NOT_PINNED);
}

#[test]
fn points_outlast_the_proxy_and_the_daemon_and_a_drop_gives_up_their_keys() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve(&format!("--listen {}:0", own_loopback_address()));
    let address = daemon.address.clone();
    let first = proxy(&sandbox, &address, "");
    for backend in BACKENDS {
        create(&first, backend, "Dot")
            .send("PUT", "/points", noted(backend))
            .result();
    }
    drop(first);

    let second = proxy(&sandbox, &address, "");
    let collections = BACKENDS.map(|backend| Collection::named(&second, backend));
    let assert_found = || {
        for (c, backend) in collections.iter().zip(BACKENDS) {
            let hits = c.post("/query", json!({"query": [1, 0], "with_payload": true}));
            assert_eq!(hits["points"][0]["payload"]["note"], backend);
        }
    };
    assert_found();
    drop(daemon);
    collections[0]
        .send("PUT", "/points", noted("lost"))
        .assert_refusal(502, "no daemon answers");
    let _daemon = sandbox.serve(&format!("--listen {address}"));
    assert_found();

    for c in &collections {
        assert_eq!(c.send("DELETE", "", "").result(), true);
    }
    let kept = Keyring::new(sandbox.path("home/keys")).list().unwrap();
    assert!(kept.len() == BACKENDS.len() && kept.iter().all(|key| key.is_dropped));
}

#[test]
fn the_commands_and_the_proxy_use_each_others_collections() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve("");
    let proxy = proxy(&sandbox, &daemon.address, "");
    let rows = random_rows(1, 50, 2);
    sandbox.write("payloads.jsonl", "{\"note\": \"imported\"}\n".repeat(50));
    proxy.import(
        "--backend emvp --distance euclid --payloads payloads.jsonl c",
        &rows,
    );
    assert_eq!(
        request(&proxy, POINT, "").result()["payload"]["note"],
        "imported"
    );

    request(&proxy, "PUT /collections/c/points", noted("upserted")).result();
    sandbox.write_fbin("query.fbin", &[vec![1.0, 2.0]]);
    for server in [&proxy, &daemon] {
        let found = json_lines(&succeeded(server.run("search c query.fbin --json")));
        assert_eq!(found[0]["ids"][0], 1);
    }
    succeeded(proxy.run("export c c.jsonl"));
    assert!(
        String::from_utf8(sandbox.read("c.jsonl"))
            .unwrap()
            .contains("upserted")
    );
    succeeded(proxy.run("backup b"));
}
