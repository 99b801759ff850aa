//! The audit: it runs workloads against sottovec's engine on a recording disk, and then plays the
//! host on that recording.
//!
//! The same tests run against a control that encrypts but has no ORAM. Each must find a leak there,
//! or its silence about the engine would mean nothing. `docs/audit.md` describes them.
//!
//! ```no_run
//! let report = sottovec_audit::run()?;
//! println!("{report}");
//! assert_eq!(report.verdict(), sottovec_audit::Verdict::Passed);
//! # Ok::<(), sottovec_audit::Error>(())
//! ```
//!
//! This crate is internal to sottovec. Only what `sottovec-collection` or `sottovec-client` re-exports
//! is kept from release to release.

#![cfg_attr(doc, doc(hidden))]
#![forbid(unsafe_code)]

mod corpus;
mod error;
mod game;
mod host;
mod recording;
mod report;
mod statistics;
mod system;
#[cfg(test)]
mod tests;
mod workload;

pub use error::Error;
pub use report::{Report, Verdict};

use crate::system::{Control, Engine, System};
use crate::workload::Scale;

/// Audits the engine, in memory, with fresh secrets. It takes some seconds.
pub fn run() -> Result<Report, Error> {
    audit::<Engine, Control>(Scale::FULL)
}

fn audit<Subject: System, Leaky: System>(scale: Scale) -> Result<Report, Error> {
    let subject = host::examine(workload::record::<Subject>(scale)?);
    let control = host::examine(workload::record::<Leaky>(scale)?);
    Ok(Report::new(scale, subject, control))
}
