//! On a cluster's first shard, the entries that say where each collection's parts are.
//!
//! Only the proxy reads them. Each is kept as the notes of an empty collection, so that it is sealed,
//! charged, rotated and covered by heads as its tenant's other data is.

use std::sync::{Arc, Mutex, PoisonError};

use axum::Router;
use axum::response::Response;
use axum::routing::get;
use sottovec_client::wire::ENTRIES_PATH;
use sottovec_collection::{ErrorKind, Metric, Namespace, Settings, rules};

use super::reply::respond;
use super::{Caller, Daemon, NameInPath, RequestBody, blocking, collection_name};

/// Tells an entry's notes from those of a part.
const MARK: &str = "entry ";

/// Held through a change, so that it meets the outcome of the last and not one that is half made.
static TURN: Mutex<()> = Mutex::new(());

pub(super) fn routes() -> Router<Arc<Daemon>> {
    let entry = get(read).put(add).delete(remove);
    (Router::new().route(ENTRIES_PATH, get(list))).route(&format!("{ENTRIES_PATH}/{{name}}"), entry)
}

async fn list(caller: Caller) -> Response {
    respond(async {
        let (namespace, mut names) = (caller.namespace(), caller.namespace().names());
        // No real name has a colon. One that is damaged may be an entry's.
        names.retain(|name| name.contains(':') || find(namespace, name).is_ok());
        Ok(names)
    })
    .await
}

async fn read(caller: Caller, name: NameInPath) -> Response {
    respond(async { Ok(find(caller.namespace(), &collection_name(name)?)?) }).await
}

/// Repeating it succeeds.
async fn add(caller: Caller, name: NameInPath, body: RequestBody) -> Response {
    change(caller, name, body, |namespace, name, entry| {
        let mut settings = Settings::new(1, Metric::Dot);
        settings.notes = format!("{MARK}{entry}");
        match namespace.create(name, &settings) {
            Err(_) if find(namespace, name).is_ok_and(|found| found == entry) => Ok(true),
            created => created.map(|_| true),
        }
    })
    .await
}

/// Only if it is the entry in the body.
async fn remove(caller: Caller, name: NameInPath, body: RequestBody) -> Response {
    change(caller, name, body, |namespace, name, entry| {
        match find(namespace, name) {
            Ok(found) if found == entry => namespace.drop_collection(name),
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
            _ => Ok(false),
        }
    })
    .await
}

async fn change(
    caller: Caller,
    name: NameInPath,
    body: RequestBody,
    apply: fn(&Namespace, &str, &str) -> Result<bool, sottovec_collection::Error>,
) -> Response {
    respond(async {
        let (name, body) = (collection_name(name)?, body.whole().await?);
        blocking("changing an entry", move || {
            let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
            Ok(apply(
                caller.namespace(),
                &name,
                &String::from_utf8_lossy(&body),
            )?)
        })
        .await
    })
    .await
}

fn find(namespace: &Namespace, name: &str) -> Result<String, sottovec_collection::Error> {
    let entry = (namespace.collection(name)?.notes().strip_prefix(MARK)).map(str::to_owned);
    entry.ok_or_else(|| rules::no_such_collection(name))
}
