//! Numbers and lists of numbers, as programs print them and people type them.

use std::borrow::Cow;

use super::RowFault;
use super::error::excerpt;
use super::layout::COLUMNS_MAX;

const GROUP_MARKS: [char; 6] = ['.', ',', ' ', '\'', '\u{a0}', '\u{202f}'];

#[derive(Clone, Copy, Eq, PartialEq)]
pub(super) enum DecimalMark {
    Point,
    Comma,
}

impl DecimalMark {
    /// Respells a number as Rust parses it. `None` if `text` is not a number under this mark, or
    /// would be another under the other mark, as 1,234 is under the point.
    pub(super) fn respell(self, text: &str) -> Option<Cow<'_, str>> {
        let (text, mark) = (text.trim(), self.character());
        let is_plain = |byte: u8| byte.is_ascii_digit() || b"+-eE".contains(&byte);
        let respelt = if text
            .bytes()
            .all(|byte| is_plain(byte) || byte == mark as u8)
        {
            match self {
                Self::Point => Cow::Borrowed(text),
                Self::Comma => Cow::Owned(text.replace(',', ".")),
            }
        } else {
            let text = text.replace('\u{2212}', "-");
            let (whole, fraction) = text.split_once(mark).unzip();
            let whole = ungroup(whole.unwrap_or(&text), fraction.is_some())?;
            Cow::Owned(fraction.map_or(whole.clone(), |fraction| format!("{whole}.{fraction}")))
        };
        let is_finite = respelt.parse().is_ok_and(f64::is_finite);
        is_finite.then_some(respelt)
    }

    pub(super) fn component(self, text: &str) -> Option<f32> {
        // Straight to f32: rounding twice, through f64, changes the last bit of some numbers.
        let plain = (self == Self::Point).then(|| text.parse().ok()).flatten();
        let component: f32 = plain.or_else(|| self.respell(text)?.parse().ok())?;
        component.is_finite().then_some(component)
    }

    /// Reads 1,234 or 1.234 as 1234, for a file that is known to have this decimal mark.
    pub(super) fn without_thousands(self, text: &str) -> Cow<'_, str> {
        let group_mark = self.other().character();
        match is_doubtful(text) && text.contains(group_mark) {
            true => text.replace(group_mark, "").into(),
            false => text.into(),
        }
    }

    pub(super) fn other(self) -> Self {
        match self {
            Self::Point => Self::Comma,
            Self::Comma => Self::Point,
        }
    }

    fn character(self) -> char {
        match self {
            Self::Point => '.',
            Self::Comma => ',',
        }
    }
}

/// Removes the marks between thousands, if they cannot be anything else.
fn ungroup(whole: &str, has_fraction: bool) -> Option<String> {
    let mut groups = whole.trim_start_matches('-').split(GROUP_MARKS);
    let (first, rest) = (groups.next()?, groups.collect::<Vec<_>>());
    let is_grouped = (1..=3).contains(&first.len())
        && !first.starts_with('0')
        && rest.iter().all(|group| group.len() == 3)
        && (has_fraction || whole.contains(['\u{a0}', '\u{202f}']));
    (rest.is_empty() || is_grouped).then(|| whole.replace(GROUP_MARKS, ""))
}

pub(super) fn is_number(text: &str) -> bool {
    DecimalMark::Point.respell(text).is_some() || DecimalMark::Comma.respell(text).is_some()
}

/// Whether the mark in a number such as 1,234 may as well separate thousands.
pub(super) fn is_doubtful(text: &str) -> bool {
    let digits = text.trim().trim_start_matches(['-', '+', '\u{2212}']);
    digits.split_once(['.', ',']).is_some_and(|(whole, rest)| {
        matches!((whole.len(), rest.len()), (1..=3, 3))
            && !whole.starts_with('0')
            && (whole.bytes().chain(rest.bytes())).all(|byte| byte.is_ascii_digit())
    })
}

/// A number, or what a program prints in its place. It shows a row to be data, if bad data.
pub(super) fn is_number_or_nan(text: &str) -> bool {
    is_number(text) || text.trim().parse::<f64>().is_ok()
}

/// A number or a list of them, good or bad.
pub(super) fn is_numeric(text: &str) -> bool {
    is_number_or_nan(text) || looks_like_list(text)
}

/// The items of a list, as far as they can be told apart without knowing the decimal mark.
pub(super) fn sure_items(text: &str) -> impl Iterator<Item = &str> {
    let inside = unwrap_list(text);
    let is_sure = looks_like_list(text) && !has_doubtful_commas(inside);
    items(if is_sure { inside } else { "" }, true)
        .0
        .map(unwrap_item)
}

