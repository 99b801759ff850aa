//! A file of the true nearest neighbours of some queries.

use std::fmt;
use std::path::Path;

use bytes::Bytes;

use super::layout::{Dense, Layout, WORD_BYTES};
use super::{Fault, FileError, lower_case_extension, map};

/// An `.ibin` or `.ivecs` file: for each query, the row numbers of its nearest vectors.
#[derive(Clone)]
pub struct Truth {
    file: Bytes,
    layout: Layout,
}

impl Truth {
    /// Opens a file. The extension, in either letter case, gives the format. The file must not
    /// change while the result or a clone of it lives.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, FileError> {
        let path = path.as_ref();
        let truth = map(path).and_then(|file| Self::parse(path, file));
        truth.map_err(|fault| fault.in_file(path))
    }

    /// The number of queries.
    pub fn rows(&self) -> usize {
        self.layout.rows
    }

    /// The number of neighbours listed for each query.
    pub fn depth(&self) -> usize {
        self.layout.columns
    }

    /// The neighbours of one query, nearest first.
    ///
    /// # Panics
    ///
    /// If there is no such row.
    pub fn row(&self, row: usize) -> Vec<u32> {
        let Self { file, layout } = self;
        let mut nearest = vec![0; layout.columns];
        layout.read_row(file, row, &mut nearest, u32::from_le_bytes);
        nearest
    }

    fn parse(name: &Path, file: Bytes) -> Result<Self, Fault> {
        let layout = match lower_case_extension(name).as_str() {
            _ if file.is_empty() => return Err(Fault::Empty),
            "ibin" => ibin(&file)?,
            "ivecs" => Layout::vecs(&file, WORD_BYTES)?,
            _ => {
                let known = ".ibin or .ivecs";
                return Err(Fault::UnknownExtension { known });
            }
        };
        Ok(Self { file, layout })
    }
}

/// The truth files of big-ann-benchmarks follow the ids with as many distances, which are skipped.
fn ibin(file: &[u8]) -> Result<Layout, Fault> {
    let ids = Dense::bin(file, WORD_BYTES)?;
    let cells_bytes = file.len() - ids.header_bytes;
    ids.check(file.len()).or_else(|fault| {
        let ids_end = ids.header_bytes + cells_bytes / 2;
        let layout = ids.check(ids_end).ok();
        layout
            .filter(|_| cells_bytes.is_multiple_of(2))
            .ok_or(fault)
    })
}

impl fmt::Debug for Truth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Truth({} × {})", self.rows(), self.depth())
    }
}
