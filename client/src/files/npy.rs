//! The header of a NumPy `.npy` file: a magic string, a version, a length and a Python literal
//! such as `{'descr': '<f4', 'fortran_order': False, 'shape': (2000, 384), }`.

use super::Fault;
use super::layout::{Dense, Layout};
use super::vectors::Encoding;

const MAGIC: &[u8] = b"\x93NUMPY";

/// A plain array's literal has about a hundred bytes.
const LITERAL_BYTES_MAX: usize = 64 << 10;

pub(super) fn parse(file: &[u8]) -> Result<(Layout, Encoding), Fault> {
    let (literal, data) = split_header(file)?;
    let header = Header::parse(literal).ok_or(Fault::NpyHeader)?;
    let encoding = match header.descr {
        "|u1" => Encoding::U8,
        "|i1" => Encoding::I8,
        "<f2" => Encoding::F16Little,
        ">f2" => Encoding::F16Big,
        "<f4" => Encoding::F32Little,
        ">f4" => Encoding::F32Big,
        "<f8" => Encoding::F64Little,
        ">f8" => Encoding::F64Big,
        other => {
            let descr = other.chars().take(16).collect();
            return Err(Fault::NpyType { descr });
        }
    };
    let (rows, columns) = match header.shape[..] {
        [rows, columns] => (rows, columns),
        [0] => return Err(Fault::NoRows),
        [columns] => (1, columns), // What an embedding model returns for a single text.
        ref shape => return Err(Fault::NpyAxes { axes: shape.len() }),
    };
    let matrix = Dense {
        header_bytes: file.len() - data.len(),
        rows,
        columns,
        cell_bytes: encoding.bytes(),
        column_major: header.fortran_order,
    };
    Ok((matrix.check(file.len())?, encoding))
}

/// Returns the literal and what follows it.
fn split_header(file: &[u8]) -> Result<(&str, &[u8]), Fault> {
    let (literal_bytes, rest) = match file.strip_prefix(MAGIC) {
        Some([1, _, a, b, rest @ ..]) => (u32::from_le_bytes([*a, *b, 0, 0]), rest),
        Some([2 | 3, _, a, b, c, d, rest @ ..]) => (u32::from_le_bytes([*a, *b, *c, *d]), rest),
        Some([] | [1..=3, ..]) => return Err(Fault::CutOffHeader),
        Some(&[major, ..]) => return Err(Fault::NpyVersion { major }),
        None if MAGIC.starts_with(file) => return Err(Fault::CutOffHeader),
        None => return Err(Fault::NotNpy),
    };
    if literal_bytes as usize > LITERAL_BYTES_MAX {
        return Err(Fault::NpyHeader);
    }
    let (literal, data) = rest
        .split_at_checked(literal_bytes as usize)
        .ok_or(Fault::CutOffHeader)?;
    Ok((str::from_utf8(literal).or(Err(Fault::NpyHeader))?, data))
}

struct Header<'a> {
    descr: &'a str,
    fortran_order: bool,
    shape: Vec<u64>,
}

impl<'a> Header<'a> {
    fn parse(literal: &'a str) -> Option<Self> {
        let mut text = Literal(literal);
        let (mut descr, mut fortran_order, mut shape) = (None, None, None);
        text.items("{", "}", |text| {
            let key = text.string()?;
            text.token(":")?;
            match key {
                "descr" => descr = Some(text.string()?),
                "fortran_order" => fortran_order = Some(text.boolean()?),
                "shape" => shape = Some(text.tuple()?),
                _ => return None,
            }
            Some(())
        })?;
        text.0.trim().is_empty().then_some(Self {
            descr: descr?,
            fortran_order: fortran_order?,
            shape: shape?,
        })
    }
}

/// The unread part of a Python literal. Each method takes one thing off its front, or fails.
struct Literal<'a>(&'a str);

impl<'a> Literal<'a> {
    fn token(&mut self, token: &str) -> Option<()> {
        self.0 = self.0.trim_start().strip_prefix(token)?;
        Some(())
    }

    /// Items between brackets, with commas between them and perhaps after the last.
    fn items(
        &mut self,
        open: &str,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Option<()>,
    ) -> Option<()> {
        self.token(open)?;
        while self.token(close).is_none() {
            item(self)?;
            if self.token(",").is_none() {
                return self.token(close);
            }
        }
        Some(())
    }

    fn string(&mut self) -> Option<&'a str> {
        let mut quotes = ["'", "\""].into_iter();
        let quote = quotes.find(|quote| self.token(quote).is_some())?;
        let (string, rest) = self.0.split_once(quote)?;
        self.0 = rest;
        Some(string)
    }

    fn boolean(&mut self) -> Option<bool> {
        let truth = self.token("True").map(|()| true);
        truth.or_else(|| self.token("False").map(|()| false))
    }

    fn tuple(&mut self) -> Option<Vec<u64>> {
        let mut numbers = Vec::new();
        self.items("(", ")", |text| {
            numbers.push(text.integer()?);
            Some(())
        })?;
        Some(numbers)
    }

    fn integer(&mut self) -> Option<u64> {
        let text = self.0.trim_start();
        let (digits, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
        self.0 = rest.strip_prefix('L').unwrap_or(rest); // Python 2 marks long integers.
        digits.parse().ok()
    }
}
