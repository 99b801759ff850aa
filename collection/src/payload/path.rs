//! Paths into a payload.

use std::fmt::{self, Write};
use std::str::FromStr;

use serde_json::Value;

use crate::Error;
use crate::error::Cause;

const MAX_BYTES: usize = 1024;
const MAX_STEPS: usize = 32;

/// The way to some values of a payload.
///
/// `a.b` goes into an object, `a[].b` into every element of an array, and `a[0].b` into one. A key
/// that has other characters than letters, digits, `_` and `-` is put in double quotes.
#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct FieldPath(pub(super) Vec<Step>);

#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub(super) enum Step {
    Key(String),
    Element(usize),
    EveryElement,
}

impl FieldPath {
    pub(crate) fn parse(text: &str) -> Result<Self, Cause> {
        let steps = match text.len() {
            ..=MAX_BYTES => parse_steps(text),
            _ => Err("it is longer than 1,024 bytes"),
        };
        steps.map(Self).map_err(|fault| Cause::Path {
            path: text.chars().take(60).collect(),
            fault,
        })
    }

    /// The path to the elements of the arrays that this leads to, unless it says so already.
    pub(crate) fn into_elements(mut self) -> Self {
        if self.0.last() != Some(&Step::EveryElement) {
            self.0.push(Step::EveryElement);
        }
        self
    }

    /// The values that it leads to from `root`.
    pub(crate) fn values<'a>(&self, root: &'a Value) -> Vec<&'a Value> {
        let mut values = Vec::new();
        collect(root, &self.0, &mut values);
        values
    }
}

fn collect<'a>(value: &'a Value, steps: &[Step], values: &mut Vec<&'a Value>) {
    let Some((step, rest)) = steps.split_first() else {
        return values.push(value);
    };
    let go_on = |inner| collect(inner, rest, values);
    match step {
        Step::Key(key) => value.get(key).into_iter().for_each(go_on),
        Step::Element(index) => value.get(index).into_iter().for_each(go_on),
        Step::EveryElement => value.as_array().into_iter().flatten().for_each(go_on),
    }
}

fn is_plain(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '_' | '-')
}

fn parse_steps(mut rest: &str) -> Result<Vec<Step>, &'static str> {
    const NEEDS_QUOTES: &str = "a key that is empty or has special characters needs double quotes";
    let mut steps = Vec::new();
    loop {
        let key;
        (key, rest) = match rest.strip_prefix('"') {
            Some(quoted) => quoted.split_once('"').ok_or("a quote is not closed")?,
            None => match rest.find(|c| !is_plain(c)).unwrap_or(rest.len()) {
                0 => return Err(NEEDS_QUOTES),
                end => rest.split_at(end),
            },
        };
        steps.push(Step::Key(key.into()));
        while let Some(bracketed) = rest.strip_prefix('[') {
            let index;
            (index, rest) = bracketed.split_once(']').ok_or("a bracket is not closed")?;
            steps.push(match index.parse() {
                Ok(number) if !index.starts_with('+') => Step::Element(number),
                _ if index.is_empty() => Step::EveryElement,
                _ => return Err("brackets hold a number from 0 up, or nothing"),
            });
        }
        if steps.len() > MAX_STEPS {
            return Err("it has more than 32 steps");
        }
        if rest.is_empty() {
            return Ok(steps);
        }
        rest = rest.strip_prefix('.').ok_or(NEEDS_QUOTES)?;
    }
}

impl FromStr for FieldPath {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Ok(Self::parse(text)?)
    }
}

/// Its shortest spelling.
impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (place, step) in self.0.iter().enumerate() {
            if place > 0 && matches!(step, Step::Key(_)) {
                f.write_char('.')?;
            }
            match step {
                Step::Key(key) if !key.is_empty() && key.chars().all(is_plain) => f.write_str(key),
                Step::Key(key) => write!(f, "\"{key}\""),
                Step::Element(index) => write!(f, "[{index}]"),
                Step::EveryElement => f.write_str("[]"),
            }?;
        }
        Ok(())
    }
}
