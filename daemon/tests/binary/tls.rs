//! `--tls-cert` and `--tls-key`, and `https://` in the commands.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use crate::http::{Connection, request};
use crate::support::{ADMIN_KEY, Sandbox, assert_contains, failed, random_rows, succeeded};

pub(crate) const TLS: &str = "--tls-cert own.pem --tls-key own.key";

/// Writes `NAME.pem` and `NAME.key` for 127.0.0.1, and their issuer's `NAME-ca.pem`.
pub(crate) fn certify(sandbox: &Sandbox, name: &str) {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, name);
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let subject = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    let certificate = subject.signed_by(&key, &authority).unwrap();
    sandbox.write(&format!("{name}.pem"), certificate.pem());
    sandbox.write(&format!("{name}.key"), key.serialize_pem());
    sandbox.write(&format!("{name}-ca.pem"), authority.pem());
}

#[test]
fn commands_work_over_tls_with_the_authority_that_they_are_given() {
    let sandbox = Sandbox::new();
    certify(&sandbox, "own");
    certify(&sandbox, "other");
    let daemon = sandbox.serve_with_keys(TLS);
    let run = |variable: &str, file: &str, arguments: &str| {
        let mut command = sandbox.command(arguments);
        command.env("SOTTOVEC_URL", &daemon.url).env(variable, file);
        command.env("SOTTOVEC_API_KEY", ADMIN_KEY).output().unwrap()
    };
    let trusting = |file: &str, arguments: &str| run("SOTTOVEC_CA_FILE", file, arguments);

    sandbox.write_fbin("rows.fbin", &random_rows(1, 2000, 64));
    succeeded(trusting("own-ca.pem", "import c rows.fbin"));
    succeeded(trusting("own-ca.pem", "export c c.jsonl"));
    succeeded(trusting("own-ca.pem", "search c c.jsonl --parallel 4"));
    // This variable stands in for the system's authorities.
    succeeded(run("SSL_CERT_FILE", "own-ca.pem", "backup b"));

    failed(trusting("", "backup b"), 1, "SOTTOVEC_CA_FILE");
    failed(trusting("other-ca.pem", "backup b"), 1, "UnknownIssuer");
    failed(trusting("own.key", "backup b"), 2, "no certificate");
    let by_other_name = format!("backup b --url {}", daemon.url).replace("127.0.0.1", "localhost");
    failed(trusting("own-ca.pem", &by_other_name), 1, "for name");
}

#[test]
fn the_wrong_scheme_is_named() {
    let sandbox = Sandbox::new();
    certify(&sandbox, "own");
    let daemon = sandbox.serve(TLS);
    request(&daemon, "PUT /collections/c", vec![b' '; 4 << 20]).assert_refusal(400, "https://");
    let plain = format!("backup b --url http://{}", daemon.address);
    failed(sandbox.run(&plain), 1, "https://");
    daemon.stop();

    let daemon = sandbox.serve("");
    let secure = format!("backup b --url https://{}", daemon.address);
    failed(sandbox.run(&secure), 1, "start the URL with http://");
}

#[test]
fn a_handshake_that_stalls_is_closed_and_does_not_hold_up_a_stop() {
    let sandbox = Sandbox::new();
    certify(&sandbox, "own");
    let daemon = sandbox.serve(TLS);
    let stall = || {
        let mut connection = Connection::open(&daemon);
        connection.send([22, 3, 1, 2, 0]);
        connection
    };
    assert!(stall().is_closed());
    let _stalled = stall();
    assert!(!daemon.stop().contains("did not finish"));
}

#[test]
fn unusable_files_are_refused_before_the_volume_is_touched() {
    let sandbox = Sandbox::new();
    certify(&sandbox, "own");
    certify(&sandbox, "other");
    for (certificate, key, cause) in [
        ("missing", "own.key", "cannot read --tls-cert"),
        ("own.pem", "missing", "cannot read --tls-key"),
        ("own.key", "own.pem", "holds no certificate"),
        ("own.pem", "own.pem", "holds no private key"),
        ("own.pem", "other.key", "is not the key of"),
    ] {
        let started = sandbox.try_serve(&format!("--tls-cert {certificate} --tls-key {key}"));
        assert_contains(&started.err().expect("it started"), cause);
    }
    failed(sandbox.run("serve --tls-cert own.pem"), 2, "--tls-key");
    assert!(!sandbox.path("home").exists());
}
