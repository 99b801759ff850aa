//! The routes that manage tenants and their keys.

use bytes::Bytes;
use hyper::Method;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Client, encode, name_in_path};
use crate::ClientError;

/// What a tenant may use.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Quota {
    /// The room on the volume that its collections may book, merges included. The default is 4 GiB.
    pub space_bytes: u64,
    /// Twice as many may come at once. The default is 1,000.
    pub requests_per_second: u32,
}

impl Default for Quota {
    fn default() -> Self {
        Self {
            space_bytes: 4 << 30,
            requests_per_second: 1000,
        }
    }
}

/// What the admin knows of a tenant.
#[derive(Clone, Debug, Deserialize, PartialEq)]
#[non_exhaustive]
pub struct TenantInfo {
    /// The name that the admin gave it.
    pub name: String,
    /// What the daemon's log calls it.
    pub number: u32,
    /// What it may use.
    pub quota: Quota,
    /// What it has booked of its space.
    pub used_bytes: u64,
}

impl Client {
    /// Adds a tenant, and returns its API key, which the daemon cannot show again. For the admin.
    pub async fn add_tenant(&self, name: &str, quota: &Quota) -> Result<String, ClientError> {
        #[derive(Deserialize)]
        struct Added {
            api_key: String,
        }

        let path = format!("/tenants/{}", name_in_path(name)?);
        let Added { api_key } = self.call_once(Method::PUT, &path, encode(quota)).await?;
        Ok(api_key)
    }

    /// The tenants, in the order of their names. For the admin.
    pub async fn tenants(&self) -> Result<Vec<TenantInfo>, ClientError> {
        #[derive(Deserialize)]
        struct Listing {
            tenants: Vec<TenantInfo>,
        }

        let Listing { tenants } = self.call(Method::GET, "/tenants", Bytes::new()).await?;
        Ok(tenants)
    }

    /// Changes those parts of a tenant's [`Quota`] that are given. For the admin.
    pub async fn set_quota(
        &self,
        name: &str,
        space_bytes: Option<u64>,
        requests_per_second: Option<u32>,
    ) -> Result<(), ClientError> {
        let path = format!("/tenants/{}/quota", name_in_path(name)?);
        let body = json!({"space_bytes": space_bytes, "requests_per_second": requests_per_second});
        let set = self.call::<IgnoredAny>(Method::PUT, &path, encode(&body));
        set.await.map(drop)
    }

    /// Removes a tenant and all its collections, for good. For the admin.
    pub async fn remove_tenant(&self, name: &str) -> Result<(), ClientError> {
        let path = format!("/tenants/{}", name_in_path(name)?);
        let removed = self.call_once::<IgnoredAny>(Method::DELETE, &path, Bytes::new());
        removed.await.map(drop)
    }

    /// The quota of the tenant whose key this client presents.
    pub async fn own_quota(&self) -> Result<Quota, ClientError> {
        self.call(Method::GET, "/tenant/quota", Bytes::new()).await
    }

    /// Replaces the key that this client presents, and seals the tenant's data anew. The pins in its
    /// keyring pass to the new key.
    ///
    /// **Store `new_key` first.** Unless the daemon refuses with a status below 500, an error
    /// leaves it open which key holds, and the data is lost without that one.
    pub async fn rotate_api_key(&self, new_key: &str) -> Result<(), ClientError> {
        let body = encode(&json!({"api_key": new_key}));
        let (old, new) = (self.api_key(), new_key.as_bytes());
        let keyring = self
            .keyring
            .as_ref()
            .filter(|_| old != new && !new.is_empty());
        let copied = keyring.map(|keyring| keyring.copy_pins(old, new));
        let take_back = copied.transpose()?;
        if let Err(error) = self
            .call_once::<IgnoredAny>(Method::PUT, "/tenant/key", body)
            .await
        {
            if let Some(take_back) =
                take_back.filter(|_| error.status().is_some_and(|status| status < 500))
            {
                take_back();
            }
            return Err(error);
        }
        // Pins that are left over are harmless, since the daemon refuses their key.
        let _ = keyring.map(|keyring| keyring.remove_pins(old));
        Ok(())
    }
}
