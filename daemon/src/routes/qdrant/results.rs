//! The results of searches, scrolls, counts and writes.

use serde::{Deserialize, Serialize};
use sottovec_collection::PointId;

use super::query_request::Route;
use super::records::Records;
use crate::routes::json::Id;

#[derive(Serialize)]
#[serde(untagged)]
pub(crate) enum Hits {
    OfQuery { points: Records },
    OfSearch(Records),
}

impl Hits {
    pub(crate) fn new(route: Route, points: Records) -> Self {
        match route {
            Route::Query => Self::OfQuery { points },
            Route::Search => Self::OfSearch(points),
        }
    }
}

#[derive(Serialize)]
pub(crate) struct Page {
    pub(super) points: Records,
    next_page_offset: Option<Id>,
}

impl Page {
    pub(crate) fn new(points: Records, next: Option<PointId>) -> Self {
        Self {
            points,
            next_page_offset: next.map(Id),
        }
    }
}

#[derive(Deserialize, Serialize)]
pub(crate) struct Count {
    pub(crate) count: usize,
}

#[derive(Serialize)]
pub(crate) struct Update {
    operation_id: u64,
    status: &'static str,
}

impl Update {
    pub(crate) fn completed(operation_id: u64) -> Self {
        Self {
            operation_id,
            status: "completed",
        }
    }
}
