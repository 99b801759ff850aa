//! All that one volume holds.

use std::io;
use std::ops::Deref;
use std::sync::Arc;

use sottovec_disk::{Change, Head, Volume, VolumeKey};

use crate::error::Cause;
use crate::registry::Registry;
use crate::storage::{OWNER, Storage};
use crate::stored::Inventory;
use crate::tenants::Tenants;
use crate::{ApiKey, Error, Namespace, Options, Quota, Tenant, TenantInfo, backup};

/// The collections and tenants of one volume. It stands for its owner's [`Namespace`], which the
/// volume key alone opens. Dropping it [closes](Self::close) it.
pub struct Database {
    own: Namespace,
    tenants: Arc<Tenants>,
}

impl Database {
    /// Opens a volume with the default [`Options`].
    pub fn open(volume: Volume) -> Result<Self, Error> {
        Self::open_with(volume, &Options::default())
    }

    /// Opens a volume. Its own collections then load in the background, and a tenant's once its key
    /// has been presented.
    pub fn open_with(volume: Volume, options: &Options) -> Result<Self, Error> {
        Self::of(Storage::open(volume, options)?)
    }

    pub(crate) fn of((storage, mut inventory): (Arc<Storage>, Inventory)) -> Result<Self, Error> {
        let collections = inventory.take_collections(OWNER);
        let tenants = Tenants::open(&storage, inventory)?;
        let own = Namespace(Registry::open(storage, &collections)?);
        own.0.warm_up();
        Ok(Self { own, tenants })
    }

    /// Whether none of its own collections is being loaded. One that failed to load says so when it
    /// is used.
    pub fn is_ready(&self) -> bool {
        self.own.0.is_ready()
    }

    /// Waits for the collections that are being loaded, the tenants' too.
    pub fn wait_until_ready(&self) {
        (self.registries()).for_each(|registry| registry.wait_until_ready());
    }

    /// Names the present state of all but the collections' latest writes, for which see
    /// [`Collection::head`](crate::Collection::head). This does not touch the disk.
    ///
    /// The host can put back an older copy of the volume. Only a head that was kept out of its reach,
    /// and is later [checked](Self::check_head), can show that.
    pub fn head(&self) -> Head {
        self.own.0.storage.streams().head()
    }

    /// Fails unless the present state descends from `head`. This does not touch the disk.
    pub fn check_head(&self, head: &Head) -> Result<(), Error> {
        let checked = self.own.0.storage.streams().check_head(head);
        Ok(checked.map_err(Cause::History)?)
    }

    /// Starts this opening's epoch now, and not with its first change. From then on its heads tell
    /// it from every other opening, of any copy of the volume.
    pub fn start_epoch(&self) -> Result<(), Error> {
        Ok(self.own.0.storage.commit(Change::default())?)
    }

    /// Adds a tenant, durably, and returns its first key. Nothing keeps that key.
    pub fn add_tenant(&self, name: &str, quota: &Quota) -> Result<ApiKey, Error> {
        let key = ApiKey::generate();
        self.add_tenant_with_key(name, quota, &key).map(|()| key)
    }

    /// The same under a given key, for a tenant that has a place on several shards.
    #[doc(hidden)]
    pub fn add_tenant_with_key(
        &self,
        name: &str,
        quota: &Quota,
        key: &ApiKey,
    ) -> Result<(), Error> {
        Ok(self.tenants.add(name, *quota, key)?)
    }

    /// The tenants, in the order of their names.
    pub fn tenants(&self) -> Vec<TenantInfo> {
        self.tenants.list()
    }

    /// The tenant of this name.
    pub fn tenant_info(&self, name: &str) -> Option<TenantInfo> {
        self.tenants.info(name)
    }

    /// The number of tenants. This does not touch the disk, or copy their list.
    #[doc(hidden)]
    pub fn tenant_count(&self) -> usize {
        self.tenants.count()
    }

    /// Gives a tenant another quota, durably, and says whether there is one of that name. If it has
    /// more space than that already, it keeps it.
    pub fn set_quota(&self, name: &str, quota: &Quota) -> Result<bool, Error> {
        Ok(self.tenants.set_quota(name, *quota)?)
    }

    /// Removes a tenant and all its collections for good, and says whether there was one.
    pub fn remove_tenant(&self, name: &str) -> Result<bool, Error> {
        Ok(self.tenants.remove(name)?)
    }

    /// The tenant that has this key. This does not touch the disk, and takes no longer for a key
    /// that is nearly right.
    pub fn tenant(&self, key: &ApiKey) -> Result<Tenant, Error> {
        Ok(self.tenants.authenticate(key)?)
    }

    /// Writes every collection and tenant to `out`, sealed with the volume's key, while reads and
    /// writes go on. The backup has each write that had returned before this call. A tenant's data
    /// stays sealed under its own key too, so damage to it is copied unnoticed.
    pub fn backup(&self, out: impl io::Write) -> Result<(), Error> {
        Ok(backup::write(&self.own.0, out)?)
    }

    /// Adds the collections and tenants of a backup, all or none, and returns the names of its own
    /// collections. They then load in the background. `key` opens the backup if the volume's own
    /// does not. Each tenant has the API key that it had when the backup was made.
    pub fn restore(
        &self,
        mut input: impl io::Read,
        key: Option<&VolumeKey>,
    ) -> Result<Vec<String>, Error> {
        Ok(backup::restore(
            &self.own.0,
            &self.tenants,
            &mut input,
            key,
        )?)
    }

    /// Finishes the reads that were handed in, cancels loads, merges and imports, and refuses all
    /// that comes later. No write that has returned is lost.
    pub fn close(&self) {
        // No collection may wait for the end of another's load.
        self.registries().for_each(|registry| registry.cancel());
        if self.own.0.close() | self.tenants.close() {
            // No write depends on this. It only lets damage to the last one be noticed.
            let _ = self.own.0.storage.streams().sync();
        }
    }

    fn registries(&self) -> impl Iterator<Item = Arc<Registry>> {
        (self.tenants.registries().into_iter()).chain([Arc::clone(&self.own.0)])
    }
}

impl Deref for Database {
    type Target = Namespace;

    fn deref(&self) -> &Namespace {
        &self.own
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        self.close();
    }
}
