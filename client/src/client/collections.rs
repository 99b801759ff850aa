//! The routes that act on a collection as a whole.

use std::collections::BTreeMap;

use bytes::Bytes;
use hyper::{Method, StatusCode};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::{Client, collection_path, encode};
use crate::ClientError;
use crate::api::{CollectionInfo, CollectionOptions, Distance, Profile};
use crate::wire::RECORDS_BACKEND;

/// What a daemon says that it has under a name.
#[derive(Deserialize)]
pub(crate) struct Stored {
    backend: Option<String>,
    /// `None` for an oblivious collection.
    pub(crate) index: Option<String>,
}

impl Stored {
    pub(crate) fn holds_records(&self) -> bool {
        self.backend.as_deref() == Some(RECORDS_BACKEND)
    }
}

impl Client {
    /// The names of the collections, in order.
    pub async fn collections(&self) -> Result<Vec<String>, ClientError> {
        #[derive(Deserialize)]
        struct Listing {
            collections: Vec<Entry>,
        }
        #[derive(Deserialize)]
        struct Entry {
            name: String,
        }

        let Listing { collections } = self.call(Method::GET, "/collections", Bytes::new()).await?;
        Ok(collections.into_iter().map(|entry| entry.name).collect())
    }

    /// Whether there is a collection of this name.
    pub async fn collection_exists(&self, collection: &str) -> Result<bool, ClientError> {
        #[derive(Deserialize)]
        struct Existence {
            exists: bool,
        }

        let path = collection_path(collection, "/exists")?;
        let Existence { exists } = self.call(Method::GET, &path, Bytes::new()).await?;
        Ok(exists)
    }

    pub(crate) async fn stored(&self, collection: &str) -> Result<Stored, ClientError> {
        let path = collection_path(collection, "/ciphertext")?;
        self.call(Method::GET, &path, Bytes::new()).await
    }

    /// Makes an empty collection, for vectors of `dimension` components.
    pub async fn create_collection(
        &self,
        collection: &str,
        dimension: usize,
        options: &CollectionOptions,
    ) -> Result<(), ClientError> {
        if let Some(settings) = options.settings(dimension)? {
            return self.create_encrypted(collection, &settings).await.map(drop);
        }
        let body = json!({
            "vectors": {"size": dimension, "distance": options.distance},
            "profile": options.profile,
            "hint_bytes": options.hint_bytes,
            "shard_number": options.shards,
        });
        let path = collection_path(collection, "")?;
        let created = self.call_once::<IgnoredAny>(Method::PUT, &path, encode(&body));
        created.await?;
        self.pin_oblivious(collection).await
    }

    /// A collection's settings and state.
    pub async fn collection_info(&self, collection: &str) -> Result<CollectionInfo, ClientError> {
        #[derive(Deserialize)]
        struct Description {
            points_count: usize,
            config: Config,
        }
        #[derive(Deserialize)]
        struct Config {
            params: Params,
            sottovec: Own,
        }
        #[derive(Deserialize)]
        struct Params {
            vectors: Vectors,
            shard_number: Option<u32>,
        }
        #[derive(Deserialize)]
        #[serde(untagged)]
        enum Vectors {
            Unnamed(VectorParams),
            Named(BTreeMap<String, VectorParams>),
        }
        #[derive(Deserialize)]
        struct VectorParams {
            size: usize,
            distance: Distance,
        }
        #[derive(Deserialize)]
        struct Own {
            capacity: usize,
            resident: bool,
            effort: Option<usize>,
            profile: Profile,
            hint_bytes: Option<usize>,
        }

        if let Some(encrypted) = self.encrypted(collection).await? {
            return encrypted.info().await;
        }
        let path = collection_path(collection, "")?;
        let description: Description = self.call(Method::GET, &path, Bytes::new()).await?;
        let Config { params, sottovec } = description.config;
        let (vector_name, vector) = match params.vectors {
            Vectors::Unnamed(vector) => (None, vector),
            Vectors::Named(mut by_name) => {
                let (name, vector) = by_name
                    .pop_first()
                    .ok_or_else(|| self.endpoint.unexpected(StatusCode::OK))?;
                (Some(name).filter(|name| !name.is_empty()), vector)
            }
        };
        Ok(CollectionInfo {
            points: description.points_count,
            dimension: vector.size,
            vector_name,
            options: CollectionOptions {
                distance: vector.distance,
                profile: sottovec.profile,
                hint_bytes: sottovec.hint_bytes,
                shards: params.shard_number,
                ..CollectionOptions::default()
            },
            capacity: sottovec.capacity,
            is_resident: sottovec.resident,
            effort: sottovec.effort,
        })
    }

    /// Removes a collection for good, and says whether there was one. If it is encrypted, its keys are
    /// kept for a week, in which [`adopt`](Self::adopt) can pin a copy of it.
    pub async fn drop_collection(&self, collection: &str) -> Result<bool, ClientError> {
        self.drop_with_keys(collection).await
    }

    /// Merges all that has been written into the collection's snapshot, and returns when it is done.
    /// In an encrypted one it removes the deleted rows, and trains new centroids if they are due.
    pub async fn compact(&self, collection: &str) -> Result<(), ClientError> {
        if let Some(encrypted) = self.encrypted(collection).await? {
            return encrypted.write(|writer| writer.compact()).await;
        }
        let path = collection_path(collection, "/compact")?;
        let compacted = self.call::<IgnoredAny>(Method::POST, &path, Bytes::new());
        compacted.await.map(drop)
    }

    /// Sets, durably, the effort of a search for ten hits that names none. Other limits get it in
    /// proportion. `None` brings the default back.
    pub async fn set_effort(
        &self,
        collection: &str,
        effort: Option<usize>,
    ) -> Result<(), ClientError> {
        if let Some(encrypted) = self.encrypted(collection).await? {
            return encrypted
                .write(move |writer| writer.set_probes(effort))
                .await;
        }
        let path = collection_path(collection, "/effort")?;
        let body = encode(&json!({"effort": effort}));
        let set = self.call::<IgnoredAny>(Method::PUT, &path, body);
        set.await.map(drop)
    }
}
