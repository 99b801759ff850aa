//! The `sottovec` binary: the daemon, and the commands that talk to it.
//!
//! `docs/cli.md` describes the commands and `docs/http-api.md` the routes.

#![deny(unsafe_code)]

mod allocator;
mod commands;
mod key_file;
mod routes;
mod server;
mod size;
mod terminal;
mod volume;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::commands::{demo, import, search, serve};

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
    /// Run the daemon
    Serve(serve::Serve),
    /// Create a collection from a file of vectors
    Import(import::Import),
    /// Search a collection for each vector in a file
    Search(search::Search),
}

fn main() -> ExitCode {
    let outcome = match Arguments::parse().command {
        Command::Demo(demo) => demo.run(),
        Command::Serve(serve) => serve.run(),
        Command::Import(import) => import.run(),
        Command::Search(search) => search.run(),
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
