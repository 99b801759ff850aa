//! `PUT` and `GET /collections/{name}/import`.
//!
//! The handler reads the rows and passes them to a blocking thread, which builds the collection.
//! When the client goes away the handler is dropped, and that cancels the build.

mod parameters;

use std::collections::HashMap;
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use axum::extract::RawQuery;
use axum::response::Response;
use bytes::Bytes;
use sottovec_client::api::ImportProgress;
use sottovec_collection::{Collection, Import, ImportMonitor, Stage};
use tokio::sync::mpsc;

pub(crate) use self::parameters::Parameters;
use super::reply::{Refusal, respond};
use super::rows::Decoder;
use super::{Caller, NameInPath, RequestBody, blocking, collection_name};

/// Pieces of the body that may wait for the builder. Beyond them, the client waits.
const PIECES_QUEUED_MAX: usize = 4;

/// A proxy feeds all shards in step, so one gets nothing while another merges a run.
const SHARD_PATIENCE: Duration = Duration::from_secs(6 * 60 * 60);

/// What the handler tells the builder.
enum Feed {
    Rows(Bytes),
    /// The body has ended, at the right length. Without this, the builder creates nothing.
    Complete,
}

pub(super) async fn import(
    caller: Caller,
    name: NameInPath,
    RawQuery(parameters): RawQuery,
    body: RequestBody,
) -> Response {
    respond(async {
        create(&caller, name, &parameters.unwrap_or_default(), body).await?;
        Ok(true)
    })
    .await
}

pub(super) async fn progress(caller: Caller, name: NameInPath) -> Response {
    respond(async { caller.imports().progress(&collection_name(name)?) }).await
}

async fn create(
    caller: &Caller,
    name: NameInPath,
    parameters: &str,
    mut body: RequestBody,
) -> Result<(), Refusal> {
    let name = collection_name(name)?;
    let parameters = Parameters::parse(parameters)?;
    if caller.is_on_shard() {
        body.allow_silence(SHARD_PATIENCE);
    }
    if let Some(declared) = body.declared_bytes() {
        parameters.check_body_bytes(declared)?;
    }

    // The body is not read before this succeeds, so a client that waits to be asked sends nothing.
    let import = admit(caller, name.clone(), &parameters).await?;
    let tracked = caller.imports().track(name, import.monitor());
    let (feed, fed) = mpsc::channel(PIECES_QUEUED_MAX);
    let decoder = Decoder::new(
        parameters.layout(),
        parameters.sparse_vectors()?,
        caller.is_on_shard(),
    );
    let mut builder = pin!(blocking("an import", move || build(import, decoder, fed)));

    let mut stopping = caller.stopping();
    let transfer = async {
        let forwarded = forward(body, &parameters, feed).await;
        // Awaited after a bad body too, so that the name is free by the time the client hears.
        (forwarded, (&mut builder).await)
    };
    let (forwarded, built) = tokio::select! {
        outcome = transfer => outcome,
        () = async { drop(stopping.wait_for(|&stopping| stopping).await) } => {
            drop(tracked);
            let message = "the daemon is stopping, so it cancelled the import; import again later";
            // The import may have been past the point of no return.
            return match builder.await {
                Ok(Some(_)) => Ok(()),
                _ => Err(Refusal::unavailable(message)),
            };
        }
    };
    forwarded?;
    built?.map(drop).ok_or_else(Refusal::bug)
}

/// Has the name, the settings and the room checked and reserved.
async fn admit(caller: &Caller, name: String, parameters: &Parameters) -> Result<Import, Refusal> {
    let (settings, points) = (parameters.settings()?, parameters.points);
    let caller = caller.clone();
    blocking("an import", move || {
        Ok(caller.namespace().import(&name, &settings, points)?)
    })
    .await
}

/// Passes the body to the builder. If the builder stops listening, its own result says why.
async fn forward(
    mut body: RequestBody,
    parameters: &Parameters,
    feed: mpsc::Sender<Feed>,
) -> Result<(), Refusal> {
    let mut received_bytes = 0;
    while let Some(piece) = body.next().await? {
        received_bytes += piece.len() as u64;
        if received_bytes > parameters.body_bytes() {
            break;
        }
        if feed.send(Feed::Rows(piece)).await.is_err() {
            return Ok(());
        }
    }
    parameters.check_body_bytes(received_bytes)?;
    let _ = feed.send(Feed::Complete).await;
    Ok(())
}

/// Returns `None` if the feed ends before it is complete.
fn build(
    mut import: Import,
    mut decoder: Decoder,
    mut fed: mpsc::Receiver<Feed>,
) -> Result<Option<Collection>, Refusal> {
    while let Some(feed) = fed.blocking_recv() {
        match feed {
            Feed::Rows(piece) => decoder.push(&piece, |point| {
                Ok(match point {
                    Some(point) => import.push_point(&point),
                    None => import.push_padding(),
                }?)
            })?,
            Feed::Complete => {
                let collection = import.finish()?;
                tracing::info!("collection {} imported", collection.number());
                return Ok(Some(collection));
            }
        }
    }
    Ok(None)
}

/// The imports that are under way, by name.
#[derive(Default)]
pub(super) struct Running(Mutex<HashMap<String, Weak<Tracked>>>);

/// Keeps an import listed as running. Dropping it cancels the import, unless that has finished.
struct Tracked(ImportMonitor);

impl Running {
    fn track(&self, name: String, monitor: ImportMonitor) -> Arc<Tracked> {
        let tracked = Arc::new(Tracked(monitor));
        let mut running = self.lock();
        running.retain(|_, import| import.strong_count() > 0);
        running.insert(name, Arc::downgrade(&tracked));
        tracked
    }

    fn progress(&self, name: &str) -> Result<ImportProgress, Refusal> {
        let tracked = self.lock().get(name).and_then(Weak::upgrade);
        let Some(progress) = tracked.map(|tracked| tracked.0.progress()) else {
            let message = format!("no import into {name:?} is running");
            return Err(Refusal::not_found(message));
        };
        let stage = match progress.stage {
            Stage::Receiving => "receiving",
            Stage::Training => "training",
            Stage::Encoding => "encoding",
            Stage::Linking => "linking",
            Stage::Writing => "writing",
            Stage::Loading => "loading",
            _ => "building",
        };
        Ok(ImportProgress::new(stage, progress.fraction))
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<String, Weak<Tracked>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Tracked {
    fn drop(&mut self) {
        self.0.cancel();
    }
}
