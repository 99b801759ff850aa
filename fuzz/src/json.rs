//! Payloads, paths and filters, made from few keys and values so that they often meet.

use libfuzzer_sys::arbitrary::{Result, Unstructured};
use serde_json::{Map, Value, json};

const KEYS: [&str; 4] = ["a", "b", "c", "d.e"];
const STEPS: [&str; 7] = [".a", ".b", ".c", ".\"d.e\"", "[]", "[0]", "[1]"];
const TEXTS: [&str; 5] = ["", "x", "X y", "2024-05-01", "2024-05-01T02:00+02"];
const BOUNDS: [&str; 4] = ["gt", "gte", "lt", "lte"];

type Input<'a, 'b> = &'a mut Unstructured<'b>;

/// An object that nests up to `depth` more levels.
pub fn object(input: Input, depth: u8) -> Result<Map<String, Value>> {
    let members = few(input, |input| {
        Ok((*input.choose(&KEYS)?, value(input, depth)?))
    })?;
    Ok((members.into_iter().map(|(key, value)| (key.into(), value))).collect())
}

/// The text of a path.
pub fn path(input: Input) -> Result<String> {
    let first = &input.choose(&STEPS[..KEYS.len()])?[1..];
    Ok(first.to_owned() + &few(input, |input| input.choose(&STEPS).copied())?.concat())
}

/// A filter that is mostly valid, and nests up to `depth` more levels.
pub fn filter(input: Input, depth: u8) -> Result<Value> {
    let clauses = few(input, |input| {
        let conditions = few(input, |input| condition(input, depth))?;
        Ok(
            match *input.choose(&["must", "should", "must_not", "min_should"])? {
                name @ "min_should" => {
                    let count = input.int_in_range(1..=3)?;
                    (name, json!({"conditions": conditions, "min_count": count}))
                }
                name => (name, conditions.into()),
            },
        )
    })?;
    Ok(Value::from_iter(clauses))
}

/// Up to three things.
pub fn few<T>(input: Input, mut one: impl FnMut(Input) -> Result<T>) -> Result<Vec<T>> {
    (0..input.int_in_range(0..=3)?)
        .map(|_| one(input))
        .collect()
}

fn condition(input: Input, depth: u8) -> Result<Value> {
    let key = path(input)?;
    let bounds = |input: Input| {
        few(input, |input| Ok((*input.choose(&BOUNDS)?, scalar(input)?))).map(Value::from_iter)
    };
    Ok(
        match input.int_in_range(0..=if depth == 0 { 8 } else { 10 })? {
            0 => json!({"is_empty": {"key": key}}),
            1 => json!({"is_null": {"key": key}}),
            2 => json!({"has_id": few(input, |input| input.int_in_range(0..=6))?}),
            3 => json!({"key": key, "match": {"value": scalar(input)?}}),
            4 => json!({"key": key, "match": {"any": few(input, scalar)?}}),
            5 => json!({"key": key, "match": {"except": few(input, scalar)?}}),
            6 => json!({"key": key, "match": {"text": input.choose(&TEXTS)?}}),
            7 => json!({"key": key, "range": bounds(input)?}),
            8 => json!({"key": key, "values_count": bounds(input)?}),
            9 => json!({"nested": {"key": key, "filter": filter(input, depth - 1)?}}),
            _ => filter(input, depth - 1)?,
        },
    )
}

fn value(input: Input, depth: u8) -> Result<Value> {
    Ok(match input.int_in_range(0..=depth.min(1) * 2)? {
        0 => scalar(input)?,
        1 => few(input, |input| value(input, depth - 1))?.into(),
        _ => object(input, depth - 1)?.into(),
    })
}

fn scalar(input: Input) -> Result<Value> {
    Ok(match input.int_in_range(0..=7)? {
        0 => input.int_in_range(-1..=3)?.into(),
        1 => (*input.choose(&TEXTS)?).into(),
        2 => Value::Null,
        3 => input.arbitrary::<bool>()?.into(),
        4 => input.arbitrary::<u64>()?.into(),
        5 => input.arbitrary::<i64>()?.into(),
        6 => input.arbitrary::<f64>()?.into(),
        _ => input.arbitrary::<&str>()?.into(),
    })
}
