//! Finding out whether a store can fence a writer. Some accept conditions, and ignore them.

use super::{Condition, Store};
use crate::DiskError;
use crate::key::random_secret;

impl Store {
    /// Fails unless the store honours both kinds of conditional write, and shows a write at once.
    /// It leaves nothing behind.
    pub fn check(&self) -> Result<(), DiskError> {
        let folder = format!("probes/{}", super::objects::hex(&random_secret()[..16]));
        let name = format!("{folder}/object");
        let outcome = self.probe(&folder, &name);
        outcome.and(self.delete(&[name]))
    }

    /// Whether it answers now, in one cheap attempt.
    pub fn answers(&self) -> bool {
        self.bucket.get("probes/absent", 0).is_ok()
    }

    fn probe(&self, folder: &str, name: &str) -> Result<(), DiskError> {
        let first = self.write_twice(name, "first", Condition::Absent)?;
        let second = self.write_twice(name, "second", Condition::Version(&first))?;
        let found = self.get(name, 64)?;
        let is_read = found.is_some_and(|found| found.version == second);
        let is_listed = self.list(folder)?.iter().any(|found| found.name == name);
        require(is_read && is_listed, "it does not show a write at once")
    }

    /// The first write must end the condition for the second. Returns its version.
    fn write_twice(
        &self,
        name: &str,
        text: &str,
        condition: Condition<'_>,
    ) -> Result<String, DiskError> {
        let version = self.put(name, text.as_bytes(), condition)?;
        let version = version.ok_or(DiskError::UnfitStore("it takes no conditional write"))?;
        let is_taken = self.put(name, b"late", condition)?.is_some();
        require(!is_taken, "it takes a write whose condition does not hold").map(|()| version)
    }
}

fn require(holds: bool, fault: &'static str) -> Result<(), DiskError> {
    holds.then_some(()).ok_or(DiskError::UnfitStore(fault))
}
