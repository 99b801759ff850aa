//! Why a file cannot be read.

use std::io;
use std::path::{Path, PathBuf};

use super::jsonl::LineFault;
use super::layout::COLUMNS_MAX;

/// Why a file cannot be read. The message names the file, the cause and the remedy.
#[derive(Debug, thiserror::Error)]
#[error("{}: {fault}", path.display())]
pub struct FileError {
    path: PathBuf,
    fault: Fault,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("this is a directory; name a file in it")]
    Directory,
    #[error("this is a pipe or a device; save its contents to a regular file")]
    NotRegular,
    #[error("the extension gives the format, and it must be {known}; convert or rename the file")]
    UnknownExtension { known: &'static str },
    #[error("the file is empty; write or copy it again")]
    Empty,
    #[error("the file holds no rows; it needs at least one")]
    NoRows,
    #[error("the file is cut off inside its header; write or copy it again")]
    CutOffHeader,
    #[error(
        "the header gives rows of {found} values, and a row may have 1 to {COLUMNS_MAX}; check \
         that the extension names the file's real format"
    )]
    BadColumns { found: u64 },
    #[error(
        "the file is cut off: it has {found} bytes, but {rows} rows of {columns} values need \
         {needed}; copy it again, or check that the extension names its real format"
    )]
    CutOff {
        rows: u64,
        columns: usize,
        needed: u128,
        found: usize,
    },
    #[error(
        "the file has {extra} bytes more than the {rows} rows of {columns} values in its header; \
         check that the extension names its real format"
    )]
    TrailingBytes {
        rows: u64,
        columns: usize,
        extra: u128,
    },
    #[error("the file is cut off in row {row}, or ends in stray bytes; write or copy it again")]
    CutOffRow { row: usize },
    #[error("row {row} has {found} values, but row 0 has {expected}; rows must be equally long")]
    Ragged {
        row: usize,
        found: u32,
        expected: usize,
    },
    #[error("row {row}, column {column} (both from 0) is {value}; remove or mend that row")]
    NotFinite {
        row: usize,
        column: usize,
        value: &'static str,
    },
    #[error("the file does not start as a .npy file does; write it with numpy.save")]
    NotNpy,
    #[error("the file has .npy version {major}, and versions 1 to 3 can be read; save it again")]
    NpyVersion { major: u8 },
    #[error("the .npy header does not describe a plain array; write one with numpy.save")]
    NpyHeader,
    #[error(
        "the array holds {descr:?}, not float16, float32 or float64; convert it with \
         .astype('float32')"
    )]
    NpyType { descr: String },
    #[error("the array has {axes} axes; reshape it to (vectors, dimension)")]
    NpyAxes { axes: usize },
    #[error("line {line}: {fault}")]
    Line { line: usize, fault: LineFault },
    #[error(
        "the file holds no points, as the export of an empty collection does, so it gives no \
         dimension; make an empty collection with PUT /collections/NAME"
    )]
    NoPoints,
}

impl Fault {
    pub(super) fn in_file(self, path: &Path) -> FileError {
        FileError {
            path: path.to_owned(),
            fault: self,
        }
    }
}
