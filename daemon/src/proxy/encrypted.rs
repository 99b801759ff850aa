//! Qdrant's routes for a collection whose keys are here.
//!
//! Requests are parsed and checked, and results written, by the daemon's own code. Nothing here can
//! relay: its only way to the daemon is an [`Encrypted`].

mod points;
mod reads;
mod search;
mod writes;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use axum::response::Response;
use serde::Serialize;
use sottovec_client::encrypted::Encrypted;
use sottovec_collection::Filter;

use super::route::Operation;
use super::{Failure, blocking};
use crate::routes::qdrant::description;
use crate::routes::qdrant::names::Names;
use crate::routes::qdrant::results::Update;
use crate::routes::reply::{Refusal, Stopwatch};
use crate::routes::{RequestBody, parse_effort};

#[derive(Clone)]
pub(super) struct Collection {
    index: Encrypted,
    names: Arc<Names>,
}

impl Collection {
    pub(super) fn new(index: Encrypted) -> Self {
        let names = Names::from_notes(&index.settings().notes).into();
        Self { index, names }
    }

    pub(super) async fn answer(
        &self,
        operation: Operation,
        body: RequestBody,
        writes: &AtomicU64,
        stopwatch: Stopwatch,
    ) -> Result<Response, Failure> {
        match operation {
            Operation::Query(route) => reply(stopwatch, self.query(body, route).await?).await,
            Operation::Batch(route) => reply(stopwatch, self.batch(body, route).await?).await,
            Operation::Retrieve => reply(stopwatch, self.retrieve(body).await?).await,
            Operation::Scroll => reply(stopwatch, self.scroll(body).await?).await,
            Operation::OnePoint(id) => {
                let (id, found) = self.one_point(id).await?;
                blocking(move || Ok(stopwatch.success(&found.only(id)?))).await
            }
            Operation::Count => Ok(stopwatch.success(&self.count(body).await?)),
            Operation::Write(write) => {
                self.write(write, body).await?;
                let number = writes.fetch_add(1, Ordering::Relaxed);
                Ok(stopwatch.success(&Update::completed(number)))
            }
            Operation::Describe => {
                let (settings, status) = (self.index.settings(), self.index.status().await?);
                Ok(stopwatch.success(&description::of_encrypted(settings, status)?))
            }
            Operation::Compact => {
                self.index.write(|writer| writer.compact()).await?;
                Ok(stopwatch.success(&true))
            }
            Operation::SetEffort => {
                let probes = self.parse(body, |body, _| parse_effort(body)).await?;
                self.index
                    .write(move |writer| writer.set_probes(probes))
                    .await?;
                Ok(stopwatch.success(&true))
            }
            Operation::Import => {
                Err(self.unsupported("the `import` route", "run `sottovec import --backend`"))
            }
            Operation::Export => Err(self.unsupported(
                "the `export` route",
                "run `sottovec export` with the proxy's SOTTOVEC_HOME",
            )),
        }
    }

    async fn parse<T: Send + 'static>(
        &self,
        body: RequestBody,
        parse: impl FnOnce(&[u8], &Names) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Failure> {
        let (body, names) = (body.whole_uncharged().await?, Arc::clone(&self.names));
        blocking(move || Ok(parse(&body, &names)?)).await
    }

    /// The daemon cannot read the payloads, and the proxy does not have them.
    fn refuse_filter(&self, filter: Option<&Filter>) -> Result<(), Failure> {
        match filter.is_none_or(Filter::is_empty) {
            true => Ok(()),
            false => {
                Err(self.unsupported("a filter", "leave it out, or use the oblivious backend"))
            }
        }
    }

    fn unsupported(&self, feature: &str, remedy: &str) -> Failure {
        Refusal::unsupported_by(self.index.settings().backend, feature, remedy).into()
    }
}

/// For a result that may be large.
async fn reply(
    stopwatch: Stopwatch,
    result: impl Serialize + Send + 'static,
) -> Result<Response, Failure> {
    blocking(move || Ok(stopwatch.success(&result))).await
}
