//! The demo's last part: the same volume, served by a daemon in the simulated TEE.

use std::path::Path;
use std::time::Duration;
use std::{fs, future};

use anyhow::{Result, bail};
use sottovec_attestation::channel::OwnerKey;
use sottovec_attestation::simulator::{self, MEASUREMENT, Simulator};
use sottovec_client::api::Query;
use sottovec_client::{ClientError, Policy, UnlockOptions, Upstream};
use sottovec_collection::Options;
use sottovec_disk::{Device, VolumeKey};

use super::COLLECTION;
use crate::commands::block_on;
use crate::server::{self, Server};
use crate::tee::{Gate, Launch, Vault};

const ROOT: &str = "root.pem";

/// What each step gave.
pub(super) struct RoundTrip {
    pub(super) locked: ClientError,
    pub(super) other_image: ClientError,
    pub(super) measurement: [u8; 48],
    pub(super) hits: usize,
}

pub(super) fn round_trip(
    device: Device,
    key: &VolumeKey,
    options: Options,
    query: &Query,
    temporary: &Path,
) -> Result<RoundTrip> {
    let owner = OwnerKey::derive(key.as_bytes());
    let server = Server::bind(([127, 0, 0, 1], 0).into())?;
    let (address, vault) = (
        server.address(),
        Vault::new(device, options, server.hosting()),
    );
    let tee = Box::new(Simulator::new(owner.host_data()));
    let launch = Launch {
        is_simulated: true,
        pace: Duration::ZERO,
        owner: None,
    };
    let gate = Gate::new(tee, launch, vault.clone())?;
    let runtime = server::runtime()?;
    runtime.spawn(server.run(gate, future::pending::<()>()));

    let folder = tempfile::TempDir::with_prefix_in("sottovec-demo-", temporary)?;
    fs::write(folder.path().join(ROOT), simulator::root_pem())?;
    let expecting = |measurement| -> Result<Upstream> {
        let text = Policy::starting_text(&owner.host_data(), &[measurement], Some(ROOT));
        let policy = Policy::parse(&text, folder.path())?;
        Ok(Upstream::new(&address.to_string(), policy, folder.path())?)
    };
    block_on(async {
        let (upstream, options) = (expecting(MEASUREMENT)?, UnlockOptions::default());
        let client = upstream.client().with_api_key(&owner.admin_key())?;
        let early = client.query(COLLECTION, query).await;
        let misled = expecting([0; 48])?.unlock(key.as_bytes(), &options).await;
        let (Err(locked), Err(other_image)) = (early, misled) else {
            bail!("the daemon served while locked, or passed for another image; report this");
        };
        upstream.unlock(key.as_bytes(), &options).await?;
        Ok(RoundTrip {
            locked,
            other_image,
            measurement: upstream.attest().await?.measurement,
            hits: client.query(COLLECTION, query).await?.len(),
        })
    })
}
