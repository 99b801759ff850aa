//! From Qdrant's JSON to a [`Condition`]. A member that is `null` counts as absent.

use std::cmp::Ordering;
use std::collections::HashSet;

use serde_json::Value;

use super::atoms::{Allows, Bound, opened};
use super::instant::parse_micros;
use super::{Atom, Condition, Test, words};
use crate::error::Cause;
use crate::point::StoredId;
use crate::{FieldPath, PointId};

const MAX_DEPTH: usize = 32;
const MAX_CONDITIONS: usize = 4096;
/// Each of these goes through the text of every payload.
const MAX_TEXT_CONDITIONS: usize = 128;

const CLAUSES: [&str; 4] = ["must", "should", "must_not", "min_should"];
const BOUNDS: [(&str, Allows); 4] = [
    ("gt", Ordering::is_gt),
    ("gte", Ordering::is_ge),
    ("lt", Ordering::is_lt),
    ("lte", Ordering::is_le),
];
/// Parts of Qdrant's language that are refused by name, rather than as unknown.
const UNSUPPORTED: [&str; 9] = [
    "geo_bounding_box",
    "geo_polygon",
    "geo_radius",
    "has_vector",
    "phrase",
    "prefix",
    "slice",
    "substring",
    "text_any",
];

pub(super) fn filter(filter: &Value) -> Result<Condition, Cause> {
    let conditions_left = MAX_CONDITIONS;
    let condition = Parser { conditions_left }.filter(filter, 0)?;
    if text_conditions(&condition) > MAX_TEXT_CONDITIONS {
        return fault(format!(
            "it has more than {MAX_TEXT_CONDITIONS} `text` conditions; match keywords with `any`"
        ));
    }
    Ok(condition)
}

fn text_conditions(condition: &Condition) -> usize {
    match condition {
        Condition::All(inner) | Condition::AtLeast(_, inner) => {
            inner.iter().map(text_conditions).sum()
        }
        Condition::Not(inner) | Condition::Nested(_, inner) => text_conditions(inner),
        Condition::Words(..) => 1,
        Condition::HasId(_) | Condition::Field(..) => 0,
    }
}

fn fault<T>(message: impl Into<String>) -> Result<T, Cause> {
    Err(Cause::Filter(message.into()))
}

/// The members of an object that may have only these, in their order.
fn members<'a, const N: usize>(
    value: &'a Value,
    what: &str,
    names: [&str; N],
) -> Result<[Option<&'a Value>; N], Cause> {
    let Some(object) = value.as_object() else {
        return fault(format!("{what} must be an object"));
    };
    for (name, member) in object {
        let is_unsupported = UNSUPPORTED.contains(&&name[..]);
        if is_unsupported && !member.is_null() {
            return fault(format!("`{name}` is not supported; leave it out"));
        }
        if !is_unsupported && !names.contains(&&name[..]) {
            let known = names.join("`, `");
            return fault(format!("{what} has no `{name:.60}`; it takes `{known}`"));
        }
    }
    Ok(names.map(|name| object.get(name).filter(|member| !member.is_null())))
}

struct Parser {
    conditions_left: usize,
}

impl Parser {
    fn filter(&mut self, filter: &Value, depth: usize) -> Result<Condition, Cause> {
        if depth == MAX_DEPTH {
            return fault(format!("it nests more than {MAX_DEPTH} deep; flatten it"));
        }
        let [must, should, must_not, min_should] = members(filter, "a filter", CLAUSES)?;
        let mut all = self.conditions(must, depth)?;
        let should = self.conditions(should, depth)?;
        all.extend((!should.is_empty()).then_some(Condition::AtLeast(1, should)));
        let must_not = self.conditions(must_not, depth)?;
        all.extend(must_not.into_iter().map(|c| Condition::Not(c.into())));
        if let Some(clause) = min_should {
            let [conditions, count] = members(clause, "`min_should`", ["conditions", "min_count"])?;
            let (Some(_), Some(count @ 1..)) = (conditions, count.and_then(Value::as_u64)) else {
                return fault("`min_should` needs `conditions`, and a `min_count` of 1 or more");
            };
            let conditions = self.conditions(conditions, depth)?;
            all.push(Condition::AtLeast(count as usize, conditions));
        }
        Ok(Condition::All(all))
    }

    fn conditions(&mut self, list: Option<&Value>, depth: usize) -> Result<Vec<Condition>, Cause> {
        let list = list.map(opened).unwrap_or_default();
        let Some(left) = self.conditions_left.checked_sub(list.len()) else {
            return fault(format!(
                "it has more than {MAX_CONDITIONS} conditions; list values in `any` or `has_id`"
            ));
        };
        self.conditions_left = left;
        list.iter().map(|one| self.condition(one, depth)).collect()
    }

