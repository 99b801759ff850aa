//! The folder that holds the keys and manifests of encrypted collections.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use sottovec_cryptoschemes::Backend;
use tokio::sync::Semaphore;

use super::files::{if_present, unusable};
use super::pins::{NameFolder, read_pin};
use super::vault::{Vault, read_key};
use crate::ClientError;

/// Far fewer than Tokio's blocking threads, some of which the requests of these need in turn.
const OPERATIONS_MAX: usize = 128;
/// Past this many, indexes that are not in use are closed.
const OPEN_MAX: usize = 256;

/// Where a [`Client`](crate::Client) keeps the keys and manifests of the collections that it
/// encrypts, and which backend each has. Clones share what is open.
///
/// **Without this folder those collections are lost**, and with it anyone can read them. It changes
/// with every write, so back it up together with the daemon's volume.
#[derive(Clone)]
pub struct Keyring {
    folder: Arc<Path>,
    pub(super) allows_insecure: bool,
    open: Arc<Mutex<HashMap<PathBuf, Arc<Vault>>>>,
    operations: Arc<Semaphore>,
}

/// The keys of one collection, as a [`Keyring`] lists them.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct KeptKey {
    /// The collection's name, unless no collection of that name is pinned any more.
    pub collection: Option<String>,
    /// Its backend.
    pub backend: Backend,
    /// Whether its settings are for comparisons only.
    pub is_insecure: bool,
    /// Where the key and the manifest are.
    pub folder: PathBuf,
}

impl Keyring {
    /// The folder is made when the first key is.
    pub fn new(folder: impl AsRef<Path>) -> Self {
        Self {
            folder: folder.as_ref().into(),
            allows_insecure: false,
            open: Arc::default(),
            operations: Arc::new(Semaphore::new(OPERATIONS_MAX)),
        }
    }

    /// Whether it makes and opens collections with the `paper` profile, a `beta` of 0, or no
    /// verification. Those are for comparisons only.
    pub fn allow_insecure(self, allows_insecure: bool) -> Self {
        Self {
            allows_insecure,
            open: Arc::default(),
            ..self
        }
    }

    /// All that it holds, in the order of their names.
    pub fn list(&self) -> Result<Vec<KeptKey>, ClientError> {
        let mut kept = Vec::new();
        for name in self.names()? {
            let (folders, files): (Vec<_>, _) = entries(&name.0)?
                .into_iter()
                .partition(|path| path.is_dir());
            let pin = files
                .iter()
                .find(|path| path.extension().is_some_and(|found| found == "pin"));
            let collection = pin
                .map(|path| read_pin(path))
                .transpose()?
                .flatten()
                .map(|pin| pin.collection);
            for folder in folders {
                let settings = read_key(&folder, true)?.settings().clone();
                kept.push(KeptKey {
                    collection: collection.clone(),
                    backend: settings.backend,
                    is_insecure: settings.insecure,
                    folder,
                });
            }
        }
        kept.sort_by(|a, b| (&a.collection, &a.folder).cmp(&(&b.collection, &b.folder)));
        Ok(kept)
    }

    pub(super) fn name(&self, collection: &str) -> NameFolder {
        NameFolder::new(&self.folder, collection)
    }

    fn names(&self) -> Result<impl Iterator<Item = NameFolder>, ClientError> {
        let folders = entries(&self.folder)?
            .into_iter()
            .filter(|path| path.is_dir());
        Ok(folders.map(NameFolder))
    }

    /// Gives a second API key the pins of the first.
    pub(crate) fn copy_pins(&self, from: &[u8], to: &[u8]) -> Result<(), ClientError> {
        self.names()?.try_for_each(|name| match name.pin(from)? {
            Some(pin) => name.change(to, |own| own.or(Some(pin))),
            None => Ok(()),
        })
    }

    pub(crate) fn remove_pins(&self, api_key: &[u8]) -> Result<(), ClientError> {
        self.names()?
            .try_for_each(|name| name.change(api_key, |_| None))
    }

    pub(super) async fn vault(&self, folder: PathBuf) -> Result<Arc<Vault>, ClientError> {
        if let Some(vault) = self.open().get(&folder) {
            return Ok(Arc::clone(vault));
        }
        let (path, allows_insecure) = (folder.clone(), self.allows_insecure);
        let vault = self
            .blocking(move || Vault::open(path, allows_insecure))
            .await?;
        let mut open = self.open();
        if open.len() >= OPEN_MAX {
            open.retain(|_, vault| Arc::strong_count(vault) > 1);
        }
        Ok(Arc::clone(
            open.entry(folder).or_insert_with(|| vault.into()),
        ))
    }

    pub(super) fn close(&self, index: &str) {
        self.open().retain(|folder, _| !folder.ends_with(index));
    }

    pub(super) async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T, ClientError> + Send + 'static,
    ) -> Result<T, ClientError> {
        let permit = Arc::clone(&self.operations).acquire_owned().await;
        let outcome = tokio::task::spawn_blocking(move || (work(), permit).0).await;
        outcome.map_err(|cause| ClientError::Local {
            cause: cause.into(),
        })?
    }

    fn open(&self) -> MutexGuard<'_, HashMap<PathBuf, Arc<Vault>>> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>, ClientError> {
    let paths = || {
        (if_present(fs::read_dir(folder))?.into_iter().flatten())
            .map(|entry| Ok(entry?.path()))
            .collect::<std::io::Result<_>>()
    };
    paths().map_err(unusable(folder))
}
