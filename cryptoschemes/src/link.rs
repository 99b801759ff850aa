//! The way from an index to its table.

use std::sync::{PoisonError, RwLock, RwLockReadGuard};
use std::time::Duration;

use crate::costs::timed;
use crate::{Error, Table};

/// Which of a [`Table`]'s methods a message is for.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Route {
    /// [`Table::answer`].
    Query,
    /// [`Table::read`].
    Read,
    /// [`Table::check`], and then [`Table::write`].
    Write,
}

impl Route {
    /// As a daemon's path spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Query => "query",
            Self::Read => "read",
            Self::Write => "write",
        }
    }
}

/// What a server answered.
#[derive(Default)]
#[non_exhaustive]
pub struct Reply {
    /// Its bytes, which are not trusted.
    pub body: Vec<u8>,
    /// How long the server says that it scored.
    pub compute: Duration,
    /// The rest of the round trip.
    pub network: Duration,
}

/// Carries messages to a [`Table`].
pub trait Link: Sync {
    /// Sends a message, may call `meanwhile`, and waits for the reply. It may send the same bytes
    /// more than once.
    fn exchange(
        &self,
        route: Route,
        message: Vec<u8>,
        meanwhile: &mut dyn FnMut(),
    ) -> Result<Reply, Error>;
}

/// A table in the same process, for tests and benchmarks.
pub struct Local(RwLock<Table>);

impl Local {
    /// Serves this table.
    pub fn new(table: Table) -> Self {
        Self(RwLock::new(table))
    }

    /// The table. Writes wait while it is held.
    pub fn table(&self) -> RwLockReadGuard<'_, Table> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn serve(&self, route: Route, message: &[u8]) -> Result<Vec<u8>, Error> {
        match route {
            Route::Query => self.table().answer(&[message]).remove(0),
            Route::Read => self.table().read(message),
            Route::Write => {
                let mut table = self.0.write().unwrap_or_else(PoisonError::into_inner);
                table.check(message).map(|write| table.write(write))
            }
        }
    }
}

impl Link for Local {
    fn exchange(
        &self,
        route: Route,
        message: Vec<u8>,
        meanwhile: &mut dyn FnMut(),
    ) -> Result<Reply, Error> {
        let mut reply = Reply::default();
        reply.body = timed(&mut reply.compute, || self.serve(route, &message))?;
        meanwhile();
        Ok(reply)
    }
}
