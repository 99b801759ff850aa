//! Making, finding, adopting and dropping encrypted collections.

use bytes::Bytes;
use hyper::Method;
use serde::Deserialize;
use sottovec_cryptoschemes::{Backend, Index, Settings};

use super::pins::{NameFolder, is_index_id};
use super::{Encrypted, Keyring, vault};
use crate::client::collection_path;
use crate::{Client, ClientError};

impl Client {
    /// Makes an empty one. Its key is durable before the daemon hears of it.
    #[doc(hidden)]
    pub async fn create_encrypted(
        &self,
        collection: &str,
        settings: &Settings,
    ) -> Result<Encrypted, ClientError> {
        let (keyring, name) = self.keys_for(collection)?;
        let path = collection_path(collection, "/ciphertext")?;
        // Whoever the daemon would refuse must not leave files here.
        if self.collection_exists(collection).await? {
            return Err(ClientError::Exists);
        }
        let (mut settings, parent) = (settings.clone(), name.clone());
        settings.insecure = keyring.allows_insecure;
        let create = move || {
            let index = Index::create(&settings)?;
            let id = index.id().to_string();
            vault::create(&parent.0.join(&id), &index).map(|()| (index.header(), id))
        };
        let (header, index) = keyring.blocking(create).await?;
        // After any other failure the daemon may have it, and `adopt` can pin it.
        match self
            .call_binary_once(Method::PUT, &path, header.into())
            .await
        {
            Err(error)
                if error
                    .status()
                    .is_some_and(|status| ![500, 502].contains(&status)) =>
            {
                let discard =
                    move || vault::destroy(&name.0.join(index)).map(|()| name.remove_if_empty());
                keyring.blocking(discard).await.and(Err(error))
            }
            created => {
                created?;
                self.pin(collection, &index, None).await
            }
        }
    }

    /// The collection of this name, or `None` if requests about it may go out in the clear: because
    /// no collection of that name has keys here, or the last one made from here was oblivious.
    #[doc(hidden)]
    pub async fn encrypted(&self, collection: &str) -> Result<Option<Encrypted>, ClientError> {
        let Ok((_, name)) = self.keys_for(collection) else {
            return Ok(None);
        };
        let indexes = match name.pin(self.api_key())? {
            Some(pin) if pin.backend()?.is_none() => return Ok(None),
            Some(pin) => pin.indexes,
            None if name.exists()? => Vec::new(),
            None => return Ok(None),
        };
        let index = match &indexes[..] {
            [only] => Some(only.clone()),
            _ => (self.stored_index(collection).await?).filter(|index| indexes.contains(index)),
        };
        self.open_index(collection, &index.ok_or(ClientError::NotPinned)?)
            .await
            .map(Some)
    }

    /// The backend of the last collection of this name that was made from here with this API key, if
    /// that is an encrypted one and has not been dropped from here.
    #[doc(hidden)]
    pub fn pinned_backend(&self, collection: &str) -> Result<Option<Backend>, ClientError> {
        let pin = self.keys_for(collection)?.1.pin(self.api_key())?;
        pin.map_or(Ok(None), |pin| pin.backend())
    }

    /// Lets this client's API key use the daemon's collection of this name, if that has this backend
    /// (`None` for the oblivious one) and its keys are in the keyring.
    ///
    /// A collection is pinned to the API key that made it, so this is needed when that key has
    /// changed, except by [`rotate_api_key`](Self::rotate_api_key) with the same keyring.
    pub async fn adopt(
        &self,
        collection: &str,
        backend: Option<Backend>,
    ) -> Result<(), ClientError> {
        match (self.stored_index(collection).await?, backend) {
            (None, None) => self.pin_oblivious(collection).await,
            (Some(index), Some(_)) => self.pin(collection, &index, backend).await.map(drop),
            _ => Err(ClientError::NotAdopted),
        }
    }

