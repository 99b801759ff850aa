//! `sottovec export`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;

use super::{DaemonArguments, block_on, count, output_file};
use crate::terminal;

#[derive(clap::Args)]
pub(crate) struct Export {
    /// The collection to export
    name: String,

    /// The .jsonl file to write, in the clear, with a line for each point
    #[arg(value_parser = parse_file)]
    file: PathBuf,

    #[command(flatten)]
    daemon: DaemonArguments,
}

impl Export {
    pub(crate) fn run(self) -> Result<()> {
        let points = count(block_on(self.write())?, "point", "points");
        let Self { name, file, .. } = self;
        terminal::print(|out| writeln!(out, "exported {points} from {name:?} to {file:?}"))
    }

    async fn write(&self) -> Result<usize> {
        let (client, mut points) = (&self.daemon.client, 0);
        let bar = terminal::progress_bar("exporting", client.count(&self.name).await? as u64);
        let written = output_file::write(&self.file, async |out| {
            let write_line = |point| {
                points += 1;
                bar.inc(1);
                serde_json::to_writer(&mut *out, &point)?;
                out.write_all(b"\n")
            };
            client.export(&self.name, write_line).await
        });
        written.await?;
        Ok(points)
    }
}

/// `import` goes by the extension, and a slip must not replace a file of another format.
fn parse_file(text: &str) -> Result<PathBuf, &'static str> {
    let is_jsonl = text.to_ascii_lowercase().ends_with(".jsonl");
    (is_jsonl.then(|| text.into())).ok_or("the file's name must end in .jsonl")
}
