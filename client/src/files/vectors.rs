//! A matrix of vectors.

use std::fmt;
use std::path::Path;

use bytes::Bytes;
use half::f16;

use super::layout::{Dense, Layout};
use super::record::{Format, Record, Records};
use super::{Fault, FileError, FileOptions, Place, PointFile, npy};

/// The vectors of a file, in any order and without their ids and payloads: at least one, all finite
/// and equally long.
///
/// A binary matrix, such as a `.npy` file, is mapped, so it may be larger than memory. The other
/// formats of [`PointFile`] are loaded. Clones share the vectors.
#[derive(Clone)]
pub struct Vectors {
    file: Bytes,
    layout: Layout,
    encoding: Encoding,
}

/// How a file stores one component.
#[derive(Clone, Copy)]
pub(super) enum Encoding {
    U8,
    I8,
    F16Little,
    F16Big,
    F32Little,
    F32Big,
    F64Little,
    F64Big,
}

impl Encoding {
    pub(super) fn bytes(self) -> usize {
        match self {
            Self::U8 | Self::I8 => 1,
            Self::F16Little | Self::F16Big => 2,
            Self::F32Little | Self::F32Big => 4,
            Self::F64Little | Self::F64Big => 8,
        }
    }
}

impl Vectors {
    /// Opens a file and checks all of it. The extension, in either letter case, gives the format.
    /// The file must not change while the result or a clone of it lives.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, FileError> {
        Self::open_with(path, &FileOptions::default())
    }

    /// Like [`open`](Self::open), for a file that leaves doubt.
    pub fn open_with(path: impl AsRef<Path>, options: &FileOptions) -> Result<Self, FileError> {
        let mut options = options.clone();
        (options.vectors_only, options.payloads) = (true, None);
        PointFile::open(path, &options)?.vectors()
    }

    /// The number of vectors.
    pub fn rows(&self) -> usize {
        self.layout.rows
    }

    /// The number of components in each vector.
    pub fn dimension(&self) -> usize {
        self.layout.columns
    }

    /// One vector.
    ///
    /// # Panics
    ///
    /// If there is no such row.
    pub fn row(&self, row: usize) -> Vec<f32> {
        let Self { file, layout, .. } = self;
        let mut vector = vec![0.0; self.dimension()];
        let out = &mut vector[..];
        match self.encoding {
            Encoding::U8 => layout.read_row(file, row, out, |b| u8::from_le_bytes(b).into()),
            Encoding::I8 => layout.read_row(file, row, out, |b| i8::from_le_bytes(b).into()),
            Encoding::F16Little => {
                layout.read_row(file, row, out, |b| f16::from_le_bytes(b).into())
            }
            Encoding::F16Big => layout.read_row(file, row, out, |b| f16::from_be_bytes(b).into()),
            Encoding::F32Little => layout.read_row(file, row, out, f32::from_le_bytes),
            Encoding::F32Big => layout.read_row(file, row, out, f32::from_be_bytes),
            Encoding::F64Little => {
                layout.read_row(file, row, out, |b| f64::from_le_bytes(b) as f32)
            }
            Encoding::F64Big => layout.read_row(file, row, out, |b| f64::from_be_bytes(b) as f32),
        }
        vector
    }

    /// `None` if the extension is not that of a matrix. The values are not checked yet.
    pub(super) fn parse(extension: &str, file: Bytes) -> Result<Option<Self>, Fault> {
        let bin = |encoding: Encoding| Layout::bin(&file, encoding.bytes()).map(|l| (l, encoding));
        let vecs =
            |encoding: Encoding| Layout::vecs(&file, encoding.bytes()).map(|l| (l, encoding));
        let (layout, encoding) = match extension {
            "fbin" => bin(Encoding::F32Little),
            "u8bin" => bin(Encoding::U8),
            "i8bin" => bin(Encoding::I8),
            "fvecs" => vecs(Encoding::F32Little),
            "bvecs" => vecs(Encoding::U8),
            "npy" => npy::parse(&file),
            _ => return Ok(None),
        }?;
        Ok(Some(Self {
            file,
            layout,
            encoding,
        }))
    }

    /// From rows of little-endian f32.
    pub(super) fn loaded(cells: Vec<u8>, rows: usize, dimension: usize) -> Result<Self, Fault> {
        let encoding = Encoding::F32Little;
        let matrix = Dense {
            header_bytes: 0,
            rows: rows as u64,
            columns: dimension as u64,
            cell_bytes: encoding.bytes(),
            column_major: false,
        };
        Ok(Self {
            layout: matrix.check(cells.len())?,
            file: cells.into(),
            encoding,
        })
    }
}

impl Format for Vectors {
    fn read(&self) -> Box<dyn Records> {
        let (vectors, rows) = (self.clone(), 0..self.rows());
        Box::new(Pass { vectors, rows })
    }

    fn as_matrix(&self) -> Option<&Vectors> {
        Some(self)
    }
}

struct Pass {
    vectors: Vectors,
    rows: std::ops::Range<usize>,
}

impl Records for Pass {
    fn next(&mut self) -> Result<Option<(Place, Record)>, Fault> {
        let Some(row) = self.rows.next() else {
            return Ok(None);
        };
        let vector = self.vectors.row(row);
        if let Some(column) = vector.iter().position(|value| !value.is_finite()) {
            let value = if vector[column].is_nan() {
                "NaN"
            } else {
                "infinite, or too large for float32"
            };
            return Err(Fault::NotFinite { row, column, value });
        }
        let record = Record {
            vector,
            ..Record::default()
        };
        Ok(Some((Place::Row(row), record)))
    }
}

impl fmt::Debug for Vectors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Vectors({} × {})", self.rows(), self.dimension())
    }
}
