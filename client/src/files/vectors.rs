//! A file of vectors.

use std::fmt;
use std::path::Path;

use bytes::Bytes;
use half::f16;

use super::jsonl::Lines;
use super::layout::Layout;
use super::{Fault, FileError, lower_case_extension, map, npy};
use crate::api::PointId;

/// The vectors of a `.fbin`, `.fvecs`, `.npy` or `.jsonl` file: at least one, all finite and
/// equally long.
///
/// The file is mapped, not loaded, so it may be larger than memory. Clones share the map.
#[derive(Clone)]
pub struct Vectors {
    file: Bytes,
    format: Format,
}

#[derive(Clone)]
enum Format {
    Matrix(Layout, Encoding),
    Lines(Lines),
}

/// How a file stores one component.
#[derive(Clone, Copy)]
pub(super) enum Encoding {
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
            Self::F16Little | Self::F16Big => 2,
            Self::F32Little | Self::F32Big => 4,
            Self::F64Little | Self::F64Big => 8,
        }
    }
}

impl Vectors {
    /// Opens a file and checks all of it, in one pass. The extension, in either letter case, gives
    /// the format. The file must not change while the result or a clone of it lives.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, FileError> {
        let path = path.as_ref();
        let vectors = map(path).and_then(|file| Self::parse(path, file));
        vectors.map_err(|fault| fault.in_file(path))
    }

    /// Reads the contents of a file from memory. `name` gives the format and appears in errors.
    pub fn from_bytes(
        name: impl AsRef<Path>,
        contents: impl AsRef<[u8]> + Send + 'static,
    ) -> Result<Self, FileError> {
        let name = name.as_ref();
        Self::parse(name, Bytes::from_owner(contents)).map_err(|fault| fault.in_file(name))
    }

    /// The number of vectors.
    pub fn rows(&self) -> usize {
        match &self.format {
            Format::Matrix(layout, _) => layout.rows,
            Format::Lines(lines) => lines.rows(),
        }
    }

    /// The number of components in each vector.
    pub fn dimension(&self) -> usize {
        match &self.format {
            Format::Matrix(layout, _) => layout.columns,
            Format::Lines(lines) => lines.dimension,
        }
    }

    /// The same vectors, which an import numbers by row even if the file has ids.
    pub fn without_ids(mut self) -> Self {
        if let Format::Lines(lines) = &mut self.format {
            lines.has_ids = false;
        }
        self
    }

    /// One vector.
    ///
    /// # Panics
    ///
    /// If there is no such row.
    pub fn row(&self, row: usize) -> Vec<f32> {
        let mut vector = vec![0.0; self.dimension()];
        self.read_row(row, &mut vector);
        vector
    }

    /// Copies one vector into `out`.
    ///
    /// # Panics
    ///
    /// If there is no such row, or the length of `out` is not the dimension.
    pub fn read_row(&self, row: usize, out: &mut [f32]) {
        self.read_point(row, out);
    }

    pub(crate) fn has_ids(&self) -> bool {
        matches!(&self.format, Format::Lines(lines) if lines.has_ids)
    }

    /// Like [`read_row`](Self::read_row), and returns the row's id, or else its number.
    pub(crate) fn read_point(&self, row: usize, out: &mut [f32]) -> PointId {
        let id = match &self.format {
            Format::Lines(lines) => lines.read_row(&self.file, row, out),
            Format::Matrix(layout, encoding) => {
                self.read_cells(layout, *encoding, row, out);
                None
            }
        };
        id.unwrap_or(PointId::Integer(row as u64))
    }

    fn read_cells(&self, layout: &Layout, encoding: Encoding, row: usize, out: &mut [f32]) {
        let file = &self.file;
        match encoding {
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
    }

    fn parse(name: &Path, file: Bytes) -> Result<Self, Fault> {
        let (layout, encoding) = match lower_case_extension(name).as_str() {
            "jsonl" => {
                let format = Format::Lines(Lines::check(&file)?);
                return Ok(Self { file, format });
            }
            _ if file.is_empty() => return Err(Fault::Empty),
            "fbin" => (Layout::bin(&file)?, Encoding::F32Little),
            "fvecs" => (Layout::vecs(&file)?, Encoding::F32Little),
            "npy" => npy::parse(&file)?,
            _ => {
                let known = ".fbin, .fvecs, .npy or .jsonl";
                return Err(Fault::UnknownExtension { known });
            }
        };
        let format = Format::Matrix(layout, encoding);
        let vectors = Self { file, format };
        vectors.check_finite()?;
        Ok(vectors)
    }

    fn check_finite(&self) -> Result<(), Fault> {
        let mut vector = vec![0.0; self.dimension()];
        for row in 0..self.rows() {
            self.read_row(row, &mut vector);
            if let Some(column) = vector.iter().position(|value| !value.is_finite()) {
                let value = if vector[column].is_nan() {
                    "NaN"
                } else {
                    "infinite, or too large for float32"
                };
                return Err(Fault::NotFinite { row, column, value });
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Vectors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Vectors({} × {})", self.rows(), self.dimension())
    }
}