/// Whether a text starts as a list of numbers does. The rest is checked when it is read.
pub(super) fn looks_like_list(text: &str) -> bool {
    let inside = unwrap_list(text);
    let mut items = items(inside, true).0;
    let mut number = || {
        items
            .next()
            .is_some_and(|item| is_number_or_nan(unwrap_item(item)))
    };
    if inside.len() < text.trim().len() {
        // An accountant writes a negative number in round brackets.
        number() && (!text.trim_start().starts_with('(') || number())
    } else {
        // With no brackets, it must not be a telephone number or an amount.
        let has_fractions = || text.contains('.') || may_have_decimal_commas(text);
        number() && number() && has_fractions() && !is_number(text)
    }
}

/// Reads `[1, 2]`, NumPy's `[1. 2.]`, `array([1., 2.])`, PostgreSQL's `{1,2}`, a bare `1 2`, and
/// `[1,5; 2,5]`.
pub(super) fn list(text: &str) -> Result<Vec<f32>, RowFault> {
    list_under(text, Some(DecimalMark::Point))
}

/// Also reads `[1,5, 2,5]`, which has two items or four, depending on the file's decimal mark.
pub(super) fn list_under(text: &str, mark: Option<DecimalMark>) -> Result<Vec<f32>, RowFault> {
    let inside = unwrap_list(text);
    let is_doubtful = has_doubtful_commas(inside);
    if is_doubtful && mark.is_none() {
        return Err(RowFault::DecimalMark(excerpt(text)));
    }
    let (items, may_have_commas) = items(inside, !is_doubtful || mark == Some(DecimalMark::Comma));
    let components = items.take(COLUMNS_MAX + 1).enumerate();
    let components = components.map(|(index, item)| {
        let read = |mark: DecimalMark| {
            mark.component(item)
                .or_else(|| mark.component(unwrap_item(item)))
        };
        let with_comma = || may_have_commas.then(|| read(DecimalMark::Comma)).flatten();
        read(DecimalMark::Point).or_else(with_comma).ok_or_else(|| {
            let text = excerpt(item);
            match item {
                "..." => RowFault::Elided,
                _ => RowFault::Component { index, text },
            }
        })
    });
    components.collect()
}

/// What is inside the brackets, if there are any.
fn unwrap_list(text: &str) -> &str {
    let mut text = text.trim();
    if text.starts_with("array([") || text.starts_with("tensor([") {
        let list = text.find('[').zip(text.rfind(']'));
        text = list.map_or(text, |(start, end)| &text[start..=end]);
    }
    // A model that embeds a batch of one text returns two pairs.
    for (open, close) in [("[[", "]]"), ("[", "]"), ("(", ")"), ("{", "}")] {
        if let Some(inside) = text.strip_prefix(open).and_then(|t| t.strip_suffix(close)) {
            return inside.trim();
        }
    }
    text
}

/// Whether a list is written like `0,5 1` or `0,5, 1`.
fn may_have_decimal_commas(inside: &str) -> bool {
    let words = inside.split_whitespace();
    let words = words.map(|word| word.strip_suffix(',').unwrap_or(word));
    !inside.contains(['.', ';'])
        && words.clone().nth(1).is_some()
        && words.clone().any(|word| word.contains(','))
        && (words.clone()).all(|word| !word.starts_with(',') && is_number_or_nan(word))
}

fn has_doubtful_commas(inside: &str) -> bool {
    may_have_decimal_commas(inside) && inside.split_whitespace().any(|word| word.ends_with(','))
}

/// The items, and whether a comma in one would be a decimal mark.
fn items(inside: &str, prefers_decimal: bool) -> (impl Iterator<Item = &str>, bool) {
    let is_spaced = prefers_decimal && may_have_decimal_commas(inside);
    let separator = [';', ','].into_iter().find(|&mark| inside.contains(mark));
    let separator = separator.filter(|_| !is_spaced);
    let items = inside.split_terminator(move |found: char| match separator {
        Some(separator) => found == separator,
        None => found.is_whitespace(),
    });
    let items = items.map(move |item| match is_spaced {
        true => item.trim_end_matches(','),
        false => item.trim(),
    });
    let items = items.filter(move |item| separator.is_some() || !item.is_empty());
    (items, is_spaced || separator == Some(';'))
}

/// Strips quotes, and the `np.float32(...)` that NumPy 2 prints around each item of a list.
fn unwrap_item(item: &str) -> &str {
    let call = item
        .strip_prefix("np.")
        .and_then(|call| call.split_once('('));
    let argument = call.and_then(|(_, rest)| rest.strip_suffix(')'));
    argument.unwrap_or_else(|| item.trim_matches(['"', '\'']))
}
