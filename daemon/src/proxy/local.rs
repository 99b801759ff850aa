//! Keeping web pages out. A browser lets any page reach loopback, and the proxy decrypts for
//! whoever does, with no key at all if its daemon asks for none.

use std::net::IpAddr;

use axum::http::header::{HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue};

use crate::routes::reply::Refusal;

pub(super) fn refuse_web_pages(headers: &HeaderMap) -> Result<(), Refusal> {
    // A page's GET may have no `Origin`. Only an address that the user typed has the site `none`.
    let is_of_site = (headers.get("sec-fetch-site")).is_some_and(|site| site != "none");
    if is_of_site || headers.contains_key(ORIGIN) {
        return Err(Refusal::forbidden(
            "the proxy refuses requests with `Origin` or `Sec-Fetch-Site`, as web pages send; \
             leave those headers out",
        ));
    }
    // A page whose own name has been pointed at loopback sends neither.
    if !headers.get_all(HOST).iter().all(names_loopback) {
        return Err(Refusal::forbidden(
            "the proxy refuses a `Host` that is not loopback, as web pages send; call it \
             127.0.0.1 or localhost",
        ));
    }
    Ok(())
}

fn names_loopback(host: &HeaderValue) -> bool {
    Authority::try_from(host.as_bytes()).is_ok_and(|authority| is_loopback_host(authority.host()))
}

/// By its spelling alone, since whoever owns any other name decides what that stands for.
pub(super) fn is_loopback_host(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host.eq_ignore_ascii_case("localhost")
        || address.is_ok_and(|address| address.to_canonical().is_loopback())
}
