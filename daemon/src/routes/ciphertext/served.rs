//! A scheme's table as the replica of an opaque collection, whose records are its write messages.

use std::sync::Arc;

use axum::http::StatusCode;
use sottovec_collection::{Checked, MAX_RECORD_BYTES, Replica};
use sottovec_cryptoschemes::{CheckedWrite, Error, ErrorKind, MESSAGE_BYTES_MAX, Table};

use super::scoring::Queue;
use crate::routes::reply::Refusal;

const _: () = assert!(MESSAGE_BYTES_MAX <= MAX_RECORD_BYTES);

pub(in crate::routes) struct Served {
    pub(super) table: Table,
    /// Shared, so that queries can join it without waiting for the table.
    pub(super) queue: Arc<Queue>,
}

impl Replica for Served {
    type Change = CheckedWrite;
    type Error = Refusal;

    fn new(header: &[u8]) -> Result<Self, Refusal> {
        Ok(Self {
            table: Table::new(header)?,
            queue: Arc::default(),
        })
    }

    fn check(&self, message: &[u8]) -> Result<Checked<CheckedWrite>, Refusal> {
        let write = self.table.check(message)?;
        let (kind, memory_bytes) = (
            (write.must_be_stored(), write.only_adds()),
            write.memory_bytes(),
        );
        let mut checked = Checked::new(write, memory_bytes);
        (checked.must_be_stored, checked.only_adds) = kind;
        Ok(checked)
    }

    fn apply(&mut self, write: CheckedWrite) -> Vec<u8> {
        self.table.write(write)
    }

    fn memory_bytes(&self) -> u64 {
        self.table.memory_bytes()
    }

    fn snapshot(&self) -> Option<impl Iterator<Item = Vec<u8>>> {
        self.table.snapshot()
    }

    fn drop_unfinished(&mut self) {
        self.table.abandon_open_write();
    }

    fn snapshot_size(&self) -> (u64, u64) {
        self.table.snapshot_size()
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let status = match error.kind() {
            ErrorKind::Stale | ErrorKind::Conflict => StatusCode::CONFLICT,
            _ => StatusCode::BAD_REQUEST,
        };
        Self::new(status, error.to_string())
    }
}
