//! Works out from a table's first rows how it is written: its separator, start, header and columns.

use std::collections::{BTreeMap, HashSet};

use super::split::{Row, Rows};
use crate::api::PointId;
use crate::files::columns::{Column, Kind, is_known_name, made_up_name};
use crate::files::number::{DecimalMark, is_number, looks_like_list};
use crate::files::record::id_of_text;
use crate::files::text::Text;
use crate::files::{Fault, FileOptions, RowFault};

const SAMPLE_ROWS: usize = 100;
const SAMPLE_BYTES: usize = 1 << 20;
/// Enough for a title, a header and some data, however long the rows are.
const SAMPLE_ROWS_MIN: usize = 8;

/// Of two that split a file equally well, the later is taken: in "0,5;1,5" the commas are decimal.
const SEPARATORS: [u8; 4] = *b",|;\t";

pub(super) struct Shape {
    pub(super) separator: u8,
    pub(super) mark: DecimalMark,
    /// The lines before the first row of data.
    pub(super) lines_above: usize,
    pub(super) has_header: bool,
    pub(super) columns: Vec<Column>,
    /// The first rows of data. There is at least one.
    sample: Vec<Row>,
}

impl Shape {
    pub(super) fn of(text: &Text, usual: u8, options: &FileOptions) -> Result<Self, Fault> {
        let declared = declared_separator(text)?;
        let skip_lines = options.skip_lines.unwrap_or(declared.is_some().into());
        let separator = options.separator.filter(u8::is_ascii).or(declared);
        let separator = separator.unwrap_or_else(|| guess_separator(text, skip_lines, usual));

        let mut sample = Vec::new();
        take_sample(text, separator, skip_lines, &mut sample)?;
        let has_header = find_start(&mut sample, options)?;
        let header = has_header.then(|| sample.remove(0));
        let first = sample.first().ok_or(Fault::NoRows)?;
        if has_header && !has_numbers(first) && sample.iter().any(has_numbers) {
            return Err(RowFault::SecondHeader.at(first.place()));
        }

        let width = match &header {
            Some(header) => header.used(),
            None => usual_width(&sample),
        };
        let column = |at| Column {
            name: match &header {
                // NumPy writes a header as a comment.
                Some(header) if at == 0 => header.cell(0).trim().trim_start_matches("# ").into(),
                Some(header) => header.cell(at).trim().into(),
                None => made_up_name(at),
            },
            kind: kind(sample.iter().map(|row| row.cell(at)), width),
        };
        Ok(Self {
            separator,
            mark: match options.decimal_comma {
                Some(true) => DecimalMark::Comma,
                Some(false) => DecimalMark::Point,
                None => guess_mark(&sample, separator),
            },
            lines_above: first.line - 1,
            has_header,
            columns: (0..width).map(column).collect(),
            sample,
        })
    }

    /// Whether the first column of a table with no header holds ids.
    pub(super) fn starts_with_ids(&self) -> Result<bool, Fault> {
        let firsts = self.sample.iter().map(|row| row.cell(0));
        let ids: Result<Vec<_>, _> = firsts.clone().map(id_of_text).collect();
        let Some(ids) = ids.ok().filter(|_| self.columns.len() > 1) else {
            return Ok(false);
        };
        let has_list = self.columns.iter().any(|c| c.kind == Kind::NumberList);
        let are_distinct = ids.iter().collect::<HashSet<_>>().len() == ids.len();
        let are_uuids = ids.iter().all(|id| matches!(id, PointId::Uuid(_)));
        if !are_distinct || has_list || are_uuids || self.columns[1].kind == Kind::Other {
            return Ok(are_distinct);
        }
        // Whole numbers stand out only if there are several, and fractions beside them.
        let mut others = self.sample.iter().flat_map(|row| row.cells().skip(1));
        let has_fractions = others.any(|cell| is_number(cell) && !is_whole(cell));
        if ids.len() < 2 || !firsts.clone().all(is_whole) || !has_fractions {
            return Ok(false);
        }
        if ids.len() >= 3 && counts_up(firsts) {
            return Ok(true);
        }
        Err(RowFault::IdOrComponent(self.columns.len()).at(self.sample[0].place()))
    }
}

