//! Bodies of the largest size, made of values that would take far more room once parsed.

use crate::collection::Collection;
use crate::support::Sandbox;

const BODY_BYTES: usize = 32 << 20;

/// Repeats `piece` in place of the `*` of `frame`, for as long as the body has room.
fn filled(frame: &str, piece: &str) -> String {
    frame.replace('*', &piece.repeat((BODY_BYTES - frame.len()) / piece.len()))
}

#[test]
fn they_are_refused_with_their_limit_in_little_memory() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve("");
    let c = Collection::create(&daemon, "c", "Dot", 1);
    let many_paths = format!(
        r#"{{"query": [1], "with_payload": [{}"a"]}},"#,
        r#""a.a.a.a.a.a.a.a","#.repeat(3000)
    );
    let long_filter = format!(
        r#"{{"query": [1], "filter": {{"must": {{"has_id": [{}1]}}}}}},"#,
        "1,".repeat(50_000)
    );
    for (method, route, frame, piece, cause) in [
        (
            "PUT",
            "",
            r#"{"points": [*0]}"#,
            r#"{"id":1,"vector":[1]},"#,
            "250000",
        ),
        (
            "PUT",
            "",
            r#"{"points": [{"id": 1, "vector": [*0]}]}"#,
            "0,",
            "65536",
        ),
        (
            "PUT",
            "",
            r#"{"points": [{"id": 1, "vector": {*"": []}}]}"#,
            r#""":0,"#,
            "17",
        ),
        (
            "PUT",
            "",
            r#"{"points": [{"id": 1, "vector": [1], "payload": {"a": [*0]}}]}"#,
            r#"{"":0},"#,
            "262144",
        ),
        (
            "PUT",
            "",
            r#"{"batch": {"ids": [1], "vectors": [*[]]}}"#,
            "[],",
            "250000",
        ),
        ("POST", "", r#"{"ids": [*1]}"#, "1,", "10000"),
        ("POST", "/delete", r#"{"points": [*1]}"#, "1,", "250000"),
        (
            "POST",
            "/payload/delete",
            r#"{"points": [1], "keys": [*"a"]}"#,
            r#""a","#,
            "65536",
        ),
        (
            "POST",
            "/count",
            r#"{"filter": {"must": [*{}]}}"#,
            r#"{"":0},"#,
            "4 MiB",
        ),
        ("POST", "/count", r#"{"filter": *"#, "[", "EOF"),
        (
            "POST",
            "/query",
            r#"{"query": *"#,
            r#"{"nearest":"#,
            "recursion limit",
        ),
        (
            "POST",
            "/query/batch",
            r#"{"searches": [*{}]}"#,
            r#"{"query":[1]},"#,
            "1000",
        ),
        (
            "POST",
            "/query/batch",
            r#"{"searches": [*{}]}"#,
            &many_paths,
            "128 KiB",
        ),
        (
            "POST",
            "/query/batch",
            r#"{"searches": [*{}]}"#,
            &long_filter,
            "120000",
        ),
    ] {
        let reply = c.send(method, &format!("/points{route}"), filled(frame, piece));
        reply.assert_refusal(400, cause);
    }
    assert_eq!(c.count(), 0);
    let peak_mib = daemon.peak_memory_mib();
    assert!(peak_mib < 160, "{peak_mib} MiB");
}
