//! Where the cells of a matrix lie in a file, and the two families of benchmark formats.

use super::Fault;

/// The longest row. It is Qdrant's largest dimension, and keeps a bad header from costing memory.
pub(super) const COLUMNS_MAX: usize = 65_536;

/// The size of a header field in the `bin` and `vecs` formats, and of a cell in a truth file.
pub(super) const WORD_BYTES: usize = 4;

/// The places of a matrix's cells. The constructors check that all of them lie inside the file.
#[derive(Clone, Copy, Debug)]
pub(super) struct Layout {
    pub(super) rows: usize,
    pub(super) columns: usize,
    start: usize,
    row_stride: usize,
    column_stride: usize,
}

/// A matrix with no gaps, as a header declares it.
pub(super) struct Dense {
    pub(super) header_bytes: usize,
    pub(super) rows: u64,
    pub(super) columns: u64,
    pub(super) cell_bytes: usize,
    pub(super) column_major: bool,
}

impl Layout {
    /// `.fbin` and its kin: the number of rows, the number of columns, then the rows.
    pub(super) fn bin(file: &[u8], cell_bytes: usize) -> Result<Self, Fault> {
        Dense::bin(file, cell_bytes)?.check(file.len())
    }

    /// `.fvecs` and its kin: each row follows its own length.
    pub(super) fn vecs(file: &[u8], cell_bytes: usize) -> Result<Self, Fault> {
        let columns = check_columns(word(file, 0).ok_or(Fault::CutOffHeader)?.into())?;
        let row_stride = WORD_BYTES + columns * cell_bytes;
        for (row, bytes) in file.chunks(row_stride).enumerate() {
            if let Some(found) = word(bytes, 0).filter(|&found| found as usize != columns) {
                return Err(Fault::Ragged {
                    row,
                    found,
                    expected: columns,
                });
            }
            if bytes.len() < row_stride {
                return Err(Fault::CutOffRow { row });
            }
        }
        Ok(Self {
            rows: file.len() / row_stride,
            columns,
            start: WORD_BYTES,
            row_stride,
            column_stride: cell_bytes,
        })
    }

    /// Decodes the cells of one row, each of `N` bytes, into `out`.
    pub(super) fn read_row<const N: usize, T>(
        &self,
        file: &[u8],
        row: usize,
        out: &mut [T],
        decode: impl Fn([u8; N]) -> T,
    ) {
        assert!(row < self.rows, "there is no row {row}");
        assert_eq!(out.len(), self.columns, "the buffer is not one row long");
        let (cells, _) = file[self.start + row * self.row_stride..].as_chunks::<N>();
        // Apart from the general case, so that the compiler can vectorise it.
        if self.column_stride == N {
            for (value, cell) in out.iter_mut().zip(cells) {
                *value = decode(*cell);
            }
        } else {
            for (column, value) in out.iter_mut().enumerate() {
                *value = decode(cells[column * (self.column_stride / N)]);
            }
        }
    }
}

impl Dense {
    pub(super) fn bin(file: &[u8], cell_bytes: usize) -> Result<Self, Fault> {
        let (rows, columns) = word(file, 0)
            .zip(word(file, 1))
            .ok_or(Fault::CutOffHeader)?;
        Ok(Self {
            header_bytes: 2 * WORD_BYTES,
            rows: rows.into(),
            columns: columns.into(),
            cell_bytes,
            column_major: false,
        })
    }

    /// Checks that the matrix fills the rest of the file exactly.
    pub(super) fn check(&self, file_bytes: usize) -> Result<Layout, Fault> {
        let Self {
            rows, cell_bytes, ..
        } = *self;
        if rows == 0 {
            return Err(Fault::NoRows);
        }
        let columns = check_columns(self.columns)?;
        let needed = self.header_bytes as u128 + u128::from(rows) * (columns * cell_bytes) as u128;
        match (file_bytes as u128).checked_sub(needed) {
            Some(0) => {}
            Some(extra) => {
                return Err(Fault::TrailingBytes {
                    rows,
                    columns,
                    extra,
                });
            }
            None => {
                return Err(Fault::CutOff {
                    rows,
                    columns,
                    needed,
                    found: file_bytes,
                });
            }
        }
        let rows = rows as usize; // There are no more rows than bytes.
        let (row_stride, column_stride) = if self.column_major {
            (cell_bytes, rows * cell_bytes)
        } else {
            (columns * cell_bytes, cell_bytes)
        };
        Ok(Layout {
            rows,
            columns,
            start: self.header_bytes,
            row_stride,
            column_stride,
        })
    }
}

fn check_columns(found: u64) -> Result<usize, Fault> {
    let columns = usize::try_from(found).ok();
    columns
        .filter(|columns| (1..=COLUMNS_MAX).contains(columns))
        .ok_or(Fault::BadColumns { found })
}

fn word(bytes: &[u8], index: usize) -> Option<u32> {
    let (words, _) = bytes.as_chunks::<WORD_BYTES>();
    words.get(index).copied().map(u32::from_le_bytes)
}
