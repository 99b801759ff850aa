//! Which backend a collection's name stands for, as decided here.
//!
//! A daemon that could say so would say `oblivious` or `plaintext`, and get the next query in the
//! clear. Nor may it choose among the tenants' indexes, so a pin belongs to one API key.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use aws_lc_rs::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};
use sottovec_cryptoschemes::{Backend, Settings};

use super::files::{self, damaged, if_present, unusable};
use crate::ClientError;

pub(super) const OBLIVIOUS: &str = "oblivious";

/// The folder of all the pins and keys for one name.
#[derive(Clone)]
pub(super) struct NameFolder(pub(super) PathBuf);

#[derive(Deserialize, Serialize)]
pub(super) struct Pin {
    pub(super) collection: String,
    backend: String,
    insecure: bool,
    /// The folders of the indexes that a daemon may say it has. There is one for each daemon that
    /// this name and key have been used on, and all are equally strong.
    pub(super) indexes: Vec<String>,
}

impl Pin {
    /// With no settings, that of an oblivious collection.
    fn new(collection: &str, settings: Option<&Settings>) -> Self {
        Self {
            collection: collection.into(),
            backend: settings
                .map_or(OBLIVIOUS, |settings| settings.backend.name())
                .into(),
            insecure: settings.is_some_and(|settings| settings.insecure),
            indexes: Vec::new(),
        }
    }

    /// `None` for an oblivious collection.
    pub(super) fn backend(&self) -> Result<Option<Backend>, ClientError> {
        Ok((self.backend != OBLIVIOUS)
            .then(|| self.backend.parse())
            .transpose()?)
    }
}

impl NameFolder {
    pub(super) fn new(keyring: &Path, collection: &str) -> Self {
        Self(keyring.join(hashed(collection.as_bytes())))
    }

    /// Whether any collection of this name has keys here, or has had.
    pub(super) fn exists(&self) -> Result<bool, ClientError> {
        let found = if_present(fs::metadata(&self.0)).map_err(unusable(&self.0))?;
        Ok(found.is_some())
    }

    pub(super) fn pin_path(&self, api_key: &[u8]) -> PathBuf {
        let name = self.0.file_name().unwrap_or_default().as_encoded_bytes();
        (self.0.join(hashed(&[name, api_key].concat()))).with_extension("pin")
    }

    pub(super) fn pin(&self, api_key: &[u8]) -> Result<Option<Pin>, ClientError> {
        read_pin(&self.pin_path(api_key))
    }

    /// Pins an index, or with `None` the oblivious backend. Indexes of another strength lose their
    /// place in the pin, though not their keys.
    pub(super) fn add(
        &self,
        api_key: &[u8],
        collection: &str,
        index: Option<(String, &Settings)>,
    ) -> Result<(), ClientError> {
        let (id, settings) = index.unzip();
        self.change(api_key, |old| {
            let mut pin = Pin::new(collection, settings);
            let alike =
                old.filter(|old| (&old.backend, old.insecure) == (&pin.backend, pin.insecure));
            let others = alike.into_iter().flat_map(|old| old.indexes);
            pin.indexes = others.filter(|other| Some(other) != id.as_ref()).collect();
            pin.indexes.extend(id);
            Some(pin)
        })
    }

    pub(super) fn remove(&self, api_key: &[u8], index: &str) -> Result<(), ClientError> {
        self.change(api_key, |mut pin| {
            pin.iter_mut()
                .for_each(|pin| pin.indexes.retain(|other| other != index));
            pin.filter(|pin| !pin.indexes.is_empty())
        })?;
        self.remove_if_empty();
        Ok(())
    }

    pub(super) fn remove_if_empty(&self) {
        let _ = fs::remove_dir(&self.0);
    }

    pub(super) fn change(
        &self,
        api_key: &[u8],
        change: impl FnOnce(Option<Pin>) -> Option<Pin>,
    ) -> Result<(), ClientError> {
        let (path, lock) = (self.pin_path(api_key), self.0.with_file_name("lock"));
        let _lock = files::lock(&lock).map_err(unusable(&lock))?;
        let changed = match change(read_pin(&path)?) {
            Some(pin) => files::replace(&path, &serde_json::to_vec(&pin).expect("it is plain")),
            None => if_present(fs::remove_file(&path)).map(drop),
        };
        changed.map_err(unusable(&path))
    }
}

pub(super) fn read_pin(path: &Path) -> Result<Option<Pin>, ClientError> {
    let parse = |bytes: Vec<u8>| serde_json::from_slice(&bytes).map_err(|_| damaged());
    let read = || -> io::Result<_> { if_present(fs::read(path))?.map(parse).transpose() };
    read().map_err(unusable(path))
}

/// Whether a daemon's word for an index can be the name of a folder here.
pub(super) fn is_index_id(text: &str) -> bool {
    text.len() == 32 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn hashed(bytes: &[u8]) -> String {
    hex::encode(&digest(&SHA256, bytes).as_ref()[..16])
}
