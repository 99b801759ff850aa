//! A [`Client`]'s methods, for a collection that it encrypts.

use std::io;

use serde_json::{Value, json};
use sottovec_cryptoschemes::{self as schemes, Error, Metric, Parts, Search, Settings};
use tokio::sync::mpsc;

use super::pins::OBLIVIOUS;
use super::{Encrypted, attachment, attachment_parts, point_id, stored_id};
use crate::api::{
    CollectionInfo, CollectionOptions, Distance, Filter, Hit, Page, Payload, Point, PointId,
    Profile, Query, Scroll,
};
use crate::rows::Row;
use crate::{Client, ClientError, PointFile};

/// In the notes of a collection that an import made.
const IMPORTED: &str = "imported";

/// The points of an export that wait for its visitor.
const EXPORT_QUEUE: usize = 256;

impl CollectionOptions {
    /// `None` for an oblivious collection.
    pub(crate) fn settings(&self, dimension: usize) -> Result<Option<Settings>, ClientError> {
        let unsupported = |feature, backend| Err(ClientError::Unsupported { feature, backend });
        let backend = match self.backend {
            Some(backend) if self.hint_bytes.is_some() => {
                return unsupported("a hint size", backend.name());
            }
            Some(backend) => backend,
            None if self.beta.is_some() => return unsupported("`beta`", OBLIVIOUS),
            None if self.unverified => return unsupported("turning verification off", OBLIVIOUS),
            None => return Ok(None),
        };
        let metric = match self.distance {
            Distance::Cosine => Metric::Cosine,
            Distance::Dot => Metric::Dot,
            Distance::Euclid => Metric::Euclid,
            Distance::Manhattan => Metric::Manhattan,
        };
        let mut settings = Settings::new(backend, metric, dimension);
        settings.profile = match self.profile {
            Profile::Default => schemes::Profile::Hardened,
            Profile::Paper => schemes::Profile::Paper,
        };
        (settings.beta, settings.verify) = (self.beta, !self.unverified);
        Ok(Some(settings))
    }

    fn of(settings: &Settings) -> Self {
        Self {
            distance: match settings.metric {
                Metric::Cosine => Distance::Cosine,
                Metric::Dot => Distance::Dot,
                _ => Distance::Euclid,
            },
            profile: match settings.profile {
                schemes::Profile::Paper => Profile::Paper,
                _ => Profile::Default,
            },
            hint_bytes: None,
            shards: None,
            backend: Some(settings.backend),
            beta: settings.beta,
            unverified: !settings.verify,
        }
    }
}

impl Client {
    pub(crate) async fn import_encrypted(
        &self,
        collection: &str,
        file: &PointFile,
        mut settings: Settings,
    ) -> Result<(), ClientError> {
        // The names of its vectors, as the proxy keeps them.
        let sparse = file.totals.sparse_vectors();
        settings.notes =
            json!({"dense": file.totals.vector_name, "sparse": sparse, IMPORTED: true}).to_string();
        // An import that was killed must not stand in the way of the next.
        self.drop_unfinished_import(collection).await;
        // An import does nothing more after this error, so it need not pin a name that is taken.
        if self.collection_exists(collection).await? {
            return Err(ClientError::Exists);
        }
        let (encrypted, file) = (
            self.create_encrypted(collection, &settings).await?,
            file.clone(),
        );
        let import = encrypted.with_writer(move |writer| {
            writer.import(file.rows(), || {
                file.records().map(|read| {
                    let (id, record) = read.map_err(Error::external)?;
                    let [payload, sparse_vectors] = record.texts();
                    Ok(stored(id, record.vector, &payload, &sparse_vectors))
                })
            })
        });
        let imported = import.await;
        if imported.is_err() {
            self.drop_unfinished_import(collection).await;
        }
        imported
    }

    /// Drops the collection if an import made it and it has no points, once any writer is done. If
    /// that fails, the collection's name stays taken, which says enough.
    async fn drop_unfinished_import(&self, collection: &str) {
        if let Ok(Some(encrypted)) = self.encrypted(collection).await
            && encrypted.notes()[IMPORTED] == true
            && encrypted.with_writer(|_| Ok(())).await.is_ok()
            && encrypted
                .status()
                .await
                .is_ok_and(|status| status.points == 0)
        {
            let _ = self.drop_with_keys(collection).await;
        }
    }
}

impl Encrypted {
    pub(crate) async fn info(&self) -> Result<CollectionInfo, ClientError> {
        let status = self.status().await?;
        Ok(CollectionInfo {
            points: status.points,
            dimension: self.settings().dimension,
            vector_name: self.vector_name(),
            options: CollectionOptions::of(self.settings()),
            capacity: status.rows,
            is_resident: false,
            effort: status.probes,
        })
    }

    pub(crate) async fn query(&self, query: &Query) -> Result<Vec<Hit>, ClientError> {
        self.refuse_filter(query.filter.as_ref())?;
        let mut search = Search::new(query.vector.clone(), query.limit);
        (search.offset, search.score_threshold) = (query.offset, query.score_threshold);
        search.probes = query.exact.then_some(usize::MAX).or(query.effort);
        search.parts = parts(query.with_vector, query.with_payload);
        let hit = |hit: schemes::Hit| Hit {
            id: point_id(hit.point.id),
            score: hit.score,
            payload: query.with_payload.then(|| payload(&hit.point)),
            vector: query.with_vector.then_some(hit.point.vector),
        };
        Ok(self.search(search).await?.0.into_iter().map(hit).collect())
    }

