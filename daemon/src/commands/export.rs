//! `sottovec export`.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use sottovec_client::rows::Row;

use super::{DaemonArguments, InsecureFlag, block_on, count, output_file};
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

    #[command(flatten)]
    _insecure: InsecureFlag,
}

impl Export {
    pub(crate) fn run(self) -> Result<()> {
        let points = count(block_on(self.write())?, "point", "points");
        let Self { name, file, .. } = self;
        terminal::print(|out| writeln!(out, "exported {points} from {name:?} to {file:?}"))
    }

    async fn write(&self) -> Result<usize> {
        let (client, mut points) = (&self.daemon.client, 0);
        let info = client.collection_info(&self.name).await?;
        let vector_name = info.vector_name.unwrap_or_default();
        let bar = terminal::progress_bar("exporting", info.points as u64);
        let written = output_file::write(&self.file, async |out| {
            let visit = |row: Row<'_>| {
                points += 1;
                bar.inc(1);
                write_line(out, row, &vector_name)
            };
            client.export(&self.name, visit).await
        });
        written.await?;
        Ok(points)
    }
}

/// A point as Qdrant's upsert takes it. The texts go in as they are, so no number is rounded.
fn write_line(out: &mut impl Write, row: Row<'_>, vector_name: &str) -> io::Result<()> {
    let id = serde_json::to_string(&row.id)?;
    let mut vector = serde_json::to_string(row.vector)?;
    let sparse_members = row.sparse_vectors.strip_prefix('{');
    if !vector_name.is_empty() || sparse_members.is_some() {
        let name = serde_json::to_string(vector_name)?;
        vector = match sparse_members {
            Some(members) => format!("{{{name}:{vector},{members}"),
            None => format!("{{{name}:{vector}}}"),
        };
    }
    write!(out, r#"{{"id":{id},"vector":{vector}"#)?;
    if !row.payload.is_empty() {
        write!(out, r#","payload":{}"#, row.payload)?;
    }
    writeln!(out, "}}")
}

/// `import` goes by the extension, and a slip must not replace a file of another format.
fn parse_file(text: &str) -> Result<PathBuf, &'static str> {
    let is_jsonl = text.to_ascii_lowercase().ends_with(".jsonl");
    (is_jsonl.then(|| text.into())).ok_or("the file's name must end in .jsonl")
}
