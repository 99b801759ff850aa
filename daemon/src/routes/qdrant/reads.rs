//! The routes that retrieve, scroll through and count points.

use axum::extract::Path;
use axum::extract::rejection::PathRejection;
use axum::response::Response;
use sottovec_collection::{Collection, Retrieval};

use super::names::Names;
use super::records::{self, Parts, Records};
use super::results::{Count, Page};
use super::{read_request, submit};
use crate::routes::reply::{Refusal, respond, respond_with};
use crate::routes::{Caller, NameInPath, RequestBody, json};

pub(super) async fn retrieve(caller: Caller, name: NameInPath, body: RequestBody) -> Response {
    respond_with(async |stopwatch| {
        let (collection, body) = (caller.collection(name)?, body.whole().await?);
        let names = Names::of(&collection);
        let (retrieval, parts) =
            json::work(body.len(), move || read_request::retrieve(&body, &names)).await??;
        let found = fetch(&caller, &collection, retrieval, parts).await?;
        records::reply(&caller, stopwatch, found.bytes(), found).await
    })
    .await
}

pub(super) async fn one_point(
    caller: Caller,
    path: Result<Path<(String, String)>, PathRejection>,
) -> Response {
    respond_with(async |stopwatch| {
        let Path((name, id)) =
            path.map_err(|_| Refusal::invalid("the path must be UTF-8 text, percent-encoded"))?;
        let (collection, id) = (
            caller.collection(Ok(Path(name)))?,
            read_request::id_in_path(id)?,
        );
        let parts = Parts::everything(&Names::of(&collection));
        let found = fetch(&caller, &collection, Retrieval::new(vec![id]), parts).await?;
        Ok(stopwatch.success(&found.only(id)?))
    })
    .await
}

async fn fetch(
    caller: &Caller,
    collection: &Collection,
    retrieval: Retrieval,
    parts: Parts,
) -> Result<Records, Refusal> {
    let bound = parts.bound(retrieval.ids.len());
    let points = submit(|done| collection.retrieve_then(retrieval, done)).await;
    bound.declare(caller, collection);
    Ok(Records::new(points?, parts))
}

pub(super) async fn scroll(caller: Caller, name: NameInPath, body: RequestBody) -> Response {
    respond_with(async |stopwatch| {
        let (collection, body) = (caller.collection(name)?, body.whole().await?);
        let names = Names::of(&collection);
        let (scroll, parts) =
            json::work(body.len(), move || read_request::scroll(&body, &names)).await??;
        let bound = parts.bound(scroll.limit);
        let page = submit(|done| collection.scroll_then(scroll, done)).await;
        bound.declare(&caller, &collection);
        let page = page?;
        let page = Page::new(Records::new(page.points, parts), page.next);
        records::reply(&caller, stopwatch, page.points.bytes(), page).await
    })
    .await
}

pub(super) async fn count(caller: Caller, name: NameInPath, body: RequestBody) -> Response {
    respond(async {
        let (collection, body) = (caller.collection(name)?, body.whole().await?);
        let filter = json::work(body.len(), move || read_request::count(&body)).await??;
        let count = submit(|done| collection.count_then(filter, done)).await?;
        Ok(Count { count })
    })
    .await
}