    pub(crate) async fn upsert(&self, points: &[Point]) -> Result<(), ClientError> {
        let points = Vec::from_iter(points.iter().map(|point| {
            let payload = (!point.payload.is_empty()).then(|| json!(point.payload).to_string());
            Ok(stored(
                point.id,
                point.vector().into(),
                &payload.unwrap_or_default(),
                "",
            ))
        }));
        self.write(|writer| writer.upsert(points)).await
    }

    pub(crate) async fn delete(&self, ids: &[PointId]) -> Result<(), ClientError> {
        let ids = stored_ids(ids);
        self.write(move |writer| writer.delete(&ids)).await
    }

    pub(crate) async fn delete_matching(&self, filter: &Filter) -> Result<(), ClientError> {
        self.refuse_filter(Some(filter))?;
        self.write(|writer| writer.clear()).await
    }

    pub(crate) async fn count(&self, filter: Option<&Filter>) -> Result<usize, ClientError> {
        self.refuse_filter(filter)?;
        Ok(self.status().await?.points)
    }

    pub(crate) async fn retrieve(&self, ids: &[PointId]) -> Result<Vec<Point>, ClientError> {
        let ids = stored_ids(ids);
        let points = self.read(move |index, link| index.retrieve(link, &ids, Parts::ALL));
        Ok(points.await?.into_iter().map(point).collect())
    }

    pub(crate) async fn scroll(&self, scroll: &Scroll) -> Result<Page, ClientError> {
        self.refuse_filter(scroll.filter.as_ref())?;
        let parts = parts(scroll.with_vector, scroll.with_payload);
        let (points, next) = self.page(scroll.offset, scroll.limit, parts).await?;
        let points = points.into_iter().map(point).collect();
        Ok(Page { points, next })
    }

    /// So many points in the order of their ids, from `first` on, and the id of the next.
    pub async fn page(
        &self,
        first: Option<PointId>,
        limit: usize,
        parts: Parts,
    ) -> Result<(Vec<schemes::Point>, Option<PointId>), ClientError> {
        self.read(move |index, link| {
            let ids = index.ids(first.map(stored_id), limit.saturating_add(1));
            let points = index.retrieve(link, &ids[..limit.min(ids.len())], parts)?;
            Ok((points, ids.get(limit).copied().map(point_id)))
        })
        .await
    }

    pub(crate) async fn export(
        &self,
        mut visit: impl FnMut(Row<'_>) -> io::Result<()>,
    ) -> Result<(), ClientError> {
        let (sender, mut receiver) = mpsc::channel(EXPORT_QUEUE);
        let sending = self.with_writer(move |writer| {
            writer.export(|point| {
                sender
                    .blocking_send(point)
                    .or(Err(Error::external("the export was given up")))
            })
        });
        let visiting = async move {
            while let Some(point) = receiver.recv().await {
                let (payload, sparse_vectors) = attachment_parts(&point.attachment);
                let row = Row {
                    id: point_id(point.id),
                    vector: &point.vector,
                    payload,
                    sparse_vectors,
                };
                visit(row).map_err(|cause| ClientError::Local { cause })?;
            }
            Ok(())
        };
        let (sent, visited) = tokio::join!(sending, visiting);
        visited.and(sent)
    }

    fn vector_name(&self) -> Option<String> {
        self.notes()["dense"]
            .as_str()
            .filter(|name| !name.is_empty())
            .map(String::from)
    }

    fn notes(&self) -> Value {
        serde_json::from_str(&self.settings().notes).unwrap_or_default()
    }

    /// The daemon cannot read the payloads, and the client does not have them.
    fn refuse_filter(&self, filter: Option<&Filter>) -> Result<(), ClientError> {
        match filter {
            Some(filter) if *filter != json!({}) => Err(ClientError::Unsupported {
                feature: "a filter",
                backend: self.settings().backend.name(),
            }),
            _ => Ok(()),
        }
    }
}

fn parts(vectors: bool, attachments: bool) -> Parts {
    Parts {
        vectors,
        attachments,
    }
}

fn stored_ids(ids: &[PointId]) -> Vec<schemes::PointId> {
    ids.iter().copied().map(stored_id).collect()
}

fn stored(id: PointId, vector: Vec<f32>, payload: &str, sparse_vectors: &str) -> schemes::Point {
    let mut point = schemes::Point::new(stored_id(id), vector);
    point.attachment = attachment(payload, sparse_vectors);
    point
}

fn payload(point: &schemes::Point) -> Payload {
    serde_json::from_str(attachment_parts(&point.attachment).0).unwrap_or_default()
}

fn point(stored: schemes::Point) -> Point {
    let payload = payload(&stored);
    let mut point = Point::new(point_id(stored.id), stored.vector);
    point.payload = payload;
    point
}
