//! Who is asking, and so which collections a request may reach.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use sottovec_collection::{Collection, Database};
use tokio::sync::watch;

use super::reply::Refusal;
use super::{Daemon, NameInPath, collection_name, import};

/// A handler's only way to data. It is cheap to clone, and may move to another thread.
#[derive(Clone)]
pub(super) struct Caller(Arc<Daemon>);

impl FromRequestParts<Arc<Daemon>> for Caller {
    type Rejection = Infallible;

    async fn from_request_parts(_: &mut Parts, daemon: &Arc<Daemon>) -> Result<Self, Infallible> {
        Ok(Self(Arc::clone(daemon)))
    }
}

impl Caller {
    pub(super) fn namespace(&self) -> &Database {
        &self.0.database
    }

    pub(super) fn collection(&self, name: NameInPath) -> Result<Collection, Refusal> {
        Ok(self.namespace().collection(&collection_name(name)?)?)
    }

    /// Numbers the caller's writes, from the start of this process.
    pub(super) fn next_operation_id(&self) -> u64 {
        self.0.writes.fetch_add(1, Ordering::Relaxed)
    }

    pub(super) fn imports(&self) -> &import::Running {
        &self.0.imports
    }

    /// Turns true when the daemon is told to stop.
    pub(super) fn stopping(&self) -> watch::Receiver<bool> {
        self.0.stopping.clone()
    }
}
