//! A daemon gets no content in the clear, whatever is asked of the proxy and whatever it claims.

use serde_json::{Value, json};

use super::stand_in::StandIn;
use super::{BACKENDS, NOT_PINNED, SETTINGS, create, noted, proxy};
use crate::collection::{Collection, carrying, equal, point};
use crate::http::{Reply, request, request_as, request_with};
use crate::support::{Daemon, Sandbox};
use crate::tenants::add;

const ID: u64 = 7_310_582_946_113_370_241;
const VECTOR: [f32; 2] = [0.731_058_6, -0.268_941_4];

/// One request for each route that may hold content: its method, its route and its body.
#[rustfmt::skip]
fn secret_requests() -> Vec<(&'static str, String, Value)> {
    let payload = json!({"secret-field": "secret-text"});
    let query = json!({"query": VECTOR, "with_payload": ["secret-field"], "with_vector": true});
    let search = json!({"vector": VECTOR});
    let requests = [
        ("PUT", "/points", json!({"points": [carrying(ID, VECTOR, payload.clone())]})),
        ("PUT", "/index", json!({"field_name": "secret-field", "field_schema": "text"})),
        ("POST", "/points/query", query.clone()),
        ("POST", "/points/query", json!({"query": ID})),
        ("POST", "/points/query/batch", json!({"searches": [query]})),
        ("POST", "/points/search", search.clone()),
        ("POST", "/points/search/batch", json!({"searches": [search]})),
        ("POST", "/points", json!({"ids": [ID]})),
        ("GET", &format!("/points/{ID}"), Value::Null),
        ("POST", "/points/scroll", json!({"offset": ID})),
        ("POST", "/points/count", json!({"filter": equal("secret-field", "secret-text")})),
        ("POST", "/points/payload", json!({"points": [ID], "payload": payload})),
        ("PUT", "/points/payload", json!({"points": [ID], "payload": payload})),
        ("PUT", "/points/vectors", json!({"points": [{"id": ID, "vector": VECTOR}]})),
        ("POST", "/points/payload/delete", json!({"points": [ID], "keys": ["secret-field"]})),
        ("POST", "/points/payload/clear", json!({"points": [ID]})),
        ("POST", "/points/delete", json!({"points": [ID]})),
        ("PUT", "/import?vector_name=secret-name", payload),
    ];
    requests.map(|(method, route, body)| (method, route.to_owned(), body)).into()
}

/// Makes each of them about the collection at this path.
fn ask_everything(proxy: &Daemon, key: &str, path: &str) -> Vec<Reply> {
    let ask = |(method, route, body): (_, _, Value)| {
        request_as(
            proxy,
            key,
            &format!("{method} {path}{route}"),
            body.to_string(),
        )
    };
    secret_requests().into_iter().map(ask).collect()
}

/// The forms of the secrets that the stand-in has heard since the last call.
fn leaks(stand_in: &StandIn) -> Vec<&'static str> {
    let forms = [
        ("text", b"secret".to_vec()),
        ("id as text", ID.to_string().into()),
        ("id", ID.to_be_bytes().into()),
        ("id", ID.to_le_bytes().into()),
        ("vector as text", b"0.731058".into()),
        ("vector", VECTOR.map(f32::to_le_bytes).concat()),
    ];
    let heard = stand_in.heard();
    let leaked = forms
        .into_iter()
        .filter(|(_, form)| heard.iter().any(|request| request.holds(form)));
    leaked.map(|(name, _)| name).collect()
}

#[track_caller]
fn assert_no_leak(stand_in: &StandIn) {
    assert_eq!(leaks(stand_in), [""; 0]);
}

#[test]
fn only_ciphertext_reaches_the_daemon_and_nothing_reaches_the_log() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve("");
    let stand_in = StandIn::before(&daemon.address);
    let proxy = proxy(&sandbox, &stand_in.address, "");
    for backend in BACKENDS {
        let vectors = json!({"size": 2, "distance": "Dot"});
        let settings =
            json!({"vectors": vectors, "sparse_vectors": {"secret-name": {}}, "backend": backend});
        let path = format!("/collections/diary-{backend}");
        request_as(&proxy, "key", &format!("PUT {path}"), settings.to_string()).result();
        let replies = ask_everything(&proxy, "key", &path);
        // The filter and the import.
        assert_eq!(
            replies.iter().filter(|reply| reply.status != 200).count(),
            2
        );
        match backend {
            // This shows that the stand-in would notice.
            "plaintext" => assert_eq!(leaks(&stand_in), ["id", "vector"]),
            _ => assert_no_leak(&stand_in),
        }
    }
    let log = proxy.stop();
    assert!(!log.contains("secret") && !log.contains("diary"), "{log}");
}

