//! A volume that waits for its key.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::Response;
use futures_util::future::BoxFuture;
use sottovec_client::wire::UnlockOutcome;
use sottovec_collection::{Database, Options};
use sottovec_disk::{Contents, Device, Head, Streams, Volume, VolumeKey};

use super::{Keeper, Opened, Terms, check_key, locked, refuse};
use crate::routes::Hosting;
use crate::routes::reply::Refusal;
use crate::server;

pub(crate) struct Vault {
    device: Device,
    options: Options,
    hosting: Hosting,
    /// Held while it is being opened.
    turn: Mutex<()>,
    opened: OnceLock<(Opened, VolumeKey)>,
}

impl Vault {
    pub(crate) fn new(device: Device, options: Options, hosting: Hosting) -> Arc<Self> {
        Arc::new(Self {
            device,
            options,
            hosting,
            turn: Mutex::default(),
            opened: OnceLock::new(),
        })
    }

    /// Waits for an unlock that is under way.
    pub(crate) fn close(&self) {
        let _turn = self.turn.lock().unwrap_or_else(PoisonError::into_inner);
        (self.opened.get().iter()).for_each(|(opened, _)| opened.database.close());
    }
}

impl Keeper for Vault {
    fn is_node(&self) -> bool {
        false
    }

    fn is_locked(&self) -> bool {
        self.opened.get().is_none()
    }

    fn open(&self, key: &VolumeKey, seen: &Head, terms: Terms) -> Result<UnlockOutcome, Refusal> {
        if terms.shards.is_some() {
            return Err(Refusal::invalid(
                "this daemon has a volume of its own, and no shards; leave out --shards, or have it \
                 started with --store and --etcd",
            ));
        }
        let _turn = self.turn.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((opened, first_key)) = self.opened.get() {
            check_key(key, first_key)?;
            opened.database.check_head(seen)?;
            return Ok(UnlockOutcome::WasOpen);
        }
        let device = self.device.clone();
        let (volume, outcome) = match Volume::inspect(&device)? {
            Contents::Volume => (Volume::open(device, key)?, UnlockOutcome::Opened),
            contents => {
                check_formatting(contents, seen, terms)?;
                (Volume::format(device, key)?, UnlockOutcome::Formatted)
            }
        };
        volume.check_head(seen).map_err(Refusal::rolled_back)?;
        let database = Database::open_with(volume, &self.options)?;
        let opened = Opened::new(database, key, self.hosting.clone())?;
        self.opened.get_or_init(|| (opened, key.clone()));
        tracing::info!("unlocked the volume, using {}", self.device.io_path());
        Ok(outcome)
    }

    fn head_after(&self, seen: &Head) -> Option<Head> {
        self.opened.get()?.0.head_after(seen)
    }

    fn serve(&self, request: Request, seen: Head) -> BoxFuture<'_, Response> {
        Box::pin(async move {
            match self.opened.get() {
                Some((opened, _)) => opened.serve(request, seen).await,
                None => refuse(request, &locked()),
            }
        })
    }

    fn probe(&self, request: Request) -> BoxFuture<'_, Response> {
        Box::pin(async move {
            match self.opened.get() {
                Some((opened, _)) => server::route(&opened.router, request).await,
                None => refuse(request, &Refusal::unavailable(locked().message)),
            }
        })
    }
}

fn check_formatting(contents: Contents, seen: &Head, terms: Terms) -> Result<(), Refusal> {
    let message = match contents {
        // It may be a damaged volume, so nothing destroys it.
        Contents::Overwritten => {
            "the disk held a volume, but its start has been overwritten; on the host, zero its \
             first 4096 bytes to open the volume again, or all of it to start anew"
        }
        _ if *seen != Head::default() => {
            return Err(Refusal::rolled_back(
                "the volume was rolled back or replaced: the disk holds none, and one has been seen",
            ));
        }
        _ if terms.may_create && (contents == Contents::Blank || terms.may_overwrite) => {
            return Ok(());
        }
        Contents::Blank => {
            "the disk is blank; if it is meant to be, pass --init, and otherwise the host has \
             swapped it"
        }
        _ => {
            "the disk holds something other than a sottovec volume; pass --init --format to \
             destroy that, or else have the host attach the right disk"
        }
    };
    Err(Refusal::new(StatusCode::CONFLICT, message))
}
