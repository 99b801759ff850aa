//! `GET /collections/{name}/export`.
//!
//! The engine's padding is sent too, so the reply's length does not give the number of points away.

use std::ops::ControlFlow;
use std::sync::Arc;

use axum::extract::State;
use axum::response::Response;

use super::reply::{Refusal, Stopwatch};
use super::{Daemon, NameInPath, download, rows};

pub(super) async fn export(State(daemon): State<Arc<Daemon>>, name: NameInPath) -> Response {
    let stopwatch = Stopwatch::start();
    let started = start(&daemon, name).await;
    started.unwrap_or_else(|refusal| stopwatch.failure(&refusal))
}

async fn start(daemon: &Daemon, name: NameInPath) -> Result<Response, Refusal> {
    let collection = daemon.collection(name)?;
    let dimension = collection.settings().dimension;
    let download = download::start("an export", move |out| {
        let zeros = vec![0.0; dimension];
        Ok(collection.export(|point| {
            let vector = point.map_or(&zeros, |point| &point.vector);
            let written = rows::write(out, point.map(|point| point.id), vector);
            written.map_or(ControlFlow::Break(()), ControlFlow::Continue)
        })?)
    });
    let mut response = download.await?;
    (response.headers_mut()).insert("sottovec-dimension", dimension.into());
    Ok(response)
}
