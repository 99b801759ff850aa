//! The answer to a route that sottovec lacks: 400 if it is one of Qdrant's, and otherwise 404.

use axum::http::{Method, Uri};
use axum::response::Response;

use crate::routes::RequestBody;
use crate::routes::reply::{Refusal, Stopwatch};

pub(in crate::routes) async fn no_route(
    method: Method,
    uri: Uri,
    _discarded: RequestBody,
) -> Response {
    Stopwatch::start().failure(&refusal(&method, uri.path()))
}

pub(crate) fn refusal(method: &Method, path: &str) -> Refusal {
    let segments: Vec<_> = path.split('/').skip(1).take(6).collect();
    match feature(method.as_str(), &segments) {
        Some((feature, remedy)) => {
            Refusal::invalid(format!("{feature} is not supported; {remedy}"))
        }
        None => Refusal::not_found(format!(
            "sottovec has no route {method} {path}; GET /openapi.json lists those that it has"
        )),
    }
}

/// What Qdrant does at this path, and what to do instead.
fn feature(method: &str, segments: &[&str]) -> Option<(&'static str, &'static str)> {
    let within = match segments {
        ["collections", "aliases"] if method == "POST" => &segments[1..],
        ["collections", _] if method == "PATCH" => {
            return Some((
                "updating a collection",
                "its settings are fixed when it is created",
            ));
        }
        ["collections", _, rest @ ..] => rest,
        _ => segments,
    };
    Some(match within {
        ["aliases"] => ("an alias", "use the collection's own name"),
        ["snapshots", ..] => ("a snapshot", "use `sottovec backup` or `sottovec export`"),
        ["cluster" | "shards", ..] => (
            "a cluster or shard route",
            "shards are placed by themselves",
        ),
        ["quotas"] => ("the `quotas` route", "give each tenant a quota instead"),
        ["telemetry" | "issues" | "optimizations"] => ("telemetry", "read /metrics"),
        ["facet"] => ("`facet`", "count with a filter for each value"),
        ["index", _] => ("deleting an index", "leave it, since it changes no result"),
        ["vectors", _] => (
            "adding or removing a vector's name",
            "create another collection",
        ),
        ["points", "batch"] => ("a `batch` of updates", "send them one by one"),
        ["points", "vectors", "delete"] => ("deleting vectors", "upsert the point without them"),
        ["points", "recommend", ..] => ("`recommend`", "search near a vector or a point"),
        ["points", "discover", ..] => ("`discover`", "search near a vector or a point"),
        ["points", "query" | "search", "groups"] => {
            ("a search in `groups`", "group the hits yourself")
        }
        ["points", "search", "matrix", _] => ("a distance `matrix`", "send a batch of queries"),
        _ => return None,
    })
}
