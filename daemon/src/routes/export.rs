//! `GET /collections/{name}/export`.
//!
//! The engine's padding is sent too, so the reply's length does not give the number of points away.

use std::ops::ControlFlow;

use axum::response::Response;

use super::reply::{Refusal, respond_with};
use super::{Caller, NameInPath, download, rows};

pub(super) async fn export(caller: Caller, name: NameInPath) -> Response {
    respond_with(|_| start(&caller, name)).await
}

async fn start(caller: &Caller, name: NameInPath) -> Result<Response, Refusal> {
    let collection = caller.collection(name)?;
    let dimension = collection.settings().dimension;
    let download = download::start("an export", move |out| {
        let zeros = vec![0.0; dimension];
        Ok(collection.export()?.visit_all(|point| {
            let vector = point.map_or(&zeros, |point| &point.vector);
            let written = rows::write(out, point.map(|point| point.id), vector);
            written.map_or(ControlFlow::Break(()), ControlFlow::Continue)
        })?)
    });
    let mut response = download.await?;
    (response.headers_mut()).insert("sottovec-dimension", dimension.into());
    Ok(response)
}