#[test]
fn no_other_spelling_takes_content_past_the_proxy() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve("");
    let stand_in = StandIn::before(&daemon.address);
    let proxy = proxy(&sandbox, &stand_in.address, "--backend sealed");
    request_as(&proxy, "key", "PUT /collections/c", SETTINGS).result();
    for path in ["/collections/%63", "http://localhost/collections/c"] {
        ask_everything(&proxy, "key", path)[0].result();
    }
    for path in [
        "/collections/c/",
        "/collections//c",
        "//collections/c",
        "/%63ollections/c",
        "/Collections/c",
        "/collections/./c",
        "/collections/x/../c",
        "/collections/c/ciphertext",
        "/collections/c/ciphertext/..",
        "/collections/c/exists",
        "/collections/c%2F",
        "/tenants/../collections/c",
        "/collections/c/unknown",
    ] {
        for reply in ask_everything(&proxy, "key", path) {
            assert!((400..500).contains(&reply.status), "{path}: {}", reply.json);
        }
    }
    for target in [
        format!("GET /collections/c%2Fpoints%2F{ID}"),
        format!("DELETE /collections/c%2Fpoints%2F{ID}"),
        format!("DELETE /collections/c/points/{ID}"),
        format!("GET /collections/c/points/{ID}/"),
        "DELETE /collections/c/index/secret-field".into(),
        "PATCH /collections/c".into(),
        "POST /collections/c/exists".into(),
        "POST /collections/c/points/recommend".into(),
        "GET /collections/c/exists?secret".into(),
        "GET /collections/c/ciphertext?secret".into(),
        "GET /collections?secret".into(),
        "DELETE /collections/other?secret".into(),
        "DELETE /collections/c?secret".into(),
    ] {
        request_with(
            &proxy,
            &target,
            &["api-key: key", "x-note: secret"],
            noted("secret"),
        );
    }
    assert_no_leak(&stand_in);
}

#[test]
fn a_collection_that_is_not_encrypted_here_is_sent_nothing() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve("");
    let stand_in = StandIn::before(&daemon.address);
    Collection::create(&daemon, "oblivious", "Dot", 2);
    for flags in ["", "--backend emvp"] {
        let proxy = proxy(&sandbox, &stand_in.address, flags);
        for reply in ask_everything(&proxy, "key", "/collections/oblivious") {
            reply.assert_refusal(400, "only collections that it encrypts");
        }
        let mut replies = ask_everything(&proxy, "key", "/collections/missing");
        replies.pop().unwrap().assert_refusal(400, "--backend");
        (replies.iter()).for_each(|reply| reply.assert_refusal(404, "does not exist"));
        let settings =
            json!({"vectors": {"secret": {"size": 2, "distance": "Dot"}}, "backend": "oblivious"});
        request(&proxy, "PUT /collections/new", settings.to_string())
            .assert_refusal(400, "--policy");
    }
    assert_no_leak(&stand_in);
}

#[test]
fn a_daemon_that_lies_about_a_collection_gets_nothing_in_the_clear() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with_keys("");
    let [ann, bob] = ["ann", "bob"].map(|name| add(&daemon, name));
    let stand_in = StandIn::before(&daemon.address);
    let proxy = proxy(&sandbox, &stand_in.address, "");
    let index = |key: &str, name: &str, backend: &str| {
        let settings = json!({"vectors": {"size": 2, "distance": "Dot"}, "backend": backend});
        request_as(
            &proxy,
            key,
            &format!("PUT /collections/{name}"),
            settings.to_string(),
        )
        .result();
        request_as(
            &proxy,
            key,
            &format!("GET /collections/{name}/ciphertext"),
            "",
        )
        .result()
        .clone()
    };
    // Its keys stay here, since the proxy does not see it go.
    let earlier = index(&ann, "c", "plaintext");
    request_as(&daemon, &ann, "DELETE /collections/c", "").result();
    index(&ann, "c", "emvp");
    for claim in [
        json!({"backend": "oblivious", "index": null}),
        earlier,
        index(&ann, "d", "plaintext"),
        index(&bob, "c", "plaintext"),
    ] {
        stand_in.claim(claim);
        ask_everything(&proxy, &ann, "/collections/c")[0].assert_refusal(502, NOT_PINNED);
        ask_everything(&proxy, "new-key", "/collections/c")[0].assert_refusal(502, NOT_PINNED);
        assert_no_leak(&stand_in);
    }

    // An application that finds its collection gone makes it again, and must get the same backend.
    stand_in.lie(|_, _, _| {});
    request_as(&daemon, &ann, "DELETE /collections/c", "").result();
    ask_everything(&proxy, &ann, "/collections/c")[0].assert_refusal(404, "does not exist");
    request_as(&proxy, &ann, "PUT /collections/c", SETTINGS).result();
    ask_everything(&proxy, &ann, "/collections/c")[0].result();
    let described = request_as(&proxy, &ann, "GET /collections/c", "");
    assert_eq!(described.result()["config"]["sottovec"]["backend"], "emvp");
    assert_no_leak(&stand_in);
}

#[test]
fn a_daemon_that_changes_its_answers_is_caught() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve("");
    let stand_in = StandIn::before(&daemon.address);
    let proxy = proxy(&sandbox, &stand_in.address, "");
    let collections = ["sealed", "emvp", "bntm"].map(|backend| create(&proxy, backend, "Dot"));
    for c in &collections {
        c.store([carrying(1, [1, 2], json!({"a": 1}))]);
        c.upsert([point(2, [2, 1])]);
    }
    stand_in.lie(|target, _, body| {
        if target.ends_with("/query") || target.ends_with("/read") {
            let middle = body.len() / 2;
            body[middle] ^= 1;
        }
    });
    for c in &collections {
        (c.send("POST", "/points/query", r#"{"query": [1, 0]}"#)).assert_refusal(502, "cheating");
        c.send("GET", "/points/1", "")
            .assert_refusal(502, "cheating");
    }

    // A client would follow this, with its body.
    stand_in.lie(|_, status, body| {
        (*status, *body) = (307, br#"{"status": {"error": "moved"}}"#.into());
    });
    collections[0]
        .send("PUT", "/points", noted("a"))
        .assert_refusal(502, "moved");
    assert_eq!(proxy.stop().matches("cheating").count(), 1);
}
