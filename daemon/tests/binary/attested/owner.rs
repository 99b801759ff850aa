//! The owner's commands: `owner init`, `report`, and the keys and certificates of `unlock`.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, UNIX_EPOCH};

use serde_json::json;
use sottovec_attestation::channel::Identity;
use sottovec_attestation::{Endorsements, Report};
use sottovec_client::Upstream;

use super::notes::User;
use super::stand_in::{StandIn, attestation, guest};
use super::volume_key;
use crate::deployment::{Deployment, HOME};
use crate::http::request;
use crate::support::{Sandbox, assert_contains, block_on, failed, succeeded};

/// Replaces each file of the folder `certs` whole, as `fetch-certs` does.
pub(super) fn write_certs(owner: &Deployment, given: &Endorsements) {
    let sandbox = &owner.sandbox;
    fs::create_dir_all(sandbox.path("certs")).unwrap();
    for (name, der) in [
        ("certs/vek.der", &given.vek),
        ("certs/intermediate.der", &given.intermediate),
        ("certs/crl.der", &given.crl),
    ] {
        sandbox.write("draft", der.as_ref().unwrap());
        fs::rename(sandbox.path("draft"), sandbox.path(name)).unwrap();
    }
}

#[test]
fn init_keeps_a_key_that_exists_and_never_replaces_a_policy() {
    let owner = Deployment::new();
    let sandbox = &owner.sandbox;
    let files = || ["owner.key", "policy.toml"].map(|name| sandbox.read(name));
    let (before, metadata) = (files(), sandbox.path("owner.key").metadata().unwrap());
    assert_eq!(metadata.mode() & 0o777, 0o600);
    let init = |key, policy| sandbox.run(&format!("owner init --key-file {key} --policy {policy}"));

    failed(init("new.key", "policy.toml"), 1, "exists already");
    failed(init("new.key", "owner.key"), 1, "exists already");
    failed(init("new.key", "new.key"), 1, "is the key file");
    failed(init("policy.toml", "new.toml"), 1, "neither 32 raw bytes");
    assert!(!sandbox.path("new.key").exists() && !sandbox.path("new.toml").exists());

    let again = succeeded(init("owner.key", "new.toml"));
    assert_eq!(again.trim(), owner.host_data);
    assert_ne!(succeeded(init("new.key", "third.toml")), again);
    assert_eq!(files(), before);
}

#[test]
fn init_trusts_amd_and_allows_the_images_of_a_manifest() {
    let sandbox = Sandbox::new();
    let [small, large, other] = ["11", "22", "33"].map(|byte| byte.repeat(48));
    let init = "owner init --key-file key --policy policy --manifest manifest";
    for broken in ["", "{}", r#"{"measurements": [{"measurement": "11"}]}"#] {
        sandbox.write("manifest", broken);
        failed(sandbox.run(init), 1, "cannot read the measurements");
        assert!(!sandbox.path("key").exists() && !sandbox.path("policy").exists());
    }
    let shapes = [&small, &large].map(|hex| json!({"vcpus": 4, "measurement": hex}));
    sandbox.write("manifest", json!({"measurements": shapes}).to_string());
    let host_data = succeeded(sandbox.run(&format!("{init} --measurement {other}")));

    let policy = sottovec_client::Policy::load(&sandbox.path("policy")).unwrap();
    assert_eq!(hex::encode(policy.host_data()), host_data.trim());
    assert!(!policy.is_simulated());
    let text = String::from_utf8(sandbox.read("policy")).unwrap();
    for measurement in [small, large, other] {
        assert_contains(&text, &measurement);
    }
}

#[test]
fn report_saves_the_report_of_a_locked_daemon_and_nothing_else() {
    let owner = Deployment::new();
    let (sandbox, daemon) = (&owner.sandbox, owner.serve(""));
    let save = |address| sandbox.run(&format!("report --upstream {address} --out report.bin"));
    let saved = save(&daemon.address);
    assert_contains(&String::from_utf8_lossy(&saved.stderr), "not been verified");
    succeeded(saved);
    let bytes = sandbox.read("report.bin");
    let report = Report::parse(&bytes).unwrap();
    assert_eq!(hex::encode(report.host_data()), owner.host_data);

    let mut evidence = guest(&owner, |_| {})([0; 64]);
    evidence.report.pop();
    let server = StandIn::attesting(Identity::generate(), move |_, _| {
        attestation(evidence.clone())
    });
    failed(save(&server.address), 1, "sent no report");
    assert_eq!(sandbox.read("report.bin"), bytes);
}

