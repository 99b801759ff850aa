//! The routes that read and write points.

use hyper::Method;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Client, collection_path, encode};
use crate::ClientError;
use crate::api::{Filter, Hit, Page, Point, PointId, Query, Scroll};

#[derive(Deserialize, Serialize)]
struct Points<T> {
    points: T,
}

impl Client {
    /// Searches a collection. The best hit comes first.
    pub async fn query(&self, collection: &str, query: &Query) -> Result<Vec<Hit>, ClientError> {
        if let Some(encrypted) = self.encrypted(collection).await? {
            return encrypted.query(query).await;
        }
        let path = collection_path(collection, "/points/query")?;
        let Points { points } = self.call(Method::POST, &path, encode(query)).await?;
        Ok(points)
    }

    /// Stores the points, all or none, in place of any with their ids. It returns once they are
    /// durable. If an id repeats, the last counts.
    pub async fn upsert(&self, collection: &str, points: &[Point]) -> Result<(), ClientError> {
        if let Some(encrypted) = self.encrypted(collection).await? {
            return encrypted.upsert(points).await;
        }
        let path = collection_path(collection, "/points")?;
        let written = self.call::<IgnoredAny>(Method::PUT, &path, encode(&Points { points }));
        written.await.map(drop)
    }

    /// Deletes, durably, the points with these ids, where there are any.
    pub async fn delete(&self, collection: &str, ids: &[PointId]) -> Result<(), ClientError> {
        if let Some(encrypted) = self.encrypted(collection).await? {
            return encrypted.delete(ids).await;
        }
        let path = collection_path(collection, "/points/delete")?;
        let body = encode(&Points { points: ids });
        let deleted = self.call::<IgnoredAny>(Method::POST, &path, body);
        deleted.await.map(drop)
    }

    /// Deletes, durably, the points that match the filter.
    pub async fn delete_matching(
        &self,
        collection: &str,
        filter: &Filter,
    ) -> Result<(), ClientError> {
        if let Some(encrypted) = self.encrypted(collection).await? {
            return encrypted.delete_matching(filter).await;
        }
        let path = collection_path(collection, "/points/delete")?;
        let body = encode(&json!({"filter": filter}));
        let deleted = self.call::<IgnoredAny>(Method::POST, &path, body);
        deleted.await.map(drop)
    }

    /// One page of points, in the order of their ids.
    pub async fn scroll(&self, collection: &str, scroll: &Scroll) -> Result<Page, ClientError> {
        if let Some(encrypted) = self.encrypted(collection).await? {
            return encrypted.scroll(scroll).await;
        }
        let path = collection_path(collection, "/points/scroll")?;
        self.call(Method::POST, &path, encode(scroll)).await
    }

    /// The points with these ids, in this order, each once. Ids that no point has are left out.
    pub async fn retrieve(
        &self,
        collection: &str,
        ids: &[PointId],
    ) -> Result<Vec<Point>, ClientError> {
        if let Some(encrypted) = self.encrypted(collection).await? {
            return encrypted.retrieve(ids).await;
        }
        let path = collection_path(collection, "/points")?;
        let body = encode(&json!({"ids": ids, "with_vector": true}));
        self.call(Method::POST, &path, body).await
    }

    /// The exact number of points.
    pub async fn count(&self, collection: &str) -> Result<usize, ClientError> {
        self.count_by(collection, None).await
    }

    /// The exact number of points that match the filter.
    pub async fn count_matching(
        &self,
        collection: &str,
        filter: &Filter,
    ) -> Result<usize, ClientError> {
        self.count_by(collection, Some(filter)).await
    }

    async fn count_by(
        &self,
        collection: &str,
        filter: Option<&Filter>,
    ) -> Result<usize, ClientError> {
        #[derive(Deserialize)]
        struct Counted {
            count: usize,
        }

        if let Some(encrypted) = self.encrypted(collection).await? {
            return encrypted.count(filter).await;
        }
        let path = collection_path(collection, "/points/count")?;
        let body = encode(&json!({"filter": filter}));
        let Counted { count } = self.call(Method::POST, &path, body).await?;
        Ok(count)
    }
}
