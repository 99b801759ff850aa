//! Point files and truth files. The first line gives an extension and flags, and the file follows.
//! A line `--payloads--` starts a file of payloads.

#![no_main]

use std::fs;

use sottovec_client::{FileOptions, PointFile, Truth, Vectors};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    read(input);
});

fn read(input: &[u8]) -> Option<()> {
    let (line, rest) = split(input, b"\n")?;
    let mut words = str::from_utf8(line).ok()?.split(' ');
    let is_plain = |word: &&str| word.len() < 9 && word.chars().all(|c| c.is_ascii_alphanumeric());
    let (extension, mut options) = (words.next().filter(is_plain)?, options(words)?);

    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, bytes| {
        let path = folder.path().join(name);
        fs::write(&path, bytes).unwrap();
        path
    };
    let parts = split(rest, b"--payloads--\n");
    options.payloads = parts.map(|(_, lines)| write("payloads", lines));
    let path = write(
        &format!("file.{extension}"),
        parts.map_or(rest, |parts| parts.0),
    );

    if let Ok(truth) = Truth::open(&path) {
        (0..truth.rows()).for_each(|row| assert_eq!(truth.row(row).len(), truth.depth()));
    }
    match PointFile::open(&path, &options) {
        Ok(file) => sottovec_fuzz::read_to_end(&file),
        Err(error) => assert!(!error.to_string().is_empty()),
    }
    let vectors = Vectors::open_with(&path, &options).ok()?;
    (0..vectors.rows()).for_each(|row| assert_eq!(vectors.row(row).len(), vectors.dimension()));
    Some(())
}

fn options<'a>(flags: impl Iterator<Item = &'a str>) -> Option<FileOptions> {
    let mut options = FileOptions::default();
    for flag in flags {
        match flag.split_once('=')? {
            ("vector", column) => options.vector_column = Some(column.into()),
            ("id", "") => options.no_ids = true,
            ("id", column) => options.id_column = Some(column.into()),
            ("ignore", column) => options.ignore_columns.push(column.into()),
            ("encoding", label) => options.encoding = Some(label.into()),
            ("skip", lines) => options.skip_lines = lines.parse().ok(),
            ("header", truth) => options.header = Some(truth == "1"),
            ("separator", text) => options.separator = text.bytes().next(),
            ("comma", truth) => options.decimal_comma = Some(truth == "1"),
            _ => return None,
        }
    }
    Some(options)
}

fn split<'a>(bytes: &'a [u8], mark: &[u8]) -> Option<(&'a [u8], &'a [u8])> {
    let start = bytes.windows(mark.len()).position(|found| found == mark)?;
    Some((&bytes[..start], &bytes[start + mark.len()..]))
}
