//! Where a search's time goes.

use std::array;

use serde::{Serialize, Serializer};
use sottovec_cryptoschemes::Costs;

use crate::report;

/// The milliseconds of each stage in [`NAMES`](Self::NAMES), or `None` where a backend has no such
/// stage. They need not add up to the wall time, since a client unmasks while it waits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Stages(pub(crate) [Option<f64>; Self::NAMES.len()]);

impl Stages {
    /// The six of the unified benchmark (arXiv:2608.01192), and the two that it leaves out.
    pub(crate) const NAMES: [&str; 8] = [
        "encode",
        "route",
        "server-compute",
        "decompress",
        "decode",
        "merge",
        "verify",
        "network",
    ];

    /// Of a search that the server does all by itself.
    pub(crate) fn at_server(compute_seconds: f64, round_trip_seconds: f64) -> Self {
        let compute = Some(1e3 * compute_seconds);
        let network = Some(1e3 * (round_trip_seconds - compute_seconds));
        Self([None, None, compute, None, None, None, None, network])
    }

    /// The median of each stage by itself.
    pub(crate) fn median(searches: impl IntoIterator<Item = Self>) -> Self {
        let searches = Vec::from_iter(searches);
        Self(array::from_fn(|stage| {
            let times = Vec::from_iter(searches.iter().filter_map(|search| search.0[stage]));
            (!times.is_empty()).then(|| report::median(times))
        }))
    }

    /// The cells under [`NAMES`](Self::NAMES).
    pub(crate) fn cells(&self) -> String {
        self.0.map(|ms| report::optional(ms, 3)).join(" | ")
    }
}

impl From<&Costs> for Stages {
    fn from(costs: &Costs) -> Self {
        let times = [
            costs.encode,
            costs.route,
            costs.server_compute,
            costs.decompress,
            costs.decode,
            costs.merge,
            costs.verify,
            costs.network,
        ];
        Self(times.map(|time| Some(1e3 * time.as_secs_f64())))
    }
}

impl Serialize for Stages {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(Self::NAMES.iter().zip(self.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_stage_has_its_own_median_and_a_missing_one_stays_missing() {
        let searches = [(1.0, 9.0), (2.0, 3.0), (3.0, 7.0)];
        let median = Stages::median(searches.map(|(at, trip)| Stages::at_server(at, trip)));
        let json = serde_json::to_value(median).unwrap();
        assert_eq!(json["server-compute"], 2000.0);
        assert_eq!(json["network"], 4000.0);
        assert!(json["decode"].is_null());
    }
}
