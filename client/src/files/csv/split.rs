//! Lines into rows of cells.

use csv_core::{ReadFieldResult, Reader, ReaderBuilder};

use crate::files::layout::COLUMNS_MAX;
use crate::files::number::{is_numeric, looks_like_list};
use crate::files::record::ROW_BYTES_MAX;
use crate::files::text::{Lines, Text, is_fence};
use crate::files::{Fault, Place, RowFault};

/// The widest vector, and as many other columns.
const CELLS_MAX: usize = 2 * COLUMNS_MAX;

/// A row with at least one cell that is not empty.
pub(super) struct Row {
    /// The line that it starts on, from 1.
    pub(super) line: usize,
    /// Whether a space follows a separator, as in a sentence.
    pub(super) is_spaced: bool,
    text: String,
    ends: Vec<usize>,
}

impl Row {
    /// Empty beyond the row's end.
    pub(super) fn cell(&self, at: usize) -> &str {
        let Some(&end) = self.ends.get(at) else {
            return "";
        };
        &self.text[at.checked_sub(1).map_or(0, |before| self.ends[before])..end]
    }

    /// Up to the last that is not empty: spreadsheets pad every row to the widest.
    pub(super) fn cells(&self) -> impl Iterator<Item = &str> + Clone {
        (0..self.used()).map(|at| self.cell(at))
    }

    pub(super) fn used(&self) -> usize {
        self.ends.partition_point(|&end| end < self.text.len()) + 1
    }

    /// The number of cells, with the empty ones at the end.
    pub(super) fn width(&self) -> usize {
        self.ends.len()
    }

    pub(super) fn bytes(&self) -> usize {
        self.text.len() + self.ends.len()
    }

    pub(super) fn place(&self) -> Place {
        Place::Line(self.line)
    }

    fn push(&mut self, cell: &str) {
        self.text.push_str(cell);
        self.ends.push(self.text.len());
    }
}

pub(super) struct Rows {
    lines: Lines,
    skip_lines: usize,
    separator: char,
    quotes: Reader,
    /// The line that is being split, with an LF at its end if it had none.
    line: String,
}

impl Rows {
    pub(super) fn new(text: &Text, separator: u8, skip_lines: usize) -> Self {
        Self {
            lines: text.lines(),
            skip_lines,
            separator: separator.into(),
            quotes: ReaderBuilder::new().delimiter(separator).build(),
            line: String::new(),
        }
    }

    pub(super) fn next(&mut self) -> Result<Option<Row>, Fault> {
        while self.next_line()? {
            if self.lines.number() <= self.skip_lines || is_fence(&self.line) {
                continue;
            }
            let row = self.split()?;
            if !row.text.trim().is_empty() {
                return Ok(Some(row));
            }
        }
        Ok(None)
    }

    fn next_line(&mut self) -> Result<bool, Fault> {
        self.line.clear();
        let Some((_, line)) = self.lines.next()? else {
            return Ok(false);
        };
        self.line.push_str(line);
        if !line.ends_with(['\n', '\r']) {
            self.line.push('\n');
        }
        Ok(true)
    }

    fn split(&mut self) -> Result<Row, Fault> {
        let mut row = Row {
            line: self.lines.number(),
            is_spaced: false,
            text: String::with_capacity(self.line.len()),
            ends: Vec::new(),
        };
        let mut start = 0;
        loop {
            let rest = self.line[start..].trim_start_matches(' ');
            start = self.line.len() - rest.len();
            let end = if rest.starts_with('"') {
                self.quoted_cell(start, &mut row)?
            } else {
                self.plain_cell(start, &mut row)
            };
            if row.text.len() > ROW_BYTES_MAX || row.ends.len() > CELLS_MAX {
                return Err(RowFault::TooLarge.at(row.place()));
            }
            if !self.line[end..].starts_with(self.separator) {
                return Ok(row);
            }
            start = end + self.separator.len_utf8();
            row.is_spaced |= self.line[start..].starts_with(' ');
        }
    }

    /// Like [`quoted_cell`](Self::quoted_cell), it returns where the cell ends in the line.
    fn plain_cell(&self, start: usize, row: &mut Row) -> usize {
        let rest = &self.line[start..];
        // A list of numbers is one cell, even if its writer forgot the quotes.
        let list = rest.strip_prefix('[').and_then(|inside| {
            let end = inside.find(|c: char| !c.is_ascii_digit() && !"+-.eE,; ".contains(c))?;
            inside[end..].starts_with(']').then_some(end + 1)
        });
        let from = list.unwrap_or(0);
        let length = rest[from..].find(self.separator);
        let length = length.map_or(rest.len(), |length| from + length);
        row.push(rest[..length].trim());
        start + length
    }

    /// Whether two lines, with their quotes taken for text, each hold a vector in the same cells.
    fn are_whole_rows(&self, one: &str, other: &str) -> bool {
        let [one, other] = [one, other].map(|line| line.split(self.separator).map(str::trim));
        let numbers = one.clone().filter(|cell| is_numeric(cell)).count();
        (numbers > 1 || one.clone().any(looks_like_list))
            && one.map(is_numeric).eq(other.map(is_numeric))
    }

    fn quoted_cell(&mut self, start: usize, row: &mut Row) -> Result<usize, Fault> {
        let (mut cell, mut from, first_line) = (Vec::new(), start, self.lines.number());
        let open_quote = RowFault::OpenQuote.at(Place::Line(first_line));
        let mut opening = None;
        self.quotes.reset();
        let end = loop {
            let mut piece = [0; 512];
            let rest = &self.line.as_bytes()[from..];
            let (outcome, read, written) = self.quotes.read_field(rest, &mut piece);
            cell.extend_from_slice(&piece[..written]);
            from += read;
            if matches!(outcome, ReadFieldResult::Field { .. }) {
                break from - 1;
            }
            if from == self.line.len() {
                opening.get_or_insert_with(|| self.line.clone());
                if cell.len() > ROW_BYTES_MAX || !self.next_line()? {
                    return Err(open_quote);
                }
                from = 0;
            }
        };
        if opening.is_some_and(|opening| self.are_whole_rows(&opening, &self.line)) {
            return Err(RowFault::StrayQuote(self.lines.number()).at(Place::Line(first_line)));
        }
        let before_end = self.line.get(..end).unwrap_or_default();
        let padding = before_end.len() - before_end.trim_end_matches(' ').len();
        if before_end.trim_end_matches(' ').ends_with('"') {
            cell.truncate(cell.len().saturating_sub(padding));
            row.push(&String::from_utf8_lossy(&cell));
            Ok(end)
        } else if self.lines.number() == first_line {
            // Text goes on after the quote, so the writer does not quote cells at all.
            Ok(self.plain_cell(start, row))
        } else {
            Err(open_quote)
        }
    }
}
