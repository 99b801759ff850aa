//! The flags that say how to read a file, and opening one with them.

use std::path::Path;

use anyhow::Result;
use clap::builder::{BoolishValueParser, PossibleValuesParser, TypedValueParser};
use sottovec_client::{FileOptions, PointFile, Vectors};
use sottovec_collection::MAX_PAYLOAD_BYTES;

use crate::terminal;

#[derive(clap::Args)]
#[command(next_help_heading = "Reading the file, where it leaves doubt")]
pub(super) struct FileArguments {
    /// The column with each vector as a list, or FIRST..LAST for a run of columns. A column is
    /// given by its name, or by its number from 1
    #[arg(long, value_name = "COLUMN")]
    vector_column: Option<String>,

    /// The column with the ids [default: `id`]
    #[arg(long, value_name = "COLUMN")]
    id_column: Option<String>,

    /// A column to leave out. May be repeated
    #[arg(long, value_name = "COLUMN")]
    ignore_column: Vec<String>,

    /// The encoding of text with no byte-order mark, such as windows-1252 [default: utf-8]
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,

    /// The lines above a table's header, or above its first row if it has none
    #[arg(long, value_name = "N")]
    skip_lines: Option<usize>,

    /// Whether a table's first row names its columns
    #[arg(
        long,
        value_name = "yes|no",
        value_parser = BoolishValueParser::new(),
        hide_possible_values = true
    )]
    header: Option<bool>,

    /// The character between a table's cells, or `tab`
    #[arg(long, value_name = "CHAR", value_parser = parse_separator)]
    separator: Option<u8>,

    /// The decimal mark in a table's numbers
    #[arg(
        long = "decimal",
        value_name = "MARK",
        value_parser = PossibleValuesParser::new(["point", "comma"]).map(|mark| mark == "comma")
    )]
    decimal_comma: Option<bool>,
}

impl FileArguments {
    pub(super) fn open_vectors(&self, path: &Path) -> Result<Vectors> {
        let _spinner = terminal::spinner("checking the file");
        Ok(Vectors::open_with(path, &self.options())?)
    }

    /// Says on standard error what was guessed.
    pub(super) fn open_points(
        &self,
        path: &Path,
        no_ids: bool,
        payloads: Option<&Path>,
    ) -> Result<PointFile> {
        let mut options = self.options();
        options.no_ids = no_ids;
        options.payload_bytes_max = Some(MAX_PAYLOAD_BYTES);
        options.payloads = payloads.map(Path::to_owned);
        let spinner = terminal::spinner("checking the file");
        let file = PointFile::open(path, &options)?;
        drop(spinner);
        for note in file.notes() {
            terminal::print_note(&note);
        }
        Ok(file)
    }

    fn options(&self) -> FileOptions {
        let mut options = FileOptions::default();
        options.vector_column.clone_from(&self.vector_column);
        options.id_column.clone_from(&self.id_column);
        options.ignore_columns.clone_from(&self.ignore_column);
        options.encoding.clone_from(&self.encoding);
        options.skip_lines = self.skip_lines;
        options.header = self.header;
        options.separator = self.separator;
        options.decimal_comma = self.decimal_comma;
        options
    }
}

fn parse_separator(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | br"\t" => Ok(b'\t'),
        &[separator] if !b"\"\r\n".contains(&separator) => Ok(separator),
        _ => Err("write one ASCII character other than a quote, such as ';', or `tab`"),
    }
}
