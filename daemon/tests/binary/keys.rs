//! The admin's key, and the routes that need none.

use crate::http::{Connection, request, request_as, request_with};
use crate::support::{ADMIN_KEY, Sandbox, assert_contains, failed, random_rows, succeeded};

#[test]
fn only_the_routes_that_reach_no_data_need_no_key() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with_keys("");
    for path in ["/", "/healthz", "/livez", "/readyz"] {
        assert_eq!(request(&daemon, &format!("GET {path}"), "").status, 200);
    }
    for target in [
        "GET /collections",
        "PUT /collections/c",
        "POST /collections/c/points/query",
        "PATCH /collections/c/points/query",
        "GET /collections/c/export",
        "PUT /collections/c/import",
        "GET /metrics",
        "GET /backup",
        "PUT /restore",
        "GET /tenants",
        "GET /no/such/route",
    ] {
        let reply = request(&daemon, target, "{}");
        reply.assert_refusal(401, "an API key is needed");
        assert_contains(&reply.head, "www-authenticate: Bearer");
    }
}

#[test]
fn the_key_comes_in_either_header_and_must_be_exact() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with_keys("");
    let status = |header: String| request_with(&daemon, "GET /collections", &[&header], "").status;
    for prefix in ["api-key:", "Authorization: Bearer", "authorization: bearer"] {
        assert_eq!(status(format!("{prefix} {ADMIN_KEY}")), 200);
        let (longer, upper_case) = (format!("{ADMIN_KEY}n"), ADMIN_KEY.to_uppercase());
        for wrong in ["", "é", &ADMIN_KEY[..22], &longer, &upper_case] {
            assert_eq!(status(format!("{prefix} {wrong}")), 401, "{wrong}");
        }
    }
    assert_eq!(status(format!("authorization: Basic {ADMIN_KEY}")), 401);
}

#[test]
fn a_stranger_is_refused_before_its_body_is_read() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with_keys("");
    let (target, length) = ("PUT /collections/c", "content-length: 30000000");
    for headers in [&[length][..], &[length, "expect: 100-continue"]] {
        let mut connection = Connection::start(&daemon, target, headers);
        assert_eq!(connection.reply().status, 401);
    }
    // A client that sends it all before it reads gets the reply too.
    let before = daemon.peak_memory_mib();
    request_as(&daemon, "wrong", target, vec![b' '; 30 << 20]).assert_refusal(401, "wrong");
    assert!(daemon.peak_memory_mib() < before + 10);
}

#[test]
fn with_no_admins_key_any_key_will_do() {
    // Some clients cannot be given a URL without a key.
    let sandbox = Sandbox::new();
    request_as(&sandbox.serve(""), "any", "GET /collections", "").result();
}

#[test]
fn an_admins_key_that_cannot_be_meant_is_refused() {
    let sandbox = Sandbox::new();
    for (key, cause) in [("", "is empty"), ("secret\n", "line break")] {
        let started = sandbox.try_serve_with("", &[("SOTTOVEC_ADMIN_KEY", key)]);
        let log = started.err().expect("it started");
        assert_contains(&log, cause);
        assert!(!log.contains("secret") && !sandbox.path("home").exists());
    }
}

#[test]
fn commands_present_the_key_in_their_variable() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with_keys("");
    sandbox.write_fbin("rows.fbin", &random_rows(1, 10, 4));
    for command in [
        "import c rows.fbin",
        "search c rows.fbin",
        "export c c.jsonl",
        "backup all.backup",
    ] {
        failed(daemon.run(command), 1, "SOTTOVEC_API_KEY");
        failed(daemon.run_as("guess", command), 1, "wrong");
        succeeded(daemon.run_as(ADMIN_KEY, command));
    }
    failed(daemon.run("restore all.backup"), 1, "SOTTOVEC_API_KEY");
    failed(daemon.run_as("a b", "backup b"), 2, "SOTTOVEC_API_KEY");
}
