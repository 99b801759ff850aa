//! All that a condition on one field can ask of a payload, boiled down to values of a fixed size.
//!
//! Columns hold these, and scans make them as they go, so both answer by the same code.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use serde_json::{Number, Value};

use super::instant::parse_micros;
use crate::FieldPath;

#[derive(Clone, Copy, Eq, Hash, PartialEq)]
pub(crate) enum Atom {
    Null,
    Bool(bool),
    Natural(u64),
    Negative(i64),
    /// The bits of a double.
    Float(u64),
    /// A keyed 128-bit hash of a string.
    Text([u64; 2]),
    /// Follows the `Text` of a date-time: microseconds since 1970.
    Instant(i64),
    /// An object, or an array within an array.
    Other,
    /// Comes before the atoms of a value: an array's length, 0 for `null`, or else 1. It is left
    /// out where a field has just one plain value, as most do.
    Count(u64),
}

impl Atom {
    pub(super) fn of(value: &Value) -> Self {
        // The keys stay in memory, so nobody can choose strings that collide.
        static KEYS: LazyLock<[RandomState; 2]> = LazyLock::new(Default::default);
        match value {
            Value::Null => Self::Null,
            Value::Bool(truth) => Self::Bool(*truth),
            Value::Number(number) => Self::of_number(number),
            Value::String(text) => Self::Text(KEYS.each_ref().map(|key| key.hash_one(text))),
            Value::Array(_) | Value::Object(_) => Self::Other,
        }
    }

    fn of_number(number: &Number) -> Self {
        let integer = (number.as_u64().map(Self::Natural)).or(number.as_i64().map(Self::Negative));
        let float = number.as_f64().map(|float| Self::Float(float.to_bits()));
        integer.or(float).unwrap_or(Self::Other)
    }

    /// The order of two numbers, or of two instants. Other pairs have none.
    fn compare(self, other: Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Instant(a), Self::Instant(b)) => Some(a.cmp(&b)),
            _ => match self.rounded()?.partial_cmp(&other.rounded()?)? {
                Ordering::Equal => Some(self.rounding_loss().cmp(&other.rounding_loss())),
                order => Some(order),
            },
        }
    }

    /// The double that is nearest to a number.
    fn rounded(self) -> Option<f64> {
        match self {
            Self::Natural(n) => Some(n as f64),
            Self::Negative(n) => Some(n as f64),
            Self::Float(bits) => Some(f64::from_bits(bits)),
            _ => None,
        }
    }

    fn rounding_loss(self) -> i128 {
        match self {
            Self::Natural(n) => i128::from(n) - n as f64 as i128,
            Self::Negative(n) => i128::from(n) - n as f64 as i128,
            _ => 0,
        }
    }

    fn count(self) -> Option<u64> {
        match self {
            Self::Count(count) => Some(count),
            _ => None,
        }
    }
}

/// The elements of an array, or else the value itself.
pub(super) fn opened(value: &Value) -> &[Value] {
    (value.as_array()).map_or(std::slice::from_ref(value), Vec::as_slice)
}

pub(crate) fn atoms_at(path: &FieldPath, payload: &Value) -> Vec<Atom> {
    let (values, mut atoms) = (path.values(payload), Vec::new());
    for value in &values {
        match value {
            Value::Null => atoms.push(Atom::Count(0)),
            Value::Array(elements) => atoms.push(Atom::Count(elements.len() as u64)),
            _ if values.len() > 1 => atoms.push(Atom::Count(1)),
            _ => {}
        }
        for element in opened(value) {
            atoms.push(Atom::of(element));
            atoms.extend(element.as_str().and_then(parse_micros).map(Atom::Instant));
        }
    }
    atoms
}

/// Whether a value that compares so with a limit is within it.
pub(super) type Allows = fn(Ordering) -> bool;
/// One end of a range.
pub(super) type Bound = (Atom, Allows);

/// A condition on the atoms of one field.
#[derive(Clone)]
pub(crate) enum Test {
    AnyOf(HashSet<Atom>),
    Except(HashSet<Atom>),
    /// There is at least one bound.
    Range(Vec<Bound>),
    Count(Vec<Bound>),
    IsEmpty,
    IsNull,
}

impl Test {
    pub(crate) fn passes(&self, atoms: &[Atom]) -> bool {
        let is_within = |bounds: &[Bound], atom: Atom| {
            (bounds.iter()).all(|&(limit, allows)| atom.compare(limit).is_some_and(allows))
        };
        match self {
            Self::AnyOf(listed) => atoms.iter().any(|atom| listed.contains(atom)),
            Self::Except(listed) => atoms.iter().any(|atom| match atom {
                Atom::Null | Atom::Instant(_) | Atom::Count(_) => false,
                value => !listed.contains(value),
            }),
            Self::Range(bounds) => atoms.iter().any(|&atom| is_within(bounds, atom)),
            Self::Count(bounds) => counts(atoms).any(|n| is_within(bounds, Atom::Natural(n))),
            Self::IsEmpty => counts(atoms).all(|count| count == 0),
            Self::IsNull => atoms.contains(&Atom::Null),
        }
    }
}

/// The count of each value of a field. A missing field has one, of 0.
fn counts(atoms: &[Atom]) -> impl Iterator<Item = u64> {
    let unstated = match atoms.first() {
        None => Some(0),
        Some(Atom::Count(_)) => None,
        Some(_) => Some(1),
    };
    (atoms.iter().filter_map(|atom| atom.count())).chain(unstated)
}