    fn condition(&mut self, value: &Value, depth: usize) -> Result<Condition, Cause> {
        let sole = |name| {
            let member = value.get(name).filter(|member| !member.is_null());
            let checked = |member| members(value, "this condition", [name]).map(|_| member);
            member.map(checked).transpose()
        };
        if value.get("key").is_some() {
            return field_condition(value);
        }
        for (name, test) in [("is_empty", Test::IsEmpty), ("is_null", Test::IsNull)] {
            if let Some(field) = sole(name)? {
                let [key] = members(field, &format!("`{name}`"), ["key"])?;
                return Ok(Condition::Field(path(key)?, test));
            }
        }
        if let Some(listed) = sole("has_id")? {
            return ids(listed).map(Condition::HasId);
        }
        if let Some(nested) = sole("nested")? {
            let [key, Some(filter)] = members(nested, "`nested`", ["key", "filter"])? else {
                return fault("`nested` needs a `filter`");
            };
            let inner = self.filter(filter, depth + 1)?.into();
            return Ok(Condition::Nested(path(key)?.into_elements(), inner));
        }
        if ["match", "range", "values_count"]
            .iter()
            .any(|name| value.get(name).is_some())
        {
            return field_condition(value);
        }
        self.filter(value, depth + 1)
    }
}

fn path(key: Option<&Value>) -> Result<FieldPath, Cause> {
    let missing = || fault("a condition needs a `key`, which is a string");
    (key.and_then(Value::as_str)).map_or_else(missing, FieldPath::parse)
}

fn ids(listed: &Value) -> Result<HashSet<StoredId>, Cause> {
    let id = |value| PointId::from_json(value).map(StoredId::from);
    let ids = (listed.as_array()).and_then(|values| values.iter().map(id).collect());
    let malformed = || fault("`has_id` takes a list of UUIDs and integers from 0 to 2^64 - 1");
    ids.map_or_else(malformed, Ok)
}

fn field_condition(value: &Value) -> Result<Condition, Cause> {
    let names = [
        "key",
        "match",
        "range",
        "values_count",
        "is_empty",
        "is_null",
    ];
    let [key, tests @ ..] = members(value, "a condition on a field", names)?;
    let path = path(key)?;
    let test = match tests {
        [Some(matching), None, None, None, None] => return match_condition(path, matching),
        [None, Some(limits), None, None, None] => range(limits)?,
        [None, None, Some(limits), None, None] => {
            let count = |limit: &Value| limit.as_u64().map(Atom::Natural);
            Test::Count(bounds(limits, "`values_count`", "a whole number", count)?)
        }
        [.., None, None] => {
            return fault(
                "a `key` needs just one of `match`, `range` and `values_count` beside it",
            );
        }
        _ => {
            return fault(
                "`is_empty` or `is_null` beside `key` is not supported; write \
                 {\"is_empty\": {\"key\": ...}}",
            );
        }
    };
    Ok(Condition::Field(path, test))
}

fn match_condition(path: FieldPath, matching: &Value) -> Result<Condition, Cause> {
    let test = match members(matching, "`match`", ["value", "any", "except", "text"])? {
        [Some(one), None, None, None] if one.is_string() || one.is_boolean() || is_integer(one) => {
            Test::AnyOf([Atom::of(one)].into())
        }
        [Some(_), None, None, None] => {
            return fault(
                "`value` must be a string, an integer or a bool; for a float use `range`",
            );
        }
        [None, Some(list), None, None] => Test::AnyOf(listed_values(list)?),
        [None, None, Some(list), None] => Test::Except(listed_values(list)?),
        [None, None, None, Some(Value::String(text))] => {
            return Ok(Condition::Words(path, words(text)));
        }
        _ => {
            return fault("`match` needs just one of `value`, `any`, `except` and a string `text`");
        }
    };
    Ok(Condition::Field(path, test))
}

fn is_integer(value: &Value) -> bool {
    value.is_u64() || value.is_i64()
}

fn listed_values(list: &Value) -> Result<HashSet<Atom>, Cause> {
    match list.as_array() {
        Some(values) if values.iter().all(Value::is_string) || values.iter().all(is_integer) => {
            Ok(values.iter().map(Atom::of).collect())
        }
        _ => fault("`any` and `except` take a list of strings, or a list of integers"),
    }
}

fn range(limits: &Value) -> Result<Test, Cause> {
    let is_of_dates = BOUNDS.iter().any(|(name, _)| limits[name].is_string());
    let mut bounds = if is_of_dates {
        let instant = |limit: &Value| limit.as_str().and_then(parse_micros).map(Atom::Instant);
        let expected = "a date-time like 2024-05-01T12:00:00Z, since one is a string";
        bounds(limits, "`range`", expected, instant)?
    } else {
        let number = |limit: &Value| limit.is_number().then(|| Atom::of(limit));
        bounds(limits, "`range`", "a number or a date-time", number)?
    };
    if bounds.is_empty() {
        // Any number passes, and nothing else.
        bounds.push((Atom::Natural(0), |_| true));
    }
    Ok(Test::Range(bounds))
}

fn bounds(
    limits: &Value,
    what: &str,
    expected: &str,
    read: impl Fn(&Value) -> Option<Atom>,
) -> Result<Vec<Bound>, Cause> {
    let given = members(limits, what, BOUNDS.map(|(name, _)| name))?;
    let bound = |(limit, (name, allows)): (Option<&Value>, _)| {
        let malformed = || fault(format!("`{name}` of {what} must be {expected}"));
        Some(read(limit?).map_or_else(malformed, |limit| Ok((limit, allows))))
    };
    given.into_iter().zip(BOUNDS).filter_map(bound).collect()
}
