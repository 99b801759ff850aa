//! What the host's monitoring may ask in plain HTTP. Nothing vouches for the answers.

use axum::extract::Request;
use axum::http::Method;
use axum::response::Response;
use serde_json::json;

use super::{Gate, refuse};
use crate::crl;
use crate::routes::reply::{Refusal, Stopwatch};

impl Gate {
    pub(super) async fn probe(&self, request: Request) -> Response {
        let is_read = matches!(*request.method(), Method::GET | Method::HEAD);
        let refusal = match request.uri().path() {
            "/healthz" | "/livez" if is_read => return self.health(),
            "/readyz" if is_read => return self.keeper.probe(request).await,
            _ => Refusal::invalid(
                "this daemon speaks only attested TLS; run `sottovec proxy`, and use its URL. \
                 The host could read this request, so change any key that it held",
            ),
        };
        refuse(request, &refusal)
    }

    fn health(&self) -> Response {
        let crl_end = crl::end(&self.uploaded().clone().or(self.offered.clone()));
        Stopwatch::start().success(&json!({
            "tee": if self.is_simulated { "simulated" } else { "snp" },
            "locked": self.keeper.is_locked(),
            "can_attest": !self.reporter.has_lost_key(),
            "crl_ends": crl_end,
        }))
    }
}
