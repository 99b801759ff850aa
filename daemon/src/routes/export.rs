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
        Ok(
            collection.export(|id, vector| match rows::write(out, id, vector) {
                Ok(()) => ControlFlow::Continue(()),
                Err(_) => ControlFlow::Break(()),
            })?,
        )
    });
    let mut response = download.await?;
    (response.headers_mut()).insert("sottovec-dimension", dimension.into());
    Ok(response)
}
