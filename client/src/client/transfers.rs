//! The routes whose bodies are streamed, and so may be larger than memory.

use std::io::{self, Read, Write};

use bytes::Bytes;
use hyper::body::Incoming;
use hyper::header::HeaderValue;
use hyper::{Method, Response, StatusCode};
use serde::de::IgnoredAny;

use super::{Backoff, Client, collection_path};
use crate::api::{CollectionOptions, ImportProgress, Point};
use crate::connection::Connection;
use crate::{ClientError, Vectors, rows, upload};

const BINARY: &str = "application/octet-stream";

impl Client {
    /// Creates a collection of `vectors`, and returns when it is searchable. A point's id is its
    /// row number, unless the file has ids. Dropping the future cancels the import.
    pub async fn import(
        &self,
        collection: &str,
        vectors: &Vectors,
        options: &CollectionOptions,
    ) -> Result<(), ClientError> {
        let path = format!(
            "{}?points={}&dimension={}&{}{}",
            collection_path(collection, "/import")?,
            vectors.rows(),
            vectors.dimension(),
            serde_urlencoded::to_string(options).expect("the options are flat"),
            if vectors.has_ids() { "&ids=true" } else { "" },
        );
        let mut backoff = Backoff::default();
        loop {
            let mut request = self.request(Method::PUT, &path, BINARY, Bytes::new());
            let invitation = upload::attach(&mut request, vectors);
            let reply = self.exchange_once(request).await?;
            if reply.status() != StatusCode::SERVICE_UNAVAILABLE || invitation.was_given() {
                return self.decode::<IgnoredAny>(&reply).map(drop);
            }
            backoff.pause().await;
        }
    }

    /// How far the import into a collection has come, or `None` if none is running.
    pub async fn import_progress(
        &self,
        collection: &str,
    ) -> Result<Option<ImportProgress>, ClientError> {
        let path = collection_path(collection, "/import")?;
        match self.call(Method::GET, &path, Bytes::new()).await {
            Err(error) if error.status() == Some(StatusCode::NOT_FOUND.as_u16()) => Ok(None),
            progress => progress.map(Some),
        }
    }

    /// Gives `visit` every point that the collection had at one moment, in no fixed order. After an
    /// error, some are missing.
    pub async fn export(
        &self,
        collection: &str,
        mut visit: impl FnMut(Point) -> io::Result<()>,
    ) -> Result<(), ClientError> {
        let mut download = self
            .download(&collection_path(collection, "/export")?)
            .await?;
        let malformed = || self.unexpected(StatusCode::OK);
        let dimension = download.reply.headers().get("sottovec-dimension");
        let dimension = dimension.and_then(|value| value.to_str().ok()?.parse::<u16>().ok());
        let dimension = usize::from(dimension.ok_or_else(malformed)?);
        let row_bytes = rows::ID_BYTES + dimension * size_of::<f32>();

        let mut pending = Vec::new();
        while let Some(piece) = download.next().await? {
            pending.extend_from_slice(&piece);
            for row in pending.chunks_exact(row_bytes) {
                if let Some(point) = rows::decode(row).map_err(|_| malformed())? {
                    visit(point).map_err(|cause| ClientError::Local { cause })?;
                }
            }
            pending.drain(..pending.len() / row_bytes * row_bytes);
        }
        pending.is_empty().then_some(()).ok_or_else(malformed)
    }

    /// Writes a backup of every collection to `out`. It is sealed with the volume's key, and is
    /// useless without it. After an error, what was written is not a backup.
    pub async fn backup(&self, mut out: impl Write) -> Result<(), ClientError> {
        let mut download = self.download("/backup").await?;
        let local = |cause| ClientError::Local { cause };
        while let Some(piece) = download.next().await? {
            out.write_all(&piece).map_err(local)?;
        }
        out.flush().map_err(local)
    }

    /// Adds the collections of a backup, all or none, and returns their names once they are loaded.
    /// `key` is that of the volume that the backup was taken from, if it was another.
    pub async fn restore(
        &self,
        backup: impl Read + Send + Unpin + 'static,
        key: Option<&[u8; 32]>,
    ) -> Result<Vec<String>, ClientError> {
        let mut request = self.request(Method::PUT, "/restore", BINARY, Bytes::new());
        if let Some(key) = key {
            let mut value = HeaderValue::try_from(hex::encode(key)).expect("digits are ASCII");
            value.set_sensitive(true);
            request.headers_mut().insert("sottovec-backup-key", value);
        }
        upload::attach_reader(&mut request, backup);
        self.decode(&self.exchange_once(request).await?)
    }

    async fn download(&self, path: &str) -> Result<Download<'_>, ClientError> {
        let broken = |cause| self.endpoint.broken(cause);
        let mut backoff = Backoff::default();
        loop {
            let request = self.request(Method::GET, path, BINARY, Bytes::new());
            let mut connection = self.endpoint.connect().await?;
            let reply = connection.send(request).await.map_err(broken)?;
            let content_type = reply.headers().get(hyper::header::CONTENT_TYPE);
            match reply.status() {
                StatusCode::OK if content_type.is_some_and(|found| found == BINARY) => {
                    return Ok(Download {
                        client: self,
                        connection,
                        reply,
                    });
                }
                StatusCode::SERVICE_UNAVAILABLE => backoff.pause().await,
                status => {
                    let reply = connection.read_whole(reply).await.map_err(broken)?;
                    self.decode::<IgnoredAny>(&reply)?;
                    return Err(self.unexpected(status));
                }
            }
        }
    }
}

/// A reply whose body is still coming.
struct Download<'a> {
    client: &'a Client,
    connection: Connection,
    reply: Response<Incoming>,
}

impl Download<'_> {
    /// The next piece, or `None` at the end. A daemon that fails drops the connection instead.
    async fn next(&mut self) -> Result<Option<Bytes>, ClientError> {
        let piece = self.connection.read_piece(self.reply.body_mut()).await;
        piece.map_err(|_| ClientError::BrokenOff {
            url: self.client.endpoint.to_string(),
        })
    }
}
