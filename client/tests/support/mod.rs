//! Reads a file of given contents through its path.

use std::fs;

use serde_json::Value;
use sottovec_client::{FileOptions, PointFile};

/// The points as a JSON list, or the message.
pub(crate) fn read_with(
    name: &str,
    contents: impl AsRef<[u8]>,
    set: impl FnOnce(&mut FileOptions),
) -> Result<Value, String> {
    let folder = tempfile::tempdir().unwrap();
    let (path, mut options) = (folder.path().join(name), FileOptions::default());
    fs::write(&path, contents).unwrap();
    set(&mut options);
    let file = PointFile::open(path, &options).map_err(|error| error.to_string())?;
    let points = file.points().map(|point| {
        // Through text, so that a component is spelt as in the test.
        serde_json::from_str::<Value>(&serde_json::to_string(&point.unwrap()).unwrap()).unwrap()
    });
    Ok(points.collect())
}

pub(crate) fn read(name: &str, contents: impl AsRef<[u8]>) -> Result<Value, String> {
    read_with(name, contents, |_| {})
}

#[track_caller]
pub(crate) fn assert_refused(read: Result<Value, String>, parts: &[&str]) {
    let message = read.unwrap_err();
    for part in parts {
        assert!(message.contains(part), "{part:?} is not in: {message}");
    }
}

pub(crate) fn utf16(text: &str, encode: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(encode).collect()
}