/// From a first line such as `sep=;`, which Excel obeys.
fn declared_separator(text: &Text) -> Result<Option<u8>, Fault> {
    let mut lines = text.lines();
    let first = lines.next()?.map_or("", |(_, line)| line);
    let first = first.trim_end_matches(['\r', '\n']).trim_matches('"');
    Ok(match first.as_bytes() {
        [b's', b'e', b'p', b'=', separator] => Some(*separator),
        _ => None,
    })
}

/// The separator that leaves the most text in cells that are numbers or lists.
fn guess_separator(text: &Text, skip_lines: usize, usual: u8) -> u8 {
    let scored = SEPARATORS.into_iter().filter_map(|separator| {
        let mut sample = Vec::new();
        // If this is the right separator, the fault is met again and reported.
        let _ = take_sample(text, separator, skip_lines, &mut sample);
        let split = sample.iter().filter(|row| row.width() > 1);
        let cells = split.clone().flat_map(Row::cells).filter(|c| is_numeric(c));
        let bytes: usize = cells.map(|cell| cell.len() + 1).sum();
        let cells: usize = split.clone().map(Row::used).sum();
        let tie_break = if bytes == 0 { cells } else { 0 };
        let is_used = 2 * split.count() >= sample.iter().filter(|row| has_digits(row)).count();
        (cells > 0 && is_used).then_some(((bytes, tie_break), separator))
    });
    let best = scored.max_by_key(|(score, _)| *score);
    best.map_or(usual, |(_, separator)| separator)
}

fn take_sample(
    text: &Text,
    separator: u8,
    skip_lines: usize,
    sample: &mut Vec<Row>,
) -> Result<(), Fault> {
    let (mut rows, mut bytes) = (Rows::new(text, separator, skip_lines), 0);
    while sample.len() < SAMPLE_ROWS
        && (bytes < SAMPLE_BYTES || sample.len() < SAMPLE_ROWS_MIN)
        && let Some(row) = rows.next()?
    {
        bytes += row.bytes();
        sample.push(row);
    }
    Ok(())
}

/// Removes what is above the table, and tells whether the first row left is a header.
fn find_start(sample: &mut Vec<Row>, options: &FileOptions) -> Result<bool, Fault> {
    let has_known_name = |row: &Row| {
        let mut numbers = row.cells().filter(|cell| is_numeric(cell)).peekable();
        row.cells().any(|cell| is_known_name(cell.trim(), options))
            && (numbers.peek().is_none() || counts_up(numbers))
    };
    let width = usual_width(sample);
    if options.skip_lines.is_none() {
        let is_data = |row: &Row| row.used() >= width && has_numbers(row);
        let first_data = sample.iter().position(is_data).unwrap_or(sample.len());
        let mut above = sample.iter().take(first_data + 1);
        let header = above.rposition(has_known_name);
        let header = header.filter(|_| options.header != Some(false));
        let start = header.unwrap_or_else(|| titles(sample, width, options));
        sample.drain(..start);
    }
    let first = sample.first().ok_or(Fault::NoRows)?;
    if let Some(has_header) = options.header {
        return Ok(has_header);
    }
    if has_known_name(first) || !has_numbers(first) {
        return Ok(true);
    }
    // Pandas names the columns of a plain array 0, 1, 2 and so on.
    let numbers = first.cells().filter(|cell| is_numeric(cell));
    if numbers.clone().next() != Some("0") || !counts_up(numbers.clone()) {
        return Ok(false);
    }
    let second = sample.get(1).unwrap_or(first);
    let names_a_number =
        (0..width).any(|at| !is_number(first.cell(at)) && is_number(second.cell(at)));
    let has_fractions = second.cells().any(|c| is_number(c) && !is_whole(c));
    if names_a_number || (has_fractions && numbers.count() >= 3) {
        return Ok(true);
    }
    Err(RowFault::HeaderOrData.at(first.place()))
}

