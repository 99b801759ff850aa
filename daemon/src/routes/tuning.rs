//! The routes that compact a collection and set its effort.

use axum::response::Response;
use serde::Deserialize;
use sottovec_collection::AnyCollection;

use super::ciphertext::Served;
use super::reply::{Refusal, respond};
use super::{Caller, NameInPath, RequestBody, blocking, json};

pub(super) async fn compact(caller: Caller, name: NameInPath, _discarded: RequestBody) -> Response {
    respond(async {
        let collection = caller.any_collection(name)?;
        blocking("compacting", move || match collection {
            AnyCollection::Oblivious(collection) => Ok(collection.compact()?),
            AnyCollection::Opaque(collection) => Ok(collection.load::<Served>()?.compact()?),
            _ => Err(Refusal::bug()),
        })
        .await?;
        Ok(true)
    })
    .await
}

pub(super) async fn set_effort(caller: Caller, name: NameInPath, body: RequestBody) -> Response {
    respond(async {
        let (collection, body) = (caller.collection(name)?, body.whole().await?);
        blocking("setting an effort", move || {
            collection.set_effort(parse_effort(&body)?)?;
            Ok(true)
        })
        .await
    })
    .await
}

pub(crate) fn parse_effort(body: &[u8]) -> Result<Option<usize>, Refusal> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Fields {
        effort: Option<usize>,
    }

    let Fields { effort } = json::object(body, r#"{"effort": 64}"#)?;
    Ok(effort)
}
