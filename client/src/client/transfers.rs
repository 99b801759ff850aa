//! The routes whose bodies are streamed, and so may be larger than memory.

use std::io::{self, Read, Write};

use bytes::Bytes;
use hyper::body::Incoming;
use hyper::header::HeaderValue;
use hyper::{Method, Response, StatusCode};
use serde::de::IgnoredAny;

use super::{BINARY, Backoff, Client, collection_path};
use crate::api::{CollectionOptions, ImportProgress};
use crate::connection::Connection;
use crate::rows::{Row, RowDecoder, RowLayout, payload_class};
use crate::{ClientError, PointFile, upload};

/// Above any dimension and any payload class. It bounds what a wrong header can cost.
const ROW_PART_MAX: usize = 16 << 20;

impl Client {
    /// Creates a collection of a file's points, and returns when it is searchable. Dropping the
    /// future cancels the import, unless the client encrypts it.
    pub async fn import(
        &self,
        collection: &str,
        file: &PointFile,
        options: &CollectionOptions,
    ) -> Result<(), ClientError> {
        if let Some(settings) = options.settings(file.dimension())? {
            return self.import_encrypted(collection, file, settings).await;
        }
        let layout = RowLayout {
            has_ids: file.totals.has_ids,
            dimension: file.dimension(),
            payload_bytes: payload_class(file.totals.payload_bytes),
        };
        let parameters = import_parameters(file, layout, options);
        let path = collection_path(collection, &format!("/import?{parameters}"))?;
        let mut backoff = Backoff::default();
        loop {
            let mut request = self.request(Method::PUT, &path, BINARY, Bytes::new());
            let invitation = upload::attach(&mut request, file, layout);
            let reply = self.exchange_once(request).await;
            if let Some(failure) = invitation.failure.get() {
                let cause = io::Error::other(failure.clone());
                return Err(ClientError::Local { cause });
            }
            let reply = reply?;
            if reply.status() != StatusCode::SERVICE_UNAVAILABLE || invitation.was_given() {
                self.endpoint.decode::<IgnoredAny>(&reply)?;
                return self.pin_oblivious(collection).await;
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
        visit: impl FnMut(Row<'_>) -> io::Result<()>,
    ) -> Result<(), ClientError> {
        if let Some(encrypted) = self.encrypted(collection).await? {
            return encrypted.export(visit).await;
        }
        let path = collection_path(collection, "/export")?;
        self.visit_rows(&path, visit).await
    }

    /// Like [`export`](Self::export), without the payloads and sparse vectors, whose padding may
    /// be most of the traffic.
    #[doc(hidden)]
    pub async fn export_vectors(
        &self,
        collection: &str,
        mut visit: impl FnMut(Row<'_>) -> io::Result<()>,
    ) -> Result<(), ClientError> {
        if let Some(encrypted) = self.encrypted(collection).await? {
            let bare = |row: Row<'_>| {
                visit(Row {
                    payload: "",
                    sparse_vectors: "",
                    ..row
                })
            };
            return encrypted.export(bare).await;
        }
        let path = collection_path(collection, "/export?with_payload=false")?;
        self.visit_rows(&path, visit).await
    }

    async fn visit_rows(
        &self,
        path: &str,
        mut visit: impl FnMut(Row<'_>) -> io::Result<()>,
    ) -> Result<(), ClientError> {
        let mut download = self.download(path).await?;
        let malformed = || self.endpoint.unexpected(StatusCode::OK);
        let size = |header| {
            let value = download.reply.headers().get(header)?.to_str().ok()?;
            value.parse().ok().filter(|&size| size <= ROW_PART_MAX)
        };
        let mut decoder = RowDecoder::new(RowLayout {
            has_ids: true,
            dimension: size("sottovec-dimension").ok_or_else(malformed)?,
            payload_bytes: size("sottovec-payload-bytes").ok_or_else(malformed)?,
        });
        while let Some(piece) = download.next().await? {
            decoder.push(&piece);
            while let Some(row) = decoder.next_row() {
                if let Some(row) = row.map_err(|_| malformed())? {
                    visit(row).map_err(|cause| ClientError::Local { cause })?;
                }
            }
        }
        decoder
            .is_between_rows()
            .then_some(())
            .ok_or_else(malformed)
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
        self.endpoint.decode(&self.exchange_once(request).await?)
    }

    async fn download(&self, path: &str) -> Result<Download<'_>, ClientError> {
        let mut backoff = Backoff::default();
        loop {
            let request = self.request(Method::GET, path, BINARY, Bytes::new());
            let mut connection = self.endpoint.connect().await?;
            let reply = self.endpoint.send(&mut connection, request).await?;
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
                status if backoff.outwaits(status) => backoff.pause().await,
                status => {
                    let reply = self.endpoint.read_whole(&mut connection, reply).await?;
                    self.endpoint.decode::<IgnoredAny>(&reply)?;
                    return Err(self.endpoint.unexpected(status));
                }
            }
        }
    }
}

fn import_parameters(file: &PointFile, layout: RowLayout, options: &CollectionOptions) -> String {
    let totals = &file.totals;
    let sparse = totals.sparse_vectors().to_string();
    let optional = [
        ("ids", layout.has_ids.to_string(), "false"),
        ("payload_bytes", layout.payload_bytes.to_string(), "0"),
        ("vector_name", totals.vector_name.clone(), ""),
        ("sparse_vectors", sparse, "{}"),
    ];
    let given = optional
        .into_iter()
        .filter(|(_, value, default)| value != default);
    let given: Vec<_> = given.map(|(name, value, _)| (name, value)).collect();
    let parts = [
        serde_urlencoded::to_string([("points", file.rows()), ("dimension", file.dimension())]),
        serde_urlencoded::to_string(options),
        serde_urlencoded::to_string(given),
    ];
    let parts = parts.map(|part| part.expect("the parameters are flat"));
    parts.join("&").trim_end_matches('&').to_owned()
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
