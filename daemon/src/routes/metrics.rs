//! `GET /metrics`, in Prometheus's text format.
//!
//! The host may read it, so it shows what kind of request came, when, and how long it took. Every
//! label is a constant of this program.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use axum::extract::{MatchedPath, Request, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderValue, Method, StatusCode};
use axum::middleware::Next;
use axum::response::Response;

use super::reply::respond_with;
use super::{Caller, Daemon, health};

const METHODS: [&str; 6] = ["GET", "HEAD", "PUT", "POST", "PATCH", "DELETE"];

pub(crate) const METRICS_FORMAT: HeaderValue =
    HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8");

const BUCKETS_SECONDS: [f64; 15] = [
    0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 60.0,
];

/// The requests since the daemon started, by route template and then by method.
#[derive(Default)]
pub(super) struct Requests(Mutex<BTreeMap<String, BTreeMap<&'static str, Series>>>);

#[derive(Default)]
struct Series {
    outcomes: BTreeMap<&'static str, u64>,
    /// Each counts the requests that took no longer than its bound.
    buckets: [u64; BUCKETS_SECONDS.len()],
    time: Duration,
}

/// Stands before every route.
pub(super) async fn measure(
    State(daemon): State<Arc<Daemon>>,
    request: Request,
    next: Next,
) -> Response {
    let started = Instant::now();
    let template = request.extensions().get::<MatchedPath>().cloned();
    let method = request.method().clone();
    let response = next.run(request).await;
    let route = template.as_ref().map_or("other", MatchedPath::as_str);
    (daemon.requests).record(route, &method, response.status(), started.elapsed());
    response
}

pub(super) async fn show(caller: Caller) -> Response {
    respond_with(|_| async {
        let daemon = caller.as_admin()?;
        let mut response = Response::new(Report(daemon).to_string().into());
        response.headers_mut().insert(CONTENT_TYPE, METRICS_FORMAT);
        Ok(response)
    })
    .await
}

/// A 404 may say that a point is missing, and a 400 that a payload grew too large. So whatever
/// can depend on the data counts as one with success.
fn outcome(status: StatusCode) -> &'static str {
    match status.as_u16() {
        401 | 403 => "denied",
        408 => "too_slow",
        429 => "throttled",
        503 => "unavailable",
        507 => "no_room",
        500.. => "failed",
        _ => "answered",
    }
}

impl Requests {
    fn record(&self, route: &str, method: &Method, status: StatusCode, time: Duration) {
        let method = METHODS.into_iter().find(|known| method == known);
        let mut routes = self.lock();
        let methods = match routes.get_mut(route) {
            Some(methods) => methods,
            None => routes.entry(route.to_owned()).or_default(),
        };
        let series = methods.entry(method.unwrap_or("other")).or_default();
        *series.outcomes.entry(outcome(status)).or_default() += 1;
        for (count, bound) in series.buckets.iter_mut().zip(BUCKETS_SECONDS) {
            *count += u64::from(time.as_secs_f64() <= bound);
        }
        series.time += time;
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<String, BTreeMap<&'static str, Series>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Display for Requests {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let routes = self.lock();
        let labelled = routes.iter().flat_map(|(route, methods)| {
            let labels = move |method| format!(r#"method="{method}",route="{route}""#);
            (methods.iter()).map(move |(method, series)| (labels(method), series))
        });

        let name = "sottovec_requests_total";
        heading(out, name, "counter", "Requests that got a reply.")?;
        for (labels, series) in labelled.clone() {
            for (outcome, count) in &series.outcomes {
                writeln!(out, r#"{name}{{{labels},outcome="{outcome}"}} {count}"#)?;
            }
        }

        let name = "sottovec_request_duration_seconds";
        heading(out, name, "histogram", "Time until the reply began.")?;
        for (labels, series) in labelled {
            for (count, bound) in series.buckets.iter().zip(BUCKETS_SECONDS) {
                writeln!(out, r#"{name}_bucket{{{labels},le="{bound}"}} {count}"#)?;
            }
            let count: u64 = series.outcomes.values().sum();
            writeln!(out, r#"{name}_bucket{{{labels},le="+Inf"}} {count}"#)?;
            writeln!(out, "{name}_sum{{{labels}}} {}", series.time.as_secs_f64())?;
            writeln!(out, "{name}_count{{{labels}}} {count}")?;
        }
        Ok(())
    }
}

struct Report<'a>(&'a Daemon);

impl Display for Report<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let Self(daemon) = self;
        let name = "sottovec_build_info";
        heading(out, name, "gauge", "The daemon's release.")?;
        let version = env!("CARGO_PKG_VERSION");
        writeln!(out, r#"{name}{{version="{version}"}} 1"#)?;

        let is_ready = u8::from(health::is_ready(daemon));
        heading(out, "sottovec_ready", "gauge", "1 if /readyz answers 200.")?;
        writeln!(out, "sottovec_ready {is_ready}")?;

        let tenants = daemon.database.tenant_count();
        heading(out, "sottovec_tenants", "gauge", "The number of tenants.")?;
        writeln!(out, "sottovec_tenants {tenants}")?;

        let name = "sottovec_scored_queries_total";
        heading(out, name, "counter", "Queries on ciphertext.")?;
        writeln!(out, "{name} {}", daemon.scoring.queries())?;

        let name = "sottovec_scoring_passes_total";
        heading(out, name, "counter", "Batches that those were scored in.")?;
        writeln!(out, "{name} {}", daemon.scoring.passes())?;

        let gpu = daemon.scoring.gpu_use();
        let (launches, bytes) = gpu.unwrap_or_default();
        for (name, kind, help, value) in [
            (
                "sottovec_gpu_in_use",
                "gauge",
                "1 while a GPU scores ciphertext.",
                gpu.is_some().into(),
            ),
            (
                "sottovec_gpu_launches_total",
                "counter",
                "The kernels that it has run.",
                launches,
            ),
            (
                "sottovec_gpu_resident_bytes",
                "gauge",
                "The data that stays on it.",
                bytes,
            ),
        ] {
            heading(out, name, kind, help)?;
            writeln!(out, "{name} {value}")?;
        }
        daemon.requests.fmt(out)
    }
}

fn heading(out: &mut Formatter<'_>, name: &str, kind: &str, help: &str) -> fmt::Result {
    writeln!(out, "# HELP {name} {help}\n# TYPE {name} {kind}")
}
