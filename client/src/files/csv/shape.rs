//! Works out from a table's first rows how it is written: its separator, start, header and columns.

use std::collections::{BTreeMap, HashSet};

use super::split::{Row, Rows};
use super::types::is_missing;
use crate::api::PointId;
use crate::files::columns::{Column, Kind, check_run, is_known_name, made_up_name};
use crate::files::error::excerpt;
use crate::files::number::{
    DecimalMark, is_doubtful, is_number, is_numeric, looks_like_list, sure_items,
};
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
    /// `None` if nothing in the first rows tells.
    pub(super) mark: Option<DecimalMark>,
    pub(super) notes: Vec<String>,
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
        let titles = count_titles(&sample, options)?;
        let notes = sample.drain(..titles).map(|row| {
            let start = excerpt(row.cell(0));
            format!("line {} is skipped as a title: {start:?}", row.line)
        });
        let notes = notes.collect();
        let has_header = has_header(&sample, options)?;
        let header = has_header.then(|| sample.remove(0));
        let first = sample.first().ok_or(Fault::NoRows)?;
        if let Some(header) = header.as_ref().filter(|_| !has_numbers(first))
            && let Some(data) = sample.iter().find(|row| has_numbers(row))
            && (0..first.used()).any(|at| !is_missing(first.cell(at)) && is_numeric(data.cell(at)))
        {
            return Err(RowFault::SecondHeader(header.line).at(first.place()));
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
                Some(true) => Some(DecimalMark::Comma),
                Some(false) => Some(DecimalMark::Point),
                None => guess_mark(&sample, separator)?,
            },
            notes,
            lines_above: first.line - 1,
            has_header,
            columns: (0..width).map(column).collect(),
            sample,
        })
    }

    /// Whether the first column of a table with no header holds ids.
    pub(super) fn starts_with_ids(&self, options: &FileOptions) -> Result<bool, Fault> {
        let firsts = self.sample.iter().map(|row| row.cell(0));
        let ids: Result<Vec<_>, _> = firsts.clone().map(id_of_text).collect();
        let Some(ids) = ids.ok().filter(|_| self.columns.len() > 1) else {
            return Ok(false);
        };
        let is_set_apart = options.vector_column.is_some()
            || self.columns.iter().any(|c| c.kind == Kind::NumberList);
        let are_distinct = ids.iter().collect::<HashSet<_>>().len() == ids.len();
        let are_uuids = ids.iter().all(|id| matches!(id, PointId::Uuid(_)));
        if !are_distinct || is_set_apart || are_uuids || self.columns[1].kind == Kind::Other {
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

    /// [`check_run`], going by the first rows.
    pub(super) fn check_ends(&self, run: &[usize]) -> Result<(), Fault> {
        let cells = |at: usize| self.sample.iter().map(move |row| row.cell(at));
        let stands_out = |at: usize| {
            let numbers = cells(at).map(|cell| cell.trim().parse::<i128>().ok());
            numbers.collect::<Option<Vec<_>>>().is_some_and(|numbers| {
                // The corner of an image is all zeros, and a small number or two prove nothing.
                let is_varied = numbers.iter().any(|&number| number != numbers[0]);
                let size = numbers[0].unsigned_abs();
                is_varied || size >= 10 || (size > 0 && numbers.len() >= 3)
            })
        };
        let has_fractions = |at| cells(at).any(|c| is_number(c) && !is_whole(c));
        check_run(&self.columns, run, stands_out, has_fractions)
            .map_err(|fault| fault.at(self.sample[0].place()))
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
        let taken = take_sample(text, separator, skip_lines, &mut sample);
        if matches!(taken, Err(Fault::At(_, RowFault::StrayQuote(_)))) {
            // It has split two lines alike, into rows with vectors.
            return Some(((usize::MAX, 0), separator));
        }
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

fn has_known_name(row: &Row, options: &FileOptions) -> bool {
    let mut numbers = row.cells().filter(|cell| is_numeric(cell)).peekable();
    row.cells().any(|cell| is_known_name(cell.trim(), options))
        && (numbers.peek().is_none() || counts_up(numbers))
}

/// Whether the first row is a header.
fn has_header(sample: &[Row], options: &FileOptions) -> Result<bool, Fault> {
    let first = sample.first().ok_or(Fault::NoRows)?;
    if let Some(has_header) = options.header {
        return Ok(has_header);
    }
    if has_known_name(first, options) || !has_numbers(first) {
        return Ok(true);
    }
    let numbers = first.cells().filter(|cell| is_numeric(cell));
    if !counts_up(numbers.clone()) {
        return Ok(false);
    }
    let (width, second) = (usual_width(sample), sample.get(1).unwrap_or(first));
    let names_a_number =
        (0..width).any(|at| !is_number(first.cell(at)) && is_number(second.cell(at)));
    let has_fractions = |row: &Row| row.cells().any(|c| is_number(c) && !is_whole(c));
    let (start, count) = (numbers.clone().next(), numbers.count());
    match start {
        // Pandas names the columns of a plain array 0, 1, 2 and so on.
        Some("0") if names_a_number || (has_fractions(second) && count >= 3) => return Ok(true),
        Some("0") => {}
        Some("1") if count > 1 && first.used() >= width && sample.iter().any(has_fractions) => {}
        _ => return Ok(false),
    }
    Err(RowFault::HeaderOrData.at(first.place()))
}

/// The number of rows at the top that are a title, a comment or a "name, value" pair.
fn count_titles(sample: &[Row], options: &FileOptions) -> Result<usize, Fault> {
    if options.skip_lines.is_some() {
        return Ok(0);
    }
    let width = usual_width(sample);
    let is_data = |row: &Row| row.used() >= width && has_numbers(row);
    let Some(first_data) = sample.iter().position(is_data) else {
        return Ok(sample
            .iter()
            .rposition(|row| has_known_name(row, options))
            .unwrap_or(0));
    };
    let (above, data) = (&sample[..first_data], &sample[first_data]);
    let may_have_header = options.header != Some(false);
    if may_have_header
        && let [.., title, names] = above
        && is_title_over_names(title, names, data)
    {
        return Ok(first_data - 1);
    }
    // A title may well hold a word such as "Embeddings".
    let is_sentence = |row: &Row| {
        let names = row
            .cells()
            .filter(|cell| is_known_name(cell.trim(), options));
        row.is_spaced && !data.is_spaced && row.used() != width && names.count() == 1
    };
    let is_header = |row: &Row| has_known_name(row, options) && !is_sentence(row);
    if may_have_header && let Some(header) = sample[..=first_data].iter().rposition(is_header) {
        return Ok(header);
    }

    let is_title = |row: &&Row| {
        let numbers = row.cells().filter(|cell| is_numeric(cell)).count();
        let fits = (width..=data.width()).contains(&row.used());
        !fits && numbers <= 1 && !row.cells().any(looks_like_list)
    };
    let titles = above.iter().take_while(is_title).count();
    let next = &sample[titles];
    let is_above_data = has_numbers(next) && !counts_up(next.cells().filter(|c| is_numeric(c)));
    if !is_above_data || options.header == Some(true) {
        return Ok(titles);
    }
    // With no header below it, such a row may as well be a first row that lacks cells.
    for (at, row) in above[..titles].iter().enumerate() {
        let is_last = at + 1 == titles;
        if row.cell(0).starts_with('#') {
            continue;
        }
        if is_numeric(row.cell(0)) || (is_last && has_numbers(row)) {
            return Ok(at);
        }
        let is_padded = row.used() < width && row.width() >= width;
        let is_apart = next.line > row.line + 1 || (row.used() == 1 && is_numeric(next.cell(0)));
        if is_padded && !is_apart {
            return Err(RowFault::TitleOrRow(row.line).at(row.place()));
        }
    }
    Ok(titles)
}

/// Tells a title over a header from a header over units or over a bad row.
fn is_title_over_names(title: &Row, names: &Row, data: &Row) -> bool {
    let is_name = |cell: &str| cell.starts_with(char::is_alphabetic) && !is_missing(cell);
    let has_words = |row: &Row| row.cell(0).contains(' ');
    let is_title = match data.used() {
        1 => (has_words(title) || title.is_spaced) && !has_words(names),
        _ => title.used() == 1 || (title.is_spaced && !names.is_spaced && !data.is_spaced),
    };
    is_title
        && !has_numbers(title)
        && !has_numbers(names)
        && names.used() == data.used()
        && names.cells().all(is_name)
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

/// The mark that more numbers need. One such as 1,234 has no say.
fn guess_mark(sample: &[Row], separator: u8) -> Result<Option<DecimalMark>, Fault> {
    let needs = |mark: DecimalMark, text: &str| {
        !is_doubtful(text) && mark.respell(text).is_some() && mark.other().respell(text).is_none()
    };
    let in_cells = |mark| {
        let rows = sample
            .iter()
            .map(|row| row.cells().filter(|c| needs(mark, c)).count());
        // Between commas, a lone "3,4" is more likely a list.
        rows.filter(|&cells| mark == DecimalMark::Point || separator != b',' || cells > 1)
            .sum()
    };
    let in_lists = |mark| {
        let items = sample.iter().flat_map(Row::cells).flat_map(sure_items);
        items.filter(|item| needs(mark, item)).count()
    };
    let winner = |votes: &dyn Fn(DecimalMark) -> usize| match (
        votes(DecimalMark::Point),
        votes(DecimalMark::Comma),
    ) {
        (0, 0) => None,
        (points, commas) if commas > points => Some(DecimalMark::Comma),
        _ => Some(DecimalMark::Point),
    };
    // Cells come first: a spreadsheet respells them, and leaves the text of a list as it was.
    if let Some(mark) = winner(&in_cells).or_else(|| winner(&in_lists)) {
        return Ok(Some(mark));
    }
    for row in sample {
        if let Some(cell) = row.cells().find(|c| is_doubtful(c) && c.contains(',')) {
            return Err(RowFault::DecimalMark(excerpt(cell)).at(row.place()));
        }
    }
    Ok(None)
}

fn has_numbers(row: &Row) -> bool {
    row.cells().any(is_numeric)
        || (row.used() == 1 && row.cell(0).split_whitespace().all(is_number))
}

fn has_digits(row: &Row) -> bool {
    row.cells()
        .any(|cell| cell.bytes().any(|byte| byte.is_ascii_digit()))
}

fn is_whole(cell: &str) -> bool {
    cell.trim().parse::<i128>().is_ok()
}

fn counts_up<'a>(cells: impl Iterator<Item = &'a str>) -> bool {
    let numbers: Option<Vec<u64>> = cells.map(|cell| cell.trim().parse().ok()).collect();
    numbers.is_some_and(|numbers| numbers.is_sorted_by(|a, b| a.checked_add(1) == Some(*b)))
}
