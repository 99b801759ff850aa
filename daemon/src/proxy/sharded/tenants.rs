//! Tenants. Each has a place on every shard, under one API key.
//!
//! Shard 0 is the first to get a tenant, and the last to lose it or to take its new key. So whatever
//! a fault cuts short still shows there, and can be finished.

use axum::http::{HeaderValue, Method, StatusCode};
use bytes::Bytes;
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sottovec_client::wire::TENANTS_PATH;
use sottovec_collection::ApiKey;

use super::{Call, Caller, all, all_done, result};
use crate::cluster::Effect;
use crate::routes::reply::Refusal;
use crate::routes::{api_key, parse_new_key};

#[derive(Deserialize, Serialize)]
pub(super) struct Listing {
    tenants: Vec<Listed>,
}

#[derive(Deserialize, Serialize)]
struct Listed {
    name: String,
    number: u32,
    quota: Value,
    used_bytes: u64,
}

impl Caller {
    /// `name` is still percent-encoded.
    pub(super) async fn add_tenant(&self, name: &str, quota: Bytes) -> Result<Value, Refusal> {
        let key = ApiKey::generate().expose();
        let path = format!("{TENANTS_PATH}/{name}/{key}");
        let call = Call::new(Method::PUT, path, quota, Effect::Repeatable);
        self.ask(0, &call).await?;
        all(self.ask_from(1, &call).await?)
            .map_err(|refusal| half_done(&refusal, "remove the tenant, and add it again"))?;
        Ok(json!({"api_key": key}))
    }

    pub(super) async fn remove_tenant(&self, path: &str) -> Result<(), Refusal> {
        let call = Call::delete(path);
        all_done(self.ask_from(1, &call).await?, StatusCode::NOT_FOUND)?;
        self.ask(0, &call).await.map(drop)
    }

    pub(super) async fn set_quota(&self, path: &str, quota: Bytes) -> Result<(), Refusal> {
        let call = Call::new(Method::PUT, path, quota, Effect::Repeatable);
        all(self.ask_from(0, &call).await?).map(drop)
    }

    /// A quota holds on each shard, so the use that counts is that of the fullest.
    pub(super) async fn tenants(&self) -> Result<Listing, Refusal> {
        let replies = all(self.ask_from(0, &Call::get("/tenants")).await?)?;
        let mut first: Listing = result(&replies[0])?;
        for reply in &replies[1..] {
            for other in result::<Listing>(reply)?.tenants {
                let place = first
                    .tenants
                    .binary_search_by(|one| one.name.cmp(&other.name));
                if let Ok(place) = place {
                    let used = &mut first.tenants[place].used_bytes;
                    *used = other.used_bytes.max(*used);
                }
            }
        }
        Ok(first)
    }

    /// Repeating it with the same two keys finishes one that was cut short.
    pub(super) async fn rotate_key(&self, body: Bytes) -> Result<(), Refusal> {
        let probe = Call::get("/tenant/quota");
        self.ask(0, &probe).await?;
        let new_key = HeaderValue::try_from(api_key(&parse_new_key(&body)?)?.expose());
        let successor = Self {
            key: Some(new_key.map_err(|_| Refusal::bug())?),
            ..self.clone()
        };
        // If the new key is taken already, no shard may pass for done.
        if successor.ask(0, &probe).await.is_ok() {
            return Err(Refusal::new(
                StatusCode::CONFLICT,
                "that API key is in use; make a new one",
            ));
        }
        let call = Call::new(Method::PUT, "/tenant/key", body, Effect::Repeatable);
        let (call, probe, successor) = (&call, &probe, &successor);
        let rotate = |shard| async move {
            match self.ask(shard, call).await {
                Err(refusal) if refusal.status == StatusCode::UNAUTHORIZED => {
                    successor.ask(shard, probe).await
                }
                outcome => outcome,
            }
        };
        let unfinished =
            |refusal| half_done(&refusal, "rotate again, from the same key to the same key");
        let others = join_all((1..self.shards().await?).map(rotate));
        all(others.await).map_err(unfinished)?;
        rotate(0).await.map(drop).map_err(unfinished)
    }
}

/// Its status must not say that nothing has changed.
fn half_done(refusal: &Refusal, remedy: &str) -> Refusal {
    let message = format!(
        "only some shards took the change, so {remedy}: {}",
        refusal.message
    );
    Refusal::new(StatusCode::BAD_GATEWAY, message)
}
