//! Retrieving, scrolling through and counting points.

use sottovec_collection::PointId;
use sottovec_cryptoschemes as schemes;

use super::{Collection, points};
use crate::proxy::{Failure, blocking};
use crate::routes::RequestBody;
use crate::routes::qdrant::read_request;
use crate::routes::qdrant::records::{Parts, Records};
use crate::routes::qdrant::results::{Count, Page};

impl Collection {
    pub(super) async fn retrieve(&self, body: RequestBody) -> Result<Records, Failure> {
        let (retrieval, parts) = self.parse(body, read_request::retrieve).await?;
        records(
            self.fetch(&retrieval.ids, points::fetched(&parts)).await?,
            parts,
        )
        .await
    }

    pub(super) async fn one_point(&self, id: String) -> Result<(PointId, Records), Failure> {
        let (id, parts) = (
            read_request::id_in_path(id)?,
            Parts::everything(&self.names),
        );
        let found = self.fetch(&[id], points::fetched(&parts)).await?;
        Ok((id, records(found, parts).await?))
    }

    pub(super) async fn scroll(&self, body: RequestBody) -> Result<Page, Failure> {
        let (scroll, parts) = self.parse(body, read_request::scroll).await?;
        self.refuse_filter(scroll.filter.as_ref())?;
        let first = scroll.offset.map(points::client_id).transpose()?;
        let (found, next) = self
            .index
            .page(first, scroll.limit, points::fetched(&parts))
            .await?;
        let next = next.map(points::request_id).transpose()?;
        Ok(Page::new(records(found, parts).await?, next))
    }

    pub(super) async fn count(&self, body: RequestBody) -> Result<Count, Failure> {
        let filter = self
            .parse(body, |body, _| read_request::count(body))
            .await?;
        self.refuse_filter(Some(&filter))?;
        let count = self.index.status().await?.points;
        Ok(Count { count })
    }

    pub(super) async fn fetch(
        &self,
        ids: &[PointId],
        parts: schemes::Parts,
    ) -> Result<Vec<schemes::Point>, Failure> {
        let ids = points::stored_ids(ids)?;
        let found = (self.index).read(move |index, link| index.retrieve(link, &ids, parts));
        Ok(found.await?)
    }
}

async fn records(found: Vec<schemes::Point>, parts: Parts) -> Result<Records, Failure> {
    blocking(move || {
        let opened: Result<Vec<_>, _> = found.into_iter().map(points::opened).collect();
        Ok(Records::new(opened?, parts))
    })
    .await
}
