//! The daemons that a proxy takes: in a TEE, behind TLS, or on loopback.

use std::sync::Mutex;

use serde_json::json;
use sottovec_cryptoschemes::{Backend, Error, Index, Link, Metric, Reply, Route, Search, Settings};

use super::stand_in::StandIn;
use super::{BACKENDS, NOT_PINNED, SETTINGS, noted, proxy, try_proxy};
use crate::deployment::Deployment;
use crate::http::request_as;
use crate::support::{
    ADMIN_KEY, Daemon, Sandbox, assert_contains, failed, json_lines, random_rows, succeeded,
};
use crate::tls::{TLS, certify};

const POLICY: &str = "--policy policy.toml";
const QUERY: &str = r#"{"query": [1, 0], "with_payload": true}"#;

fn with_backend(backend: &str) -> String {
    json!({"vectors": {"size": 2, "distance": "Dot"}, "backend": backend}).to_string()
}

/// Stores a point in `c`, finds it, and gives the backend that the daemon has for it.
#[track_caller]
fn fill_and_search(proxy: &Daemon, key: &str) -> String {
    request_as(proxy, key, "PUT /collections/c/points", noted("found")).result();
    let hits = request_as(proxy, key, "POST /collections/c/points/query", QUERY);
    assert_eq!(hits.result()["points"][0]["payload"]["note"], "found");
    let stored = request_as(proxy, key, "GET /collections/c/ciphertext", "");
    stored.result()["backend"].as_str().unwrap().into()
}

#[test]
fn a_daemon_in_a_tee_serves_every_backend() {
    let owner = Deployment::new();
    let (daemon, key) = (owner.serve_unlocked(""), &owner.admin_key);
    let proxy = owner.proxy(&daemon.address);
    for backend in BACKENDS.into_iter().chain(["oblivious"]) {
        request_as(&proxy, key, "PUT /collections/c", with_backend(backend)).result();
        assert_eq!(fill_and_search(&proxy, key), backend);
        assert_eq!(
            request_as(&proxy, key, "DELETE /collections/c", "").result(),
            true
        );
    }

    owner
        .sandbox
        .write_fbin("rows.fbin", &random_rows(1, 50, 4));
    succeeded(proxy.run_as(key, "import c rows.fbin --backend emvp"));
    let daemon = owner.restart(daemon, "");
    request_as(&proxy, key, "GET /collections/c", "").assert_refusal(423, "unlock");
    succeeded(owner.unlock(&daemon.address, ""));
    let found = json_lines(&succeeded(proxy.run_as(key, "search c rows.fbin --json")));
    assert_eq!(found[7]["ids"][0], 7);
}

#[test]
fn ciphertext_passes_untouched_and_its_compute_time_comes_back() {
    /// Keeps the reply, for its headers.
    struct Relayed<'a>(&'a Daemon<'a>, &'a str, Mutex<String>);

    impl Link for Relayed<'_> {
        fn exchange(
            &self,
            _: Route,
            message: Vec<u8>,
            meanwhile: &mut dyn FnMut(),
        ) -> Result<Reply, Error> {
            meanwhile();
            let relayed = request_as(
                self.0,
                self.1,
                "POST /collections/c/ciphertext/query",
                message,
            );
            assert_eq!(relayed.status, 200, "{}", relayed.text);
            let mut reply = Reply::default();
            (*self.2.lock().unwrap(), reply.body) = (relayed.head, relayed.body);
            Ok(reply)
        }
    }

    let owner = Deployment::new();
    let (daemon, key) = (owner.serve_unlocked(""), &owner.admin_key);
    let proxy = owner.proxy(&daemon.address);
    let index = Index::create(&Settings::new(Backend::Emvp, Metric::Dot, 2)).unwrap();
    request_as(&proxy, key, "PUT /collections/c/ciphertext", index.header()).result();
    let link = Relayed(&proxy, key, Mutex::default());
    assert!(index.search(&link, &Search::new(vec![1.0, 0.0], 1)).is_ok());
    assert_contains(&link.2.lock().unwrap(), "sottovec-compute-us: ");
}

#[test]
fn even_a_daemon_in_a_tee_gets_an_encrypted_name_in_the_clear_only_on_request() {
    let owner = Deployment::new();
    let (daemon, key) = (owner.serve_unlocked(""), &owner.admin_key);
    let (proxy, elsewhere) = (
        owner.proxy(&daemon.address),
        owner.try_proxy("other", &daemon.address).unwrap(),
    );
    let create = |proxy, settings: &str| request_as(proxy, key, "PUT /collections/c", settings);
    let drop_elsewhere = || request_as(&elsewhere, key, "DELETE /collections/c", "");
    create(&proxy, &with_backend("sealed")).result();
    create(&proxy, &with_backend("oblivious")).assert_refusal(409, "of this name already exists");

    drop_elsewhere().result();
    create(&elsewhere, SETTINGS).result();
    request_as(&proxy, key, "PUT /collections/c/points", noted("a"))
        .assert_refusal(502, NOT_PINNED);
    let tenant = succeeded(proxy.run_as(key, "tenant add ann"));
    request_as(&elsewhere, tenant.trim(), "PUT /collections/c", SETTINGS).result();
    request_as(
        &proxy,
        tenant.trim(),
        "PUT /collections/c/points",
        noted("a"),
    )
    .assert_refusal(502, NOT_PINNED);

    for (settings, backend) in [
        (SETTINGS, "sealed"),
        (&with_backend("oblivious"), "oblivious"),
    ] {
        drop_elsewhere().result();
        create(&proxy, settings).result();
        assert_eq!(fill_and_search(&proxy, key), backend);
    }
}

