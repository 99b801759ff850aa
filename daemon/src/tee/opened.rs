//! A volume or a shard that has been unlocked, and its routes.

use std::sync::Arc;

use aws_lc_rs::constant_time;
use axum::Router;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::Response;
use sottovec_attestation::channel::OwnerKey;
use sottovec_collection::Database;
use sottovec_disk::{DiskError, Head, VolumeKey};

use super::{refuse, stamp};
use crate::routes::reply::Refusal;
use crate::routes::{self, AdminKey, Hosting};
use crate::server;

pub(crate) struct Opened {
    pub(crate) database: Arc<Database>,
    pub(super) router: Router,
}

impl Opened {
    /// Starts an epoch, which waits for I/O.
    pub(crate) fn new(
        database: Database,
        key: &VolumeKey,
        hosting: Hosting,
    ) -> Result<Self, sottovec_collection::Error> {
        database.start_epoch()?;
        let admin_key = AdminKey::new(OwnerKey::derive(key.as_bytes()).admin_key().as_bytes());
        let database = Arc::new(database);
        let router = routes::router(Arc::clone(&database), Some(admin_key), hosting);
        Ok(Self { database, router })
    }

    /// The present head, if it descends from `seen`.
    pub(super) fn head_after(&self, seen: &Head) -> Option<Head> {
        (self.database.check_head(seen).is_ok()).then(|| self.database.head())
    }

    pub(crate) async fn serve(&self, request: Request, seen: Head) -> Response {
        // The head comes before the API key, which a rollback may have revived or undone.
        let mut response = match self.database.check_head(&seen) {
            Ok(()) => server::route(&self.router, request).await,
            Err(error) => refuse(request, &error.into()),
        };
        stamp(&mut response, self.head_after(&seen));
        response
    }
}

pub(crate) fn locked() -> Refusal {
    let message = "the daemon is locked; its owner must run `sottovec unlock`";
    Refusal::new(StatusCode::LOCKED, message)
}

/// For an unlock that comes after the first.
pub(crate) fn check_key(given: &VolumeKey, first: &VolumeKey) -> Result<(), Refusal> {
    let same = constant_time::verify_slices_are_equal(given.as_bytes(), first.as_bytes());
    same.map_err(|_| DiskError::WrongKey.into())
}

impl From<DiskError> for Refusal {
    fn from(error: DiskError) -> Self {
        let status = match error {
            DiskError::WrongKey => StatusCode::FORBIDDEN,
            DiskError::StoreInUse => StatusCode::CONFLICT,
            DiskError::OldCatalogue { .. } => StatusCode::PRECONDITION_FAILED,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self::new(status, error.to_string())
    }
}
