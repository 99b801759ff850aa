//! What the proxy refuses, and how it says so.

use serde_json::json;

use super::{BACKENDS, SETTINGS, create, proxy};
use crate::collection::{Collection, carrying, equal, point};
use crate::http::{Connection, Reply, request, request_with};
use crate::support::Sandbox;

#[test]
fn what_a_backend_cannot_do_is_refused_with_both_names() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve("");
    let proxy = proxy(&sandbox, &daemon.address, "");
    let filter = equal("a", 1);
    let query = json!({"query": [1, 0], "filter": filter});
    for backend in BACKENDS {
        let c = create(&proxy, backend, "Dot");
        c.upsert([point(1, [1, 0])]);
        let assert_refused = |reply: Reply, feature: &str| {
            reply.assert_refusal(
                400,
                &format!("{feature} is not supported by the `{backend}`"),
            );
        };
        for (route, body) in [
            ("query", query.clone()),
            (
                "query/batch",
                json!({"searches": [{"query": [1, 0]}, query]}),
            ),
            ("search", json!({"vector": [1, 0], "filter": filter})),
            ("scroll", json!({"filter": filter})),
            ("count", json!({"filter": filter})),
            ("delete", json!({"filter": filter})),
            ("payload", json!({"filter": filter, "payload": {}})),
            ("payload/clear", json!({"filter": {}})),
        ] {
            assert_refused(
                c.send("POST", &format!("/points/{route}"), body),
                "a filter",
            );
        }
        assert_refused(c.send("GET", "/export", ""), "`export` route");
        assert_refused(c.send("PUT", "/import", ""), "`import` route");
        assert_eq!(c.count(), 1);

        let other = Collection::named(&proxy, "other");
        for (distance, field, value, feature) in [
            ("Manhattan", "on_disk", json!(true), "Manhattan distance"),
            ("Dot", "hint_bytes", json!(8), "`hint_bytes`"),
            ("Dot", "payload_bytes", json!(256), "`payload_bytes`"),
        ] {
            let vectors = json!({"size": 2, "distance": distance});
            let settings = json!({"vectors": vectors, "backend": backend, field: value});
            assert_refused(other.send("PUT", "", settings), feature);
        }
    }
}

#[test]
fn a_collection_is_not_made_without_a_backend_or_with_weak_settings() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve("");
    let proxy = proxy(&sandbox, &daemon.address, "");
    let with = |more: &str| SETTINGS.replacen('{', &format!("{{{more}, "), 1);
    for (settings, cause) in [
        (SETTINGS.into(), "--backend"),
        (with(r#""backend": "oblivious""#), "--policy"),
        (with(r#""backend": "rot13""#), "no such backend"),
        (
            with(r#""backend": "emvp", "profile": "paper""#),
            "--insecure",
        ),
        (with(r#""backend": "emvp", "verify": false"#), "--insecure"),
        (with(r#""backend": "emvp", "beta": 1"#), "`beta`"),
    ] {
        request(&proxy, "PUT /collections/c", settings).assert_refusal(400, cause);
    }
    request(&daemon, "PUT /collections/c", with(r#""beta": 1"#)).assert_refusal(400, "`oblivious`");
    assert_eq!(
        request(&proxy, "GET /collections", "").result()["collections"],
        json!([])
    );
    assert!(!sandbox.path("home/keys").exists());
}

#[test]
fn web_pages_are_refused() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve("");
    let proxy = proxy(&sandbox, &daemon.address, "");
    create(&proxy, "sealed", "Dot").upsert([point(1, [1, 0])]);
    let target = "GET /collections/sealed/points/1";
    for (header, cause) in [
        ("origin: http://page.example", "`Origin`"),
        ("sec-fetch-site: same-origin", "`Sec-Fetch-Site`"),
    ] {
        request_with(&proxy, target, &[header], "").assert_refusal(403, cause);
    }
    for (host, status) in [
        ("page.example:6333", 403),
        ("localhost.page.example", 403),
        ("127.0.0.1.page.example", 403),
        ("LOCALHOST:6333", 200),
        ("[::1]:6333", 200),
    ] {
        let mut connection = Connection::open(&proxy);
        connection.send(format!("{target} HTTP/1.1\r\nhost: {host}\r\n\r\n"));
        assert_eq!(connection.status(), status, "{host}");
    }
}

#[test]
fn bodies_replies_and_updates_have_limits() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve("");
    let proxy = proxy(&sandbox, &daemon.address, "");
    let c = create(&proxy, "sealed", "Dot");
    let headers = ["content-length: 33554433", "expect: 100-continue"];
    let mut upsert = Connection::start(&proxy, "PUT /collections/sealed/points", &headers);
    upsert.reply().assert_refusal(400, "32 MiB");

    let large = json!({"page": "x".repeat(250_000)});
    c.upsert((0..600).map(|id| point(id, [1, id])));
    let patch = json!({"points": Vec::from_iter(0..600), "payload": large});
    c.send("POST", "/points/payload", patch)
        .assert_refusal(400, "128 MiB");
    assert_eq!(c.post("", json!({"ids": [0]}))[0]["payload"], json!({}));

    c.store([carrying(0, [9, 0], large)]);
    let searches = vec![json!({"query": [1, 0], "limit": 1, "with_payload": true}); 600];
    let reply = c.send("POST", "/points/query/batch", json!({"searches": searches}));
    reply.assert_refusal(400, "128 MiB");
}