    /// For a collection that was knowingly made oblivious. Only a name that has keys needs a pin.
    #[doc(hidden)]
    pub async fn pin_oblivious(&self, collection: &str) -> Result<(), ClientError> {
        let Ok((keyring, name)) = self.keys_for(collection) else {
            return Ok(());
        };
        let (api_key, collection) = (self.api_key().to_vec(), collection.to_owned());
        let pin = move || match name.exists()? {
            true => name.add(&api_key, &collection, None),
            false => Ok(()),
        };
        keyring.blocking(pin).await
    }

    /// Drops a collection of either kind, and destroys its keys if they are pinned here.
    pub(crate) async fn drop_with_keys(&self, collection: &str) -> Result<bool, ClientError> {
        let pinned = self.pinned_index(collection).await?;
        let path = collection_path(collection, "")?;
        let dropped = self.call_once(Method::DELETE, &path, Bytes::new()).await?;
        if let Some(index) = pinned.filter(|_| dropped) {
            let ((keyring, name), api_key) = (self.keys_for(collection)?, self.api_key().to_vec());
            keyring.close(&index);
            let destroy = move || {
                vault::destroy(&name.0.join(&index)).and_then(|()| name.remove(&api_key, &index))
            };
            keyring.blocking(destroy).await?;
        }
        Ok(dropped)
    }

    /// The daemon's index of this name, if it is pinned. Its keys may be damaged or insecure.
    async fn pinned_index(&self, collection: &str) -> Result<Option<String>, ClientError> {
        let pin = self
            .keys_for(collection)
            .ok()
            .map(|(_, name)| name.pin(self.api_key()));
        let Some(pin) = pin.transpose()?.flatten() else {
            return Ok(None);
        };
        // A collection that is missing or damaged can still be dropped.
        let stored = self.stored_index(collection).await.ok().flatten();
        Ok(stored.filter(|index| pin.indexes.contains(index)))
    }

    /// The index that the daemon says it has under this name, or `None` for an oblivious collection.
    pub(super) async fn stored_index(
        &self,
        collection: &str,
    ) -> Result<Option<String>, ClientError> {
        #[derive(Deserialize)]
        struct Stored {
            index: Option<String>,
        }

        let path = collection_path(collection, "/ciphertext")?;
        let Stored { index } = self.call(Method::GET, &path, Bytes::new()).await?;
        match index {
            Some(index) if !is_index_id(&index) => {
                Err(self.endpoint.unexpected(hyper::StatusCode::OK))
            }
            index => Ok(index),
        }
    }

    async fn pin(
        &self,
        collection: &str,
        index: &str,
        expected: Option<Backend>,
    ) -> Result<Encrypted, ClientError> {
        let (keyring, name) = self.keys_for(collection)?;
        if !name.0.join(index).is_dir() {
            return Err(ClientError::NotAdopted);
        }
        let encrypted = self.open_index(collection, index).await?;
        if expected.is_some_and(|backend| backend != encrypted.settings().backend) {
            return Err(ClientError::NotAdopted);
        }
        let (api_key, pinned) = (self.api_key().to_vec(), encrypted.clone());
        let add = move || {
            name.add(
                &api_key,
                &pinned.name,
                Some((pinned.vault.id.to_string(), pinned.settings())),
            )
        };
        keyring.blocking(add).await.map(|()| encrypted)
    }

    async fn open_index(&self, collection: &str, index: &str) -> Result<Encrypted, ClientError> {
        let (keyring, name) = self.keys_for(collection)?;
        Ok(Encrypted {
            vault: keyring.vault(name.0.join(index)).await?,
            client: self.clone(),
            keyring: keyring.clone(),
            name: collection.into(),
        })
    }

    fn keys_for(&self, collection: &str) -> Result<(&Keyring, NameFolder), ClientError> {
        let keyring = self.keyring.as_ref().ok_or(ClientError::NoKeyring)?;
        Ok((keyring, keyring.name(collection)))
    }
}