/// The number of rows at the top that are a title, a comment or a "name, value" pair.
fn titles(sample: &[Row], width: usize, options: &FileOptions) -> usize {
    let is_remark = |row: &Row| row.used() == 1 || row.cell(0).starts_with('#');
    let is_title = |row: &&Row| {
        let numbers = row.cells().filter(|cell| is_number(cell)).count();
        let has_list = row.cells().any(looks_like_list);
        row.used() < width && !is_number(row.cell(0)) && !has_list && numbers <= 1
    };
    let titles = sample.iter().take_while(is_title).count();
    // Right above the data, such a row may as well be a header or a first row that lacks cells.
    let is_above_data = sample.get(titles).is_some_and(|row| {
        has_numbers(row) && !counts_up(row.cells().filter(|cell| is_numeric(cell)))
    });
    match titles.checked_sub(1) {
        Some(last) if is_above_data && options.header.is_none() && !is_remark(&sample[last]) => {
            last
        }
        _ => titles,
    }
}

/// The commonest among the rows that have numbers, or else among all.
fn usual_width(sample: &[Row]) -> usize {
    let mut weights = BTreeMap::<_, (usize, usize)>::new();
    for row in sample {
        let (numbers, rows) = weights.entry(row.used()).or_default();
        *numbers += row.cells().filter(|cell| is_numeric(cell)).count();
        *rows += 1;
    }
    let commonest = weights.into_iter().max_by_key(|(_, weight)| *weight);
    commonest.map_or(0, |(width, _)| width)
}

/// What at least half of a column's cells are, so that a bad cell is reported and not reasoned from.
fn kind<'a>(cells: impl Iterator<Item = &'a str> + Clone, width: usize) -> Kind {
    let cells = cells.filter(|cell| !cell.is_empty());
    let half = cells.clone().count().div_ceil(2).max(1);
    let most = |test: fn(&str) -> bool| cells.clone().filter(|cell| test(cell)).count() >= half;
    if most(is_number) {
        Kind::Number
    } else if width == 1 || most(looks_like_list) {
        Kind::NumberList
    } else {
        Kind::Other
    }
}

/// The mark that more numbers need.
fn guess_mark(sample: &[Row], separator: u8) -> DecimalMark {
    let needing = |mark: DecimalMark, row: &Row| {
        let needs = |c: &&str| mark.respell(c).is_some() && mark.other().respell(c).is_none();
        row.cells().filter(needs).count()
    };
    let points: usize = sample
        .iter()
        .map(|row| needing(DecimalMark::Point, row))
        .sum();
    let commas = sample.iter().map(|row| needing(DecimalMark::Comma, row));
    // Between commas, a lone "3,4" is more likely a list.
    let commas = commas.filter(|&cells| separator != b',' || cells > 1);
    if commas.sum::<usize>() > points {
        DecimalMark::Comma
    } else {
        DecimalMark::Point
    }
}

fn has_numbers(row: &Row) -> bool {
    row.cells().any(is_numeric)
        || (row.used() == 1 && row.cell(0).split_whitespace().all(is_number))
}

fn has_digits(row: &Row) -> bool {
    row.cells()
        .any(|cell| cell.bytes().any(|byte| byte.is_ascii_digit()))
}

fn is_numeric(cell: &str) -> bool {
    is_number(cell) || looks_like_list(cell)
}

fn is_whole(cell: &str) -> bool {
    cell.trim().parse::<i128>().is_ok()
}

fn counts_up<'a>(cells: impl Iterator<Item = &'a str>) -> bool {
    let numbers: Option<Vec<u64>> = cells.map(|cell| cell.trim().parse().ok()).collect();
    numbers.is_some_and(|numbers| numbers.is_sorted_by(|a, b| a.checked_add(1) == Some(*b)))
}
