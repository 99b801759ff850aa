//! What the daemon keeps for the admin and for each tenant, between requests.

use std::collections::HashMap;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use sottovec_collection::Tenant;

use super::import;
use super::rate::Rate;
use super::shares::{Resources, Shares};

pub(super) struct Account {
    pub(super) shares: Shares,
    pub(super) rate: Rate,
    pub(super) imports: import::Running,
    /// The writes that this process has completed for it.
    pub(super) writes: AtomicU64,
}

impl Account {
    fn new(shares: Shares) -> Arc<Self> {
        Arc::new(Self {
            shares,
            rate: Rate::new(),
            imports: import::Running::default(),
            writes: AtomicU64::new(0),
        })
    }
}

pub(super) struct Accounts {
    resources: Arc<Resources>,
    admin: Arc<Account>,
    /// Those that have made a request, at under a kilobyte each. A number outlasts a rotation, and
    /// this process never gives it to another tenant.
    by_number: Mutex<HashMap<u32, Arc<Account>>>,
}

impl Accounts {
    pub(super) fn new(resources: Arc<Resources>) -> Self {
        Self {
            admin: Account::new(resources.admins_shares()),
            resources,
            by_number: Mutex::default(),
        }
    }

    /// The tenant's, or else the admin's.
    pub(super) fn of(&self, tenant: Option<&Tenant>) -> Arc<Account> {
        let Some(tenant) = tenant else {
            return Arc::clone(&self.admin);
        };
        let open = || Account::new(self.resources.tenants_shares());
        Arc::clone(self.lock().entry(tenant.number()).or_insert_with(open))
    }

    pub(super) fn forget(&self, number: u32) {
        self.lock().remove(&number);
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<u32, Arc<Account>>> {
        (self.by_number.lock()).unwrap_or_else(PoisonError::into_inner)
    }
}
