//! Readers of point files and truth files.
//!
//! The benchmark formats and `.npy` are matrices, which are read in place. The others are streams
//! of [`record::Record`]s, whose [`columns`] get their roles by one set of rules. A file is checked
//! whole when it is opened, and is then read again.

mod columns;
mod csv;
mod error;
mod json;
mod jsonl;
mod layout;
mod npy;
mod number;
mod options;
mod parquet;
mod point_file;
mod record;
mod text;
mod truth;
mod vectors;

use std::fs::{self, File};
use std::path::Path;

use bytes::Bytes;
use memmap2::Mmap;

pub use self::error::FileError;
use self::error::{Fault, Place, RowFault};
pub use self::options::FileOptions;
pub use self::point_file::PointFile;
pub(crate) use self::record::Record;
pub use self::truth::Truth;
pub use self::vectors::Vectors;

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
    // bytes at offsets checked against its fixed length. Nothing can stop another process from
    // changing or shortening the file, so the `open` functions document that none may.
    let map = unsafe { Mmap::map(&file) }?;
    Ok(Bytes::from_owner(map))
}

fn lower_case_extension(path: &Path) -> String {
    let extension = path.extension().unwrap_or_default();
    extension.to_string_lossy().to_ascii_lowercase()
}
