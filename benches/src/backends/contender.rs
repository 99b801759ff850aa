//! One backend with its settings, in a daemon and a keyring of its own.

use std::net::SocketAddr;
use std::path::Path;
use std::{fs, io};

use anyhow::Result;
use sottovec_client::api::{CollectionOptions, Profile};
use sottovec_client::{Client, Keyring};
use sottovec_cryptoschemes::Settings;
use tempfile::TempDir;

use super::lineup;
use super::results::{Footprint, Identity};
use super::searcher::Searcher;
use crate::daemon::{COLLECTION, Daemon, ImportCost};
use crate::dataset::Dataset;

/// Without this, a small oblivious collection would be scanned in memory.
const BEHIND_ORAM: [&str; 2] = ["--resident-limit", "0"];
const KEYRING: &str = "keyring";

pub(super) struct Contender<'a> {
    pub(super) identity: Identity,
    pub(super) import: ImportCost,
    pub(super) daemon: Daemon,
    dataset: &'a Dataset,
    keyring: Keyring,
    /// After the daemon, so that it is removed once that has ended.
    home: TempDir,
}

impl<'a> Contender<'a> {
    /// Imports the data set, and then starts afresh, so that the import's memory does not count.
    pub(super) async fn prepare(
        options: &CollectionOptions,
        dataset: &'a Dataset,
        home: TempDir,
    ) -> Result<Self> {
        let keyring = Keyring::new(home.path().join(KEYRING)).allow_insecure(true);
        let mut daemon = Daemon::start(home.path(), None, &BEHIND_ORAM).await?;
        daemon.client = daemon.client.with_keyring(keyring.clone());
        let import = daemon.import(&dataset.base, options).await?;
        let encrypted = daemon.client.encrypted(COLLECTION).await?;
        let identity = identify(options, encrypted.as_ref().map(|it| it.settings()));
        eprintln!(
            "{}: imported in {:.1} s",
            identity.label, import.wall_seconds
        );
        drop(daemon);
        Ok(Self {
            identity,
            import,
            daemon: Daemon::start(home.path(), None, &BEHIND_ORAM).await?,
            dataset,
            keyring,
            home,
        })
    }

    /// One that has a connection, and has had its first answer.
    pub(super) async fn searcher(&self) -> Result<Searcher<'a>> {
        self.searcher_through(self.daemon.address).await
    }

    /// The same, by way of something that forwards to the daemon.
    pub(super) async fn searcher_through(&self, address: SocketAddr) -> Result<Searcher<'a>> {
        let client = Client::new(&format!("http://{address}"))?.with_keyring(self.keyring.clone());
        let mut searcher = match client.encrypted(COLLECTION).await? {
            Some(encrypted) => Searcher::encrypted(self.dataset, encrypted),
            None => Searcher::oblivious(self.dataset, address),
        };
        searcher.search(0, None).await?;
        Ok(searcher)
    }

    pub(super) fn footprint(&self) -> Result<Footprint> {
        Ok(Footprint {
            daemon_disk_bytes: self.daemon.disk_bytes()?,
            daemon_resident_bytes: self.daemon.process().resident_bytes()?,
            client_disk_bytes: bytes_under(&self.home.path().join(KEYRING))?,
        })
    }
}

/// It is the library that says which settings are insecure.
fn identify(asked: &CollectionOptions, resolved: Option<&Settings>) -> Identity {
    let backend = lineup::name(asked.backend);
    let beta = resolved.and_then(|settings| settings.beta);
    let insecure = resolved.is_some_and(|settings| settings.insecure);
    let mut label = backend.to_owned();
    if asked.profile == Profile::Paper {
        label += ", paper";
    } else if let Some(beta) = beta {
        label += &format!(", β = {beta:.2}");
    }
    if insecure {
        label += " (insecure)";
    } else if beta.is_some() && asked.beta.is_none() {
        label += " (default)";
    }
    Identity {
        label,
        backend,
        profile: asked.profile,
        beta,
        insecure,
    }
}

/// The lengths of all files at or below `path`, which need not exist.
fn bytes_under(path: &Path) -> io::Result<u64> {
    match fs::metadata(path) {
        Ok(found) if found.is_dir() => fs::read_dir(path)?
            .map(|entry| bytes_under(&entry?.path()))
            .sum(),
        Ok(found) => Ok(found.len()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(0),
        Err(error) => Err(error),
    }
}
