//! Every route that the proxy knows, by what its request may hold.
//!
//! This is an allow-list. The proxy itself refuses whatever is not here, so no other spelling of a
//! path can take content past it.

use axum::http::Method;
use percent_encoding::percent_decode_str;
use sottovec_collection::rules;

use crate::routes::qdrant::write_request::Action;
use crate::routes::qdrant::{query_request, unsupported};
use crate::routes::reply::Refusal;
use crate::routes::undecodable_name;

/// More than any route has.
const SEGMENTS_MAX: usize = 6;

pub(super) enum Route {
    /// Needs only its path and its key, and is relayed with nothing else.
    Bare,
    /// Its body is a scheme's message or a quota, and is relayed untouched.
    Opaque,
    Restore,
    RotateKey,
    Create(String),
    Drop(String),
    /// May hold vectors, ids, payloads, filters or names of fields of this collection.
    Content(String, Operation),
}

pub(super) enum Operation {
    Describe,
    Compact,
    SetEffort,
    Import,
    Export,
    Query(query_request::Route),
    Batch(query_request::Route),
    Retrieve,
    OnePoint(String),
    Scroll,
    Count,
    Write(Write),
}

#[derive(Clone, Copy)]
pub(super) enum Write {
    Upsert,
    UpdateVectors,
    IndexField,
    Selected(Action),
}

impl Route {
    pub(super) fn of(method: &Method, path: &str) -> Result<Self, Refusal> {
        let segments = Vec::from_iter(path.split('/').skip(1).take(SEGMENTS_MAX));
        let verb = match method.as_str() {
            "HEAD" => "GET",
            verb => verb,
        };
        let route = match segments[..] {
            ["collections", name, ref rest @ ..] if !name.is_empty() => {
                Self::of_collection(verb, collection_name(name)?, rest)
            }
            _ => Self::of_daemon(verb, &segments),
        };
        route.ok_or_else(|| unsupported::refusal(method, path))
    }

    fn of_daemon(verb: &str, segments: &[&str]) -> Option<Self> {
        Some(match (verb, segments) {
            ("GET", ["" | "healthz" | "livez" | "readyz" | "metrics" | "openapi.json"])
            | ("GET", ["collections" | "tenants" | "backup"] | ["tenant", "quota"])
            | ("DELETE", ["tenants", _]) => Self::Bare,
            ("PUT", ["restore"]) => Self::Restore,
            ("PUT", ["tenants", _] | ["tenants", _, "quota"]) => Self::Opaque,
            ("PUT", ["tenant", "key"]) => Self::RotateKey,
            _ => return None,
        })
    }

    fn of_collection(verb: &str, name: String, rest: &[&str]) -> Option<Self> {
        Some(match (verb, rest) {
            ("GET", ["exists" | "ciphertext"]) => Self::Bare,
            ("PUT", ["ciphertext"]) | ("POST", ["ciphertext", "query" | "read" | "write"]) => {
                Self::Opaque
            }
            ("PUT", []) => Self::Create(name),
            ("DELETE", []) => Self::Drop(name),
            _ => Self::Content(name, Operation::of(verb, rest)?),
        })
    }
}

impl Operation {
    pub(super) fn is_read(&self) -> bool {
        !matches!(
            self,
            Self::Compact | Self::SetEffort | Self::Import | Self::Write(_)
        )
    }

    fn of(verb: &str, rest: &[&str]) -> Option<Self> {
        use query_request::Route::{Query, Search};

        let selected = |action| Self::Write(Write::Selected(action));
        Some(match (verb, rest) {
            ("GET", []) => Self::Describe,
            ("POST", ["compact"]) => Self::Compact,
            ("PUT", ["effort"]) => Self::SetEffort,
            ("GET" | "PUT", ["import"]) => Self::Import,
            ("GET", ["export"]) => Self::Export,
            ("POST", ["points", "query"]) => Self::Query(Query),
            ("POST", ["points", "search"]) => Self::Query(Search),
            ("POST", ["points", "query", "batch"]) => Self::Batch(Query),
            ("POST", ["points", "search", "batch"]) => Self::Batch(Search),
            ("POST", ["points"]) => Self::Retrieve,
            ("POST", ["points", "scroll"]) => Self::Scroll,
            ("POST", ["points", "count"]) => Self::Count,
            ("GET", ["points", id]) if !id.is_empty() => {
                Self::OnePoint(percent_decode_str(id).decode_utf8_lossy().into())
            }
            ("PUT", ["index"]) => Self::Write(Write::IndexField),
            ("PUT", ["points"]) => Self::Write(Write::Upsert),
            ("PUT", ["points", "vectors"]) => Self::Write(Write::UpdateVectors),
            ("POST", ["points", "delete"]) => selected(Action::Delete),
            ("POST", ["points", "payload"]) => selected(Action::SetPayload),
            ("PUT", ["points", "payload"]) => selected(Action::ReplacePayload),
            ("POST", ["points", "payload", "delete"]) => selected(Action::DeleteKeys),
            ("POST", ["points", "payload", "clear"]) => selected(Action::ClearPayload),
            _ => return None,
        })
    }
}

/// The daemon gets to see a name, so one such as `notes%2Fpoints%2F7` must end here.
pub(super) fn collection_name(encoded: &str) -> Result<String, Refusal> {
    let name = percent_decode_str(encoded).decode_utf8();
    let name = name.map_err(|_| undecodable_name())?;
    rules::check_name(&name)?;
    Ok(name.into())
}
