//! Changing points. A write is durable, on the daemon and in the keyring, before its reply. One
//! whose client goes away happens wholly or not at all.

use sottovec_collection::{self as engine, MAX_REPLY_BYTES, Point, PointId, rules};
use sottovec_cryptoschemes as schemes;

use super::{Collection, points};
use crate::proxy::Failure;
use crate::proxy::route::Write;
use crate::routes::RequestBody;
use crate::routes::qdrant::index_request;
use crate::routes::qdrant::write_request::Extent::Whole;
use crate::routes::qdrant::write_request::{self, Action, Selection};
use crate::routes::reply::Refusal;

impl Collection {
    pub(super) async fn write(&self, write: Write, body: RequestBody) -> Result<(), Failure> {
        match write {
            Write::Upsert => self.upsert(body).await,
            Write::UpdateVectors => self.update_vectors(body).await,
            Write::IndexField => self.index_field(body).await,
            Write::Selected(action) => self.write_selected(body, action).await,
        }
    }

    async fn upsert(&self, body: RequestBody) -> Result<(), Failure> {
        let dimension = self.index.settings().dimension;
        let points = self.parse(body, move |body, names| {
            let numbered = write_request::upsert(body, names, Whole)?
                .into_iter()
                .enumerate();
            let checked = numbered.map(|(number, point)| checked(point, dimension, number));
            checked.collect::<Result<Vec<_>, _>>()
        });
        let points = points.await?.into_iter().map(Ok);
        Ok(self.index.write(|writer| writer.upsert(points)).await?)
    }

    async fn update_vectors(&self, body: RequestBody) -> Result<(), Failure> {
        let updates = self
            .parse(body, |body, names| {
                write_request::update_vectors(body, names, Whole)
            })
            .await?;
        let ids = Vec::from_iter(updates.iter().map(|update| update.id));
        let change =
            move |number: usize, point: &mut _| rules::update_vectors(point, &updates[number]);
        self.update(&ids, change).await
    }

    /// Does nothing, since an index changes no result. LlamaIndex makes one with each collection.
    async fn index_field(&self, body: RequestBody) -> Result<(), Failure> {
        self.parse(body, |body, _| index_request::parse(body))
            .await?;
        Ok(self.index.status().await.map(drop)?)
    }

    async fn write_selected(&self, body: RequestBody, action: Action) -> Result<(), Failure> {
        let request = self.parse(body, move |body, _| {
            write_request::selecting(body, action, Whole)
        });
        match request.await? {
            (Selection::Ids(ids), None) => {
                let ids = points::stored_ids(&ids)?;
                Ok(self.index.write(move |writer| writer.delete(&ids)).await?)
            }
            (Selection::Ids(ids), Some(patch)) => {
                self.update(&ids, move |_, point| rules::patch(point, &patch))
                    .await
            }
            (Selection::Matching(filter), None) => {
                self.refuse_filter(Some(&filter))?;
                Ok(self.index.write(|writer| writer.clear()).await?)
            }
            (Selection::Matching(_), Some(_)) => Err(self.unsupported(
                "changing payloads by a filter",
                "name the points by their ids",
            )),
        }
    }

    /// Has each point changed, with its place in `ids`. If one is missing, the others are changed all
    /// the same, and the error names it.
    async fn update(
        &self,
        ids: &[PointId],
        change: impl Fn(usize, &mut Point) -> Result<(), engine::Error> + Send + 'static,
    ) -> Result<(), Failure> {
        rules::check_id_count(ids.len())?;
        let (stored_ids, dimension) = (points::stored_ids(ids)?, self.index.settings().dimension);
        let mut room = MAX_REPLY_BYTES;
        let mut rewrite = move |number, stored: &mut schemes::Point| -> Result<(), Refusal> {
            let mut point = points::opened(stored.clone())?;
            change(number, &mut point)?;
            *stored = checked(point, dimension, number)?;
            room = (room.checked_sub(stored.attachment.len())).ok_or_else(too_large_update)?;
            Ok(())
        };
        let missing = self.index.write(move |writer| {
            writer.update(&stored_ids, |number, point| {
                rewrite(number, point).map_err(schemes::Error::external)
            })
        });
        match missing.await?.first() {
            Some(&id) => Err(rules::no_such_point(points::opened_id(id)?).into()),
            None => Ok(()),
        }
    }
}

fn checked(point: Point, dimension: usize, number: usize) -> Result<schemes::Point, Refusal> {
    rules::check_point(&point, dimension, number)?;
    points::stored(point)
}

/// A patch is copied into each of its points, so a small request can make a huge write.
fn too_large_update() -> Refusal {
    Refusal::invalid(format!(
        "the changed payloads come to more than {} MiB; name fewer points at once",
        MAX_REPLY_BYTES >> 20
    ))
}
