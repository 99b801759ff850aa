//! The subcommands, and what those that are clients of a daemon share.

pub(crate) mod backup;
pub(crate) mod demo;
pub(crate) mod export;
pub(crate) mod import;
mod output_file;
pub(crate) mod search;
pub(crate) mod serve;
pub(crate) mod tune;
mod workload;

use std::path::Path;

use anyhow::{Context, Result};
use sottovec_client::{Client, Vectors};

use crate::terminal;

#[derive(clap::Args)]
struct DaemonArguments {
    /// Where the daemon listens
    #[arg(
        long = "url",
        value_name = "URL",
        env = "SOTTOVEC_URL",
        default_value = "http://127.0.0.1:6333",
        value_parser = Client::new
    )]
    client: Client,
}

/// Runs a client's work on this thread alone, which leaves the other cores to the daemon.
fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_all().build();
    runtime.context("cannot start the client")?.block_on(work)
}

fn open_vectors(path: &Path) -> Result<Vectors> {
    let _spinner = terminal::spinner("checking the file");
    Ok(Vectors::open(path)?)
}

/// Such as "1 query" or "20 queries".
fn count(number: usize, one: &str, many: &str) -> String {
    format!("{number} {}", if number == 1 { one } else { many })
}
