//! End-to-end tests of the `sottovec` binary. Each has its own folder, volume and port.

mod commands;
mod demo;
mod http;
mod import;
mod query;
mod serve;
mod support;