#[test]
fn a_pin_does_not_lock_an_oblivious_collection_in_a_tee_away_for_good() {
    let owner = Deployment::new();
    let (daemon, key) = (owner.serve_unlocked(""), &owner.admin_key);
    let proxy = owner.proxy(&daemon.address);
    let create = |key, settings: &str| request_as(&proxy, key, "PUT /collections/c", settings);
    create(key, SETTINGS).result();
    create(key, &with_backend("sealed")).assert_refusal(409, "already exists");
    assert_eq!(fill_and_search(&proxy, key), "oblivious");

    let ann = succeeded(proxy.run_as(key, "tenant add ann"));
    create(ann.trim(), &with_backend("sealed")).result();
    request_as(&proxy, key, "GET /collections/c", "").assert_refusal(502, NOT_PINNED);
    let adopt = format!(
        "keys adopt c --backend oblivious --upstream {} {POLICY}",
        daemon.address
    );
    succeeded(
        owner
            .sandbox
            .command(&adopt)
            .env("SOTTOVEC_API_KEY", key)
            .output()
            .unwrap(),
    );
    assert_eq!(fill_and_search(&proxy, key), "oblivious");

    request_as(&proxy, ann.trim(), "DELETE /collections/c", "").result();
    owner.sandbox.write_fbin("rows.fbin", &random_rows(2, 3, 2));
    succeeded(proxy.run_as(ann.trim(), "import c rows.fbin"));
    assert_eq!(fill_and_search(&proxy, ann.trim()), "oblivious");
}

#[test]
fn a_backup_is_not_restored_to_a_daemon_that_is_not_attested() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve("");
    let proxy = proxy(&sandbox, &daemon.address, "");
    succeeded(proxy.run("backup copy"));
    failed(proxy.run("restore copy"), 1, "not attested");
}

#[test]
fn a_cryptographic_backend_rules_out_oblivious_collections_even_in_a_tee() {
    let owner = Deployment::new();
    let (daemon, key) = (owner.serve_unlocked(""), &owner.admin_key);
    let open = owner.proxy(&daemon.address);
    request_as(&open, key, "PUT /collections/old", SETTINGS).result();
    let proxy = proxy(
        &owner.sandbox,
        &daemon.address,
        &format!("{POLICY} --backend bntm"),
    );
    for (target, body) in [
        ("PUT /collections/old/points", noted("a")),
        ("PUT /collections/c", with_backend("oblivious")),
    ] {
        request_as(&proxy, key, target, body).assert_refusal(400, "cryptographic --backend");
    }
    request_as(&proxy, key, "PUT /collections/c", SETTINGS).result();
    assert_eq!(fill_and_search(&proxy, key), "bntm");
}

#[test]
fn without_a_policy_a_proxy_checks_its_daemon_and_says_that_it_is_not_attested() {
    let owner = Deployment::new();
    let (sandbox, in_tee) = (&owner.sandbox, owner.serve(""));
    for upstream in [
        in_tee.address.clone(),
        format!("https://{}", in_tee.address),
    ] {
        assert_contains(
            &try_proxy(sandbox, &upstream, "").err().unwrap(),
            "--policy",
        );
    }

    let daemon = sandbox.serve("--volume ordinary");
    let stand_in = StandIn::before(&daemon.address);
    let mut command = sandbox.command(&format!(
        "proxy --upstream http://{} --listen 127.0.0.1:0",
        stand_in.address
    ));
    command.env("SOTTOVEC_API_KEY", "secret");
    assert_contains(&sandbox.launch(command).unwrap().stop(), "NOT attested");
    let heard = stand_in.heard();
    assert!(heard.len() == 1 && !heard[0].holds(b"secret"));

    stand_in.lie(|_, _, body| *body = b"healthz check passed".into());
    assert_contains(
        &try_proxy(sandbox, &stand_in.address, "").err().unwrap(),
        "not a sottovec daemon",
    );
    failed(
        sandbox.run(&format!(
            "proxy --upstream {} --backend oblivious",
            stand_in.address
        )),
        2,
        "--policy",
    );
}

#[test]
fn a_daemon_behind_tls_needs_a_certificate_that_is_trusted() {
    let sandbox = Sandbox::new();
    certify(&sandbox, "own");
    let daemon = sandbox.serve_with_keys(TLS);
    assert_contains(
        &try_proxy(&sandbox, &daemon.url, "").err().unwrap(),
        "SOTTOVEC_CA_FILE",
    );

    let mut command = sandbox.command(&format!(
        "proxy --upstream {} --listen 127.0.0.1:0",
        daemon.url
    ));
    command.env("SOTTOVEC_CA_FILE", "own-ca.pem");
    let proxy = sandbox.launch(command).unwrap();
    request_as(&proxy, ADMIN_KEY, "PUT /collections/c", with_backend("sap")).result();
    assert_eq!(fill_and_search(&proxy, ADMIN_KEY), "sap");
}
