//! Exporting all parts as one stream of rows.

use std::io;
use std::time::Duration;

use axum::body::Body;
use axum::http::HeaderName;
use axum::response::Response;
use bytes::Bytes;
use futures_util::future::join_all;
use futures_util::stream::{self, Stream};
use http_body_util::BodyExt;
use sottovec_client::rows::RowLayout;
use tokio::time::timeout;

use super::Call;
use super::collection::Collection;
use crate::cluster::malformed;
use crate::routes::reply::Refusal;

const PAYLOAD_BYTES_HEADER: HeaderName = HeaderName::from_static("sottovec-payload-bytes");

/// Longer than a node waits for its store. One that is frozen must not hang the client.
const SILENCE_MAX: Duration = Duration::from_secs(180);

impl Collection<'_> {
    /// The parts are read side by side, since a node gives up on a download that stalls.
    pub(super) async fn export(&self, query: &str) -> Result<Response, Refusal> {
        let call = Call::get(self.entry.path(&format!("/export?{query}")));
        let downloads = self
            .entry
            .shards
            .iter()
            .map(|&shard| self.caller.relay(shard, &call));
        let downloads = self.gather(join_all(downloads).await)?;
        let payload_bytes = |download: &Response| {
            let text = download
                .headers()
                .get(PAYLOAD_BYTES_HEADER)?
                .to_str()
                .ok()?;
            text.parse::<u32>().ok()
        };
        let classes: Option<Vec<_>> = downloads.iter().map(payload_bytes).collect();
        let classes = classes.ok_or_else(malformed)?;
        let row_bytes = |class: u32| {
            let layout = RowLayout {
                has_ids: true,
                dimension: self.entry.dimension,
                payload_bytes: class as usize,
            };
            layout.row_bytes()
        };
        let widest = classes.iter().copied().max().unwrap_or(0);
        let mut headers = downloads[0].headers().clone();
        headers.insert(PAYLOAD_BYTES_HEADER, widest.into());
        let parts = downloads.into_iter().zip(classes).map(|(download, class)| {
            Box::pin(whole_rows(
                download.into_body(),
                row_bytes(class),
                row_bytes(widest),
            ))
        });
        let mut response = Response::new(Body::from_stream(stream::select_all(parts)));
        *response.headers_mut() = headers;
        Ok(response)
    }
}

/// A part's rows in pieces that end where rows do. Zeros at a row's end widen it.
fn whole_rows(
    body: Body,
    row_bytes: usize,
    widened_bytes: usize,
) -> impl Stream<Item = io::Result<Bytes>> {
    stream::try_unfold(
        (body, Vec::new()),
        move |(mut body, mut pending)| async move {
            while pending.len() < row_bytes {
                match timeout(SILENCE_MAX, body.frame())
                    .await?
                    .transpose()
                    .map_err(io::Error::other)?
                {
                    Some(frame) => {
                        pending.extend_from_slice(&frame.into_data().unwrap_or_default())
                    }
                    None if pending.is_empty() => return Ok(None),
                    None => return Err(io::ErrorKind::UnexpectedEof.into()),
                }
            }
            let (rows, mut piece) = (pending.len() / row_bytes, Vec::new());
            for row in pending.chunks_exact(row_bytes) {
                piece.extend_from_slice(row);
                piece.resize(piece.len() + widened_bytes - row_bytes, 0);
            }
            pending.drain(..rows * row_bytes);
            Ok(Some((piece.into(), (body, pending))))
        },
    )
}
