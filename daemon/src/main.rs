//! The `sottovec` binary: the daemon, and the commands that talk to it.
//!
//! `docs/cli.md` describes the commands and `docs/http-api.md` the routes.

#![deny(unsafe_code)]

mod allocator;
mod cluster;
mod commands;
mod crl;
mod gpu;
mod home;
mod key_file;
#[cfg(feature = "cluster")]
mod node;
mod pace;
mod proxy;
mod routes;
mod server;
mod size;
mod tee;
mod terminal;
mod volume;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::commands::{
    accept_rollback, audit, backup, compact, demo, export, fetch_certs, import, keys, owner, pir,
    report, search, self_check, serve, tenant, tune, unlock, verify_report,
};

/// A vector database that hides data and queries from the machine's operator.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Search a sample on a temporary volume, and show what the host saw
    Demo(demo::Demo),
    /// Attack a recording of the engine's disk I/O, and report what the host learned
    Audit(audit::Audit),
    /// Run the daemon
    Serve(serve::Serve),
    /// Create a collection from a file of vectors, ids and payloads
    Import(import::Import),
    /// Search a collection for each vector in a file
    Search(search::Search),
    /// Write every point of a collection to a file that `import` reads back
    Export(export::Export),
    /// Find the least effort that reaches a recall, and set it
    Tune(tune::Tune),
    /// Fold a collection's writes in now, and free the room of its deleted points
    Compact(compact::Compact),
    /// Store a file as a table of records, and look them up privately
    #[command(subcommand)]
    Pir(pir::Pir),
    /// List the keys of encrypted collections, and let another API key use them
    #[command(subcommand)]
    Keys(keys::Keys),
    /// Add, list and remove tenants, and rotate their keys
    #[command(subcommand)]
    Tenant(tenant::Tenant),
    /// Write every collection to one sealed file, while the daemon runs
    Backup(backup::Backup),
    /// Add the collections of a backup
    Restore(backup::Restore),
    /// Make the key and the policy for a daemon in a TEE
    #[command(subcommand)]
    Owner(owner::Owner),
    /// Verify a daemon in a TEE, and hand it the volume's key
    Unlock(unlock::Unlock),
    /// Serve Qdrant's API on loopback: verify a daemon in a TEE, or encrypt for any daemon
    Proxy(commands::proxy::Proxy),
    /// Forget the heads that are kept here, after a deliberate restore
    AcceptRollback(accept_rollback::AcceptRollback),
    /// Save the report of a daemon in a TEE
    Report(report::SaveReport),
    /// Check a saved SEV-SNP report, and print what it says
    VerifyReport(verify_report::VerifyReport),
    /// Fetch a report's certificates and revocation list from AMD
    FetchCerts(fetch_certs::FetchCerts),
    /// Test the hardware's reports and the disk, from inside the guest
    SelfCheck(self_check::SelfCheck),
}

fn main() -> ExitCode {
    let outcome = match Arguments::parse().command {
        Command::Demo(demo) => demo.run(),
        Command::Audit(audit) => audit.run(),
        Command::Serve(serve) => serve.run(),
        Command::Import(import) => import.run(),
        Command::Search(search) => search.run(),
        Command::Export(export) => export.run(),
        Command::Tune(tune) => tune.run(),
        Command::Compact(compact) => compact.run(),
        Command::Pir(pir) => pir.run(),
        Command::Keys(keys) => keys.run(),
        Command::Tenant(tenant) => tenant.run(),
        Command::Backup(backup) => backup.run(),
        Command::Restore(restore) => restore.run(),
        Command::Owner(owner) => owner.run(),
        Command::Unlock(unlock) => unlock.run(),
        Command::Proxy(proxy) => proxy.run(),
        Command::AcceptRollback(accept) => accept.run(),
        Command::Report(report) => report.run(),
        Command::VerifyReport(verify) => verify.run(),
        Command::FetchCerts(fetch) => fetch.run(),
        Command::SelfCheck(check) => check.run(),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        // The reader, `head` perhaps, has all that it wants.
        Err(error) if error.is::<terminal::OutputClosed>() => ExitCode::SUCCESS,
        Err(error) => {
            terminal::print_error(&error);
            ExitCode::FAILURE
        }
    }
}
