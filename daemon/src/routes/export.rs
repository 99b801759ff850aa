//! `GET /collections/{name}/export`.
//!
//! The engine's padding is sent too, and each row is padded to the payload class, so the reply's
//! length gives away neither the number of points nor the size of a payload.

use std::io::Write;
use std::ops::ControlFlow;

use axum::extract::RawQuery;
use axum::response::Response;
use serde::Deserialize;
use sottovec_client::rows::RowLayout;
use sottovec_collection::Point;

use super::reply::{Refusal, respond_with};
use super::{Caller, NameInPath, blocking, download, rows};

#[derive(Deserialize)]
struct Parameters {
    with_payload: Option<bool>,
}

pub(super) async fn export(
    caller: Caller,
    name: NameInPath,
    RawQuery(query): RawQuery,
) -> Response {
    respond_with(|_| start(&caller, name, query.unwrap_or_default())).await
}

async fn start(caller: &Caller, name: NameInPath, query: String) -> Result<Response, Refusal> {
    let parameters: Parameters = serde_urlencoded::from_str(&query)
        .map_err(|error| Refusal::invalid(format!("bad export parameters: {error}")))?;
    let with_payload = parameters.with_payload.unwrap_or(true);
    let collection = caller.collection(name)?;
    let dimension = collection.settings().dimension;
    let export = blocking("an export", move || Ok(collection.export()?)).await?;
    let layout = RowLayout {
        has_ids: true,
        dimension,
        payload_bytes: if with_payload {
            export.payload_class()
        } else {
            0
        },
    };

    let download = download::start("an export", move |out| {
        let mut encoded = Vec::new();
        let mut write = |point: Option<&Point>| {
            let row = match point {
                Some(point) => Some(rows::row_of(point, with_payload)?),
                None => None,
            };
            encoded.clear();
            layout.encode(row, &mut encoded).ok()?;
            out.write_all(&encoded).ok()
        };
        let visit = |point: Option<&Point>| {
            write(point).map_or(ControlFlow::Break(()), ControlFlow::Continue)
        };
        Ok(export.visit_all(visit)?)
    });
    let mut response = download.await?;
    let headers = response.headers_mut();
    headers.insert("sottovec-dimension", dimension.into());
    headers.insert("sottovec-payload-bytes", layout.payload_bytes.into());
    Ok(response)
}
