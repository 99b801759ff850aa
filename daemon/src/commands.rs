//! The subcommands, and what those that are clients of a daemon share.

pub(crate) mod accept_rollback;
pub(crate) mod audit;
mod backend_name;
pub(crate) mod backup;
pub(crate) mod compact;
mod daemon_arguments;
pub(crate) mod demo;
mod evidence_files;
pub(crate) mod export;
pub(crate) mod fetch_certs;
mod file_arguments;
pub(crate) mod import;
pub(crate) mod keys;
mod node_arguments;
mod output_file;
pub(crate) mod owner;
pub(crate) mod pir;
pub(crate) mod proxy;
pub(crate) mod report;
pub(crate) mod search;
pub(crate) mod self_check;
pub(crate) mod serve;
pub(crate) mod tenant;
pub(crate) mod tune;
pub(crate) mod unlock;
mod upstream_arguments;
pub(crate) mod verify_report;
mod workload;

use anyhow::{Context, Result};

use self::backend_name::BackendName;
use self::daemon_arguments::{DaemonArguments, InsecureFlag};
use self::file_arguments::FileArguments;
pub(crate) use self::node_arguments::NodeArguments;
use self::upstream_arguments::UpstreamArguments;

/// Runs a client's work on this thread alone, which leaves the other cores to the daemon.
fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_all().build();
    runtime.context("cannot start the client")?.block_on(work)
}

/// Such as "1 query" or "20 queries".
fn count(number: usize, one: &str, many: &str) -> String {
    format!("{number} {}", if number == 1 { one } else { many })
}
