//! The readiness and the metrics of all shards.

use axum::body::Body;
use axum::http::header::CONTENT_TYPE;
use axum::response::Response;
use futures_util::future::join_all;

use super::{Call, Caller, all};
use crate::routes::METRICS_FORMAT;
use crate::routes::reply::Refusal;

impl Caller {
    /// It does not wait for a shard that is away.
    pub(super) async fn check_ready(&self) -> Result<(), Refusal> {
        let (cluster, call) = (&self.proxy.cluster, Call::get("/readyz"));
        let shards = cluster.map_now().await?.holders.len() as u32;
        let probe = |shard| cluster.send_once(shard, self.request(&call, Body::empty()));
        all(join_all((0..shards).map(probe)).await).map(drop)
    }

    pub(super) async fn metrics(&self) -> Result<Response, Refusal> {
        let reports = all(self.ask_from(0, &Call::get("/metrics")).await?)?;
        let reports = reports.iter().map(|report| String::from_utf8_lossy(report));
        let mut response = Response::new(merged(reports).into());
        (response.headers_mut()).insert(CONTENT_TYPE, METRICS_FORMAT);
        Ok(response)
    }
}

/// Each sample gets its shard as a label. Prometheus wants a metric's samples together, under one
/// heading.
fn merged(reports: impl Iterator<Item = impl AsRef<str>>) -> String {
    let mut metrics: Vec<(String, String)> = Vec::new();
    for (shard, report) in reports.enumerate() {
        for section in report.as_ref().split("# HELP ").skip(1) {
            let (heading, samples): (Vec<_>, Vec<_>) = section
                .lines()
                .enumerate()
                .partition(|(number, line)| *number == 0 || line.starts_with('#'));
            let heading = String::from_iter(heading.iter().map(|(_, line)| format!("{line}\n")));
            let place = metrics
                .iter()
                .position(|(known, _)| *known == heading)
                .unwrap_or_else(|| {
                    metrics.push((heading, String::new()));
                    metrics.len() - 1
                });
            for (_, sample) in samples {
                let (name, rest) = sample.split_at(sample.find(['{', ' ']).unwrap_or(0));
                metrics[place].1 += &match rest.strip_prefix('{') {
                    Some(labels) => format!("{name}{{shard=\"{shard}\",{labels}\n"),
                    None => format!("{name}{{shard=\"{shard}\"}}{rest}\n"),
                };
            }
        }
    }
    (metrics
        .iter()
        .map(|(heading, samples)| format!("# HELP {heading}{samples}")))
    .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_metric_has_one_heading_and_every_shards_samples() {
        let (up, calls) = (
            "# HELP up Up.\n# TYPE up gauge\n",
            "# HELP n N.\n# TYPE n counter\n",
        );
        let reports = [
            format!("{up}up 1\n{calls}"),
            format!("{up}up 0\n{calls}n{{a=\"/{{b}}\"}} 7\n"),
        ];
        assert_eq!(
            merged(reports.iter()),
            format!(
                "{up}up{{shard=\"0\"}} 1\nup{{shard=\"1\"}} 0\n{calls}n{{shard=\"1\",a=\"/{{b}}\"}} 7\n"
            )
        );
    }
}
