//! The JSON types of a table's payload columns.
//!
//! A type is a whole column's, so that the title "1984" stays a text among other titles.

use serde_json::{Number, Value};

use crate::files::error::excerpt;
use crate::files::json;
use crate::files::number::{DecimalMark, is_number};

/// What programs write where a number or a truth value is missing.
const MISSING: [&str; 7] = ["na", "n/a", "#n/a", "<na>", "nan", "null", "none"];

#[derive(Clone, Copy, Eq, PartialEq)]
pub(super) enum Type {
    Truth,
    Number,
    /// A list or an object.
    Json,
    Text,
}

/// Tallies a column's cells.
#[derive(Clone, Default)]
pub(super) struct Survey {
    /// Indexed by [`Type`].
    counts: [usize; 4],
    /// The texts that a person would take for an amount or a date.
    lookalikes: usize,
    /// The line and the text of the first cell that is no number.
    first_other: Option<(usize, String)>,
}

impl Type {
    const ALL: [Self; 4] = [Self::Truth, Self::Number, Self::Json, Self::Text];

    /// `None` if the cell is empty, or is not of this type.
    pub(super) fn read(self, cell: &str, mark: DecimalMark) -> Option<Value> {
        let trimmed = cell.trim();
        match self {
            Self::Truth => trimmed.to_ascii_lowercase().parse().ok().map(Value::Bool),
            Self::Number => number(&mark.respell(trimmed)?).map(Value::Number),
            Self::Json if trimmed.starts_with(['[', '{']) => json::value(trimmed).ok(),
            Self::Json => None,
            Self::Text => (!cell.is_empty()).then(|| cell.into()),
        }
    }
}

impl Survey {
    pub(super) fn add(&mut self, line: usize, cell: &str, mark: DecimalMark) {
        if is_missing(cell) {
            return;
        }
        let mut types = Type::ALL.into_iter();
        let found = types.find(|kind| *kind == Type::Text || kind.read(cell, mark).is_some());
        let found = found.unwrap_or(Type::Text);
        self.counts[found as usize] += 1;
        self.lookalikes += usize::from(found == Type::Text && is_lookalike(cell.trim()));
        if found != Type::Number {
            self.first_other
                .get_or_insert_with(|| (line, excerpt(cell)));
        }
    }

    pub(super) fn column_type(&self) -> Type {
        let mut seen = (Type::ALL.into_iter()).filter(|&kind| self.counts[kind as usize] > 0);
        match (seen.next(), seen.next()) {
            (Some(only), None) => only,
            _ => Type::Text,
        }
    }

    /// A filter on numbers or dates would miss such a column without a word.
    pub(super) fn note(&self, column: &str) -> Option<String> {
        let (line, cell) = self.first_other.as_ref()?;
        let numbers = self.counts[Type::Number as usize] + self.lookalikes;
        (2 * numbers >= self.counts.iter().sum()).then(|| {
            let column = excerpt(column);
            format!(
                "column {column:?} is kept as text, since {cell:?} on line {line} is neither a \
                 plain number nor a date like 2024-01-31"
            )
        })
    }
}

pub(super) fn is_missing(cell: &str) -> bool {
    let cell = cell.trim();
    cell.is_empty() || MISSING.iter().any(|word| word.eq_ignore_ascii_case(cell))
}

/// Such as $12.50, 3 kg, 31/01/2024 and 31 Jan 2024.
fn is_lookalike(cell: &str) -> bool {
    let amount = cell.trim_matches(['$', '€', '£', '¥', '%']);
    let parts: Vec<_> = cell.splitn(4, ['/', '.', ' ']).collect();
    match parts[..] {
        [first, _, last] if is_number(first) && is_number(last) => true,
        _ => match amount.split_once(' ') {
            Some((number, unit)) => is_number(number) && unit.len() <= 3,
            None => amount != cell && is_number(amount),
        },
    }
}

/// `None` for what would not survive as a number: a postcode with a leading zero, a telephone
/// number with a plus, and an integer beyond 64 bits.
fn number(text: &str) -> Option<Number> {
    let digits = text.strip_prefix('-').unwrap_or(text);
    let has_leading_zero = matches!(digits.as_bytes(), [b'0', b'0'..=b'9', ..]);
    if text.contains(['.', 'e', 'E']) && !has_leading_zero {
        return Number::from_f64(text.parse().ok()?);
    }
    let integer = Number::from_i128(text.parse().ok()?);
    integer.filter(|_| !has_leading_zero && !text.starts_with('+'))
}