#[test]
fn another_owners_key_is_not_sent_even_to_a_good_guest() {
    let owner = Deployment::new();
    let server = StandIn::guest(&owner, |_| {});
    owner.sandbox.write("owner.key", [1; 32]);
    for flags in ["", "--watch"] {
        failed(owner.unlock(&server.address, flags), 1, "another owner");
    }
    assert!(server.heard().is_empty());
}

#[test]
fn certs_supply_what_the_evidence_lacks_and_the_daemon_passes_them_on() {
    let owner = Deployment::new();
    let evidence = guest(&owner, |guest| {
        let mut chain = guest.matching_chain();
        chain.crl.next_update = Some(UNIX_EPOCH + Duration::from_secs(7_258_118_400));
        guest.chain = Some(chain);
    });
    let given = evidence([0; 64]).endorsements;
    write_certs(&owner, &given);

    let bare = StandIn::attesting(Identity::generate(), move |session, nonce| {
        let mut evidence = evidence(session.report_data(&nonce));
        evidence.endorsements = Endorsements::default();
        attestation(evidence)
    });
    let key = hex::encode(volume_key(&owner));
    failed(owner.unlock(&bare.address, ""), 1, "has no VCEK");
    assert!(!bare.heard().concat().contains(&key));
    owner.unlock(&bare.address, "--certs certs");
    assert_contains(&bare.heard().concat(), &key);

    let daemon = owner.serve("");
    let offered = || block_on(Upstream::evidence(&daemon.address)).unwrap();
    assert_ne!(offered().endorsements, given);
    for flags in ["--init --certs certs", ""] {
        succeeded(owner.unlock(&daemon.address, flags));
        assert_eq!(offered().endorsements, given);
    }
    let health = request(&daemon, "GET /healthz", "");
    assert_eq!(health.result()["crl_ends"], "2200-01-01T00:00:00Z");
    owner.try_proxy(HOME, &daemon.address).unwrap();
}

#[test]
fn a_volume_moves_into_a_tee_and_out_again_with_its_key_file() {
    let owner = Deployment::new();
    let serve_ordinary = || {
        let variables = [("SOTTOVEC_ADMIN_KEY", &owner.admin_key[..])];
        let flags = "--volume volume --key-file owner.key";
        owner.sandbox.try_serve_with(flags, &variables).unwrap()
    };
    let ordinary = serve_ordinary();
    let admin = User::new(&ordinary, &owner.admin_key).create();
    let tenant_key = admin.run("tenant add ann");
    User::new(&ordinary, &tenant_key).create();
    ordinary.stop();

    let daemon = owner.serve("");
    succeeded(owner.unlock(&daemon.address, ""));
    let proxy = owner.proxy(&daemon.address);
    let users = [&owner.admin_key, &tenant_key].map(|key| User::new(&proxy, key));
    for user in users {
        user.write(1).result();
    }
    let address = daemon.address.clone();
    daemon.stop();

    let ordinary = serve_ordinary();
    for key in [&owner.admin_key, &tenant_key] {
        User::new(&ordinary, key).write(2).result();
    }
    ordinary.stop();

    let _daemon = owner.serve_at(&address, "");
    succeeded(owner.unlock(&address, ""));
    for user in users {
        assert_eq!(user.ids(), [0, 1, 2]);
    }
}

#[test]
fn under_init_data_a_flag_names_the_owner_and_clients_check_both() {
    let owner = Deployment::new();
    let (sandbox, own) = (&owner.sandbox, &owner.host_data[..]);
    let [old, new, other] = ["1", "2", "3"].map(|digit| digit.repeat(64));
    let unlock = |host_data: &str, named: &str| {
        let daemon = sandbox.serve(&format!(
            "--tee simulated --sim-host-data {host_data} --owner {named}"
        ));
        owner.unlock(&daemon.address, "--init")
    };
    // The host could unlock this one itself, though its report names the right owner.
    failed(unlock(own, &other), 1, "serves another owner");
    failed(unlock(&new, own), 1, "failed attestation");

    let listed = format!("init_data = [\"{old}\", \"{new}\"]\n");
    sandbox.write(
        "policy.toml",
        [listed.as_bytes(), &sandbox.read("policy.toml")].concat(),
    );
    failed(unlock(&new, &other), 1, "serves another owner");
    failed(unlock(&other, own), 1, "failed attestation");
    failed(unlock(own, own), 1, "failed attestation");
    assert_contains(&succeeded(unlock(&old, own)), "with a new volume");
    assert_contains(&succeeded(unlock(&new, own)), "is unlocked");

    let (policy, zeros) = (
        String::from_utf8(sandbox.read("policy.toml")).unwrap(),
        "0".repeat(64),
    );
    sandbox.write("policy.toml", policy.replace(&old, &zeros));
    failed(unlock(&zeros, own), 1, "not all zeros");
}
