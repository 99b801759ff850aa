//! `GET /backup` and `PUT /restore`.

use std::io::{self, Read};
use std::sync::Arc;

use axum::http::HeaderMap;
use axum::response::Response;
use bytes::Bytes;
use sottovec_collection::{AnyCollection, Database, ErrorKind};
use sottovec_disk::VolumeKey;
use tokio::sync::mpsc;
use zeroize::Zeroizing;

use super::ciphertext::Served;
use super::reply::{Refusal, respond, respond_with};
use super::{Caller, RequestBody, blocking, download};

const KEY_HEADER: &str = "sottovec-backup-key";

/// Pieces of the body that may wait for the engine. Beyond them, the client waits.
const PIECES_QUEUED_MAX: usize = 4;

pub(super) async fn backup(caller: Caller) -> Response {
    respond_with(|_| async {
        let database = Arc::clone(&caller.as_admin()?.database);
        download::start("a backup", move |out| Ok(database.backup(out)?)).await
    })
    .await
}

pub(super) async fn restore(caller: Caller, headers: HeaderMap, body: RequestBody) -> Response {
    respond(async {
        let daemon = caller.as_admin()?;
        let (database, asks_for_keys) = (Arc::clone(&daemon.database), daemon.admin_key.is_some());
        let key = backup_key(&headers)?;
        let (feed, rest) = mpsc::channel(PIECES_QUEUED_MAX);
        let restored = blocking("a restore", move || {
            let piece = Bytes::new();
            let names = database.restore(Inflow { piece, rest }, key.as_ref())?;
            if !asks_for_keys && database.tenant_count() > 0 {
                tracing::warn!("to serve the restored tenants, restart with SOTTOVEC_ADMIN_KEY");
            }
            wait_until_loaded(&database, &names)?;
            Ok(names)
        });
        let forwarded = forward(body, feed).await;
        // The engine alone knows whether it got a whole backup, and the body may know why not.
        (restored.await).map_err(|refused| forwarded.err().unwrap_or(refused))
    })
    .await
}

fn backup_key(headers: &HeaderMap) -> Result<Option<VolumeKey>, Refusal> {
    let Some(digits) = headers.get(KEY_HEADER) else {
        return Ok(None);
    };
    let mut key = Zeroizing::new([0; 32]);
    hex::decode_to_slice(digits, &mut key[..])
        .map_err(|_| Refusal::invalid(format!("`{KEY_HEADER}` must be 64 hex digits")))?;
    Ok(Some(VolumeKey::from_bytes(*key)))
}

/// Passes the body on, until it ends or the engine stops listening.
async fn forward(mut body: RequestBody, feed: mpsc::Sender<Bytes>) -> Result<(), Refusal> {
    while let Some(piece) = body.next().await? {
        if feed.send(piece).await.is_err() {
            break;
        }
    }
    Ok(())
}

fn wait_until_loaded(database: &Database, names: &[String]) -> Result<(), Refusal> {
    database.preload::<Served>();
    database.wait_until_ready();
    let load = |collection| match collection {
        AnyCollection::Oblivious(collection) => collection.info().map(drop),
        AnyCollection::Opaque(collection) => collection.load::<Served>().map(drop),
        _ => Ok(()),
    };
    for name in names {
        match database.find(name).and_then(load) {
            // One that has been dropped or closed since was restored all the same.
            Err(error) if matches!(error.kind(), ErrorKind::NoRoom | ErrorKind::Internal) => {
                let mut refusal = Refusal::from(error);
                refusal
                    .message
                    .insert_str(0, "the backup is restored, but ");
                return Err(refusal);
            }
            _ => {}
        }
    }
    Ok(())
}

/// The body, for a thread that may block.
struct Inflow {
    piece: Bytes,
    rest: mpsc::Receiver<Bytes>,
}

impl Read for Inflow {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.piece.is_empty() {
            match self.rest.blocking_recv() {
                Some(piece) => self.piece = piece,
                None => return Ok(0),
            }
        }
        let taken = self.piece.split_to(out.len().min(self.piece.len()));
        out[..taken.len()].copy_from_slice(&taken);
        Ok(taken.len())
    }
}
