//! Readers of vector files and truth files.
//!
//! Every binary format is a matrix behind a header, so each is parsed to a [`layout::Layout`] and
//! read by the same code. A file is checked whole when it is opened; reading cannot fail after.

mod error;
mod jsonl;
mod layout;
mod npy;
mod truth;
mod vectors;

use std::fs::{self, File};
use std::path::Path;

use bytes::Bytes;
use memmap2::Mmap;

use error::Fault;
pub use error::FileError;
pub use truth::Truth;
pub use vectors::Vectors;

fn map(path: &Path) -> Result<Bytes, Fault> {
    // Asked before opening, because opening a named pipe waits for a writer.
    let metadata = fs::metadata(path)?;
    if metadata.is_dir() {
        return Err(Fault::Directory);
    }
    if !metadata.is_file() {
        return Err(Fault::NotRegular);
    }
    let file = File::open(path)?;
    // SAFETY: The map is private to this module, read-only, and only ever copied from as plain
    // numbers at offsets checked against its fixed length. Nothing can stop another process from
    // changing or shortening the file, so the `open` functions document that none may.
    let map = unsafe { Mmap::map(&file) }?;
    Ok(Bytes::from_owner(map))
}

fn lower_case_extension(path: &Path) -> String {
    let extension = path.extension().unwrap_or_default();
    extension.to_string_lossy().to_ascii_lowercase()
}
