//! The benchmarks behind `docs/performance.md`. Each prints Markdown tables, and measures the sides
//! that it compares in turns within one run, since a shared machine drifts.

mod daemon;
mod diskann;
mod machine;
mod oram;
mod report;
mod search;

use clap::Parser;

/// Benchmarks of sottovec. Build with `cargo build --release --workspace`.
#[derive(Parser)]
enum Benchmark {
    /// The ORAM alone: the default shape against the paper's.
    Oram(oram::Options),
    /// The daemon on one core, through HTTP: import, restart, recall and speed.
    Search(search::Options),
}

fn main() -> anyhow::Result<()> {
    match Benchmark::parse() {
        Benchmark::Oram(options) => oram::run(&options),
        Benchmark::Search(options) => search::run(&options),
    }
}
