//! Finding a collection's parts.
//!
//! Parts have names that are never used again. The collection's own name belongs to its *entry* on
//! shard 0, which is made after all the parts and dropped after them. So a collection appears whole
//! or not at all, and a stale entry can only lead to a part that is gone.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use aws_lc_rs::digest::{Context, SHA256, digest};
use axum::http::StatusCode;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sottovec_client::api::Distance;
use sottovec_client::wire::{ENTRIES_PATH, SHARDS_MAX};
use sottovec_collection::{Metric, Settings, VolumeKey};

use super::placement::Placement;
use super::{Call, Caller, result};
use crate::cluster::malformed;
use crate::routes::qdrant::create_request::metric_of;
use crate::routes::qdrant::description::distance_of;
use crate::routes::qdrant::names::Names;
use crate::routes::reply::Refusal;

/// Past this, the entries are forgotten and asked for again.
const ENTRIES_KEPT_MAX: usize = 1 << 14;

/// An entry as it is stored, in JSON.
#[derive(Deserialize, Serialize)]
struct Stored {
    /// What each part is called on its shard.
    part: String,
    /// Places the ids.
    #[serde(with = "hex")]
    key: [u8; 32],
    /// The parts are on so many shards in a row from the first, going round.
    first: u32,
    parts: u32,
    shards: u32,
    dimension: usize,
    distance: Distance,
    notes: String,
}

pub(super) struct Entry {
    pub(super) text: String,
    pub(super) part: String,
    /// That of each part.
    pub(super) shards: Vec<u32>,
    pub(super) placement: Placement,
    pub(super) dimension: usize,
    pub(super) metric: Metric,
    pub(super) names: Names,
}

impl Entry {
    /// For a new collection in so many `parts`, or else in all of the cluster's `shards`.
    pub(super) fn new(
        name: &str,
        settings: &Settings,
        parts: Option<u32>,
        shards: u32,
    ) -> Result<Self, Refusal> {
        let parts = parts.unwrap_or(shards);
        if !(1..=shards).contains(&parts) {
            return Err(Refusal::out_of_range(format!(
                "`shard_number` must be from 1 to {shards}, which is what this cluster has"
            )));
        }
        let [key, random] = [(); 2].map(|()| *VolumeKey::generate().as_bytes());
        let (first, id) = random.split_first_chunk().expect("it has 32 bytes");
        let stored = Stored {
            part: format!("{}{}", part_prefix(name), hex::encode(&id[..16])),
            key,
            // So that collections with few parts do not all load the same nodes.
            first: if parts < shards {
                u32::from_le_bytes(*first) % shards
            } else {
                0
            },
            parts,
            shards,
            dimension: settings.dimension,
            distance: distance_of(settings.metric)?,
            notes: settings.notes.clone(),
        };
        Self::parse(serde_json::to_string(&stored).map_err(|_| Refusal::bug())?)
    }

    fn parse(text: String) -> Result<Self, Refusal> {
        let stored = serde_json::from_str::<Stored>(&text).ok().filter(|stored| {
            let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-';
            (stored.first < stored.shards && stored.shards <= SHARDS_MAX)
                && (1..=stored.shards).contains(&stored.parts)
                && stored.part.bytes().all(is_plain)
        });
        let stored = stored.ok_or_else(malformed)?;
        Ok(Self {
            text,
            shards: Vec::from_iter(
                (0..stored.parts).map(|part| (stored.first + part) % stored.shards),
            ),
            placement: Placement::new(&stored.key, stored.parts as usize),
            part: stored.part,
            dimension: stored.dimension,
            metric: metric_of(stored.distance)?,
            names: Names::from_notes(&stored.notes),
        })
    }

    pub(super) fn on_every_shard(&self, call: &Call) -> Vec<(u32, Call)> {
        self.shards
            .iter()
            .map(|&shard| (shard, call.clone()))
            .collect()
    }

    /// That of a route under each of its parts.
    pub(super) fn path(&self, route: &str) -> String {
        format!("/collections/{}{route}", self.part)
    }
}

/// What the names of all the parts that were ever made under this name start with.
pub(super) fn part_prefix(name: &str) -> String {
    let hash = digest(&SHA256, name.as_bytes());
    format!("part-{}-", hex::encode(&hash.as_ref()[..16]))
}

pub(super) fn entry_path(name: &str) -> String {
    let name = utf8_percent_encode(name, NON_ALPHANUMERIC);
    format!("{ENTRIES_PATH}/{name}")
}

/// Stands for a collection's name under one API key, which is not kept.
pub(super) type NameHash = [u8; 32];

/// The entries that have been seen.
#[derive(Default)]
pub(super) struct Entries(Mutex<HashMap<NameHash, Arc<Entry>>>);

impl Entries {
    fn lock(&self) -> MutexGuard<'_, HashMap<NameHash, Arc<Entry>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Caller {
    pub(super) async fn list(&self) -> Result<Value, Refusal> {
        let names: Vec<String> = result(&self.ask(0, &Call::get(ENTRIES_PATH)).await?)?;
        let collections = Value::from_iter(names.into_iter().map(|name| json!({"name": name})));
        Ok(json!({"collections": collections}))
    }

    pub(super) async fn exists(&self, name: &str) -> Result<Value, Refusal> {
        Ok(json!({"exists": self.look_up_if_any(name).await?.is_some()}))
    }

    /// What was last seen, which may have been dropped since.
    pub(super) async fn recall(&self, name: &str) -> Result<Arc<Entry>, Refusal> {
        let seen = self.proxy.entries.lock().get(&self.hash_of(name)).cloned();
        match seen {
            Some(entry) => Ok(entry),
            None => self.look_up(name).await,
        }
    }

    pub(super) async fn look_up(&self, name: &str) -> Result<Arc<Entry>, Refusal> {
        let (reply, hash) = (
            self.ask(0, &Call::get(entry_path(name))).await,
            self.hash_of(name),
        );
        let mut seen = self.proxy.entries.lock();
        seen.remove(&hash);
        let entry = Arc::new(Entry::parse(result(&reply?)?)?);
        if seen.len() >= ENTRIES_KEPT_MAX {
            seen.clear();
        }
        seen.insert(hash, Arc::clone(&entry));
        Ok(entry)
    }

    pub(super) async fn look_up_if_any(&self, name: &str) -> Result<Option<Arc<Entry>>, Refusal> {
        match self.look_up(name).await {
            Err(refusal) if refusal.status == StatusCode::NOT_FOUND => Ok(None),
            found => found.map(Some),
        }
    }

    pub(super) fn hash_of(&self, name: &str) -> NameHash {
        let mut hash = Context::new(&SHA256);
        hash.update(self.key.as_ref().map_or(b"", |key| key.as_bytes()));
        hash.update(b"\n");
        hash.update(name.as_bytes());
        hash.finish().as_ref().try_into().expect("it is SHA-256")
    }
}
