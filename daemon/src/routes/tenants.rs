//! The routes that manage tenants, and a tenant's own key.

use std::sync::Arc;

use axum::Router;
use axum::extract::Path;
use axum::extract::rejection::PathRejection;
use axum::response::Response;
use axum::routing::{get, put};
use serde::Deserialize;
use serde_json::{Value, json};
use sottovec_client::wire::TENANTS_PATH;
use sottovec_collection::{ApiKey, Quota, TenantInfo};
use zeroize::Zeroizing;

use super::reply::{Refusal, respond};
use super::{Caller, Daemon, NameInPath, RequestBody, blocking, json};

pub(super) fn routes() -> Router<Arc<Daemon>> {
    Router::new()
        .route("/tenants", get(list))
        .route("/tenants/{name}", put(add).delete(remove))
        .route("/tenants/{name}/quota", put(set_quota))
        .route("/tenant/quota", get(own_quota))
        .route("/tenant/key", put(rotate))
}

/// For a shard of a cluster.
pub(super) fn shard_routes() -> Router<Arc<Daemon>> {
    Router::new().route(
        &format!("{TENANTS_PATH}/{{name}}/{{key}}"),
        put(add_with_key),
    )
}

async fn add(caller: Caller, name: NameInPath, body: RequestBody) -> Response {
    respond(async {
        let daemon = Arc::clone(caller.as_admin()?);
        if daemon.admin_key.is_none() {
            return Err(Refusal::forbidden(
                "tenants need a daemon that asks for keys; start it with SOTTOVEC_ADMIN_KEY set",
            ));
        }
        let (name, body) = (tenant_name(name)?, body.whole().await?);
        blocking("adding a tenant", move || {
            let key = ApiKey::generate();
            store(&daemon, &name, &body, &key)?;
            Ok(json!({"api_key": key.expose()}))
        })
        .await
    })
    .await
}

/// Repeating it succeeds.
async fn add_with_key(
    caller: Caller,
    path: Result<Path<(String, String)>, PathRejection>,
    body: RequestBody,
) -> Response {
    respond(async {
        let (daemon, body) = (Arc::clone(caller.as_admin()?), body.whole().await?);
        let parsed = path
            .ok()
            .and_then(|Path((name, key))| Some((name, ApiKey::parse(&key)?)));
        let (name, key) = parsed.ok_or_else(not_ascii)?;
        blocking("adding a tenant", move || {
            match daemon.database.tenant(&key) {
                Ok(_) => Ok(true),
                Err(_) => store(&daemon, &name, &body, &key).map(|()| true),
            }
        })
        .await
    })
    .await
}

fn store(daemon: &Daemon, name: &str, quota: &[u8], key: &ApiKey) -> Result<(), Refusal> {
    let default = sottovec_client::Quota::default();
    let default = Quota::new(default.space_bytes, default.requests_per_second);
    (daemon.database).add_tenant_with_key(name, &parse_quota(quota, default)?, key)?;
    if let Ok(tenant) = daemon.database.tenant(key) {
        tracing::info!("tenant {} added", tenant.number());
    }
    Ok(())
}

async fn list(caller: Caller) -> Response {
    respond(async {
        let daemon = Arc::clone(caller.as_admin()?);
        let describe = |tenant: TenantInfo| {
            json!({
                "name": tenant.name,
                "number": tenant.number,
                "quota": quota_json(tenant.quota),
                "used_bytes": tenant.used_bytes,
            })
        };
        blocking("listing tenants", move || {
            let tenants: Value = daemon
                .database
                .tenants()
                .into_iter()
                .map(describe)
                .collect();
            Ok(json!({"tenants": tenants}))
        })
        .await
    })
    .await
}

async fn remove(caller: Caller, name: NameInPath, _discarded: RequestBody) -> Response {
    respond(async {
        let (daemon, name) = (Arc::clone(caller.as_admin()?), tenant_name(name)?);
        blocking("removing a tenant", move || {
            let number = find(&daemon, &name)?.number;
            if !daemon.database.remove_tenant(&name)? {
                return Err(no_tenant(&name));
            }
            daemon.accounts.forget(number);
            tracing::info!("tenant {number} removed");
            Ok(true)
        })
        .await
    })
    .await
}

async fn set_quota(caller: Caller, name: NameInPath, body: RequestBody) -> Response {
    respond(async {
        let (daemon, name) = (Arc::clone(caller.as_admin()?), tenant_name(name)?);
        let body = body.whole().await?;
        blocking("setting a quota", move || {
            let quota = parse_quota(&body, find(&daemon, &name)?.quota)?;
            let is_set = daemon.database.set_quota(&name, &quota)?;
            is_set.then_some(true).ok_or_else(|| no_tenant(&name))
        })
        .await
    })
    .await
}

async fn own_quota(caller: Caller) -> Response {
    respond(async { Ok(quota_json(caller.as_tenant()?.quota())) }).await
}

async fn rotate(caller: Caller, body: RequestBody) -> Response {
    respond(async {
        let (tenant, body) = (caller.as_tenant()?.clone(), body.whole().await?);
        blocking("rotating a key", move || {
            let key = api_key(&parse_new_key(&body)?)?;
            tenant.rotate(&key)?;
            tracing::info!("tenant {} has a new key", tenant.number());
            Ok(true)
        })
        .await
    })
    .await
}

pub(crate) fn parse_new_key(body: &[u8]) -> Result<Zeroizing<String>, Refusal> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Fields {
        api_key: String,
    }

    let Fields { api_key } = json::object(body, r#"{"api_key": "sv_..."}"#)?;
    Ok(Zeroizing::new(api_key))
}

pub(crate) fn api_key(text: &str) -> Result<ApiKey, Refusal> {
    ApiKey::parse(text).ok_or_else(|| {
        Refusal::invalid(
            "`api_key` must be sv_ and as many random hex digits as the present key has",
        )
    })
}

fn find(daemon: &Daemon, name: &str) -> Result<TenantInfo, Refusal> {
    (daemon.database.tenant_info(name)).ok_or_else(|| no_tenant(name))
}

fn no_tenant(name: &str) -> Refusal {
    Refusal::not_found(format!(
        "there is no tenant {name:?}; `sottovec tenant list` shows those that there are"
    ))
}

fn tenant_name(name: NameInPath) -> Result<String, Refusal> {
    Ok(name.map_err(|_| not_ascii())?.0)
}

fn not_ascii() -> Refusal {
    Refusal::out_of_range("a tenant's name must be ASCII")
}

/// A field that is left out is as in `default`.
fn parse_quota(body: &[u8], default: Quota) -> Result<Quota, Refusal> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Fields {
        space_bytes: Option<u64>,
        requests_per_second: Option<u32>,
    }

    let fields: Fields = json::optional_object(body, r#"{"requests_per_second": 100}"#)?;
    Ok(Quota::new(
        fields.space_bytes.unwrap_or(default.space_bytes),
        (fields.requests_per_second).unwrap_or(default.requests_per_second),
    ))
}

fn quota_json(quota: Quota) -> Value {
    json!({"space_bytes": quota.space_bytes, "requests_per_second": quota.requests_per_second})
}
